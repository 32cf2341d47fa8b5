"""A RieszMat does what PETSc's own matrices do, in any layout."""

import dense
import numpy as np
import pytest
from dense import WORLD
from petsc4py import PETSc

import petsc_riesz as riesz

GRID, ORDERS = riesz.Grid((19, 13)), (1.3, 1.8)
SHIFT = 1 + np.arange(GRID.size) % 7.0
EXPECTED = dense.matrix(GRID, ORDERS, shift=SHIFT)
X = dense.random(GRID.size)
DESCRIBED = "-mat_type python -mat_python_type petsc_riesz.RieszMat -riesz_n 19,13 -riesz_orders 1.3,1.8"


def from_options(local=None, size=GRID.size, prefix=None):
    mat = PETSc.Mat().create()
    mat.setOptionsPrefix(prefix)
    mat.setSizes(((local, size),) * 2)
    mat.setFromOptions()
    return mat.setUp()


@pytest.fixture(params=["ours", "decide", "all-on-the-last"])
def mat(request, options):
    if request.param == "ours":
        mat = riesz.create_operator(GRID, ORDERS)
    else:
        options(DESCRIBED)
        mat = from_options(None if request.param == "decide" else GRID.size * (WORLD.rank == WORLD.size - 1))
    mat.setDiagonal(dense.scattered(mat, SHIFT), PETSc.InsertMode.ADD_VALUES)
    yield mat
    mat.destroy()


def check(mat, expected):
    assert dense.error(dense.applied(mat.mult, mat, X), expected @ X) < 1e-12
    assert dense.error(dense.gathered(mat.getDiagonal()), expected.diagonal()) < 1e-12


def whole(block):
    return np.concatenate(WORLD.allgather(block.getDenseArray().copy()))


def block_for(mat, values):
    block = PETSc.Mat().createDense((mat.getSizes()[0], (None, values.shape[1]))).setUp()
    block.getDenseArray()[:] = values[slice(*mat.getOwnershipRange())]
    block.assemble()
    return block


@pytest.mark.parametrize("pc", ["AutomaticPC", "MultigridPC", "TauPC", "FastDiagonalizationPC"])
@pytest.mark.usefixtures("either_solver")
def test_mat_and_pc_follow_every_change(mat, pc, options):
    options(f"-pc_python_type petsc_riesz.{pc}")
    ksp = PETSc.KSP().create()
    ksp.setOperators(mat)
    riesz.configure(ksp)
    eye, diagonal = np.eye(GRID.size), 3000 + 100 * SHIFT
    original, expected = mat.duplicate(copy=True), EXPECTED
    for change, effect in [
        (lambda: mat.shift(1e4), lambda m: m + 1e4 * eye),
        (lambda: mat.scale(-2), lambda m: -2 * m),
        (lambda: mat.setDiagonal(dense.scattered(mat, -diagonal)), lambda m: m * (1 - eye) - diagonal * eye),
        (lambda: mat.scale(0) or mat.shift(3), lambda m: 3 * eye),
        (lambda: original.copy(mat), lambda m: EXPECTED),
        (lambda: mat.shift(-10), lambda m: m - 10 * eye),
    ]:
        change()
        check(mat, expected := effect(expected))
        assert dense.error(dense.applied(ksp.solve, mat, X), np.linalg.solve(expected, X)) < 1e-6
        assert ksp.is_converged and ksp.getIterationNumber() <= 12


def test_duplicates_are_independent(mat):
    twin, blank = mat.duplicate(copy=True), mat.duplicate()
    mat.zeroEntries()
    check(twin, EXPECTED)
    check(blank, 0 * EXPECTED)
    check(mat, 0 * EXPECTED)


@pytest.mark.layout
def test_transposed_and_added_products(mat):
    assert mat.isSymmetric() and mat.isHermitian() and mat.isSymmetricKnown() == (True, True)
    for product in (mat.multTranspose, mat.multHermitian):
        assert dense.error(dense.applied(product, mat, X), EXPECTED @ X) < 1e-12
    for added in (mat.multAdd, mat.multTransposeAdd):
        x, y = dense.scattered(mat, X), dense.scattered(mat, SHIFT)
        added(x, y, y)
        assert dense.error(dense.gathered(y), EXPECTED @ X + SHIFT) < 1e-12


def test_dense_blocks_and_conversion(mat):
    values = dense.random((GRID.size, 3))
    block = block_for(mat, values)
    for product in (mat.matMult, mat.transposeMatMult):
        assert dense.error(whole(product(block)), EXPECTED @ values) < 1e-12
    assert dense.error(whole(mat.convert("dense", PETSc.Mat())), EXPECTED) < 1e-12
    check(mat.convert("aij", PETSc.Mat()), EXPECTED)


def test_many_right_hand_sides(mat):
    values = dense.random((GRID.size, 3))
    ksp, b, x = PETSc.KSP().create(), block_for(mat, values), block_for(mat, 0 * values)
    ksp.setOperators(mat)
    riesz.configure(ksp)
    ksp.matSolve(b, x)
    assert dense.error(whole(x), np.linalg.solve(EXPECTED, values)) < 1e-7


def test_norms(mat):
    for kind, order in (("NORM_1", 1), ("INFINITY", np.inf), ("FROBENIUS", "fro")):
        assert mat.norm(getattr(PETSc.NormType, kind)) == pytest.approx(np.linalg.norm(EXPECTED, order))


@pytest.mark.layout
@pytest.mark.parametrize("made_by", ["create_operator", "DMCreateMatrix"])
@pytest.mark.parametrize("shape", [(250,), (19, 13), (40, 7), (9, 6, 5)], ids=str)
@pytest.mark.usefixtures("either_solver")
def test_dmda_with_its_default_decomposition(shape, made_by, options):
    grid, dmda = riesz.Grid(shape), PETSc.DMDA().create(shape)
    if made_by == "create_operator":
        mat = riesz.create_operator(grid, 1.6, dm=dmda)
    else:
        options("-mat_python_type petsc_riesz.RieszMat -riesz_orders 1.6")
        dmda.setMatType("python")
        mat = dmda.createMat()
        mat.setFromOptions()
    values, natural = 1 + np.arange(grid.size) % 11.0, dmda.createNaturalVec()
    natural.array_w[:] = values[slice(*natural.getOwnershipRange())]
    b, x = dmda.createGlobalVec(), dmda.createGlobalVec()
    dmda.naturalToGlobal(natural, b)
    mat.setDiagonal(b, PETSc.InsertMode.ADD_VALUES)
    ksp = PETSc.KSP().create()
    ksp.setOperators(mat)
    riesz.configure(ksp)
    ksp.solve(b, x)
    dmda.globalToNatural(x, natural)
    expected = np.linalg.solve(dense.matrix(grid, 1.6, shift=values), values)
    assert dense.error(dense.gathered(natural), expected) < 1e-7


def test_sub_communicators_solve_their_own_problems():
    comm = WORLD.Split(WORLD.rank % 2)
    order = 1.2 + 0.5 * (WORLD.rank % 2)
    mat = riesz.create_operator(GRID, order, shift=lambda x, y: 50 * x, comm=comm)
    ksp = PETSc.KSP().create(comm)
    ksp.setOperators(mat)
    riesz.configure(ksp)
    matrix = dense.matrix(GRID, order, shift=dense.sample(GRID, lambda x, y: 50 * x))
    assert dense.error(dense.applied(ksp.solve, mat, X), np.linalg.solve(matrix, X)) < 1e-7


def test_prefixed_options_describe_the_mat(options):
    options(DESCRIBED.replace("-", "-left_") + " -left_riesz_bounds 0,2,-1,0 -left_riesz_diffusivity 3,1")
    options("-left_riesz_scheme grunwald -riesz_orders 2")
    grid = riesz.Grid(GRID.shape, ((0, 2), (-1, 0)))
    check(from_options(prefix="left_"), dense.matrix(grid, ORDERS, (3, 1), scheme="grunwald"))


def test_one_size_and_one_order_serve_every_axis(options):
    options(f"{DESCRIBED} -riesz_n 5 -riesz_orders 1.5")
    mat, x = from_options(size=125), X[:125]
    assert dense.error(dense.applied(mat.mult, mat, x), dense.matrix(riesz.Grid((5, 5, 5)), 1.5) @ x) < 1e-12


@pytest.mark.parametrize("method", ["beuler", "cn", "bdf", "arkimex"])
def test_hosts_own_ts(mat, method):
    def jacobian(ts, time, u, rate, shift, target, _):
        mat.copy(target)
        target.shift(shift)

    values, vectors = np.linalg.eigh(EXPECTED)
    u, ts = dense.scattered(mat, vectors[:, 0]), PETSc.TS().create()
    ts.setType(method)
    ts.setIFunction(lambda ts, time, u, rate, out: mat.multAdd(u, rate, out), u.duplicate())
    ts.setIJacobian(jacobian, mat.duplicate())
    ts.setTimeStep(0.001)
    ts.setMaxTime(0.02)
    ts.setExactFinalTime(PETSc.TS.ExactFinalTime.MATCHSTEP)
    riesz.configure(ts.getSNES().getKSP())
    ts.solve(u)
    assert dense.error(dense.gathered(u), np.exp(-0.02 * values[0]) * vectors[:, 0]) < 5e-3


def test_hosts_own_snes(mat):
    def residual(snes, u, out):
        mat.multAdd(u, u * u * u, out)

    def jacobian(snes, u, target, _):
        mat.copy(target)
        target.setDiagonal(3 * u * u, PETSc.InsertMode.ADD_VALUES)

    snes, u = PETSc.SNES().create(), mat.createVecRight()
    snes.setFunction(residual, u.duplicate())
    snes.setJacobian(jacobian, mat.duplicate())
    riesz.configure(snes.getKSP())
    snes.solve(dense.scattered(mat, EXPECTED @ (5 * X) + (5 * X) ** 3), u)
    assert dense.error(dense.gathered(u), 5 * X) < 1e-6


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"orders": 0.8, "scheme": "grunwald"}, "order 0.8 on axis x: the grunwald scheme needs 1 < order"),
        ({"orders": (1, 1, 1)}, "orders has 3 values"),
        ({"orders": 1.5, "diffusivity": (1, -1)}, "diffusivity -1 on axis y"),
        ({"orders": 1.5, "scheme": "centred"}, "did you mean centered"),
        ({"orders": 1.5, "shift": lambda x, y: np.where(y > 0.9, np.nan, x)}, "shift is not finite"),
    ],
)
def test_bad_arguments_are_refused_on_every_rank(arguments, message):
    with pytest.raises(riesz.InputError, match=message):
        riesz.create_operator(GRID, **arguments)


def test_grids_that_do_not_fit_are_refused():
    with pytest.raises(riesz.InputError, match="the DMDA has 8 x 8 points"):
        riesz.create_operator(GRID, 1.5, dm=PETSc.DMDA().create((8, 8)))
    with pytest.raises(riesz.InputError, match="needs at least .* GiB"):
        riesz.create_operator(riesz.Grid((10**5,) * 3), 1.5)
