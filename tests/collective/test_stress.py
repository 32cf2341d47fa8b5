"""Seeded random problems against dense solves."""

import dense
import numpy as np
import pytest
from petsc4py import PETSc
from scipy.linalg import cho_factor, cho_solve

import petsc_riesz as riesz
from petsc_riesz.plugin.convergence import rounding_floor

OTHERS = [
    "-pc_python_type petsc_riesz.MultigridPC",
    "-pc_python_type petsc_riesz.TauPC",
    "-pc_python_type petsc_riesz.FastDiagonalizationPC",
    "-riesz_levels galerkin",
    "-riesz_levels galerkin -riesz_coarsening full",
    "-ksp_type richardson",
    "-ksp_type richardson -riesz_levels galerkin",
    "-ksp_type gmres",
]


def draw(seed):
    random = np.random.default_rng(seed)
    ndim = random.integers(1, 4)
    shares = random.dirichlet(np.full(ndim, random.choice([0.5, 20])))  # thin or plump
    shape = np.maximum(np.rint(random.choice([random.uniform(1, 200), *[random.uniform(200, 1600)] * 4]) ** shares), 1)
    grid = riesz.Grid(shape.astype(int), [(0, 10 ** random.uniform(-1, 1)) for _ in range(ndim)])
    scheme = random.choice(list(dense.COLUMNS))
    lowest = 1.01 if scheme == "grunwald" else 0.02
    orders = np.clip(random.uniform(lowest - 0.1, 2.1, ndim), lowest, 2)
    operator = {"orders": orders, "diffusivity": 10 ** random.uniform(-2, 2, ndim), "scheme": scheme}

    wave = dense.sample(grid, lambda *x: sum(np.sin(random.uniform(0, 9) * c / c.max()) for c in x)) / ndim
    noise, contrast = random.random(grid.size), 10 ** random.uniform(0, 8)
    capacities = [0 * wave, 1 + 0 * wave, 1 + wave, np.maximum(wave, 0), contrast**wave, contrast**noise]
    capacities += [np.where(wave > 0.3, contrast, 1), np.where(noise < 0.02, contrast, 0)]
    operator["shift"] = capacities[random.integers(len(capacities))] / 10 ** random.uniform(-8, 4)
    operator["inside"] = [None, None, 1.0 * (wave < 0.5), 1.0 * (random.random(grid.size) < 0.8)][random.integers(4)]
    sources = [1 + operator["shift"] * (2 + wave), wave, noise - 0.5, 1.0 * (noise == noise.max()), 0 * wave]
    b = sources[random.choice(5, p=[0.4, 0.2, 0.2, 0.15, 0.05])] * random.choice([1, 1, 1e100, 1e-100])
    return grid, operator, b


@pytest.mark.seeds(40)
def test_random_problem(seed, options):
    grid, operator, b = draw(seed)
    inside, shift = 1 if operator["inside"] is None else operator["inside"], operator["shift"]
    matrix = dense.matrix(grid, **operator | {"shift": np.maximum(shift, (1 - inside) * (inside * shift).max())})
    expected = cho_solve(cho_factor(matrix), b)
    template = riesz.create_operator(grid, 1.5)
    for name in ("shift", "inside"):
        operator[name] = None if operator[name] is None else dense.scattered(template, operator[name])
    mat = riesz.create_operator(grid, **operator)
    for chosen in ("", OTHERS[seed % len(OTHERS)]):
        options(chosen)
        ksp = PETSc.KSP().create()
        ksp.setOperators(mat)
        riesz.configure(ksp)
        ksp.setTolerances(max_it=1000)
        x = dense.applied(ksp.solve, mat, b)
        if ksp.getIterationNumber() == 1000 and ("Tau" in chosen or "Fast" in chosen):
            assert not ksp.is_converged  # these two are not made for a high contrast, but must say so
            break
        riesz.check_converged(ksp)
        assert chosen or ksp.getIterationNumber() <= 30
        assert np.linalg.norm(b - matrix @ x) <= 1.5 * (rounding_floor(ksp) or 1e-8) * np.linalg.norm(b)
        assert dense.error(x, expected) < (1e-4 if chosen else 1e-5)
        ksp.destroy()
    mat.destroy()
