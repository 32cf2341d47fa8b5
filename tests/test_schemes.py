"""The schemes against closed forms."""

import subprocess

import dense
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gamma

import petsc_riesz as riesz
from petsc_riesz.loops.embedding import Embedding
from petsc_riesz.loops.toeplitz import LineProduct, Piece, circulant_eigenvalues
from petsc_riesz.numerics.bands import band
from petsc_riesz.numerics.coarsening import LevelKernel
from petsc_riesz.numerics.stiffness import Stiffness

BUMP = np.polynomial.Polynomial([0, 1, -1]) ** 6


def minus_riesz_of_bump(x, order):
    def left(x):
        return sum(c * gamma(p + 1) / gamma(p + 1 - order) * x ** (p - order) for p, c in enumerate(BUMP.coef))

    return (left(x) + left(1 - x)) / (2 * np.cos(np.pi * order / 2))


@pytest.mark.parametrize("scheme, accuracy", [("grunwald", 1), ("centered", 2), ("centered4", 4)])
@pytest.mark.parametrize("order", [1.2, 1.5])
def test_order_of_accuracy(scheme, accuracy, order):
    errors = []
    for n in (127, 255):
        (x,) = (grid := riesz.Grid(n)).axes()
        mat = riesz.create_operator(grid, order, scheme=scheme)
        errors.append(dense.error(dense.applied(mat.mult, mat, BUMP(x)), minus_riesz_of_bump(x, order)))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(accuracy, abs=0.1)


@pytest.mark.parametrize("n", [1281, 2049, 2600, 9000])
def test_long_lines_match_a_convolution(n):
    column, lines = dense.centered(1.3, n), dense.random((n, 3))
    product = LineProduct(Embedding.padded(n, True), 3)
    product.set_eigenvalues(
        circulant_eigenvalues(lambda _: column, n, product.length, True)[product.frequencies] / product.length
    )
    product.apply([Piece(lines[None], (result := np.empty((n, 3)))[None])])
    expected = [np.convolve(np.r_[column[:0:-1], column], line, "valid") for line in lines.T]
    assert dense.error(result.T, np.array(expected)) < 1e-13


@given(st.integers(1, 10**6), st.floats(0.01, 2), st.sampled_from(list(dense.COLUMNS)))
def test_every_band_is_positive_definite(n, order, scheme):
    order = 1 + order / 2 if scheme == "grunwald" else order
    kernel = Stiffness.on(riesz.Grid(n), order, scheme=scheme).kernel(0)
    for m in (n >> halvings for halvings in range(n.bit_length())):
        entries, theta = band(LevelKernel(kernel, m)), np.linspace(np.pi / (m + 1), np.pi, 200)
        assert (np.cos(np.outer(theta, np.arange(-3, 4))) @ entries > 0).all()


@pytest.mark.parametrize("shape, bounds", [(0, None), ((2, 2, 2, 2), None), (2.5, None), (4, (1, 0))])
def test_bad_grids_are_refused(shape, bounds):
    with pytest.raises(riesz.InputError):
        riesz.Grid(shape, bounds)


def test_importing_starts_neither_petsc_nor_mpi():
    code = "import sys, petsc_riesz; petsc_riesz.Grid(3); print({'petsc4py', 'mpi4py'} & set(sys.modules))"
    assert subprocess.check_output(["python", "-c", code], text=True) == "set()\n"
