"""`configure`, the preconditioners and their options."""

import gc
from contextlib import contextmanager

import dense
import numpy as np
import pytest
from dense import WORLD
from petsc4py import PETSc
from scipy.fft import dstn

import petsc_riesz as riesz
from petsc_riesz.plugin.configure import describe
from petsc_riesz.plugin.convergence import rounding_floor


def varied(*x):
    return 200 * x[0] * x[-1]


def solver(shape=(41, 30), orders=(1.4, 1.7), shift=varied, prefix=None, comm=None, **more):
    ksp = PETSc.KSP().create(comm)
    ksp.setOptionsPrefix(prefix)
    ksp.setOperators(riesz.create_operator(riesz.Grid(shape), orders, shift=shift, comm=comm, **more))
    riesz.configure(ksp)
    return ksp


def solved(ksp, value=1.0):
    """The true relative residual of a solve with a constant right-hand side."""
    mat = ksp.getOperators()[0]
    x, b = mat.createVecs()
    b.set(value)
    ksp.solve(b, x)
    return (b - mat @ x).norm() / b.norm()


def viewed(thing, folder):
    path = WORLD.bcast(folder / "view.txt")
    viewer = PETSc.Viewer().createASCII(str(path))
    thing.view(viewer)
    viewer.destroy()
    return WORLD.bcast(None if WORLD.rank else path.read_text())


@contextmanager
def refused(message):
    """Inside a callback our error travels as the cause of PETSc's."""
    gc.collect()  # petsc4py drops the cause if an earlier test's solver is collected on the way
    with pytest.raises((PETSc.Error, riesz.InputError)) as caught:
        yield
    assert message in str(caught.value.__cause__ or caught.value)


@pytest.mark.parametrize(
    "chosen, most",
    [
        ("", 7),
        ("-ksp_type richardson", 9),
        ("-ksp_type cg -pc_type none", 200),
        ("-pc_type mg", 7),
        ("-pc_type jacobi -ksp_type minres", 200),
        ("-ksp_type gmres -ksp_rtol 1e-12", 11),
        ("-ksp_norm_type preconditioned", 9),
        ("-pc_mg_cycle_type w", 8),
        ("-pc_mg_type full", 7),
        ("-pc_mg_type additive", 35),
        ("-pc_mg_levels 1", 2),
        ("-pc_mg_levels 2 -riesz_levels galerkin", 12),
        ("-mg_levels_ksp_type chebyshev", 11),
        ("-mg_levels_ksp_type chebyshev -mg_levels_pc_type jacobi -riesz_levels galerkin", 16),
        ("-pc_mg_distinct_smoothup -mg_levels_up_ksp_max_it 3", 9),
        ("-mg_coarse_pc_type redundant", 7),
        ("-mg_coarse_ksp_type cg -mg_coarse_pc_type jacobi -mg_coarse_ksp_max_it 60", 8),
        ("-riesz_omega symbol", 7),
        ("-ksp_check_norm_iteration 3", 7),
    ],
)
def test_options_choose_the_method(chosen, most, options):
    options(chosen)
    ksp = solver()
    ksp.setFromOptions()  # again, as the TS or SNES around it would
    assert solved(ksp) <= ksp.rtol
    assert 0 < ksp.getIterationNumber() <= most
    assert all(PETSc.Options().used(word[1:]) for word in chosen.split() if word.startswith("-"))


@pytest.mark.parametrize("shift", [0.0, varied])
def test_richardson_chosen_in_code_equals_the_option(shift, options):
    options("-option_ksp_type richardson")
    by_option, in_code = (solver((900,), 0.4, shift, prefix) for prefix in ("option_", None))
    solved(in_code)
    in_code.setType("richardson")
    assert solved(in_code) == pytest.approx(solved(by_option)) and in_code.is_converged
    assert describe(in_code) == describe(by_option)


@pytest.mark.parametrize("flag, method", [("true", "galerkin"), ("false", "fast diagonalization")])
def test_the_paper_flag_can_be_turned_off(flag, method, options):
    options(f"-riesz_paper {flag}")
    solved(ksp := solver(shift=3.0))
    assert method in describe(ksp)["method"]


def test_a_least_number_of_iterations_is_obeyed(options):
    options("-ksp_min_it 10")
    assert solved(ksp := solver()) <= 1e-11 and ksp.getIterationNumber() == 10


def test_a_large_coarsest_level_is_solved_by_cg(options):
    options("-pc_mg_levels 2 -riesz_coarsening full")
    assert solved(ksp := solver((150, 141), 1.5)) <= 1e-8
    assert ksp.getIterationNumber() <= 15


@pytest.mark.parametrize("chosen", ["", "-riesz_paper"])
@pytest.mark.parametrize("shape", [(40000,), (210, 171), (35, 30, 33)], ids=str)
def test_counts_do_not_depend_on_the_ranks(shape, chosen, options):
    options(chosen)
    shared, alone = (solver(shape, 1.4, comm=comm) for comm in (None, PETSc.COMM_SELF))
    assert solved(shared) == pytest.approx(solved(alone), rel=0.3)
    assert shared.getIterationNumber() == alone.getIterationNumber() <= 30
    assert describe(shared)["omega"] == pytest.approx(describe(alone)["omega"])


@pytest.mark.parametrize("orders", [1.05, (1.05, 2), 2])
@pytest.mark.parametrize("ratio", [1, 1e4])
def test_default_cycle_is_robust(orders, ratio):
    ksp = solver((128, 97), orders, diffusivity=(ratio, 1))
    assert solved(ksp) <= 1e-8 and ksp.getIterationNumber() <= 9


@pytest.mark.parametrize("shape", [(1,), (2,), (37,), (64,), (1, 5), (18, 7), (5, 2, 9)], ids=str)
def test_spectral_preconditioners_match_their_definitions(shape):
    grid, orders = riesz.Grid(shape), (1.3, 0.7, 1.9)[: len(shape)]
    mat, b = riesz.create_operator(grid, orders, shift=4.0), dense.random(grid.size)
    symbols = [(2 * (n + 1) * np.sin(np.pi * x / 2)) ** g for n, x, g in zip(shape, grid.coordinates(), orders)]
    tau = dstn(dstn(b.reshape(shape[::-1]), 1, norm="ortho") / (4 + sum(symbols)), 1, norm="ortho").ravel()
    direct = np.linalg.solve(dense.matrix(grid, orders, shift=4.0), b)
    for context, expected in ((riesz.TauPC(), tau), (riesz.FastDiagonalizationPC(), direct)):
        pc = PETSc.PC().createPython(context)
        pc.setOperators(mat)
        assert dense.error(dense.applied(pc.apply, mat, b), expected) < 1e-12


def test_the_choice_follows_the_operator_and_is_shown(tmp_path):
    ksp = solver(shift=3.0)
    mat = ksp.getOperators()[0]
    assert solved(ksp) < 1e-12 and ksp.getIterationNumber() == 1
    assert "method: fast diagonalization" in viewed(ksp, tmp_path)
    mat.setDiagonal(dense.scattered(mat, 99.0 * (np.arange(41 * 30) % 2)), PETSc.InsertMode.ADD_VALUES)
    assert solved(ksp) <= 1e-8
    text = viewed(ksp, tmp_path)
    assert "method: multigrid, banded levels" in text and "41 x 30 points" in text and "(gpr" in text
    assert "orders 1.4, 1.7" in viewed(mat, tmp_path)
    solved(long := solver((3000, 4), shift=3.0))
    assert "multigrid" in describe(long)["method"]


@pytest.mark.parametrize(
    "more",
    [
        {"diffusivity": (1, 0.01, 0.01), "shift": 0.0},
        {"shift": lambda x, y, z: 1e10 * (np.sin(1e4 * (x + y * y + z**3)) > 0.99988)},
    ],
    ids=["anisotropic", "scattered"],
)
@pytest.mark.parametrize("chosen", ["", "-riesz_paper -ksp_rtol 1e-2"])
def test_3d_cases_where_a_fixed_omega_diverges(more, chosen, options):
    options(chosen)
    solved(ksp := solver((48 if WORLD.size == 1 and not chosen else 24,) * 3, 1.5, **more))
    assert ksp.is_converged and (chosen or ksp.getIterationNumber() <= 12)


@pytest.mark.usefixtures("either_solver")
def test_rounding_floor_ends_the_solve_at_once(options):
    residual = solved(ksp := solver(60000, 2, shift=0.0))
    assert ksp.is_converged and ksp.getIterationNumber() <= 15
    assert 1e-8 < residual == pytest.approx(rounding_floor(ksp), rel=0.5)
    for chosen in ("-ksp_rtol 1e-30", "-ksp_type richardson"):
        options(chosen)
        solved(ksp := solver())
        assert ksp.getIterationNumber() <= 35
        with pytest.raises(riesz.ConvergenceError, match="tolerance 1e-30 is below the rounding floor"):
            riesz.check_converged(ksp)


def test_high_contrast_hides_no_error():
    grid, shift = riesz.Grid((40, 31)), lambda x, y: np.where(x + y < 0.8, 1e10, 1.0)
    ksp, b = solver(grid.shape, shift=shift), 1 + dense.sample(grid, shift)
    expected = np.linalg.solve(dense.matrix(grid, (1.4, 1.7), shift=dense.sample(grid, shift)), b)
    assert dense.error(dense.applied(ksp.solve, ksp.getOperators()[0], b), expected) < 2e-6


def test_divergence_and_nan_are_reported(options):
    solved(ksp := solver(), np.nan)
    with pytest.raises(riesz.ConvergenceError, match="not finite"):
        riesz.check_converged(ksp)
    options("-ksp_type richardson -riesz_omega 1.9")
    solved(ksp := solver())
    with pytest.raises(riesz.ConvergenceError, match="the residual grew"):
        riesz.check_converged(ksp)


@pytest.mark.parametrize("pc", ["MultigridPC", "TauPC", "FastDiagonalizationPC"])
def test_foreign_and_indefinite_mats_are_refused(pc, options):
    options(f"-pc_python_type petsc_riesz.{pc}")
    with refused("the operator is indefinite"):
        solved(solver(shift=-100.0))
    ksp = solver()
    ksp.setOperators(ksp.getOperators()[0].convert("aij", PETSc.Mat()))
    with refused("aij, but must be a RieszMat"):
        solved(ksp)
    ksp.destroy()


def test_two_prefixes_stay_apart_and_leave_the_database_alone(options):
    options("-a_riesz_omega 0.6 -a_pc_mg_levels 2 -b_ksp_type richardson -b_riesz_levels galerkin")
    before = PETSc.Options().getAll()
    first, second = solver(prefix="a_"), solver(prefix="b_")
    assert solved(first) <= 1e-8 and solved(second) <= 1e-8
    assert describe(first)["omega"] == [0.6] and describe(first)["method"].startswith("cg")
    assert describe(second)["method"].startswith("richardson with multigrid, galerkin")
    assert PETSc.Options().getAll() == before


@pytest.mark.parametrize(
    "chosen, message",
    [
        ("-riesz_omgea 1", "unknown option -riesz_omgea: did you mean -riesz_omega?"),
        ("-riesz_omega fast", "it takes gpr, symbol or a positive number"),
        ("-pc_mg_levels 0", "-pc_mg_levels is '0'"),
        ("-mg_levels_pc_type sor", "-mg_levels_pc_type sor: the levels are matrix-free"),
        ("-pc_mg_galerkin both", "use -riesz_levels galerkin"),
        ("-riesz_omega_model absent.json", "absent.json is not a model"),
    ],
)
def test_bad_options_are_refused(chosen, message, options):
    options(chosen)
    with refused(message):
        solved(solver())


def test_an_exception_inside_the_cycle_leaves_the_solver_destroyable():
    solved(ksp := solver())
    ksp.getPC().getPythonContext().method.levels[1].smooth = None
    with pytest.raises(PETSc.Error):
        solved(ksp)
    ksp.destroy()
