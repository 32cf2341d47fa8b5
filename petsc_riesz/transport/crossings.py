"""Where the lines of a grid cross the edge of a domain that a formula or a function states."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..numerics.cells import Boxes
from ..numerics.grid import Array, Grid
from ..numerics.spatial import SpatialField

_RESOLUTION = 2.0**-30  # of a spacing: an index plus a multiple of this is still exact in double precision


def crossings(inside: SpatialField, points: Sequence[Array], axis: int, direction: int) -> Array:
    """From each of a list of points toward its neighbour, the distance to the first place outside, in spacings.

    It is infinite if the whole link lies inside. Each half of a link is searched by itself, since the second may lie
    at the other end of a periodic axis, or beyond a wall or an open end, where it does not count.
    """
    grid: Grid = inside.grid
    h, bounds, ends = grid.spacing[axis], grid.bounds[axis], grid.ends[axis]

    def clearance(centre: Array) -> Array:
        widths = [h / 2 * (other == axis) for other in range(grid.ndim)]
        half_links = Boxes.around([*points[:axis], centre, *points[axis + 1 :]], widths)
        return np.broadcast_to(inside.clearances(half_links, axis)[direction < 0], centre.shape) / h

    beyond_face = points[axis] + direction * 0.75 * h
    second = ends.represented(beyond_face, bounds)
    counts = ends.wraps | (second == beyond_face)
    distance = np.minimum(
        clearance(points[axis] + direction * h / 4), np.where(counts, 0.5 + clearance(second), np.inf)
    )
    return np.maximum(np.rint(distance / _RESOLUTION), 1) * _RESOLUTION
