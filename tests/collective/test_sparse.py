"""The preconditioners on a host's sparse matrix of any reach."""

import dense
import numpy as np
import pytest
from petsc4py import PETSc
from scipy import sparse
from scipy.sparse.linalg import spsolve

import petsc_riesz as riesz

N = 63
X = np.tile(np.arange(1, N + 1) / (N + 1), N)


def disc(radius, rate=1.0):
    lags = range(-int(radius), int(radius) + 1)
    return [(i, j, rate) for i in lags for j in lags if 0 < i * i + j * j <= radius**2]


def laplacian(jumps, diffusivity=1.0, leaky=True):
    """That of the graph of these jumps. If it is `leaky`, those that leave the grid count too."""
    rates = sum(rate * sparse.kron(sparse.eye(N, k=j), sparse.eye(N, k=i), "csr") for i, j, rate in jumps)
    lost = leaky * diffusivity * (sum(rate for *_, rate in jumps) - rates @ np.ones(N * N))
    roots = sparse.diags(np.sqrt(diffusivity + 0 * X))
    rates = roots @ rates @ roots
    matrix = sparse.diags(rates @ np.ones(N * N) + lost) - rates
    return ((matrix + matrix.T) / 2).tocsr() * (N + 1) ** 2


def solved(matrix, b, edges="absorbing", scale=1.0, **keys):
    """The solution with the matrix added to an operator of ours, the count of iterations, and the true residual."""
    mat = riesz.create_operator(riesz.Grid((N, N), edges=edges), 1.5, **{"diffusivity": 0} | keys)
    own = matrix[slice(*mat.getOwnershipRange())]
    riesz.add_sparse(mat, PETSc.Mat().createAIJ(mat.getSizes(), csr=(own.indptr, own.indices, own.data)))
    mat.scale(scale)
    ksp = PETSc.KSP().create()
    ksp.setOperators(mat)
    riesz.configure(ksp)
    x = dense.applied(ksp.solve, mat, b)
    riesz.check_converged(ksp)
    return x, ksp.getIterationNumber(), dense.error(dense.applied(mat.mult, mat, x), b)


@pytest.mark.parametrize("own", [0, 1e-3, 30])
@pytest.mark.parametrize(
    "jumps, most",
    [(disc(1), 7), (disc(3), 14), (disc(6), 14), (disc(2, 30) + disc(7), 14)],
    ids=["five points", "3 cells", "6 cells", "two horizons"],
)
def test_the_count_does_not_grow_with_the_horizon(jumps, most, own):
    _, count, residual = solved(laplacian(jumps), np.ones(N * N), diffusivity=own)
    assert count <= most and residual < 1e-6  # plain CG takes 41 for 3 cells


@pytest.mark.parametrize("radius", [1, 3])
@pytest.mark.parametrize("scale", [1, -2])
def test_a_slope_of_the_diffusivity_is_no_drift(radius, scale):
    matrix, b = laplacian(disc(radius), 1 + 30 * X**2), dense.random(N * N)
    x, count, _ = solved(matrix, b, scale=scale)
    assert count <= 15 and dense.error(scale * x, spsolve(matrix, b)) < 1e-6


def test_a_horizon_that_walls_cut_off():
    _, count, residual = solved(laplacian(disc(3), leaky=False), 1 + X, "reflecting", shift=1.0)
    assert count <= 14 and residual < 1e-6


def test_a_barrier_in_the_hosts_matrix_hides_no_error():
    radius = np.hypot(X - 0.5, np.sort(X) - 0.5)
    matrix = laplacian(disc(1), np.where(abs(radius - 0.2) < 0.04, 1e-10, 1.0))
    b = np.where(radius > 0.4, matrix @ X, 0)  # the boundary values x, so that by symmetry the middle has 1/2
    assert solved(matrix, b)[0][N * N // 2] == pytest.approx(0.5, abs=2e-4)
