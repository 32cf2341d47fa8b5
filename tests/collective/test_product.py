"""The Mat's product against dense matrices."""

import dense
import numpy as np
import pytest

import petsc_riesz as riesz

SHAPES = [
    (1,),
    (2,),
    (3,),
    (17,),
    (64,),
    (1031,),
    (1, 1),
    (2, 3),
    (3, 1),
    (1, 7),
    (17, 13),
    (64, 5),
    (33, 8, 5),
]
SHAPES += [(1, 2, 1), (3, 5, 2)]


@pytest.mark.layout
@pytest.mark.parametrize("scheme", dense.COLUMNS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_product_matches_dense(shape, scheme):
    ndim = len(shape)
    grid = riesz.Grid(shape, [(0, 1), (-1, 2), (0, 0.5)][:ndim])
    orders, diffusivity = (1.3, 1.9, 1.6)[:ndim], (1, 0.3, 2)[:ndim]

    def shift(*x):
        return 5 + sum((i + 1) * c for i, c in enumerate(x))

    mat = riesz.create_operator(grid, orders, diffusivity, shift, scheme)
    expected = dense.matrix(grid, orders, diffusivity, dense.sample(grid, shift), scheme)
    for seed in range(2):
        x = dense.random(grid.size, seed)
        assert dense.error(dense.applied(mat.mult, mat, x), expected @ x) < 1e-12


@pytest.mark.layout
@pytest.mark.parametrize("shape", [(19,), (9, 7), (5, 4, 3)], ids=str)
def test_mask_decouples_the_outside(shape):
    grid = riesz.Grid(shape)

    def inside(*x):
        return sum((c - 0.5) ** 2 for c in x) < 0.15

    mat = riesz.create_operator(grid, 0.7, shift=2.0, inside=inside)
    expected = dense.matrix(grid, 0.7, shift=2.0, inside=dense.sample(grid, inside))
    x = dense.random(grid.size)
    assert dense.error(dense.applied(mat.mult, mat, x), expected @ x) < 1e-12


@pytest.mark.layout
def test_nan_does_not_linger_in_the_buffers():
    for shape in [(50,), (7, 5)]:
        grid = riesz.Grid(shape)
        mat = riesz.create_operator(grid, 1.5)
        assert np.isnan(dense.applied(mat.mult, mat, np.full(grid.size, np.nan))).all()
        assert np.isfinite(dense.applied(mat.mult, mat, np.ones(grid.size))).all()
