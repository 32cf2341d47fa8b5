"""The points that take part, and how far each lies from the edge along each axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..numerics.edge_fit import count_from_ends
from ..numerics.grid import Array, Grid, along, points_where
from ..parallel.agree import together
from ..parallel.lines import Lines
from ..parallel.partition import Partition
from ..parallel.window import Window, widened

Inside = Callable[[Sequence[Array]], NDArray]  # from coordinates, x first, to values that are 0 outside
_BISECTIONS = 30  # so that an index plus a crossing is still exact in double precision


@dataclass(frozen=True, eq=False)
class Domain:
    """Arrays are indexed [z, y, x], and broadcast against this rank's block."""

    grid: Grid
    partition: Partition
    outside: NDArray[np.bool_] | None = None
    inside: Inside | None = None  # between the points. Without it, an edge lies at the first point outside
    _found: dict[tuple[int, int], Array] = field(default_factory=dict, init=False)
    _neighbourhoods: dict[tuple[int, int], Window] = field(default_factory=dict, init=False)

    @cached_property
    def live(self) -> NDArray[np.bool_] | None:
        """The points that take part, or None if all do."""
        return None if self.outside is None else ~self.outside

    @property
    def closed(self) -> bool:
        """Whether nothing can leave it."""
        return self.grid.closed and self.outside is None

    @property
    def absorbs(self) -> bool:
        """Whether any of its edges does."""
        return self.grid.absorbs or self.outside is not None

    def indices(self, axis: int) -> NDArray:
        points = self.partition.box[axis]
        return along(np.arange(points.start, points.stop), axis, self.grid.ndim)

    def neighbourhood(self, axis: int, depth: int) -> Callable[[NDArray], NDArray]:
        """Collective. A function that gives a field `depth` more points at each end of an axis, 0 past the grid."""
        wraps, own = self.grid.ends[axis].wraps, self.partition.box[axis]

        def wanted(box: Sequence[range]) -> list[NDArray]:
            return [
                widened(points, depth * (a == axis), m, wraps and a == axis)
                for a, (points, m) in enumerate(zip(box, self.grid.shape))
            ]

        if (axis, depth) not in self._neighbourhoods:
            self._neighbourhoods[axis, depth] = Window(self.partition, wanted, self.partition)
        window, shape = self._neighbourhoods[axis, depth], list(self.partition.local_shape)
        shape[-1 - axis] += 2 * depth

        def widen(values: NDArray) -> NDArray:
            block = window.gather(np.ascontiguousarray(np.broadcast_to(values, self.partition.local_shape)))
            padded = np.zeros(shape, block.dtype)
            if block.size:
                padded[stretch(axis, 0 if wraps else max(depth - own.start, 0), block.shape[-1 - axis])] = block
            return padded

        return widen

    def around(self, values: Any, axis: int, depth: int) -> NDArray:
        """Collective. A field at each lag from -depth to depth along an axis, and 0 past the grid: [lag, z, y, x].

        It stays as narrow as it is across the axis.
        """
        values = np.array(values, copy=None, ndmin=self.grid.ndim)
        wide, along_axis = self.neighbourhood(axis, depth)(values), self.grid.ndim - 1 - axis
        kept = [slice(1) if n == 1 and place != along_axis else slice(None) for place, n in enumerate(values.shape)]
        return at_lags(np.ascontiguousarray(wide[tuple(kept)]), axis, depth)

    def exits(self, axis: int, depth: int) -> NDArray[np.bool_]:
        """Collective. Whether the place at each lag is one that absorbs: [lag, z, y, x]."""
        n, (low, high) = self.grid.shape[axis], self.grid.ends[axis]
        partners = np.add.outer(np.arange(-depth, depth + 1), self.indices(axis))
        past_end = (low.absorbs & (partners < 0)) | (high.absorbs & (partners >= n))
        return past_end if self.outside is None else past_end | self.around(self.outside, axis, depth)

    def filled(self, values: Any) -> Any:
        """Collective. A field with its mean in place of its values outside, where any typical value will do."""
        if self.live is None or not isinstance(values, np.ndarray):
            return values
        inside = np.broadcast_to(values, self.live.shape)[self.live]
        total, count = self.partition.comm.allreduce(np.array([inside.sum(), inside.size]))
        return np.where(self.live, values, total / count)

    def distances(self, axis: int) -> tuple[Array, Array]:
        """Collective. From each point to the edge below it and to the one above, in spacings, or infinity."""
        n, index, ends = self.grid.shape[axis], self.indices(axis), self.grid.ends[axis]
        if self.outside is None:
            return ends.distances(index, n)
        size, lines = len(self.partition.box[axis]), Lines(self.partition, axis)
        live = self.neighbourhood(axis, 1)(~self.outside)
        found = []
        for side, end, last in ((-1, ends.low, 0), (1, ends.high, n - 1)):
            at_edge = live[stretch(axis, 1, size)] > live[stretch(axis, 1 + side, size)]
            if not (end.absorbs or end.wraps):
                at_edge &= index != last
            places = points_where(at_edge)
            if (axis, side) not in self._found:
                self._found[axis, side] = self._crossings(places[::-1], axis, side)
            distance = np.where(self.outside, math.inf, -1.0)
            distance[places] = self._found[axis, side]
            found.append(lines.map(partial(count_from_ends, side=side, wraps=ends.wraps), distance))
        return found[0].reshape(at_edge.shape), found[1].reshape(at_edge.shape)

    def _crossings(self, places: Sequence[NDArray], axis: int, side: int) -> Array:
        """Collective. How far toward their neighbours outside these points lie from the edge, in (0, 1]."""
        far = np.ones(len(places[0]))
        with together(self.partition.comm):
            if self.inside is None or not len(far):
                return far
            shape = [1] * (self.grid.ndim - 1) + [-1]
            points = [x[place].reshape(shape) for x, place in zip(self.grid.axes(self.partition.box), places)]
            start = points[axis]
            for step in 0.5 ** np.arange(1, _BISECTIONS + 1):
                x = start + side * self.grid.spacing[axis] * (far - step)
                points[axis] = self.grid.ends[axis].represented(x, self.grid.bounds[axis])
                far -= step * (np.ravel(self.inside(points)) == 0)
        return far


def at_lags(wide: NDArray, axis: int, depth: int) -> NDArray:
    """From a field with `depth` more points at each end of an axis, a view of it at each lag: [lag, z, y, x]."""
    if wide.shape[-1 - axis] <= 2 * depth:  # the block is empty
        return np.zeros((2 * depth + 1, *wide[stretch(axis, 0, 0)].shape), wide.dtype)
    return np.moveaxis(sliding_window_view(wide, 2 * depth + 1, -1 - axis), -1, 0)


def stretch(axis: int, start: int, count: int) -> tuple:
    """An index for so many points along one axis of an array [z, y, x]."""
    return (..., slice(start, start + count), *[slice(None)] * axis)
