"""The product of a distributed field with a symmetric Toeplitz matrix along one axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyfftw
from petsc4py import PETSc

from ..numerics.grid import Array
from ..numerics.toeplitz import FLAGS, LineProduct, Piece, fast_length
from .events import event
from .slabs import Slabs, split
from .transpose import Transpose
from .window import Window

Column = Callable[[range], Array]  # gives these rows of the matrix's first column


def _multiply(lines: LineProduct, *pieces: Piece) -> None:
    with event("FFT"):
        lines.apply(pieces)
        PETSc.Log.logFlops(lines.flops)


class LocalProduct:
    """Along an axis that every rank holds whole."""

    def __init__(self, slabs: Slabs, axis: int, column: Column) -> None:
        sizes = slabs.local_shape[::-1]
        self._shape = outer, n, inner = math.prod(sizes[axis + 1 :]), sizes[axis], math.prod(sizes[:axis])
        self._lines = LineProduct(column(range(n)), outer * inner)

    def apply(self, x: Array, y: Array, add: bool = False) -> None:
        _multiply(self._lines, Piece(x.reshape(self._shape), y.reshape(self._shape), add))


def _across_ranks(transpose: Transpose, lines: LineProduct, x: Array, y: Array) -> None:
    """Collective. Multiply the columns of the table whose rows are `x` into the rows `y`."""
    rows, columns = transpose.own_rows, transpose.own_columns
    below, above = transpose.columns[None, : rows.start], transpose.columns[None, rows.stop :]
    transpose.to_columns(x)
    own = Piece(x[None, :, columns], y[None, :, columns])
    _multiply(lines, Piece(below, below), own, Piece(above, above))
    transpose.to_rows(y)


class SplitProduct:
    """Along the axis that the ranks share, in 2D and 3D."""

    def __init__(self, slabs: Slabs, column: Column) -> None:
        self._shape = len(slabs.planes), slabs.plane_size
        self._transpose = Transpose(slabs.comm, slabs.edges, split(slabs.plane_size, slabs.comm.size, slabs.busy))
        self._lines = LineProduct(column(range(slabs.shape[-1])), self._transpose.columns.shape[1])

    def apply(self, x: Array, y: Array) -> None:
        _across_ranks(self._transpose, self._lines, x.reshape(self._shape), y.reshape(self._shape))


class FoldedProduct:
    """Along a single line, which is folded into rows of m points.

    Point (p, q) then acts on (p', q') through c[(p' - p) m + (q' - q)], a 2D convolution. An FFT
    of each row leaves one Hermitian Toeplitz product across the rows for each frequency.
    """

    def __init__(self, slabs: Slabs, column: Column) -> None:
        comm, (n,) = slabs.comm, slabs.shape
        m = min(
            (1 << power for power in range(n.bit_length() // 2, n.bit_length() // 2 + 2)),
            key=lambda m: (m + 8) * fast_length(2 * -(-n // m) - 1),
        )
        row_edges = split(-(-n // m), comm.size, slabs.busy)
        rows = range(*row_edges[comm.rank : comm.rank + 2])
        edges = [min(edge * m, n) for edge in row_edges]
        self._fold = Window(comm, slabs.edges, [range(*ends) for ends in pairwise(edges)])
        self._unfold = Window(comm, edges, [slabs.planes_of(rank) for rank in range(comm.size)])
        frequency_edges = split(m + 1, comm.size, slabs.busy)
        self._transpose = Transpose(comm, row_edges, [2 * edge for edge in frequency_edges])

        self._rows = np.empty((len(rows), m))
        self._points = self._rows.ravel()[: len(self._fold.items)]
        self._padded = pyfftw.zeros_aligned((max(len(rows), 1), 2 * m))
        spectrum = pyfftw.zeros_aligned((max(len(rows), 1), m + 1), complex)
        self._forward = pyfftw.FFTW(self._padded, spectrum, flags=FLAGS).execute
        self._backward = pyfftw.FFTW(spectrum, self._padded, direction="FFTW_BACKWARD", flags=FLAGS).execute
        self._padded, self._spectrum = self._padded[: len(rows)], spectrum.view(float)[: len(rows)]

        # Row p of the kernel holds c[p m + q] for q = 0 … m - 1, then for q = -m … -1.
        lags = np.abs(np.arange((rows.start - 1) * m, rows.stop * m))
        first = int(lags.min())
        entries = np.r_[column(range(min(first, n), min(int(lags.max()) + 1, n))), 0.0]
        kernel = entries.take(lags - first, mode="clip").reshape(-1, m) / (2 * m)
        self._padded[:, :m], self._padded[:, m:] = kernel[1:], kernel[:-1]
        self._padded[:, m] = 0
        self._forward()
        columns = self._transpose.columns
        self._transpose.to_columns(self._spectrum)
        columns[self._transpose.own_rows] = self._spectrum[:, self._transpose.own_columns]
        self._lines = LineProduct(columns.view(complex).T, columns.shape[1])

    def apply(self, x: Array, y: Array) -> None:
        m = self._rows.shape[1]
        self._fold.gather(x, self._points)
        self._rows.ravel()[len(self._points) :] = 0
        self._padded[:, :m], self._padded[:, m:] = self._rows, 0
        self._transform(self._forward)
        _across_ranks(self._transpose, self._lines, self._spectrum, self._spectrum)
        self._transform(self._backward)
        self._rows[:] = self._padded[:, :m]
        self._unfold.gather(self._points, y)

    def _transform(self, plan: Callable[[], None]) -> None:
        with event("FFT"):
            plan()
            PETSc.Log.logFlops(2.5 * self._padded.size * math.log2(self._padded.shape[1]))


def axis_product(slabs: Slabs, axis: int, column: Column) -> LocalProduct | SplitProduct | FoldedProduct:
    """Collective. The plan for one axis; its `apply(x, y)` is collective too, and overwrites y."""
    if len(slabs.shape) == 1:
        return FoldedProduct(slabs, column)
    if axis == len(slabs.shape) - 1:
        return SplitProduct(slabs, column)
    return LocalProduct(slabs, axis, column)


class KroneckerSum:
    """The sum of one product along each axis."""

    def __init__(self, slabs: Slabs, columns: list[Column]) -> None:
        self._last = axis_product(slabs, len(columns) - 1, columns[-1])
        self._others = [LocalProduct(slabs, axis, column) for axis, column in enumerate(columns[:-1])]

    def apply(self, x: Array, y: Array) -> None:
        """Collective."""
        self._last.apply(x, y)
        for product in self._others:
            product.apply(x, y, add=True)
