"""LU factors of a dense or a banded matrix plus a diagonal, through LAPACK."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.linalg import lapack

from .grid import Array

Mask = NDArray[np.bool_]


class Entries(NamedTuple):
    """Those of a sparse matrix, as flat arrays. Entries in the same place add up."""

    rows: NDArray
    columns: NDArray
    values: Array


class LU(Protocol):
    """It keeps its matrix, and can factor that again with another shift."""

    diagonal: Array

    def factor(self, shift: Array | float, outside: Mask | None = None) -> bool:
        """Of the matrix plus diag(shift), with the identity's rows and columns `outside`. False if that is singular.

        Any value then does for a pivot of 0, so that the factors can still serve a Krylov method.
        """

    def solve(self, b: Array, transposed: bool = False) -> Array: ...


class DenseLU:
    """An `LU`. LAPACK gets the transpose, which is in Fortran's order without a copy."""

    def __init__(self, matrix: Array) -> None:
        self._transpose, self._factors = matrix.T, np.empty(matrix.shape, order="F")
        self.diagonal = matrix.diagonal()

    def factor(self, shift: Array | float, outside: Mask | None = None) -> bool:
        factors = self._factors
        factors[...] = self._transpose
        diagonal = np.einsum("ii->i", factors)
        diagonal += shift
        if outside is not None:
            factors[outside] = factors[:, outside] = 0
            diagonal[outside] = 1
        _, self._pivots, first_zero = lapack.dgetrf(factors, overwrite_a=True)
        if first_zero:
            _fill_zeros(diagonal)
        return not first_zero

    def solve(self, b: Array, transposed: bool = False) -> Array:
        return lapack.dgetrs(self._factors, self._pivots, b, not transposed)[0]


class BandedLU:
    """An `LU`. Each entry of a solution is rounded by the size of those near it, so tails keep their digits."""

    def __init__(self, entries: Entries, n: int, wraps: bool) -> None:
        """If the bands of these n points wrap around, the points are taken from both ends in turn."""
        rows, columns, values = entries
        self._order: NDArray | slice = slice(None)  # the point in each place
        self._places: NDArray | slice = slice(None)  # the place of each point
        if wraps:
            points = np.arange(n)
            self._order = np.where(points % 2, n - 1 - points // 2, points // 2)
            self._places = np.argsort(self._order)
            rows, columns = self._places[rows], self._places[columns]
        self._reach = reach = int(np.abs(rows - columns).max(initial=0))
        # LAPACK has the entry (i, j) at [middle + i - j, j], with room above the bands for what pivoting fills in.
        self._middle, height = 2 * reach, 3 * reach + 1
        flat = np.bincount(columns * height + self._middle + rows - columns, values, n * height)
        self._bands = flat.reshape(n, height).T
        self._factors = np.empty_like(self._bands)
        self.diagonal = self._bands[self._middle][self._places]

    def factor(self, shift: Array | float, outside: Mask | None = None) -> bool:
        factors, reach = self._factors, self._reach
        factors[...] = self._bands
        diagonal = factors[self._middle]
        diagonal[self._places] += shift
        if outside is not None:
            outside = outside[self._order]
            in_row = sliding_window_view(np.pad(outside, reach), len(outside))
            factors[reach:][in_row | outside] = 0
            diagonal[outside] = 1
        _, self._pivots, first_zero = lapack.dgbtrf(factors, reach, reach, overwrite_ab=True)
        if first_zero:
            _fill_zeros(diagonal)
        return not first_zero

    def solve(self, b: Array, transposed: bool = False) -> Array:
        x, _ = lapack.dgbtrs(self._factors, self._reach, self._reach, b[self._order], self._pivots, transposed)
        return x[self._places]


def _fill_zeros(pivots: Array) -> None:
    pivots[pivots == 0] = np.abs(pivots).max() or 1.0
