"""Where the lines of a grid cross the edge of a domain that a formula or a function states."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..numerics.cells import Boxes, Points
from ..numerics.grid import Array, Grid, replaced
from ..numerics.spatial import SpatialField
from ..numerics.subdivision import cut_boxes

_RESOLUTION = 2.0**-30  # of a spacing: an index plus a multiple of this is still exact in double precision
_HALVINGS = 31  # of half a link, which find the edge to a quarter of that


def crossings(inside: SpatialField, points: Sequence[Array], axis: int, directions: Array) -> Array:
    """From each of a list of points toward a neighbour, the distance to the first place outside, in spacings.

    It is infinite if the whole link lies inside. Each half of a link is searched by itself, since the second may lie
    at the other end of a periodic axis, or beyond a wall or an open end, where it does not count.
    """
    grid: Grid = inside.grid
    h, bounds, ends = grid.spacing[axis], grid.bounds[axis], grid.ends[axis]

    face = points[axis] + directions * h / 2
    second = ends.represented(middle := face + directions * h / 4, bounds)
    starts = np.hstack([points, points])
    starts[axis, len(face) :] = face + (second - middle)
    in_first, in_second = _clearances(inside, starts, axis, np.tile(directions, 2) * h / 2).reshape(2, -1) / h
    distance = np.minimum(in_first, np.where(ends.wraps | (second == middle), 0.5 + in_second, np.inf))
    return np.maximum(np.rint(distance / _RESOLUTION), 1) * _RESOLUTION


def _clearances(inside: SpatialField, starts: Array, axis: int, steps: Array) -> Array:
    """How far each start, indexed [axis, segment], can go along its step before it is outside; or infinity.

    Bisection is quick, and right unless the edge may also pass through the stretch that it takes to be clear.
    """
    leaves = _is_outside(inside, starts, axis, steps)
    clear = steps.copy()
    clear[leaves] = _bisected(inside, starts[:, leaves], axis, steps[leaves])
    distances = np.where(leaves, np.abs(clear), np.inf)
    doubtful = cut_boxes(inside.jumps.of_support(), _segments(starts, axis, clear))
    if len(doubtful):
        upward, downward = inside.clearances(_segments(starts[:, doubtful], axis, steps[doubtful]), axis)
        distances[doubtful] = np.where(steps[doubtful] > 0, upward, downward)
    return np.where(_is_outside(inside, starts, axis, 0.0), 0, distances)


def _bisected(inside: SpatialField, starts: Array, axis: int, steps: Array) -> Array:
    """For steps that end outside: a part of each that ends just inside."""
    clear = np.zeros(len(steps))
    for _ in range(_HALVINGS if len(steps) else 0):
        steps = steps / 2
        clear += steps * (inside(_moved(starts, axis, clear + steps)) != 0)
    return clear


def _moved(starts: Array, axis: int, steps: Array | float) -> Points:
    return replaced(starts, axis, starts[axis] + steps)


def _is_outside(inside: SpatialField, starts: Array, axis: int, steps: Array | float) -> NDArray[np.bool_]:
    return np.broadcast_to(inside(_moved(starts, axis, steps)) == 0, starts.shape[1:])


def _segments(starts: Array, axis: int, steps: Array) -> Boxes:
    return Boxes(_moved(starts, axis, np.minimum(steps, 0)), _moved(starts, axis, np.maximum(steps, 0)))
