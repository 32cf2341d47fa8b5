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
_ALONG, _RIDGE = 0.2, 0.1  # a peak is a ridge if at this share of the box's width it keeps this share of its range

_RING = (3, 4, 5)  # cells from a peak, where it has died away. No wave is flat at all of them
_OUTSTANDING = 3  # times the greatest range there
_SKIRT = 2  # cells around it that hold the rest of it
_TAIL = 1e-5  # of the greatest range nearby: less is the far tail of a peak
HALO = max(_RING) + _SKIRT  # the cells that decide whether one is part of a peak

_POINTS = 3  # of Gauss's rule on each axis of a part
_MINOR = 5e-3  # a part is divided until its range could change its cell's integral by only this share
_CUT = 0.47  # of a part's width. Peaks tend to lie in the very middle, where both sides would keep the whole range
_AS_USEFUL = 1.6  # times the range that the best cut leaves. One along a ridge leaves twice as much
_DEEPEST = 60  # divisions
_ALL_PARTS = 2**14  # that are divided at once. They are shared among the cells,
_MOST_PARTS = 8, 2048  # within these limits for each
VAST = 1e75  # stands for a range that has no bound


def ranges(field: SpatialField, boxes: Boxes) -> Array:
    """At least how much the field varies in each box. It is 0 if the field has no bounds, or no value there."""
    bounds = field.enclosure(boxes)
    if bounds is None:
        return np.zeros(boxes.shape)
    with np.errstate(all="ignore"):
        return np.broadcast_to(np.nan_to_num(bounds[1] - bounds[0], posinf=np.inf), boxes.shape)


def _parts(low: Array, high: Array, axes: Sequence[int]) -> tuple[Array, Array]:
    """From corners that are indexed [axis, ...] to those of equal parts, indexed [axis, ..., part]."""
    counts = [_FAN if axis in axes else 1 for axis in range(len(low))]
    places = np.array(list(product(*map(range, counts)))).T
    shape = (len(low), *[1] * (low.ndim - 1), -1)
    step = (high - low)[..., None] / np.reshape(counts, shape)
    start = low[..., None] + step * places.reshape(shape)
    return start, start + step


def _zoomed(field: SpatialField, low: Array, high: Array) -> tuple[Array, Array]:
    """For boxes [axis, box], a point near which the range is greatest, and the ranges in the last parts searched."""
    low, high = low[..., None], high[..., None]
    for _ in range(_ZOOMS):
        low, high = (x.reshape(*x.shape[:2], -1) for x in _parts(low, high, sorted(field.axes)))
        found = ranges(field, Boxes(low, high))
        best = np.argsort(-found, kind="stable")[None, :, :_FOLLOWED]
        low, high = np.take_along_axis(low, best, -1), np.take_along_axis(high, best, -1)
    return (low + high)[..., 0] / 2, found


def narrow_axes(field: SpatialField, boxes: Boxes) -> NDArray[np.bool_]:
    """For a list of boxes, the axes that must be searched for a peak: [box, axis].

    The other axes need not be, since the peak is a ridge that goes on along them.
    """
    low, high = np.asarray(boxes.low), np.asarray(boxes.high)
    place, found = _zoomed(field, low, high)
    greatest, smooth = found.max(axis=1), ranges(field, boxes) / _FAN**_ZOOMS
    peaked = (greatest >= _PERSISTENT * smooth) & (found.min(axis=1) < _ALIKE * greatest)
    narrow = np.zeros((len(peaked), boxes.ndim), bool)
    if peaked.any():
        low, high, place, least = low[:, peaked], high[:, peaked], place[:, peaked], _RIDGE * greatest[peaked]
        crossing = np.zeros(low.shape)
        for axis in field.axes:
            narrow[peaked, axis] = _range_beside(field, low, high, place, axis) <= least
            along = np.arange(len(low))[:, None] == axis
            crossing[axis] = ranges(field, Boxes(np.where(along, low, place), np.where(along, high, place)))
        # A ridge that is oblique goes on along every axis, and one of them must cross it.
        oblique = ~narrow[peaked].any(axis=1)
        narrow[np.flatnonzero(peaked)[oblique], crossing.argmax(axis=0)[oblique]] = True
    return narrow


def _range_beside(field: SpatialField, low: Array, high: Array, place: Array, axis: int) -> Array:
    """The greatest that a search finds in two sections of each box, a little way to each side of a place."""
    found = []
    for side in (-1, 1):
        start, stop = low.copy(), high.copy()
        start[axis] = stop[axis] = place[axis] + side * _ALONG * (high - low)[axis]
        found.append(_zoomed(field, start, stop)[1].max(axis=1))
    return np.maximum(*found)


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


def quadrature(field: SpatialField, cells: Leaves, count: float) -> Leaves:
    """For cells that are each one leaf, out of `count` that share the effort. The leaves of the result are points."""
    axes = [axis for axis in sorted(field.axes) if (cells.high[axis] > cells.low[axis]).any()]
    most = np.clip(_ALL_PARTS / count, *_MOST_PARTS)
    parts, done, settled = cells, [], np.zeros(len(cells.cut))
    for depth in range(_DEEPEST + 1):
        points = _gauss_points(parts, axes)
        sizes = np.nan_to_num(np.abs(field(points.low)), posinf=0)
        amounts = (points.weight * sizes).reshape(len(parts), -1).sum(axis=1)
        divide = parts.weight * ranges(field, parts.boxes) > _MINOR * (settled + parts.total(amounts))[parts.owner]
        divide &= (parts.total(divide) <= most)[parts.owner] & (depth < _DEEPEST and bool(axes))
        done.append(points[np.repeat(~divide, _POINTS ** len(axes))])
        settled += parts.total(amounts * ~divide)
        if not divide.any():
            break
        parts = _divided(field, parts[divide], axes)
    return Leaves.joined(done)


def _divided(field: SpatialField, parts: Leaves, axes: Sequence[int]) -> Leaves:
    """Each part cut across the axes that leave the least range in its two sides. So a ridge stays in one piece."""

    def cut(some: Leaves, axis: int, chosen: NDArray) -> Leaves:
        return some.split(axis, chosen, some.boxes.within([_CUT] * len(some.low))[axis][chosen])

    sides = [ranges(field, cut(parts, axis, np.arange(len(parts))).boxes) for axis in axes]
    left = np.reshape(sides, (len(axes), -1, 2)).clip(max=VAST).sum(axis=2)
    useful = left <= _AS_USEFUL * left.min(axis=0)
    for place, axis in enumerate(axes):
        parts = cut(parts, axis, np.flatnonzero(useful[place]))
        useful = np.repeat(useful, 1 + useful[place], axis=1)
    return parts


def _gauss_points(parts: Leaves, axes: Sequence[int]) -> Leaves:
    nodes, weights = zip(*[gauss(_POINTS if axis in axes else 1) for axis in range(len(parts.low))])
    shares, weight = np.array(list(product(*nodes))).T, reduce(np.multiply.outer, weights).ravel()
    points = (parts.low[..., None] + (parts.high - parts.low)[..., None] * shares[:, None]).reshape(len(shares), -1)
    return Leaves(
        parts.cut, np.repeat(parts.owner, len(weight)), points, points, np.outer(parts.weight, weight).ravel()
    )
