"""Random members of the family of operators against dense matrices: products, transposes and solves."""

import dense
import dense_family
import numpy as np
import pytest
from dense import WORLD
from petsc4py import PETSc

import petsc_riesz as riesz
from petsc_riesz.parallel.partition import Partition
from petsc_riesz.plugin import creation


def random_ranks(random, ndim):
    ranks, left = [1] * ndim, WORLD.size
    for prime in (2, 2, 2, 3):
        if left % prime == 0:
            ranks[random.integers(ndim)] *= prime
            left //= prime
    return ranks


@pytest.mark.seeds(60)
@pytest.mark.usefixtures("either_solver")
def test_a_random_operator(seed, monkeypatch):
    random = np.random.default_rng([seed, 11])
    grid, keys = dense_family.draw(random, (300, 16, 7) if seed % 2 else (9, 4, 3))
    ranks = random_ranks(random, grid.ndim)
    shift = 10 ** random.uniform(-1, 2) * (1 + (seed % 3 > 0) * dense.sample(grid, lambda *x: np.sin(5 * sum(x)) ** 2))
    inside = np.ones(grid.size, bool) if keys["inside"] is None else keys["inside"]
    expected = (dense_family.from_keys(grid, keys) + np.diag(shift))[np.ix_(inside, inside)]
    monkeypatch.setattr(creation, "partition_for_host", lambda grid, comm, dm: Partition.even(comm, grid.shape, ranks))
    template = riesz.create_operator(grid, 1.5)
    keys["inside"] = None if keys["inside"] is None else dense.scattered(template, inside)
    mat, x = riesz.create_operator(grid, shift=dense.scattered(template, shift), **keys), dense.random(grid.size)

    assert dense.error(dense.applied(mat.mult, mat, x)[inside], expected @ x[inside]) < 1e-11
    assert dense.error(dense.applied(mat.multTranspose, mat, x)[inside], expected.T @ x[inside]) < 1e-11
    assert dense.error(dense.gathered(mat.getDiagonal())[inside], expected.diagonal()) < 1e-11
    assert not mat.isSymmetricKnown()[1] or dense.error(expected, expected.T) < 1e-12
    for more in ({}, {"levels": "banded", "ranks": random_ranks(random, grid.ndim)}):
        ksp = PETSc.KSP().create()
        ksp.setOperators(mat)
        riesz.configure(ksp, riesz.Settings(**more))
        for solve, whole in ((ksp.solve, expected), (ksp.solveTranspose, expected.T)):
            assert dense.error(dense.applied(solve, mat, x)[inside], np.linalg.solve(whole, x[inside])) < 1e-6
            assert ksp.is_converged and ksp.getIterationNumber() <= 40
        ksp.destroy()
