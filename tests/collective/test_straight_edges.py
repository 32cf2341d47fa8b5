"""The isotropic operator on domains whose straight edges are stated with `inside`, against the same as a box."""

from functools import cache
from math import gamma

import numpy as np
import pytest

import petsc_riesz as riesz

pytestmark = pytest.mark.slow


def centre(order, shape, bounds, inside=None):
    problem = riesz.Problem(orders=order, isotropic=True, source=1, bounds=bounds, inside=inside)
    u = riesz.solve(problem, shape, settings=riesz.Settings(rtol=1e-10)).array()
    return u[tuple(n // 2 for n in u.shape)]


@cache
def on_box(order, halves, n):
    """The value at the centre, extrapolated from n and 2n + 1 points, and the error on the finer of these."""
    coarse, fine = (centre(order, m, [(-half, half) for half in halves]) for m in (n, 2 * n + 1))
    return fine + (fine - coarse) / 3, abs(fine - coarse) / 3


@pytest.mark.parametrize("order", [0.6, 1.4])
@pytest.mark.parametrize(
    "halves, inside",
    [
        ((0.613, 0.613), "max(abs(x), abs(y)) < 0.613"),
        ((0.77, 0.58), "abs(x) < 0.77 and abs(y) < 0.58"),
        ((0.613, 0.613), "abs(x) + abs(y) < 0.613*sqrt(2)"),
        ((0.613, 0.613), "max(abs(0.96*x + 0.28*y), abs(0.96*y - 0.28*x)) < 0.613"),
    ],
)
def test_a_rectangle_is_as_good_as_a_box_of_that_spacing(order, halves, inside):
    exact, error = on_box(order, halves, 39)
    assert abs(centre(order, (127, 127), [(-1, 1)] * 2, inside) - exact) < 1.5 * error


def test_a_cuboid_is_as_good_as_a_box_of_that_spacing():
    exact, error = on_box(1.2, (0.83, 0.71, 0.78), 15)
    inside = "abs(x) < 0.83 and abs(y) < 0.71 and abs(z) < 0.78"
    assert abs(centre(1.2, (39, 35, 41), [(-1, 1)] * 3, inside) - exact) < 1.5 * error


def test_an_l_does_not_depend_on_where_its_edges_cut_the_cells():
    inside = "max(abs(x), abs(y)) < 0.8 and min(x, y) < 0.4"
    values = [centre(1.0, 127, [(-half, half)] * 2, inside) for half in (0.9, 0.93, 0.97, 1)]
    assert np.ptp(values) < 1e-4


def test_a_disc_keeps_the_fit_by_its_tangents():
    exact = (0.83 / 2) ** 1.4 / gamma(1.7) ** 2
    assert abs(centre(1.4, 255, [(-1, 1)] * 2, "hypot(x, y) < 0.83") - exact) < 4e-6
