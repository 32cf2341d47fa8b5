"""The levels of the cycle against dense matrices."""

import dense
import numpy as np
import pytest
from petsc4py import PETSc

import petsc_riesz as riesz
from petsc_riesz.multigrid import cycle

SHAPES = [(1,), (2,), (3,), (17,), (64,), (100,), (2, 3), (17, 12), (1, 30), (30, 1), (33, 8, 5), (6, 1, 22)]


def shift(*x):
    return 3 + 40 * sum((i + 1) * c for i, c in enumerate(x))


@pytest.fixture(params=[1, 30], ids=["every-rank", "merged"])
def shared_levels(request, monkeypatch):
    """Keeps even tiny levels spread over the ranks."""
    monkeypatch.setattr(cycle, "_SHARE", request.param)


def hierarchy(shape, scheme="centered", shift=shift):
    grid, orders = riesz.Grid(shape), (1.3, 1.9, 1.6)[: len(shape)]
    mat = riesz.create_operator(grid, orders, shift=shift, scheme=scheme)
    pc = PETSc.PC().createPython(riesz.MultigridPC())
    pc.setOperators(mat)
    pc.setUp()
    return pc, dense.matrix(grid, orders, shift=dense.sample(grid, shift), scheme=scheme)


def as_mat(level):
    return PETSc.Mat().createPython((level.partition.sizes,) * 2, level).setUp()


def hats(fine, coarse):
    def along(n, m):
        return np.eye(n) if n == m else (np.eye(n) + (np.eye(n, k=1) + np.eye(n, k=-1)) / 2)[:, 1::2]

    return dense.kron(list(map(along, fine, coarse)))


def columns(action, mat):
    """The whole matrix of action(x, y), for x a right vector of the Mat."""
    return np.array([dense.applied(action, mat, unit) for unit in np.eye(mat.size[1])]).T


@pytest.mark.layout
@pytest.mark.parametrize("coarsening, scheme", [("full", "grunwald"), ("semi", "centered4")])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_galerkin_levels_are_exact(shape, coarsening, scheme, options, shared_levels):
    options(f"-riesz_levels galerkin -riesz_coarsening {coarsening} -pc_mg_levels 9")
    pc, expected = hierarchy(shape, scheme)
    for level in pc.getPythonContext().method.levels:
        p = hats(shape, shape := level.grid.shape)
        expected, mat = p.T @ expected @ p, as_mat(level)
        x = dense.random(len(expected))
        assert dense.error(dense.applied(mat.mult, mat, x), expected @ x) < 1e-12
        assert dense.error(dense.gathered(mat.getDiagonal()), expected.diagonal()) < 1e-12
    assert not level.partition.sizes[0] or dense.error(level.dense(), expected) < 1e-12


@pytest.mark.parametrize("shape", [(40,), (13, 10), (1, 22), (5, 4, 7)], ids=str)
def test_banded_cycle_is_symmetric_and_close_to_the_inverse(shape, options, shared_levels):
    options("-pc_mg_levels 4")
    pc, matrix = hierarchy(shape)
    inverse = columns(pc.apply, pc.getOperators()[0])
    assert dense.error(inverse, inverse.T) < 1e-12
    assert np.abs(np.linalg.eigvals(inverse @ matrix) - 1).max() < 0.3


@pytest.mark.parametrize("shape", [(40,), (13, 20), (5, 11, 14)], ids=str)
def test_fused_sweeps_equal_petscs_richardson(shape, options, shared_levels):
    options("-pc_mg_levels 3 -riesz_omega 0.7 -mg_levels_ksp_max_it 2")
    fused, _ = hierarchy(shape)
    options("-mg_levels_ksp_type richardson")
    plain, _ = hierarchy(shape)
    mat, b = fused.getOperators()[0], dense.random(np.prod(shape))
    assert dense.error(dense.applied(fused.apply, mat, b), dense.applied(plain.apply, mat, b)) < 1e-12


@pytest.mark.parametrize("shape", [(60,), (12, 14), (6, 7, 8)], ids=str)
def test_predicted_weights_converge_on_every_galerkin_level(shape, options):
    options("-riesz_levels galerkin -riesz_coarsening full -pc_mg_levels 3")
    pc, expected = hierarchy(shape, shift=lambda *x: 1e8 * (np.sin(997 * sum(x) + 31 * x[0]) > 0.9))
    for level in pc.getPythonContext().method.levels:
        p = hats(shape, shape := level.grid.shape)
        expected = p.T @ expected @ p
        root = np.sqrt(np.concatenate(dense.WORLD.allgather(level.jacobi())))
        assert np.linalg.eigvalsh(root[:, None] * expected * root)[-1] < 1.93
