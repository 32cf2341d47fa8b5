"""Fields between the points of the grid: their means over boxes, against areas and volumes in closed form."""

import math

import numpy as np
import pytest

from petsc_riesz import Grid
from petsc_riesz.numerics.cells import Boxes
from petsc_riesz.problems.fields import Sampler
from petsc_riesz.problems.formula import FUNCTIONS
from petsc_riesz.problems.geometry import field_of


def in_space(field, grid, t=0.0):
    return Sampler("field", field, grid, tuple(map(range, grid.shape)), {}, ["t"]).in_space(t)


def cells(grid):
    return Boxes.around(grid.coordinates(), grid.spacing)


def total(field, shape, t=0.0):
    grid = Grid(shape, edges="periodic")
    return np.broadcast_to(in_space(field, grid, t).mean(cells(grid)), grid.shape[::-1]).mean()


def segments(*pairs):
    return Boxes(*([np.atleast_1d(np.array(pair[end], float)) for pair in pairs] for end in (0, 1)))


def hidden(function):
    """The same function of x and y, in a form that cannot be traced."""
    return lambda x, y: function(np.asarray(x), np.asarray(y))


def in_place(x):
    values = np.zeros_like(x)
    values[(x > 0.31) & (x < 0.3101)] = 1
    values *= 3
    return values


@pytest.mark.parametrize(
    ("field", "shape", "expected"),
    [
        ("abs(x - 0.4321) < 1e-4", 7, 2e-4),
        ("0.31 < x <= 0.32", 7, 0.01),
        ("sign(x - 0.3)", 7, 0.4),
        ("floor(10*x) + ceil(3*x)", 7, 6.5),
        ("x % 0.25", 7, 0.125),
        ("x % 0.01 < 0.002", 7, 0.2),
        ("floor(5*x) == 2", 7, 0.2),
        ("(-1)^floor(3*x)", 7, 1 / 3),
        ("where(max(x - 0.3, 0), 2, 0)", 7, 1.4),
        ("sqrt(x - 0.3) < 5", 7, 0.7),
        ("x < 0.1 + t", 7, 0.35),
        ("abs(x - 0.5) < 0.01 and abs(y - 0.31) < 0.2", (7, 5), 0.008),
        ("(x < 0.3) * (y > 0.55) * (0.1 < z < 0.11)", (7, 5, 4), 0.3 * 0.45 * 0.01),
        (lambda x, y: ((x < 0.3) | (y < 0.3)).astype(float), (7, 5), 0.51),
        (lambda x: (x < 0.3) + (x < 0.2), 7, 0.3),
        (in_place, 7, 3e-4),
        (lambda x, t: (np.abs(x - math.sin(t)) < 1e-4) if t < 1 else 0, 7, 2e-4),
        (lambda x: np.array([1.0 if point < 0.31 else 0.0 for point in x]), 7, 0.31),
        (lambda x: np.select([x < 0.1001, x < 0.1002], [0, 1e4]), 7, 1),
        (lambda x: (np.clip(x, 0.2, 0.6) * 10).astype(int), 7, 4.2),
    ],
)
def test_straight_jumps_have_their_amount_to_rounding(field, shape, expected):
    assert total(field, shape, t=0.25) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("radius", [1e-6, 0.004, 0.11, 0.3])
@pytest.mark.parametrize(
    ("formula", "shape", "volume"),
    [
        ("hypot(x - 0.47, y - 0.5) < {}", (20, 17), lambda r: math.pi * r**2),
        ("exp(-((x - 0.47)^2 + (y - 0.5)^2) / {}^2) > 1/e", (20, 17), lambda r: math.pi * r**2),
        ("abs(x - 0.47) + abs(y - 0.5) < {}", (20, 17), lambda r: 2 * r**2),
        ("(x - 0.47)^2 + (y - 0.5)^2 + (z - 0.6)^2 < {}^2", (9, 8, 7), lambda r: 4 / 3 * math.pi * r**3),
        ("hypot(x - 0.47, y - 0.5) < {} and z < 0.3", (9, 8, 7), lambda r: 0.3 * math.pi * r**2),
    ],
)
def test_round_and_oblique_bodies_of_any_size_have_their_volume(formula, shape, volume, radius):
    assert total(formula.format(radius), shape) == pytest.approx(volume(radius), rel=1e-3, abs=0)


def test_a_diagonal_halves_its_cells():
    assert total("x > y", (8, 8)) == pytest.approx(0.5, abs=1e-8)


def test_a_sliver_in_the_corner_of_a_cell_is_not_lost():
    assert total("x + 2*y < 1e-4", (8, 8)) == pytest.approx(0.25e-8, rel=1e-3)


def test_a_thin_oblique_layer_has_its_area():
    assert total("abs(y - 0.3*x - 0.4) < 1e-5", (20, 17)) == pytest.approx(2e-5, rel=1e-3)


def test_a_well_on_another_jump_is_not_lost():
    assert total("(x > y) + 1e8 * (hypot(x - 0.43, y - 0.43) < 1e-4)", (8, 8)) == pytest.approx(0.5 + math.pi, rel=1e-3)


@pytest.mark.parametrize(
    ("function", "expected", "tolerance"),
    [
        (lambda x, y: (x < 0.33) * (1 + y), 0.33 * 1.5, 1e-7),
        (lambda x, y: np.interp(x, [0.31, 0.31 + 1e-12], [1, 0]), 0.31, 1e-7),
        (lambda x, y: np.hypot(x - 0.47, y - 0.5) < 0.2, math.pi * 0.04, 1e-3),
    ],
)
def test_a_function_that_cannot_be_traced_is_sampled(function, expected, tolerance):
    assert total(hidden(function), (20, 17)) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize(
    "field",
    [
        "sin(9*x) * abs(y - 0.5) + max(x, y)",
        "(x == 0.45) + exp(y)",
        "(x < 0.3) * exp(x + y)",
        "(x < 0.33) * (y > 2) + exp(x)",
        hidden(lambda x, y: np.sin(9 * x) * np.abs(y - 0.5) + np.maximum(x, y)),
        lambda x, y: (x < 0.33) / np.sum(x < 0.33) + y,
    ],
)
def test_cells_that_no_jump_cuts_keep_their_point_values(field):
    grid = Grid((10, 7), edges="periodic")
    spatial = in_space(field, grid)
    np.testing.assert_array_equal(spatial.mean(cells(grid)), spatial(grid.coordinates()))


def test_a_mean_keeps_the_shape_of_the_axes_that_the_field_depends_on():
    grid = Grid((10, 7, 5))
    assert in_space("y < 0.3", grid).mean(cells(grid)).shape == (1, 7, 1)


def test_a_box_has_the_same_mean_in_any_company():
    grid = Grid((12, 9))
    field = in_space("sin(40*x*y) > 0.3", grid)
    part = Boxes.around(grid.coordinates((range(3, 8), range(4, 9))), grid.spacing)
    np.testing.assert_allclose(field.mean(part), field.mean(cells(grid))[4:, 3:8], rtol=1e-13)


@pytest.mark.parametrize("formula", ["sin(1e7*x*y) > 0", "(floor(e^16*x) + floor(e^17*y)) % 2"])
def test_a_field_that_jumps_everywhere_gets_few_leaves(formula):
    grid = Grid((100, 100), edges="periodic")
    field = in_space(formula, grid)
    leaves = field.leaves(cells(grid))
    assert len(leaves) < 2**21
    assert leaves.mean(field(leaves.nodes)).mean() == pytest.approx(0.5, abs=0.02)


def test_power_means():
    grid, link = Grid(9), segments((0.4, 0.5))
    assert in_space("where(x < 0.43, 4, 9)", grid).mean(link, 0.5) == pytest.approx((0.3 * 2 + 0.7 * 3) ** 2)
    assert in_space("(x < 0.43) + 2*(x > 0.43)", grid).mean(link, -1) == pytest.approx(1 / (0.3 + 0.7 / 2))
    assert in_space("abs(x - 0.43) > 1e-6", grid).mean(link, -1) == 0


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("where(abs(x + y - 0.87) < 1e-6, 1e-6, 1)", 0.1 / (2 + 0.1 - 2e-6)),
        ("where(y < 0.42, 10, 1)", 0.2 * 10 + 0.8),
        ("where(y < 0.42, 10, 1) * where(x < 0.45, 1, 3)", 2.8 * 1.5),
        (hidden(lambda x, y: np.where(y < 0.42, 10, 1) * np.where(x < 0.45, 1, 3)), 2.8 * 1.5),
    ],
)
def test_layers_conduct_in_series_and_in_parallel(field, expected):
    link = segments((0.4, 0.5), (0.4, 0.5))
    assert in_space(field, Grid((9, 9))).conductance(link, 0) == pytest.approx(expected, rel=1e-8)


def test_clearances_find_thin_walls_and_edges():
    grid = Grid(9)
    links = segments(([0.1, 0.4, 0.6, 0.7, 0.8], [0.2, 0.5, 0.7, 0.8, 0.9]))
    for field in (
        in_space("abs(x - 0.43) > 1e-6 and x < 0.7", grid),
        field_of(lambda x: np.maximum(np.abs(x - 0.43) - 1e-6, 0) * (x < 0.7), grid),
    ):
        from_low, from_high = field.clearances(links, 0)
        np.testing.assert_allclose(from_low, [np.inf, 0.03 - 1e-6, 0.1, 0, 0], atol=1e-13)
        np.testing.assert_allclose(from_high, [np.inf, 0.07 - 1e-6, 0, 0, 0], atol=1e-13)


def test_a_small_body_is_found_in_a_huge_box():
    field = in_space("hypot(x - 10, y) < 0.1", Grid((9, 9)))
    leaves = field.leaves(segments((2, 1e4), (-1e4, 1e4)))
    assert leaves.mean(field(leaves.nodes)) * 9998 * 2e4 == pytest.approx(math.pi / 100, rel=1e-3)


CALLS = [f"{name}({', '.join(['x', 'y', 'x*y'][:count])})" for name, (_, count) in FUNCTIONS.items()]


@pytest.mark.parametrize(
    "formula", [*CALLS, "x/y", "x % y", "x^y", "x^-1", "x^-2", "x^3 - y^4", "x^5", "x^0.5", "x < y <= 1 or not x"]
)
def test_an_enclosure_holds_all_values(formula):
    random, field = np.random.default_rng(1), in_space(formula, Grid((9, 9)))
    boxes = Boxes.around(random.uniform(-4, 4, (2, 300)), 10 ** random.uniform(-3, 1, (2, 300)))
    low, high = field.enclosure(boxes)
    values = field(boxes.within(random.uniform(size=(2, 50, 300))))
    slack = 1e-12 * np.abs(values)
    assert (np.isnan(values) | ((low <= values + slack) & (values - slack <= high))).all()
    assert np.isfinite(high - low).any()
