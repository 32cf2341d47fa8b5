"""Adding up a few numbers for each grid line, over the ranks that share the line."""

from __future__ import annotations

import math

import numpy as np

from ..numerics.grid import Array, Box, replaced
from .partition import Partition
from .window import Window, same_points


class LineSum:
    """Arrays have the `shape` [outer, count, inner]. Only ranks along the axis exchange messages."""

    def __init__(self, partition: Partition, axis: int, count: int) -> None:
        """Collective. Each rank has `count` numbers for each of its lines."""
        self._ranks, sizes = partition.ranks[axis], partition.local_shape[::-1]
        self.shape = math.prod(sizes[axis + 1 :]), count, math.prod(sizes[:axis])
        cuts = list(partition.cuts)
        cuts[axis] = tuple(range(0, count * (self._ranks + 1), count))
        side_by_side = Partition(partition.comm, tuple(cuts))

        def whole_lines(box: Box) -> list[np.ndarray]:
            return same_points(replaced(box, axis, range(count * self._ranks)))

        self._window = Window(side_by_side, whole_lines, side_by_side)

    def __call__(self, values: Array) -> Array:
        """Collective."""
        if self._ranks == 1:
            return values
        outer, count, inner = self.shape
        return self._window.gather(values).reshape(outer, self._ranks, count, inner).sum(axis=1)
