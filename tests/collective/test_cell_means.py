"""Sources, capacities, first states and reactions that jump between the points, against their true amounts."""

import math
from dataclasses import replace

import numpy as np
import pytest

import petsc_riesz as riesz

BRIEF = {"end": 1, "steps": 1, "method": "beuler"}  # one step, in which a closed domain gains just the source


def solved(**keys):
    return riesz.solve(riesz.Problem(**{"orders": 2} | keys))


def amount(result):
    return result.array().sum() * math.prod(result.grid.spacing)


def untraceable(function):
    return lambda x, y: function(np.asarray(x), np.asarray(y))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [650, 400])
def test_a_well_injects_its_rate(shape):
    result = solved(shape=shape, bounds=[(-20, 100)], source="(abs(x) < 0.25)/0.5", end=10)
    assert amount(result) == pytest.approx(10, rel=1e-4)
    assert not result.unresolved


@pytest.mark.parametrize("key", ["source", "initial", "reaction"])
@pytest.mark.parametrize(
    ("field", "shape", "expected", "tolerance"),
    [
        ("x % 0.07 < 0.001", (23,), 0.015, 1e-6),
        ("(abs(x - 0.51) < 0.002) * (1 - ((x - 0.51)/0.002)^2)", (23,), 0.008 / 3, 1e-6),
        ("hypot(x - 0.3, y - 0.55) < 0.002", (13, 10), math.pi * 4e-6, 1e-3),
        ("y > 0.2 + 0.37*x", (13, 10), 0.615, 1e-6),
        ("hypot(x - 0.3, y - 0.55) < 0.002 and z < 0.4", (7, 6, 5), math.pi * 1.6e-6, 1e-3),
        ("(x - 0.3)^2 + (y - 0.55)^2 + (z - 0.4)^2 < 1e-4", (7, 6, 5), 4 / 3 * math.pi * 1e-6, 2e-3),
        (lambda y: 1.0 * (np.abs(y - 0.52) < 1e-3), (13, 10), 2e-3, 1e-6),
        (untraceable(lambda x, y: np.hypot(x - 0.3, y - 0.55) < 0.2), (13, 10), math.pi * 0.04, 2e-3),
    ],
)
def test_a_field_that_jumps_enters_with_its_amount(key, field, shape, expected, tolerance):
    result = solved(shape=shape, orders=(1.5, 1.8, 0.9)[: len(shape)], edges="periodic", **{key: field}, **BRIEF)
    assert amount(result) == pytest.approx(expected, rel=tolerance)
    assert not result.unresolved


def test_the_other_schemes_keep_point_values():
    result = solved(shape=10, edges="periodic", source="x < 0.17", scheme="centered", **BRIEF)
    assert amount(result) == pytest.approx(0.2)


def test_a_source_that_jumps_converges_at_second_order():
    edge = 1 / math.pi
    exact = f"where(x < {edge}, x*({edge} - {edge}^2/2) - x^2/2, {edge}^2/2*(1 - x))"
    for n in (20, 41, 83, 167, 335):
        assert solved(shape=n, source=f"x < {edge}", exact=exact).error_max < 0.13 / (n + 1) ** 2


@pytest.mark.parametrize(
    "reaction",
    ["(abs(x - 0.505) < 0.004) * 500 * (1 - u)", lambda x, u: np.where(abs(x - 0.505) < 0.004, 500 - 500 * u, 0)],
)
def test_a_narrow_feed_is_seen(reaction):
    # It gives 4 (1 - u) to two sides, which draw about 2 u each.
    assert solved(shape=99, reaction=reaction).array().max() == pytest.approx(0.5, rel=0.02)


def test_the_first_state_holds_its_amount_of_capacity_times_u():
    keys = {"capacity": "where(x < 0.43, 9, 1)", "initial": "x < 0.46", "end": 1e3, "steps": 5, "method": "beuler"}
    settled = solved(shape=10, edges="reflecting", **keys).array()
    np.testing.assert_allclose(settled, (9 * 0.43 + 0.03) / (9 * 0.43 + 0.57), rtol=1e-6)


def test_a_cell_at_the_edge_counts_only_its_part_inside():
    keys = {"shape": (15, 12), "inside": "hypot(x - 0.5, y - 0.5) < 0.41"}
    source = "where(hypot(x - 0.5, y - 0.5) < 0.41, 1, log(-1))"
    np.testing.assert_allclose(solved(source=source, **keys).array(), solved(source=1, **keys).array(), atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["source", "reaction"])
def test_jumps_that_move_count(key):
    result = solved(shape=5, edges="periodic", **{key: "abs(x - 0.2 - 0.5*t) < 0.001*(1 + t)"}, end=1)
    assert amount(result) == pytest.approx(0.003, rel=1e-3)


def test_a_short_pulse_in_a_narrow_well_is_not_stepped_over():
    source = "where(abs(x - 0.51) < 0.001, exp(-((t - 0.613)/0.002)^2), 0)"
    result = solved(shape=20, edges="periodic", source=source, end=1)
    assert amount(result) == pytest.approx(4e-6 * math.sqrt(math.pi), rel=2e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"capacity": "where(0.52 < x < 0.521, -1, 1)"}, r"capacity: value = -1 at x = 0.520\d*: it must not be neg"),
        ({"source": "where(0.52 < x < 0.521, log(-x), 1)"}, r"source: value = NaN at x = 0.520\d*: it must be finite"),
        ({"initial": "1/(abs(x - 0.5205) > 0.0005)"}, r"initial: value = inf at x = 0.520\d*: it must be finite"),
    ],
)
def test_a_bad_value_between_the_points_is_named(keys, message):
    with pytest.raises(riesz.InputError, match=message):
        solved(shape=9, **keys, **BRIEF)


def test_the_exact_solution_keeps_its_point_values():
    problem = riesz.Problem(orders=2, shape=9, exact="abs(x - 0.52) < 0.01")
    assert riesz.solve(problem).error_max == 0
    assert riesz.solve(replace(problem, exact="abs(x - 0.5) < 0.01")).error_max == 1


def test_a_thin_layer_is_unresolved_only_for_a_scheme_that_takes_point_values():
    keys = {"shape": 9, "diffusivity": "1 + 1e3*(abs(x - 0.5) < 0.01)", "source": 1}
    assert solved(**keys).unresolved == []
    assert solved(**keys, scheme="centered").unresolved == ["diffusivity on axis x"]
