"""Layers in the diffusivity, thin walls, and the flux form."""

import dense
import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.special import gamma

import petsc_riesz as riesz


def solved(**keys):
    result = riesz.solve(riesz.Problem(**{"orders": 2, **keys}), settings=riesz.Settings(rtol=1e-10))
    return result.coordinates[0], result.array()


@pytest.mark.parametrize("centre, width", [(0.5, 0.03), (0.5, 0.01), (0.5043, 0.002), (0.505, 1e-5), (0.004, 0.003)])
@pytest.mark.parametrize("shape", [99, (99, 3)])
def test_a_barrier_has_its_true_resistance(centre, width, shape):
    barrier = f"where(abs(x - {centre}) < {width / 2}, 1e-6, 1)"
    edges = ["absorbing", "periodic"][: np.size(shape)]
    u = solved(shape=shape, edges=edges, diffusivity=barrier, exterior="x < 0.5")[1]
    assert u[-1] / 0.01 == pytest.approx(1 / (1 - width + width / 1e-6), rel=1e-5)


def test_a_layer_between_the_lines_conducts_along_them():
    """Its sides are held at the same straight line, so each layer carries its own flux."""
    keys = {"diffusivity": "where(abs(y - 0.512) < 0.002, 1000, 1)", "edges": ["reflecting", "periodic"]}
    keys["flux"] = "where(abs(y - 0.512) < 0.002, 1000, 1)*sign(0.5 - x)"
    x, u = solved(shape=(14, 10), **keys)
    assert np.abs(u - (0.5 - x[:, None])).max() < 1e-6


def test_second_order_through_a_layered_wall():
    """K = 1, 0.02 and 5 in turn, with the source 1: the flux is x - c, and u its integral over K."""
    cuts, conductivities = np.array([0, 0.3137, 0.5871, 1]), np.array([1, 0.02, 5])

    def integral(x, power):
        return (np.clip(x[:, None], cuts[:-1], cuts[1:]) ** power - cuts[:-1] ** power) @ (1 / conductivities) / power

    level = integral(cuts[-1:], 2) / integral(cuts[-1:], 1)
    for n in (39, 79, 159, 319):
        x, u = solved(shape=n, diffusivity="where(x < 0.3137, 1, where(x < 0.5871, 0.02, 5))", source=1)
        assert np.abs(u - (level * integral(x, 1) - integral(x, 2))).max() < 0.13 / 0.02 / (n + 1) ** 2


def test_a_smooth_diffusivity_is_as_good_as_central_differences():
    keys = {"diffusivity": "exp(2*x)", "source": "pi*exp(2*x)*(pi*sin(pi*x) - 2*cos(pi*x))"}
    x, u = solved(shape=63, **keys)
    links = np.exp(2 * (np.arange(64) + 0.5) / 64) * 64**2
    matrix = np.diag(links[1:] + links[:-1]) - np.diag(links[1:-1], 1) - np.diag(links[1:-1], -1)
    central = np.linalg.solve(matrix, np.pi * np.exp(2 * x) * (np.pi * np.sin(np.pi * x) - 2 * np.cos(np.pi * x)))
    assert np.abs(u - np.sin(np.pi * x)).max() < 1.01 * np.abs(central - np.sin(np.pi * x)).max()


def test_a_sphere_as_a_line_whose_capacity_and_diffusivity_vanish_at_its_centre():
    keys = {"bounds": (-1, 1), "capacity": "x^2", "diffusivity": "x^2", "exterior": 1, "end": 0.1, "tolerance": 1e-5}
    assert solved(shape=99, **keys)[1][49] == pytest.approx(0.29290, abs=1.5e-3)
    assert solved(shape=399, **keys)[1][199] == pytest.approx(0.29290, abs=1.5e-4)


@pytest.mark.parametrize("width", [0.008, 1e-6])
@pytest.mark.parametrize("diffusivity", [1, "1 + 0*x"])
def test_a_wall_between_two_points_is_a_wall(width, diffusivity):
    wall = f"abs(x - 0.505) > {width / 2}"
    x, u = solved(shape=99, inside=wall, diffusivity=diffusivity, source=1, exterior="2*x")
    low, high = np.where(x < 0.505, 0, 0.505 + width / 2), np.where(x < 0.505, 0.505 - width / 2, 1)
    assert np.abs(u - 2 * x - (x - low) * (high - x) / 2).max() < 2e-5


@pytest.mark.parametrize("keys", [{}, {"velocity": [3, -1]}, {"orders": [2, 2], "diffusivity": "1 + x*y"}])
def test_nothing_passes_a_thin_ring(keys):
    keys |= {"inside": "abs(hypot(x - 0.5, y - 0.5) - 0.3) > 1e-3", "source": "hypot(x - 0.5, y - 0.5) < 0.1"}
    result = riesz.solve(riesz.Problem(**{"orders": 2, "edges": "periodic", **keys}), (27, 30))
    beyond = np.hypot(*(x - 0.5 for x in np.ix_(*result.coordinates))) > 0.3
    assert np.abs(result.array()[beyond]).max() < 1e-6 * result.array().max()


@pytest.mark.parametrize("keys", [{"orders": 1.8}, {"orders": 1.3, "skew": 0.6}, {"orders": 1.5, "isotropic": True}])
def test_fractional_jumps_feel_a_thin_wall_and_keep_a_constant_across_it(keys):
    keys |= {"inside": "abs(x - 0.51) > 1e-3", "shape": (39, 9)}
    walled, whole = (solved(source=1, **keys | more)[1] for more in ({}, {"inside": None}))
    assert 0 < walled[19:21].max() < 0.6 * whole[19:21].max()
    assert np.abs(solved(exterior=3, **keys)[1] - 3).max() < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("diffusivity", ["where(x < 10, 0.1, 1)", "0.55 + 0.45*tanh(x - 10)"])
@pytest.mark.parametrize("n", [99, 399])
def test_a_skewed_operator_keeps_a_constant_across_layers_by_default(diffusivity, n):
    keys = {"orders": 1.1, "skew": 1, "velocity": 1, "bounds": (0, 20), "initial": 1, "exterior": 1, "end": 10}
    assert np.abs(solved(shape=n, diffusivity=diffusivity, **keys)[1] - 1).max() < 1e-5


def by_finite_volumes(order, skew, diffusivity, n):
    """The steady flux form with the source 1, by another method: u is piecewise linear, and its flux is exact."""
    h, lags = 1 / (n + 1), np.arange(n + 1) + 0.5
    behind = np.diff(np.r_[0, lags] ** (2 - order)) * h ** (1 - order) / gamma(3 - order)
    one_sided = toeplitz(behind, np.eye(n + 1)[0] * behind[0])
    integral = ((1 + skew) * one_sided + (1 - skew) * one_sided.T) / (-2 * np.cos(np.pi * order / 2))
    rise = np.eye(n + 1, n) - np.eye(n + 1, n, k=-1)
    matrix = rise.T @ (diffusivity(lags * h)[:, None] * integral) @ rise / h
    return np.linalg.solve(matrix, np.ones(n))


@pytest.mark.parametrize("order, skew", [(1.1, 1), (1.1, -0.5), (1.3, -1), (1.5, 0.7), (1.8, 1), (1.4, 0)])
@pytest.mark.parametrize(
    "diffusivity", [lambda x: 1 + 0.7 * np.sin(5 * x), lambda x: np.where(x < 0.375, 1.0, 10.0)], ids=["smooth", "step"]
)
@pytest.mark.slow
def test_the_flux_form_converges_to_what_another_method_gives(order, skew, diffusivity):
    coarse, fine = (by_finite_volumes(order, skew, diffusivity, n - 1) for n in (800, 1600))
    at = np.array([0.15, 0.25, 0.5, 0.65, 0.8])
    coarse, fine = (u[np.rint(at * (len(u) + 1)).astype(int) - 1] for u in (coarse, fine))
    errors = []
    for n in (80, 640):
        u = solved(shape=n - 1, orders=order, skew=skew, form="flux", diffusivity=diffusivity, source=1)[1]
        errors.append(dense.error(u[np.rint(at * n).astype(int) - 1], 2 * fine - coarse))
    assert errors[1] < 5e-3 and errors[1] < errors[0] / 4


@pytest.mark.parametrize("order, skew", [(1.1, 1), (1.4, -0.5), (1.8, 0)])
def test_the_flux_form_is_of_second_order_for_a_smooth_diffusivity(order, skew):
    symbol = 1 + 1j * skew * np.tan(np.pi * order / 2)  # of the wave exp(ix), whose flux is symbol/i times it

    def source(x):
        return (np.exp(1j * x) * (1 + symbol * (2 + np.sin(x)) - 1j * symbol * np.cos(x))).real

    keys = {"bounds": (0, 2 * np.pi), "edges": "periodic", "reaction": "-u", "exact": "cos(x)", "form": "flux"}
    problem = riesz.Problem(orders=order, skew=skew, diffusivity="2 + sin(x)", source=source, **keys)
    coarse, fine = (riesz.solve(problem, n).error_max for n in (200, 400))
    assert fine < 3e-4 and coarse / fine > 3.8


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"orders": [1.5, 1]}, "order 1 on axis y: the flux form needs an order above 1"),
        ({"isotropic": True}, "the flux form is one of derivatives along the axes"),
        ({"skew": "x"}, 'skew on axis x varies, which needs form "pointwise"'),
    ],
)
def test_a_flux_form_without_meaning_is_refused(keys, message):
    with pytest.raises(riesz.InputError, match=message):
        solved(**{"orders": 1.5, "shape": (9, 9), "form": "flux", "diffusivity": "1 + x", **keys})


@pytest.mark.parametrize("edges", ["absorbing", "reflecting", "periodic"])
@pytest.mark.parametrize(
    "diffusivity",
    [
        "where(x < 0.3013, 1, 1e-3)",
        "where(abs(y - 0.5) < 0.006, 1e-3, 1)",
        "where(sin(20*y + 3*x) > 0, 1000, 1)",
        "1 + 0.8*sin(9*x + 2*y)",
    ],
)
def test_layers_cost_few_iterations(edges, diffusivity):
    problem = riesz.Problem(orders=2, edges=edges, diffusivity=diffusivity, source="1 + y", reaction="-3*u")
    assert riesz.solve(problem, (131, 96)).iterations[0] <= 22


def test_a_layer_that_reaches_into_a_cell_conducts_in_full():
    """u = 1 falls to 0 over the last link at each end, and what leaves there is the integral of K over its length."""
    grid = riesz.Grid((9, 20), edges=("absorbing", "reflecting"))
    mat = riesz.create_operator(grid, 2, diffusivity=lambda x, y: np.where(y < 0.3137, 1, 1e-3), scheme="fitted")
    ones, loss = mat.createVecs()
    ones.set(1)
    mat.mult(ones, loss)
    assert loss.sum() * 0.1 * 0.05 == pytest.approx(2 * (0.3137 + 0.6863e-3) / 0.1, rel=1e-9)
