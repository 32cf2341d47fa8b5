"""The neighbours of each point along one axis, wherever they are owned."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..numerics.grid import Box, at_lags, stretch
from .partition import Partition
from .window import Window, same_points, widened


class Neighbours:
    """Fields broadcast against this rank's block. All methods are collective."""

    def __init__(self, partition: Partition, axis: int, depth: int, wraps: bool) -> None:
        self._partition, self._axis, self._depth, self._wraps = partition, axis, depth, wraps
        self.shared = partition.ranks[axis] > 1
        self._window = Window(partition, self._wanted, partition) if self.shared else None
        # How many points of a widened block come before the rank's own.
        self.before = depth if wraps else min(depth, partition.box[axis].start)

    def _wanted(self, box: Box) -> list[NDArray]:
        indices = same_points(box)
        indices[self._axis] = widened(box[self._axis], self._depth, self._partition.shape[self._axis], self._wraps)
        return indices

    def widened(self, values: Any) -> NDArray:
        """With up to `depth` more points at each end of the axis. It stays as narrow as it is across the axis."""
        local, place = self._partition.local_shape, len(self._partition.shape) - 1 - self._axis
        values = np.array(values, copy=None, ndmin=len(local))
        shape = [*values.shape[:place], local[place], *values.shape[place + 1 :]]
        if self._window is None:
            values = np.broadcast_to(values, shape)
            return values.take(self._wanted(self._partition.box)[self._axis], place) if self._wraps else values
        block = self._window.gather(np.ascontiguousarray(np.broadcast_to(values, local)))
        return block[tuple(slice(1) if n == 1 and other != place else slice(None) for other, n in enumerate(shape))]

    def at_lags(self, values: Any) -> NDArray:
        """At each lag from -depth to depth, and 0 past the grid: [lag, z, y, x]."""
        place, count = -1 - self._axis, len(self._partition.box[self._axis])
        if self.shared or self._wraps:
            block = self.widened(values)
            reached = block.shape[place]
        else:  # then the assignment below does all that is needed
            block, reached = np.array(values, copy=None, ndmin=len(self._partition.shape)), count
        shape = list(block.shape)
        shape[place] = count + 2 * self._depth
        padded = np.zeros(shape, block.dtype)
        padded[stretch(self._axis, self._depth - self.before, reached)] = block
        return at_lags(padded, self._axis, self._depth)
