"""The product of a distributed field with a kernel along one axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
import pyfftw
from numpy.typing import NDArray
from petsc4py import PETSc

from ..loops.embedding import Embedding, fast_length
from ..loops.pointwise import add_columns
from ..loops.single_line import SingleLine
from ..loops.toeplitz import FLAGS, LineProduct, Piece, circulant_eigenvalues
from ..numerics.grid import Array, along_lines
from ..numerics.kernels import Kernel
from .events import event
from .line_sum import LineSum
from .lines import Lines
from .messages import InFlight
from .partition import Partition, split
from .window import Window, same_points

_LONGEST_SINGLE_FFT = 2**17  # a longer one leaves the cache, and is faster in pieces


class Product(Protocol):
    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        """Collective. Set y to the product, or add it. Both are this rank's block."""


class AxisProduct:
    """Along an axis, whether the ranks share it or not. `lines` needs its eigenvalues."""

    def __init__(
        self, partition: Partition, axis: int, embedding: Embedding, together: int = 1, folds_arrivals: bool = False
    ) -> None:
        self.layout = Lines(partition, axis, together)
        self.lines = LineProduct(embedding, self.layout.count, folds_arrivals)
        self.shared = partition.ranks[axis] > 1
        self._flight: InFlight | None = None

    def begin(self, x: Array) -> None:
        """Collective. Send the lines of the next product on their way, so that other work can be done meanwhile."""
        self._flight = self.layout.gather(x.reshape(self.layout.shape)) if self.shared else None

    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        layout = self.layout
        x, y = x.reshape(layout.shape), y.reshape(layout.shape)
        if self._flight is None:
            self.begin(x)
        flight, self._flight = self._flight, None
        if flight is None:
            self._multiply([Piece(x, y, add)], transposed)
            return
        flight.wait()
        below, above = layout.whole[:, : layout.stretch.start], layout.whole[:, layout.stretch.stop :]
        self._multiply(
            [Piece(below, below), Piece(x[layout.mine], y[layout.mine], add), Piece(above, above)], transposed
        )
        layout.scatter(arrived := np.empty_like(y) if add else y).wait()
        for others in layout.others if add else ():
            y[others] += arrived[others]

    def _multiply(self, pieces: list[Piece], transposed: bool) -> None:
        with event("FFT"):
            self.lines.apply(pieces, transposed)
            PETSc.Log.logFlops(self.lines.flops)


class SingleProduct:
    """On a grid of one line, which one rank holds."""

    def __init__(self, kernel: Kernel, scale: float) -> None:
        self._line = SingleLine(kernel.embedding, scale * kernel.eigenvalues(), kernel.folds_arrivals)
        self._event = event("FFT")

    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        with self._event:
            self._line.apply(x, y, add, transposed)
            PETSc.Log.logFlops(self._line.flops)


class DenseProduct:
    """With the entries of a matrix along an axis. Each result is rounded by the size of its own terms."""

    def __init__(self, partition: Partition, axis: int, matrix: Array) -> None:
        """Collective."""
        self._matrix, self._layout, self._shared = matrix, Lines(partition, axis), partition.ranks[axis] > 1

    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        matrix, layout = self._matrix.T if transposed else self._matrix, self._layout
        x, y = x.reshape(layout.shape), y.reshape(layout.shape)
        if self._shared:
            result = layout.map(lambda lines: along_lines(matrix, lines, np.empty_like(lines)), x.copy())
        else:
            result = along_lines(matrix, x, np.empty_like(y) if add else y)
        if add:
            y += result
        elif result is not y:
            y[...] = result
        PETSc.Log.logFlops(2 * len(matrix) * y.size)


class FoldedProduct:
    """With a Toeplitz matrix along a single line, which is folded into rows of m points.

    Point (p, q) then acts on (p', q') through t[(p' - p) m + (q' - q)], a 2D convolution. An FFT
    of each row leaves one Toeplitz product across the rows for each frequency.
    """

    def __init__(self, partition: Partition, entries: Callable[[range], Array], symmetric: bool = True) -> None:
        comm, (n,) = partition.comm, partition.shape
        m = min(
            (1 << power for power in range(n.bit_length() // 2, n.bit_length() // 2 + 2)),
            key=lambda m: (m + 8) * fast_length(2 * -(-n // m) - 1),
        )
        cuts = split(count := -(-n // m), comm.size, partition.busy)
        rows = range(*cuts[comm.rank : comm.rank + 2])
        folded = Partition(comm, (tuple(min(cut * m, n) for cut in cuts),))
        self._moves = None
        if folded != partition:
            self._moves = Window(partition, same_points, folded), Window(folded, same_points, partition)
        self._rows, self._points = np.zeros((len(rows), m)), folded.sizes[0]
        self._padded = pyfftw.zeros_aligned((max(len(rows), 1), 2 * m))
        spectrum = pyfftw.zeros_aligned((max(len(rows), 1), m + 1), complex)
        self._forward = pyfftw.FFTW(self._padded, spectrum, flags=FLAGS).execute
        self._backward = pyfftw.FFTW(spectrum, self._padded, direction="FFTW_BACKWARD", flags=FLAGS).execute
        self._padded, self._spectrum = self._padded[: len(rows)], spectrum.view(float)[: len(rows)]
        embedding = Embedding.padded(count, symmetric=False)
        self._across = AxisProduct(Partition(comm, ((0, 2 * m + 2), cuts)), 1, embedding, together=2)

        lags = range((rows.start - 1) * m, rows.stop * m)
        ahead = self._columns(entries(lags))
        behind = ahead if symmetric else self._columns(entries(range(1 - lags.stop, 1 - lags.start))[::-1])
        column = np.zeros((len(ahead), embedding.length), complex)
        column[:, embedding.length - count + 1 :], column[:, :count] = behind[:, :0:-1].conj(), ahead
        eigenvalues = np.fft.fft(column, norm="forward")[:, self._across.lines.frequencies]
        self._across.lines.set_eigenvalues(eigenvalues.real if symmetric else eigenvalues)

    def _columns(self, entries: Array) -> NDArray:
        """For each of this rank's frequencies, the entries across the rows, from lag 0 on."""
        m, layout = self._rows.shape[1], self._across.layout
        # Row p of the kernel holds t[p m + q] for q = 0 … m - 1, then for q = -m … -1.
        kernel = entries.reshape(-1, m) / (2 * m)
        self._padded[:, :m], self._padded[:, m:] = kernel[1:], kernel[:-1]
        self._padded[:, m] = 0
        self._forward()
        return layout.collected(self._spectrum)[0].view(complex).T

    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        m, points = self._rows.shape[1], self._rows.reshape(-1)[: self._points]
        points[:] = self._moves[0].gather(x) if self._moves else x
        self._rows.reshape(-1)[self._points :] = 0
        self._padded[:, :m], self._padded[:, m:] = self._rows, 0
        self._transform(self._forward)
        self._across.apply(self._spectrum, self._spectrum, transposed=transposed)
        self._transform(self._backward)
        self._rows[:] = self._padded[:, :m]
        result = self._moves[1].gather(points) if self._moves else points
        y[:] = y + result if add else result

    def _transform(self, plan: Callable[[], None]) -> None:
        with event("FFT"):
            plan()
            PETSc.Log.logFlops(2.5 * self._padded.size * math.log2(self._padded.shape[1]))


class WithOpenEnds:
    """A product along an axis, plus the columns by which the places beyond its open ends act."""

    def __init__(self, inner: Product, partition: Partition, axis: int, columns: Mapping[int, Array]) -> None:
        """Collective. `columns` has this rank's rows, by the index of the point that they multiply."""
        self._inner, self._sum = inner, LineSum(partition, axis, len(columns))
        self._columns = np.stack(list(columns.values()), axis=1)
        points = partition.box[axis]
        self._own = {number: last - points.start for number, last in enumerate(columns) if last in points}

    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        self._inner.apply(x, y, add, transposed)
        outer, count, inner = self._sum.shape
        x, y = (values.reshape(outer, len(self._columns), inner) for values in (x, y))
        if transposed:
            totals = self._sum(self._columns.T @ x)
            for number, place in self._own.items():
                y[:, place] += totals[:, number]
            return
        last_values = np.zeros((outer, count, inner))
        for number, place in self._own.items():
            last_values[:, number] = x[:, place]
        add_columns(self._columns, self._sum(last_values), y)


def axis_product(partition: Partition, axis: int, kernel: Kernel, scale: float = 1.0) -> Product:
    """Collective. Through FFTs."""
    product: Product
    if len(partition.shape) == partition.comm.size == 1 and kernel.embedding.length <= _LONGEST_SINGLE_FFT:
        product = SingleProduct(kernel, scale)
    elif kernel.ends.wraps or kernel.ends.walled:
        eigenvalues = scale * kernel.eigenvalues()
        product = _circulant(partition, axis, kernel.embedding, eigenvalues, kernel.folds_arrivals)
    else:
        product = toeplitz_product(partition, axis, lambda lags: scale * kernel.entries(lags), kernel.symmetric)
    if not kernel.ends.open:
        return product
    columns = kernel.end_columns(partition.box[axis])
    return WithOpenEnds(product, partition, axis, {last: scale * column for last, column in columns.items()})


def toeplitz_product(
    partition: Partition, axis: int, entries: Callable[[range], Array], symmetric: bool = True
) -> Product:
    """Collective. `entries` gives those of the matrix at any lags."""
    if len(partition.shape) == 1:
        return FoldedProduct(partition, entries, symmetric)
    embedding = Embedding.padded(partition.shape[axis], symmetric)
    return _circulant(
        partition, axis, embedding, circulant_eigenvalues(entries, embedding.n, embedding.length, symmetric)
    )


def _circulant(
    partition: Partition, axis: int, embedding: Embedding, eigenvalues: NDArray, folds_arrivals: bool = False
) -> Product:
    product = AxisProduct(partition, axis, embedding, folds_arrivals=folds_arrivals)
    product.lines.set_eigenvalues(eigenvalues[product.lines.frequencies] / embedding.length)
    return product
