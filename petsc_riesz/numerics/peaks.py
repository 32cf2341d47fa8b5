"""Peaks and fronts that are smooth, but so narrow that samples miss them. The field's enclosures show them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from .cells import Boxes, Leaves
from .grid import Array
from .panels import gauss
from .spatial import SpatialField

_FAN, _ZOOMS = 4, 6  # a search divides a box by the first on each axis, so many times
_FOLLOWED = 4  # parts at each zoom, since bounds that are not tight can make the wrong one look best
_PERSISTENT = 16  # a range that falls so many times more slowly than the width is no smooth field's
_ALIKE = 0.9  # of the greatest range. If all parts have that, they hold a short wave

_RING = (3, 4, 5)  # cells from a peak, where it has died away. No wave is flat at all of them
_OUTSTANDING = 3  # times the greatest range there
_SKIRT = 2  # cells around it that hold the rest of it
_TAIL = 1e-5  # of the greatest range nearby: less is the far tail of a peak
HALO = max(_RING) + _SKIRT  # the cells that decide whether one is part of a peak

_POINTS = 3  # of Gauss's rule on each axis of a part
_MINOR = 1e-2  # a part is halved until its range could change its cell's integral by only this share
_DEEPEST, _MOST_PARTS = 45, 4096  # halvings, and parts of one cell that are halved at once


def ranges(field: SpatialField, boxes: Boxes) -> Array:
    """At least how much the field varies in each box. It is 0 if the field has no bounds, or no value there."""
    bounds = field.enclosure(boxes)
    if bounds is None:
        return np.zeros(boxes.shape)
    with np.errstate(all="ignore"):
        return np.broadcast_to(np.nan_to_num(bounds[1] - bounds[0], posinf=np.inf), boxes.shape)


def _parts(low: Array, high: Array, axes: Sequence[int], fan: int) -> tuple[Array, Array]:
    """From corners that are indexed [axis, ...] to those of equal parts, indexed [axis, ..., part]."""
    counts = [fan if axis in axes else 1 for axis in range(len(low))]
    places = np.array(list(product(*map(range, counts)))).T
    shape = (len(low), *[1] * (low.ndim - 1), -1)
    step = (high - low)[..., None] / np.reshape(counts, shape)
    start = low[..., None] + step * places.reshape(shape)
    return start, start + step


def hide_peaks(field: SpatialField, boxes: Boxes) -> NDArray[np.bool_]:
    """For a list of boxes, whether each may hold one. The search zooms in where the field's range is greatest."""
    smooth = ranges(field, boxes) / _FAN**_ZOOMS
    low, high = np.asarray(boxes.low)[..., None], np.asarray(boxes.high)[..., None]
    for _ in range(_ZOOMS):
        low, high = (x.reshape(*x.shape[:2], -1) for x in _parts(low, high, sorted(field.axes), _FAN))
        found = ranges(field, Boxes(low, high))
        best = np.argsort(-found, kind="stable")[None, :, :_FOLLOWED]
        low, high = np.take_along_axis(low, best, -1), np.take_along_axis(high, best, -1)
    greatest = found.max(axis=1)
    return (greatest >= _PERSISTENT * smooth) & (found.min(axis=1) < _ALIKE * greatest)


def on_peaks(spans: Array, axes: Sequence[int]) -> NDArray[np.bool_]:
    """Which cells of a lattice a peak lies in, from the `ranges` in them, seen along these axes of [..., z, y, x]."""
    ring = np.isin(np.abs(np.arange(-max(_RING), max(_RING) + 1)), _RING)
    found = np.zeros(spans.shape, bool)
    for axis in axes:
        footprint = ring.reshape(*[1] * (spans.ndim - 1 - axis), -1, *[1] * axis)
        found |= spans / _OUTSTANDING > maximum_filter(spans, footprint=footprint, mode="nearest")
    if not found.any():
        return found

    def nearby(values: NDArray, reach: int) -> NDArray:
        sizes = [2 * reach + 1 if axis in axes else 1 for axis in range(spans.ndim)]
        return maximum_filter(values, sizes[::-1], mode="nearest")

    return nearby(found, _SKIRT) & (spans > _TAIL * nearby(np.where(spans < np.inf, spans, 0), HALO))


def quadrature(field: SpatialField, cells: Leaves) -> Leaves:
    """For cells that are each one leaf. The leaves of the result are points."""
    axes = [axis for axis in sorted(field.axes) if (cells.high[axis] > cells.low[axis]).any()]
    parts, done, settled = cells, [], np.zeros(len(cells.cut))
    for depth in range(_DEEPEST + 1):
        points = _gauss_points(parts, axes)
        sizes = np.nan_to_num(np.abs(field(points.low)), posinf=0)
        amounts = (points.weight * sizes).reshape(len(parts), -1).sum(axis=1)
        halve = parts.weight * ranges(field, parts.boxes) > _MINOR * (settled + parts.total(amounts))[parts.owner]
        halve &= (parts.total(halve) <= _MOST_PARTS)[parts.owner] & (depth < _DEEPEST)
        done.append(points[np.repeat(~halve, _POINTS ** len(axes))])
        settled += parts.total(amounts * ~halve)
        if not halve.any():
            break
        parts = parts[halve]
        parts = _divided(parts, *_parts(parts.low, parts.high, axes, 2), np.full(2 ** len(axes), 0.5 ** len(axes)))
    return Leaves.joined(done)


def _gauss_points(parts: Leaves, axes: Sequence[int]) -> Leaves:
    nodes, weights = zip(*[gauss(_POINTS if axis in axes else 1) for axis in range(len(parts.low))])
    shares = np.array(list(product(*nodes))).T[:, None]
    points = parts.low[..., None] + (parts.high - parts.low)[..., None] * shares
    return _divided(parts, points, points, reduce(np.multiply.outer, weights).ravel())


def _divided(parts: Leaves, low: Array, high: Array, shares: Array) -> Leaves:
    """Each part replaced by several, with these shares of its weight. Their corners are indexed [axis, part, new]."""
    low, high = low.reshape(len(low), -1), high.reshape(len(high), -1)
    return Leaves(parts.cut, np.repeat(parts.owner, len(shares)), low, high, np.outer(parts.weight, shares).ravel())
