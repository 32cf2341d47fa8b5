"""The fitted scheme and exterior data, against closed forms."""

from dataclasses import replace

import closed_forms
import numpy as np
import pytest
from scipy.special import betainc, gamma

import petsc_riesz as riesz

SIZES = {"interval": (127, 511), "box": (47, 95), "ball": (19, 27, 35, 49, 63)}


@pytest.mark.parametrize("order", [0.3, 1, 1.5, 2])
@pytest.mark.parametrize("shape", closed_forms.SHAPES)
@pytest.mark.slow
def test_second_order_up_to_the_edge(shape, order):
    problem, depth = closed_forms.SHAPES[shape](order)
    inner, whole = closed_forms.observed_orders(problem, depth, SIZES.get(shape, (31, 45, 63, 89, 127)))
    slack = 0 if shape in ("interval", "box") else 0.2  # on such coarse grids the crossings add scatter
    assert inner > 1.9 - slack
    assert whole > 0.9 + np.min(problem.orders) / 2 - slack


@pytest.mark.parametrize("order", [0.5, 1, 1.5])
def test_the_disc_is_200_times_better_than_a_staircase(order):
    problem = closed_forms.SHAPES["disc"](order)[0]
    fitted, centered = (riesz.solve(replace(problem, scheme=scheme), 255) for scheme in ("fitted", "centered"))
    assert centered.error_max > 200 * fitted.error_max
    assert fitted.iterations[0] <= centered.iterations[0] + 2


@pytest.mark.parametrize("order", [0.3, 1, 1.7, 2])
@pytest.mark.parametrize("inside", [None, "abs(x) < 1"])
def test_the_escape_probability_from_an_interval(order, inside):
    bounds = (-1.2173, 1.3) if inside else (-1, 1)
    result = riesz.solve(riesz.Problem(orders=order, bounds=bounds, inside=inside, exterior="x > 0", shape=255))
    expected = betainc(order / 2, order / 2, (1 + result.coordinates[0].clip(-1, 1)) / 2)
    assert np.abs(result.array() - expected).max() < (2e-4 if inside else 2e-5)


@pytest.mark.parametrize("order", [0.5, 1.5])
def test_the_isotropic_escape_into_a_ring(order):
    keys = {"bounds": [(-1, 1)] * 2, "inside": "hypot(x, y) < 1", "exterior": "hypot(x, y) < 2"}
    centre = riesz.solve(riesz.Problem(orders=order, isotropic=True, **keys), 127).array()[63, 63]
    assert centre == pytest.approx(1 - betainc(order / 2, 1 - order / 2, 1 / 4), abs=2e-3)


@pytest.mark.parametrize(
    "keys",
    [
        {"orders": [0.4, 1.7], "inside": "hypot(x - 0.4, y - 0.5) > 0.21"},
        {"orders": 1.3, "isotropic": True, "inside": "abs(x - y) < 0.3", "diffusivity": "1 + x*y"},
        {"orders": 0.8, "isotropic": True, "edges": ["periodic", "absorbing"], "tempering": 2},
        {"orders": [1.4, 0.7], "skew": [0.7, -1], "velocity": [2, -1]},
        {"orders": [1.4, 1.6], "skew": ["x - y", 0], "form": "pointwise", "edges": ["absorbing", "reflecting"]},
        {"orders": 1.2, "isotropic": True, "shape": [9, 8, 7], "scheme": "centered"},
    ],
)
def test_constant_data_to_infinity_gives_a_constant(keys):
    assert np.abs(riesz.solve(riesz.Problem(**{"shape": [23, 18], **keys}, exterior=3)).array() - 3).max() < 1e-6


@pytest.mark.parametrize("isotropic", [False, True])
def test_data_that_grows_counts_in_full(isotropic):
    keys = dict.fromkeys(("exterior", "exact"), "1 + x - 2*y") | {"inside": "hypot(x - 0.5, y - 0.5) < 0.44"}
    assert riesz.solve(riesz.Problem(orders=1.6, isotropic=isotropic, **keys), (45, 38)).error_max < 2e-4


def test_boundary_values_at_order_2_may_change_in_time():
    keys = dict.fromkeys(("exterior", "exact", "initial"), "exp(-2*t)*cos(x + y)")
    problem = riesz.Problem(orders=2, inside="hypot(x - 0.5, y - 0.5) < 0.44", end=0.5, tolerance=1e-5, **keys)
    assert riesz.solve(problem, (41, 38)).error_max < 3e-5


@pytest.mark.parametrize("order", [0.4, 1.2, 1.8, 2])
@pytest.mark.parametrize(
    "inside",
    [
        "hypot(x - 0.5, y - 0.5) > 0.2001",  # a hole, with points that almost touch it
        "abs(y - 0.5 - 0.3*(x - 0.5)) < 0.03 or x > 0.8",  # a thin channel
        "sin(19*x)*sin(14*y) > 0.1",  # several pieces
        "hypot(x - 0.5, y - 0.5) < 0.4000001",
    ],
)
@pytest.mark.slow
def test_backward_euler_keeps_u_between_0_and_its_maximum(order, inside):
    for initial, end in (("1", 1e-5), ("1", 1e-2), ("sin(50*x + 70*y) > 0", 1e-4)):
        keys = {"initial": initial, "end": end, "steps": 2, "method": "beuler"}
        u = riesz.solve(riesz.Problem(orders=order, inside=inside, **keys), (19, 29)).array()
        assert u.min() > -1e-7 and 0.01 < u.max() < 1 + 1e-7


def test_an_array_mask_has_its_edge_at_the_first_point_outside():
    masked = riesz.solve(riesz.Problem(orders=1.3, source=1, inside=np.arange(63) > 31), 63).array()[32:]
    x = np.arange(-15, 16) / 64
    assert masked == pytest.approx((1 / 16 - x**2) ** 0.65 / gamma(2.3), abs=5e-4)


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"exterior": "sqrt(x)"}, "exterior: value = nan at x = -.*must be finite"),
        ({"exterior": "x^2"}, "exterior: it grows too fast to sum"),
        ({"exterior": "exp(x)"}, "exterior: "),
        ({"exterior": "x^2 + y^2", "isotropic": True}, "exterior: it grows too fast to sum"),
        ({"inside": "x > 2"}, "the domain is empty"),
    ],
)
def test_bad_data_is_refused(keys, message):
    with pytest.raises(riesz.InputError, match=message):
        riesz.solve(riesz.Problem(orders=1.5, **keys), (12, 9))


def test_refinement_on_a_curved_domain():
    problem = replace(closed_forms.SHAPES["disc"](1.5)[0], shape=127)
    assert riesz.refine(problem)[-1].order_l2 > 1.7
    assert riesz.refine(replace(problem, exact=None))[-1].order_l2 > 1.7
