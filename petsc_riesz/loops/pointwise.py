"""Work on each point, fused into single passes over memory."""

from __future__ import annotations

from numba import boolean, float64, int64
from numpy.typing import NDArray

from .jit import Array, array, kernel

_VECTOR = array(1, readonly=True)
_UNSIGNED, _INFINITY = 2**63 - 1, 0x7FF << 52  # the bits of a double but its sign, and those of infinity


@kernel((float64, _VECTOR, array(1, dtype=boolean, readonly=True), _VECTOR, array(1)))
def add_diagonal(scale: float, diagonal: Array, outside: NDArray, x: Array, y: Array) -> None:
    """y = scale y + diagonal x, without the first term `outside`, which may be empty. One entry is a constant."""
    if len(outside):
        for j in range(len(y)):
            y[j] = (0.0 if outside[j] else scale * y[j]) + diagonal[j] * x[j]
    elif len(diagonal) == 1:
        constant = diagonal[0]
        for j in range(len(y)):
            y[j] = scale * y[j] + constant * x[j]
    else:
        for j in range(len(y)):
            y[j] = scale * y[j] + diagonal[j] * x[j]


@kernel((array(2, readonly=True), array(3, readonly=True), array(3)))
def add_columns(columns: Array, factors: Array, y: Array) -> None:
    """y += columns @ factors, along the middle axis of arrays [outer, along, inner], for a few columns."""
    outer, n, inner = y.shape
    for o in range(outer):
        for k in range(columns.shape[1]):
            for j in range(n):
                for i in range(inner):
                    y[o, j, i] += columns[j, k] * factors[o, k, i]


@kernel((array(2, dtype=int64, readonly=True), array(1, dtype=int64)))
def row_sizes(bits: NDArray, sizes: NDArray) -> None:
    """The greatest magnitude in each row, and infinity for NaN. Both arrays are doubles viewed as integers.

    Magnitudes are in the order of their bits, with NaN above infinity, and a maximum of integers vectorises.
    """
    for row in range(len(sizes)):
        greatest = 0
        for j in range(bits.shape[1]):
            greatest = max(greatest, bits[row, j] & _UNSIGNED)
        sizes[row] = min(greatest, _INFINITY)
