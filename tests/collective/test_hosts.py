"""Inside a host's own PETSc code."""

import dense
import numpy as np
import pytest
from dense import WORLD
from petsc4py import PETSc
from scipy.optimize import nnls
from slepc4py import SLEPc

import petsc_riesz as riesz

GRID, ORDERS = riesz.Grid((23, 17)), (1.3, 1.7)
MATRIX, B = dense.matrix(GRID, ORDERS), dense.random(GRID.size)


def assembled(matrix, like):
    mat = PETSc.Mat().createAIJ(like.getSizes(), nnz=len(matrix) // WORLD.size + GRID.shape[0])
    for row in range(*mat.getOwnershipRange()):
        columns = np.flatnonzero(matrix[row]).astype(PETSc.IntType)
        mat.setValues([row], columns, matrix[row, columns])
    mat.assemble()
    return mat


def configured(*operators, **petsc):
    ksp = PETSc.KSP().create()
    ksp.setOperators(*operators)
    riesz.configure(ksp, riesz.Settings(petsc=petsc))
    return ksp


def assert_solves(ksp, matrix, most=40):
    mat = ksp.getOperators()[1]
    for solve, whole in ((ksp.solve, matrix), (ksp.solveTranspose, matrix.T)):
        assert dense.error(dense.applied(solve, mat, B), np.linalg.solve(whole, B)) < 1e-6
        assert ksp.is_converged and ksp.getIterationNumber() <= most


def test_an_unsymmetric_mat_with_ours_as_its_preconditioner():
    ours, matrix = riesz.create_operator(GRID, ORDERS), MATRIX + 20 * np.eye(GRID.size, k=1)
    assert_solves(configured(assembled(matrix, ours), ours), matrix)


@pytest.mark.parametrize("method", ["fbcgs", "fbcgsr", "pipebcgs", "qmrcgs"])
def test_flexible_methods_are_believed(method):
    ksp = configured(mat := riesz.create_operator(GRID, ORDERS), ksp_type=method, pc_type="mg")
    assert dense.error(dense.applied(ksp.solve, mat, B), np.linalg.solve(MATRIX, B)) < 1e-6 and ksp.is_converged


def test_configure_keeps_what_the_host_chose():
    ksp = PETSc.KSP().create()
    ksp.setOperators(mat := riesz.create_operator(GRID, ORDERS))
    ksp.setType("gmres")
    ksp.getPC().setType("jacobi")
    ksp.setTolerances(rtol=1e-4, max_it=3)
    riesz.configure(ksp)
    assert (ksp.getType(), ksp.getPC().getType(), ksp.rtol) == ("gmres", "jacobi", 1e-4)
    dense.applied(ksp.solve, mat, B)
    with pytest.raises(riesz.ConvergenceError, match="ksp_max_it$"):
        riesz.check_converged(ksp)


def test_the_method_follows_a_mat_that_comes_later():
    ksp = PETSc.KSP().create()
    riesz.configure(ksp)
    ksp.setOperators(riesz.create_operator(GRID, ORDERS, velocity=(30, 0)))
    assert_solves(ksp, dense.of_operator(GRID, orders=ORDERS, velocity=(30, 0)))


def test_pc_type_mg_stays_in_the_database(options):
    options("-pc_type mg -pc_mg_galerkin NONE")
    before = PETSc.Options().getAll()
    assert_solves(configured(riesz.create_operator(GRID, ORDERS)), MATRIX)
    assert PETSc.Options().getAll() == before


def test_converged_maxits_is_obeyed():
    ksp = configured(mat := riesz.create_operator(GRID, ORDERS), pc_type="mg", ksp_max_it=1, ksp_converged_maxits=True)
    dense.applied(ksp.solve, mat, B)
    assert ksp.getConvergedReason() == PETSc.KSP.ConvergedReason.CONVERGED_ITS


@pytest.mark.usefixtures("either_solver")
def test_diagonal_scale():
    mat, left, right = riesz.create_operator(GRID, ORDERS, shift=3), 10 ** (B / 2), 1 + B[::-1] ** 2
    mat.diagonalScale(dense.scattered(mat, left), dense.scattered(mat, right))
    mat.shift(1)
    assert_solves(configured(mat), left[:, None] * (MATRIX + 3 * np.eye(GRID.size)) * right + np.eye(GRID.size))


@pytest.mark.parametrize(
    "keys", [{"diffusivity": 50.0}, {"diffusivity": 0.0, "velocity": (300, -100), "scheme": "grunwald"}]
)
def test_a_hosts_sparse_matrix_is_taken_into_account(keys):
    mat, sparse = riesz.create_operator(GRID, ORDERS), dense.of_operator(GRID, orders=2, **keys)
    riesz.add_sparse(mat, assembled(sparse, mat), 2)
    twin = mat.duplicate(copy=True)
    twin.scale(-1)
    assert_solves(configured(mat), MATRIX + 2 * sparse, most=16)
    assert dense.error(dense.gathered(twin.getDiagonal()), -(MATRIX + 2 * sparse).diagonal()) < 1e-12


@pytest.mark.parametrize("method", ["vinewtonrsls", "vinewtonssls", "bnls", "tron"])
@pytest.mark.usefixtures("unfactorised")
def test_solvers_for_bounds_work_with_multigrid(method):
    mat, load = riesz.create_operator(GRID, ORDERS), dense.sample(GRID, lambda x, y: 30 * np.sin(7 * x + 2 * y))
    u, b, low, high = (dense.scattered(mat, values + 0 * B) for values in (0.1, load, 0, PETSc.INFINITY))
    if method.startswith("vi"):
        solver = PETSc.SNES().create()
        solver.setFunction(lambda snes, u, out: mat.multAdd(u, -b, out), u.duplicate())
        solver.setJacobian(lambda snes, u, jacobian, _: mat.copy(jacobian), mat.duplicate())
    else:
        solver = PETSc.TAO().create()
        solver.setObjectiveGradient(lambda tao, u, out: mat.multAdd(u, -b, out) or u.dot(out - b) / 2, u.duplicate())
        solver.setHessian(lambda *_: None, mat)
    solver.setType(method)
    solver.setVariableBounds(low, high)
    riesz.configure(ksp := solver.getKSP())
    counts = []
    ksp.setPostSolve(lambda ksp, *_: counts.append(ksp.getIterationNumber()))
    solver.solve(None, u) if method.startswith("vi") else solver.solve(u)
    factor = np.linalg.cholesky(MATRIX)
    assert dense.error(dense.gathered(u), nnls(factor.T, np.linalg.solve(factor, load))[0]) < 1e-5
    assert "multigrid" in ksp.getPC().getPythonContext().method.name and max(counts) <= 15


def test_masked_points_add_no_low_eigenvalue():
    grid, inside = riesz.Grid((21, 21), [(-1, 1)] * 2), lambda x, y: x**2 + y**2 < 0.8
    eps = SLEPc.EPS().create()
    eps.setOperators(riesz.create_operator(grid, 1, shift=lambda x, y: 50 * inside(x, y), inside=inside))
    eps.setWhichEigenpairs(SLEPc.EPS.Which.SMALLEST_REAL)
    eps.solve()
    live = dense.sample(grid, inside) > 0
    lowest = np.linalg.eigvalsh(dense.matrix(grid, 1, shift=50)[np.ix_(live, live)])[0]
    assert eps.getEigenvalue(0).real == pytest.approx(lowest) == pytest.approx(52.8459, abs=1e-4)


def test_what_it_cannot_do_is_refused():
    with pytest.raises(riesz.InputError, match="must be real numbers"):
        riesz.create_operator(GRID, ORDERS, shift=1 + 200j)
    with pytest.raises(PETSc.Error) as caught:
        riesz.create_operator(GRID, ORDERS).norm(PETSc.NormType.NORM_2)
    assert "MatNorm takes" in str(caught.value.__cause__)
    with pytest.raises(riesz.InputError, match="on that point alone"):
        riesz.solve(riesz.Problem(orders=1.5, initial="x", reaction=lambda u: np.gradient(u), end=1), 30)
