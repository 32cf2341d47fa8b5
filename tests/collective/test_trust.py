"""A solve gives the right answer or says why it cannot, however little its residual tells."""

import re

import dense
import numpy as np
import pytest
from petsc4py import PETSc

import petsc_riesz as riesz
from petsc_riesz.plugin.response import Response

CONTRAST, WELL = "rounding.*the diffusivity varies by a factor", "rounding.*the drift holds u in a well"
BARRIERS = "where(abs(abs(x - 0.5) - 0.2) < 0.021, {}, 1)"  # by symmetry, u between them is the mean of both sides


def middle(**keys):
    u = riesz.solve(riesz.Problem(**{"orders": 2} | keys)).array()
    return u.flat[u.size // 2]


def assert_right_or_refused(value, expected, cause):
    try:
        assert value() == pytest.approx(expected, rel=2e-3)
    except riesz.ConvergenceError as error:
        assert re.search(cause, str(error)), error


def configured(mat):
    ksp = PETSc.KSP().create()
    ksp.setOperators(mat)
    riesz.configure(ksp)
    return ksp


@pytest.mark.parametrize("low", [1e-8, 1e-10, 1e-13])
@pytest.mark.usefixtures("either_solver")
def test_an_island_of_high_diffusivity(low):
    keys = {"shape": 1999, "diffusivity": f"where(abs(x - 0.5) < 0.25, 1, {low})", "exterior": "x < 0.5"}
    assert_right_or_refused(lambda: middle(**keys), 0.5, CONTRAST)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"reaction": "-1e-20*u^3"},
        {"species": {"a": {}, "b": {}}},
        pytest.param({"end": 1e13, "steps": 20, "method": "beuler"}, marks=pytest.mark.slow),
    ],
    ids=["linear", "nonlinear", "species", "in time"],
)
@pytest.mark.usefixtures("either_solver")
def test_barriers_that_rounding_outweighs(more):
    keys = {"shape": 499, "diffusivity": BARRIERS.format(1e-13), "exterior": "x < 0.5"}
    assert_right_or_refused(lambda: middle(**keys, **more), 0.5, CONTRAST)


@pytest.mark.parametrize("more", [{}, {"reaction": "-1e-20*u^3"}], ids=["linear", "nonlinear"])
@pytest.mark.usefixtures("either_solver")
def test_barriers_that_rounding_does_not_outweigh(more):
    keys = {"shape": 499, "diffusivity": BARRIERS.format(1e-7), "exterior": "x < 0.5"}
    assert middle(**keys, **more) == pytest.approx(0.5, abs=1e-5)


def test_an_error_that_leaves_no_residual_is_solved_away():
    ring = "where(abs(hypot(x - 0.5, y - 0.5) - 0.2) < 0.04, 1e-10, 1)"
    assert middle(shape=(63, 63), diffusivity=ring, exterior="x") == pytest.approx(0.5, abs=1e-4)


@pytest.mark.usefixtures("either_solver")
def test_a_deep_well_of_the_drift():
    keys = {"shape": 3199, "bounds": (-1, 1), "velocity": "-x", "source": 1}
    assert middle(**keys, diffusivity=0.05) == pytest.approx(np.expm1(10), rel=2e-3)
    assert_right_or_refused(lambda: middle(**keys, diffusivity=0.02), np.expm1(25), WELL)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("assembled", [False, True])
@pytest.mark.usefixtures("either_solver")
def test_a_hosts_solve_in_a_deep_well(transposed, assembled, options):
    grid = riesz.Grid(199, (-1, 1))
    mat = riesz.create_operator(grid, 2, diffusivity=0.01, velocity=lambda x: -x)
    if assembled:
        options("-pc_type redundant")
        mat = mat.convert("aij", PETSc.Mat())
    ksp = configured(mat)
    dense.applied(ksp.solveTranspose if transposed else ksp.solve, mat, np.ones(grid.size))
    assert ksp.getIterationNumber() < 2000
    with pytest.raises(riesz.ConvergenceError, match="rounding"):  # the answer is about e^50
        riesz.check_converged(ksp)


def test_preonly_is_held_to_the_same_bound(options):
    options("-ksp_type preonly")
    keys = {"shape": 49, "edges": "periodic", "source": "1 + sin(2*pi*x)", "end": 1e14, "steps": 1, "method": "beuler"}
    assert_right_or_refused(lambda: middle(**keys), 1e14, "rounding")


@pytest.mark.parametrize(
    "keys",
    [
        {"shape": 100_000},
        {"shape": 100_000, "edges": "reflecting", "source": "cos(pi*x)"},
        {"shape": (40, 31), "diffusivity": "1 + 99*(sin(20*y) > 0)", "reaction": "-u^3"},
        {"shape": (40, 31), "diffusivity": 1e-3, "velocity": ["2 - x", "0.5 - y"]},
        {"shape": 99, "diffusivity": BARRIERS.format(1e-10), "end": 0.01},
    ],
    ids=["fine", "fine and closed", "layers", "through flow", "short steps"],
)
@pytest.mark.usefixtures("either_solver")
def test_an_ordinary_problem_takes_no_further_solve(keys, monkeypatch):
    monkeypatch.delattr(Response, "relative_error")
    assert np.isfinite(middle(**{"source": 1} | keys))


def test_the_bound_is_the_response_to_the_residual():
    grid = riesz.Grid(299)
    ksp = configured(mat := riesz.create_operator(grid, 2))
    ksp.setUp()
    x = dense.scattered(mat, np.full(grid.size, 2.0))
    assert Response(ksp).relative_error(x, 1.0) == pytest.approx(1 / 16, rel=1e-2)  # -u'' = 1 has the peak 1/8
