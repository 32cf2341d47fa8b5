"""The points that take part, what lies beside each, and how far it is from the edge along each axis."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..loops.runs import accumulate
from ..numerics.cells import Boxes
from ..numerics.grid import Array, Grid, along, as_lines, points_where
from ..numerics.spatial import SpatialField
from ..numerics.subdivision import cut_mask
from ..parallel.agree import on_any_rank, together
from ..parallel.lines import Lines
from ..parallel.neighbours import Neighbours
from ..parallel.partition import Partition
from .crossings import crossings

Mask = NDArray[np.bool_]

BEYOND = 1e-7  # of a spacing: exterior data on the edge is taken so far outside it


@dataclass(frozen=True, eq=False)
class Side:
    """What lies below the points along an axis, or above them. Inside the domain, one of the first four holds."""

    joined: Mask  # a neighbour
    exits: Mask  # an edge that absorbs
    wall: Mask
    open: Mask
    direction: int  # -1 or 1
    crossings: Array  # for the points that exit, in their order: how many spacings away the edge is, at most 1
    severed: Mask | None  # those that exit through a wall with the next point behind it; None if no rank has any

    def to_edge(self, elsewhere: Any) -> Array:
        """The crossings as a field."""
        distances = np.array(np.broadcast_to(elsewhere, self.exits.shape), float, order="C")
        distances[self.exits] = self.crossings
        return distances


@dataclass(frozen=True, eq=False)
class Domain:
    """Arrays are indexed [z, y, x], and broadcast against this rank's block."""

    grid: Grid
    partition: Partition
    outside: Mask | None = None
    inside: SpatialField | None = None  # 0 outside. Without it, an edge lies at the first point outside
    _sides: dict[int, tuple[Side, Side]] = field(default_factory=dict, init=False)
    _neighbours: dict[tuple[int, int], Neighbours] = field(default_factory=dict, init=False)

    @classmethod
    def masked(cls, grid: Grid, partition: Partition, outside: Mask, inside: SpatialField | None) -> Domain:
        """Collective. Where no end absorbs, a mask that takes nothing away is left out, and so it does not either."""
        domain = cls(grid, partition, outside, inside)
        if grid.absorbs:
            return domain
        exits = [side.exits.any() for axis in range(grid.ndim) for side in domain.sides(axis)]
        return domain if partition.comm.allreduce(any(exits) or bool(outside.any()), MPI.LOR) else cls(grid, partition)

    @cached_property
    def live(self) -> Mask | None:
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

    @property
    def cells(self) -> Boxes:
        """Those about this rank's points."""
        return Boxes.around(self.grid.coordinates(self.partition.box), self.grid.spacing)

    def indices(self, axis: int) -> NDArray:
        points = self.partition.box[axis]
        return along(np.arange(points.start, points.stop), axis, self.grid.ndim)

    def neighbours(self, axis: int, depth: int) -> Neighbours:
        """Collective."""
        if (axis, depth) not in self._neighbours:
            self._neighbours[axis, depth] = Neighbours(self.partition, axis, depth, self.grid.ends[axis].wraps)
        return self._neighbours[axis, depth]

    def around(self, values: Any, axis: int, depth: int) -> NDArray:
        """Collective. A field at each lag from -depth to depth along an axis, and 0 past the grid: [lag, z, y, x]."""
        return self.neighbours(axis, depth).at_lags(values)

    def beside(self, values: Any, axis: int, side: Side, otherwise: Any) -> NDArray:
        """Collective. A field at each point's neighbour on one side, where the two are joined."""
        return np.where(side.joined, self.around(values, axis, 1)[1 + side.direction], otherwise)

    def exits(self, axis: int, depth: int) -> Mask:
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

    def sides(self, axis: int) -> tuple[Side, Side]:
        """Collective. Below the points, and above them."""
        if axis not in self._sides:
            low, high = self._between_points(axis, -1), self._between_points(axis, 1)
            self._sides[axis] = (low, high) if self.inside is None else self._at_edge(self.inside, axis, (low, high))
        return self._sides[axis]

    def _between_points(self, axis: int, direction: int) -> Side:
        """As far as the points tell."""
        end = self.grid.ends[axis][direction > 0]
        last = self.indices(axis) == (0 if direction < 0 else self.grid.shape[axis] - 1)
        live = np.array(True) if self.live is None else self.live
        wall, opened = (live & last if flag else np.array(False) for flag in (end.mirrors, end.repeats))
        neighbour = self.around(live, axis, 1)[1 + direction]
        exits = live & ~(neighbour | last if end.mirrors or end.repeats else neighbour)
        return Side(live & neighbour, exits, wall, opened, direction, np.ones(np.count_nonzero(exits)), None)

    def _at_edge(self, inside: SpatialField, axis: int, sides: tuple[Side, Side]) -> tuple[Side, Side]:
        """Collective. With the crossings of the true edge. One search serves both, since its passes are the cost."""
        cut = self.around(self._cut, axis, 1)
        near = np.array([side.exits | (self.live & (self._cut | cut[1 + side.direction])) for side in sides])
        which, *places = points_where(near)
        points = [x[place] for x, place in zip(self.grid.axes(self.partition.box), places[::-1])]
        with together(self.partition.comm):
            distances = crossings(inside, points, axis, 2.0 * which - 1) if len(which) else np.zeros(0)
        low, high = (self._crossed(side, near[k], distances[which == k]) for k, side in enumerate(sides))
        return low, high

    def _crossed(self, side: Side, near: Mask, distances: Array) -> Side:
        """Collective. The `distances` are those of the points `near` the edge, and infinite where it is not met."""
        distances, exits = np.where(side.exits[near], np.minimum(distances, 1), distances), side.exits.copy()
        exits[near] = distances < math.inf
        severed = exits & side.joined
        anywhere = on_any_rank(severed, self.partition.comm)
        joined, wall, opened = (kind & ~exits if kind.any() else kind for kind in (side.joined, side.wall, side.open))
        found = distances[distances < math.inf]
        return Side(joined, exits, wall, opened, side.direction, found, severed if anywhere else None)

    @cached_property
    def _cut(self) -> Mask:
        """Collective. The cells through which the edge may pass."""
        assert self.inside
        with together(self.partition.comm):
            return cut_mask(self.inside.jumps.of_support(), self.cells)

    def distances(self, axis: int) -> tuple[Array, Array]:
        """Collective. From each point to the edge below it and to the one above, in spacings, or infinity."""
        ends = self.grid.ends[axis]
        if self.outside is None:
            return ends.distances(self.indices(axis), self.grid.shape[axis])
        steps = np.where(self.outside, math.inf, -1.0)
        below, above = (self.accumulated(side.to_edge(steps), axis, side.direction) for side in self.sides(axis))
        return below, above

    def accumulated(self, values: Array, axis: int, direction: int) -> Array:
        """Collective. `accumulate` along whole lines. It may overwrite the values, which span the axis."""
        function = partial(accumulate, side=direction, wraps=self.grid.ends[axis].wraps)
        if self.partition.ranks[axis] > 1:
            block = np.array(np.broadcast_to(values, self.partition.local_shape), order="C")
            return Lines(self.partition, axis).map(function, block).reshape(block.shape)
        return function(as_lines(np.ascontiguousarray(values), axis)).reshape(values.shape)
