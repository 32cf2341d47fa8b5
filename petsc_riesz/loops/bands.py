"""The product of a few bands along one axis with a block of points, in one pass over memory."""

from __future__ import annotations

from numba import boolean, int64

from .jit import Array, Pointer, array, helper, kernel, pointer
from .lanes import LANES, load, store


@helper
def _add_run(
    factors: Pointer, gap: int, varies: bool, source: Pointer, step: int, bands: range, target: Pointer, points: range
) -> None:
    """Along a stretch of one row. From band to band, the factors lie `gap` apart and the sources `step`."""
    for i in range(points.start, points.stop, LANES):
        count = points.stop - i
        total = load(target, i, count)
        if varies:
            for k in bands:
                total += load(factors, k * gap + i, count) * load(source, k * step + i, count)
        else:
            for k in bands:
                total += factors[k * gap] * load(source, k * step + i, count)
        store(target, i, count, total)


@helper
def _add_along_row(
    factors: Pointer, gap: int, varies: bool, row: Pointer, length: int, first: int, width: int, target: Pointer, n: int
) -> None:
    """The points near the ends of the `row` of sources have only some of their bands within it."""
    source = pointer(row, first)
    start = min(max(-first, 0), n)
    stop = max(min(length - first - width + 1, n), start)
    _add_run(factors, gap, varies, source, 1, range(width), target, range(start, stop))
    for near_end in (range(max(1 - first - width, 0), start), range(stop, min(length - first, n))):
        for i in near_end:
            for k in range(max(-first - i, 0), min(length - first - i, width)):
                target[i] += factors[k * gap + i * varies] * source[i + k]


@kernel((array(4, readonly=True), array(3, readonly=True), int64, int64, boolean, array(3), boolean))
def multiply_bands(bands: Array, x: Array, axis: int, first: int, wraps: bool, y: Array, add: bool) -> None:
    """Set y to Σ bands[k] · x at `first` + k points further along an axis, or `add` that. Arrays are [z, y, x].

    Beyond its ends x is 0, unless it `wraps` around. A band of size 1 on an axis is the same all along it.
    """
    planes, rows, n = y.shape
    width, length = len(bands), x.shape[2 - axis]
    gap, varies = bands.size // width, bands.shape[3] > 1
    step = n if axis == 1 else n * rows
    wrapped = (width // 2 + length - 1) // length * length if wraps else 0  # whole periods that a band may reach into
    for z in range(planes):
        for r in range(rows):
            band_row = min(z, bands.shape[1] - 1) * bands.shape[2] + min(r, bands.shape[2] - 1)
            factors = pointer(bands, band_row * bands.shape[3])
            row, target = pointer(x, (z * x.shape[1] + r) * x.shape[2]), pointer(y, (z * rows + r) * n)
            for i in range(0 if add else n):
                target[i] = 0
            lag = first - wrapped
            while lag <= first + wrapped:
                if axis == 0:
                    _add_along_row(factors, gap, varies, row, length, lag, width, target, n)
                else:
                    place = lag + (r if axis == 1 else z)
                    within = range(max(-place, 0), min(length - place, width))
                    if within.start < within.stop:
                        _add_run(factors, gap, varies, pointer(row, lag * step), step, within, target, range(n))
                lag += length
