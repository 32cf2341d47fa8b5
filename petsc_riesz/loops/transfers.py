"""Interpolation between the levels of the banded cycle, and its transpose.

Fine point i lies between the coarse points (i - 1) // 2 and the next. Across planes and rows, `Taps`
list the rows that take part. Along a row the pattern is regular, which lets the loops use vectors.
"""

from __future__ import annotations

from typing import NamedTuple

from numba import boolean, float32, float64, int64
from numba.types import NamedTuple as Record
from numba.types import Tuple
from numpy.typing import NDArray

from .jit import Array, Pointer, array, helper, kernel, pointer
from .stencil import FIELD, SINGLE_FIELD, Field, row_of

PADDING = 4  # of the scratch rows


class Taps(NamedTuple):
    """From a window of one level to a rank's own block of the other."""

    rows: NDArray  # [plane, row] of the window, as `Window` says
    points: int  # in a row of the window
    planes: NDArray  # [own plane, tap]: the planes of the window that it reads
    plane_weights: Array
    lines: NDArray  # the same for the rows of a plane
    line_weights: Array
    point_weights: Array  # [tap, own point]; one tap if the rows are not halved
    offset: int  # the place in the window's row of the first own point's first tap
    wraps: bool  # whether a row is a whole periodic line
    odd: bool  # whether the first own fine point has an odd index


_INDICES, _WEIGHTS = array(2, dtype=int64), array(2)
_TAPS = Record((_INDICES, int64, _INDICES, _WEIGHTS, _INDICES, _WEIGHTS, _WEIGHTS, int64, boolean, boolean), Taps)


# An axis of n fine points: n, the fine spacing over the coarse one, the margin before the first point in spacings,
# whether it wraps, and for each end the power of the distance that the interpolation follows there; 0 is level.
Halving = tuple[int, float, float, bool, float, float]
_HALVING = Tuple((int64, float64, float64, boolean, float64, float64))


@helper
def _weights(axis: Halving, i: int) -> tuple[float, float]:
    """At fine point i: those of the coarse points (i - 1) // 2 and the next."""
    n, ratio, margin, wraps, low_exponent, high_exponent = axis
    below = (i - 1) >> 1
    upper = (i + margin) * ratio - margin - below
    # On a periodic axis only the last point reaches around, and the first if n is even.
    if below < 0 and not (wraps and n % 2 == 0):
        return 0.0, abs(upper) ** low_exponent
    if below == n // 2 - 1 and not (wraps and i == n - 1):
        return abs(1 - upper) ** high_exponent, 0.0
    return 1 - upper, upper


@kernel((_HALVING, int64, _INDICES, _WEIGHTS))
def interpolation_taps(axis: Halving, start: int, indices: NDArray, weights: Array) -> None:
    """Fill in the two coarse points of each fine one from `start` on, and their weights: [tap, point]."""
    for point in range(indices.shape[1]):
        below = (start + point - 1) >> 1
        indices[0, point], indices[1, point] = below, below + 1
        weights[0, point], weights[1, point] = _weights(axis, start + point)


@kernel((_HALVING, int64, _INDICES, _WEIGHTS))
def restriction_taps(axis: Halving, start: int, indices: NDArray, weights: Array) -> None:
    """The same for the four fine points that each coarse one takes part in. They run on past the ends."""
    n, _, _, wraps, _, _ = axis
    for tap in range(4):
        for point in range(indices.shape[1]):
            indices[tap, point] = i = 2 * (start + point) + tap - 1
            within = 0 <= i < n
            lower, upper = _weights(axis, i if within else i % n)
            weights[tap, point] = (upper if tap < 2 else lower) if within or wraps else 0.0


@helper
def _sum_rows(taps: Taps, plane: int, line: int, values: Field, damping: Field | None, total: Pointer) -> None:
    """The weighted sum of the rows that one row of the other level takes part with, padded at both ends."""
    n = taps.points
    for i in range(-PADDING, n + PADDING):
        total[i] = 0
    for p in range(taps.planes.shape[1]):
        for r in range(taps.lines.shape[1]):
            weight = taps.plane_weights[plane, p] * taps.line_weights[line, r]
            if weight != 0:
                start = taps.rows[taps.planes[plane, p], taps.lines[line, r]]
                row = row_of(values, start)
                for i in range(n):
                    total[i] += weight * (row[i] if damping is None else row_of(damping, start)[i] * row[i])
    if taps.wraps:
        total[-1], total[n] = total[n - 1], total[0]


@kernel((_TAPS, FIELD, SINGLE_FIELD, array(1), array(1)))
def restrict(taps: Taps, fine: Field, damping: Field, out: Array, scratch: Array) -> None:
    """out = Pᵀ (damping fine)."""
    count, total, w = taps.point_weights.shape[1], pointer(scratch, PADDING), pointer(taps.point_weights, 0)
    for plane in range(len(taps.planes)):
        for line in range(len(taps.lines)):
            _sum_rows(taps, plane, line, fine, damping, total)
            target, f = pointer(out, (plane * len(taps.lines) + line) * count), pointer(total, taps.offset)
            if len(taps.point_weights) == 1:
                for j in range(count):
                    target[j] = f[j]
            else:
                for j in range(count):
                    target[j] = w[j] * f[2 * j] + w[count + j] * f[2 * j + 1]
                for j in range(count):
                    target[j] += w[2 * count + j] * f[2 * j + 2] + w[3 * count + j] * f[2 * j + 3]


@kernel((_TAPS, FIELD, array(1, dtype=float32, readonly=True), array(1), array(1)))
def interpolate(taps: Taps, coarse: Field, damping: NDArray, out: Array, scratch: Array) -> None:
    """out += damping (P coarse)."""
    n, count = taps.points, taps.point_weights.shape[1]
    total, doubled, w = pointer(scratch, PADDING), pointer(scratch, n + 2 * PADDING), pointer(taps.point_weights, 0)
    for plane in range(len(taps.planes)):
        for line in range(len(taps.lines)):
            _sum_rows(taps, plane, line, coarse, None, total)
            start, c = (plane * len(taps.lines) + line) * count, pointer(total, taps.offset)
            target, factors = pointer(out, start), pointer(damping, start)
            if len(taps.point_weights) == 1:
                for i in range(count):
                    target[i] += factors[i] * c[i]
            else:
                for j in range(count // 2 + 2):
                    doubled[2 * j] = doubled[2 * j + 1] = c[j]
                d = pointer(doubled, 0 if taps.odd else 1)
                for i in range(count):
                    target[i] += factors[i] * (w[i] * d[i] + w[count + i] * d[i + 2])


@kernel((array(4, readonly=True), array(2, dtype=int64, readonly=True), array(3, readonly=True), array(3)))
def add_taps(weights: Array, places: NDArray, source: Array, out: Array) -> None:
    """out += Σ weights[k] · the source at places[k], along the middle axis of arrays [outer, along, inner]."""
    outer, n, inner = out.shape
    for o in range(outer):
        if inner == 1:
            for k in range(len(weights)):
                for j in range(n):
                    out[o, j, 0] += weights[k, o, j, 0] * source[o, places[k, j], 0]
            continue
        for j in range(n):
            for k in range(len(weights)):
                row, factors, values = (
                    pointer(out[o, j], 0),
                    pointer(weights[k, o, j], 0),
                    pointer(source[o, places[k, j]], 0),
                )
                for i in range(inner):
                    row[i] += factors[i] * values[i]
