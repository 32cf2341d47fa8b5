"""Work on each point and its neighbours, fused into single passes over memory."""

from __future__ import annotations

from numba import boolean, float64, int64
from numpy.typing import NDArray

from .jit import Array, array, kernel, pointer

_VECTOR = array(1, readonly=True)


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


@kernel((array(4, readonly=True), array(3, readonly=True), int64, int64, array(3)))
def add_bands(bands: Array, x: Array, axis: int, first: int, y: Array) -> None:
    """y += Σ bands[k] · x at `first` + k points further along an axis, as far as x reaches. Arrays are [z, y, x].

    A band of size 1 on an axis is the same all along it.
    """
    planes, rows, n = y.shape
    for z in range(planes):
        for r in range(rows):
            for k in range(len(bands)):
                lag = first + k
                plane, row, shift = z + lag * (axis == 2), r + lag * (axis == 1), lag * (axis == 0)
                if not (0 <= plane < x.shape[0] and 0 <= row < x.shape[1]):
                    continue
                start = max(-shift, 0)
                count = min(n, x.shape[2] - shift) - start
                band = bands[k, min(z, bands.shape[1] - 1), min(r, bands.shape[2] - 1)]
                source, target = pointer(x[plane, row], start + shift), pointer(y[z, r], start)
                if len(band) == 1:
                    factor = band[0]
                    for i in range(count if factor else 0):
                        target[i] += factor * source[i]
                else:
                    factors = pointer(band, start)
                    for i in range(count):
                        target[i] += factors[i] * source[i]
