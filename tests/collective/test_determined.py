"""A point that nothing determines gets one message, with its cause and its place."""

import gc

import numpy as np
import pytest
from petsc4py import PETSc

import petsc_riesz as riesz

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")  # SciPy's LinAlgWarning is one

GAP = "abs(x - 0.5) > 0.125"  # it ends on faces of cells, so that its points are bare however K is sampled
STRIPES = {"shape": (13, 10), "edges": ("absorbing", "periodic")}


def solved(**keys):
    return riesz.solve(riesz.Problem(**{"orders": 2, "shape": 19, "source": 1} | keys)).array()


@pytest.mark.parametrize(
    "keys, place",
    [
        ({"diffusivity": GAP}, "x = 0.4 and 4 more points"),
        ({"diffusivity": GAP, "orders": 1.3}, "x = 0.4 and 4 more points"),
        ({"diffusivity": GAP, "form": "pointwise"}, "x = 0.4 and 4 more points"),
        ({"diffusivity": GAP, "capacity": "x < 0.57", "end": 1}, "x = 0.6"),
        ({"diffusivity": GAP, "capacity": "1 - t", "end": 1}, "x = 0.4 and 4 more points"),
        ({"diffusivity": GAP, "reaction": "-u*(x < 0.52)"}, "x = 0.55 and 1 more point"),
        ({"diffusivity": GAP, "edges": "reflecting", "source": 0}, "x = 0.394737 and 4 more points"),
        ({"diffusivity": 0}, "x = 0.05 and 18 more points"),
        ({"diffusivity": "hypot(x - 0.5, y - 0.7) > 0.09", "shape": (9, 9), "orders": 1.5}, "x = 0.5, y = 0.7"),
        ({"species": {"a": {}, "b": {"diffusivity": GAP}}}, "x = 0.4 and 4 more points"),
    ],
)
def test_a_point_from_which_nothing_leads_away(keys, place):
    with pytest.raises(riesz.InputError, match=f"nothing determines u at {place}: no diffusion or drift leads away"):
        solved(**keys)


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"diffusivity": [0, 1], **STRIPES}, "x = 0.0714286, y = 0.05 and 129 more points: .* every absorbing edge"),
        ({"diffusivity": [GAP, 1], **STRIPES, "orders": (2, 1.4)}, "x = 0.428571, y = 0.05 and 29 more points"),
        ({"diffusivity": [GAP, 1], **STRIPES, "capacity": "x < 0.45", "end": 1}, "x = 0.5, y = 0.05 and 19 more"),
        ({"diffusivity": [1, 0], **STRIPES, "edges": "periodic", "source": 0}, "y = 0.15 and 116 .* the rest of"),
    ],
)
def test_a_region_that_is_cut_off(keys, message):
    with pytest.raises(riesz.InputError, match=f"nothing determines u at .*{message}") as caught:
        solved(**keys)
    assert "a diffusivity of 0 cuts that region off" in str(caught.value)


@pytest.mark.parametrize(
    "keys, expected",
    [
        ({"reaction": "-2*u"}, 0.5),
        ({"reaction": "-8*u^3"}, 0.5),
        ({"reaction": "-max(u - 2, 0)"}, 3),
        ({"end": 0.5}, 0.5),
    ],
)
def test_what_is_held_without_diffusion_is_solved(keys, expected):
    assert solved(diffusivity=GAP, **keys)[9] == pytest.approx(expected, rel=1e-5)


def test_a_drift_carries_u_through_a_gap_in_the_diffusivity():
    u = solved(shape=99, diffusivity=f"1e-3*({GAP})", velocity=1, source=0, exterior="x < 0.5")
    assert u[49] == pytest.approx(1, abs=1e-3)


def test_lines_that_each_reach_an_edge_are_solved():
    u = solved(diffusivity=[1, 0], **STRIPES)
    np.testing.assert_allclose(u[6], 1 / 8, rtol=1e-6)


@pytest.mark.parametrize("pc", ["AutomaticPC", "MultigridPC", "TauPC"])
def test_a_mat_with_an_empty_row(pc, options):
    options(f"-pc_python_type petsc_riesz.{pc}")
    mat = riesz.create_operator(riesz.Grid(19), 1.5, diffusivity=lambda x: x < 0.87, shift=lambda x: x > 0.92)
    ksp = PETSc.KSP().create()
    ksp.setOperators(mat)
    riesz.configure(ksp)
    gc.collect()  # petsc4py drops the cause if an earlier test's solver is collected on the way
    with pytest.raises(PETSc.Error) as caught:
        ksp.setUp()
    assert "nothing determines the solution at x = 0.9: the operator's diagonal is 0" in str(caught.value.__cause__)
