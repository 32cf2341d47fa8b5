"""Where a field's values at the points of a lattice do not stand for their cells."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..errors import InputError
from ..numerics import peaks
from ..numerics.cells import Boxes
from ..numerics.grid import AXIS_NAMES, Array, Box, Grid
from ..numerics.spatial import SpatialField
from ..numerics.subdivision import cut_mask

_GOLDEN = (5**0.5 - 1) / 2  # its multiples give each cell a place of its own, which no wave keeps step with
# Data there that lies outside the values at the two nearest points, by this share of its whole range, is a wave with
# under three points in a period; unless that is so small a share of its size as not to matter.
_UNRESOLVED, _FAINT = 0.3, 1e-3


class Survey:
    """Of one rank's block. It looks past the block, so that all ranks would judge a cell alike.

    Attributes:
        cut: The flat indices of the cells that a jump cuts.
        narrow: Those of the others that a peak lies in.
    """

    def __init__(self, field: SpatialField, grid: Grid, box: Box, wanted: NDArray[np.bool_]) -> None:
        """The block's points are numbered as the grid's are, but may lie beyond it. Only those `wanted` count."""
        self._field, self._grid, halo = field, grid, peaks.HALO
        padded = tuple(range(points.start - halo, points.stop + halo) for points in box)
        self._cells = cells = Boxes.around(grid.coordinates(padded), grid.spacing).seen_along(field.axes)
        self._own = tuple(slice(halo, -halo) if axis in field.axes else slice(None) for axis in range(grid.ndim))[::-1]
        cut = cut_mask(field.jumps, cells)
        spans = np.where(cut, 0, peaks.ranges(field, cells))
        narrow = peaks.on_peaks(spans, sorted(field.axes)) & ~cut
        cut, narrow = cut[self._own] & wanted, narrow[self._own] & wanted
        self.cut, self.narrow = np.flatnonzero(cut), np.flatnonzero(narrow)
        self._plain = wanted & ~cut & ~narrow
        self._height = _greatest(spans[self._own], narrow)
        self._overshoots = np.zeros(grid.ndim)  # how far the field between two points lies outside their values
        self._extremes = np.full(2, -np.inf)  # minus its least and plus its greatest value there

    def look_between_points(self, axes: Collection[int], weights: Array, allowed: NDArray[np.bool_]) -> None:
        """For waves along these axes, in the `allowed` cells that have neither a jump nor a peak."""
        field, cells, own, where = self._field, self._cells, self._own, self._plain & allowed
        if not (field.axes.intersection(axes) and where.any()):
            return
        at_points = np.broadcast_to(field(cells.centres), cells.shape)
        for axis in field.axes.intersection(axes):
            places, h = list(cells.centres), self._grid.spacing[axis]
            places[axis] = places[axis] + h / 2 * (places[axis] / h * _GOLDEN % 1)
            between = np.broadcast_to(field(places), cells.shape)[own]
            pair = at_points[own], np.roll(at_points, -1, -1 - axis)[own]
            with np.errstate(all="ignore"):
                overshoot = np.abs(between - between.clip(np.minimum(*pair), np.maximum(*pair)))
                self._overshoots[axis] = _greatest(overshoot * weights, where)
            self._extremes = np.maximum(self._extremes, [_greatest(-between, where), _greatest(between, where)])

    def refuse_waves(self, comm: MPI.Comm, size: float) -> None:
        """Collective. Those that the lattice would take for longer ones, in a field of this size at its points."""
        found = np.r_[self._extremes, max(size, self._height), self._overshoots]
        comm.Allreduce(MPI.IN_PLACE, found, MPI.MAX)
        span, greatest, overshoots = found[0] + found[1], found[2], found[3:]
        if overshoots.max() > max(_UNRESOLVED * span, _FAINT * greatest):
            axis = AXIS_NAMES[overshoots.argmax()]
            raise InputError(
                f"next to the domain it has waves that are too short for the grid: use more points on axis {axis}"
            )


def _greatest(values: Array, where: NDArray[np.bool_]) -> float:
    """Of those that are finite."""
    return np.broadcast_to(values, where.shape).max(where=where & np.isfinite(values), initial=-np.inf)
