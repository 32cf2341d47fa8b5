"""Planned messages that show each rank any block of a distributed field: halos, and moves between partitions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from ..numerics.grid import Box
from .messages import InFlight, private
from .partition import Partition


class Window:
    """A rank wants the points with these indices on each axis, x first. They may repeat, or wrap around.

    Kernels read the block in place, row by row. `rows[z, y]` is where a row starts in the rank's own
    array or, if it is negative, `~rows[z, y]` is where it starts in the halo that `fetch` returns.
    """

    def __init__(self, partition: Partition, wanted: Callable[[Box], Sequence[NDArray]], viewers: Partition) -> None:
        """Collective. `wanted` takes a block of the `viewers`. Planning takes no messages."""
        self._comm, self._partition, rank = private(partition.comm), partition, partition.comm.rank
        self.indices = indices = _wanted(wanted, viewers.box)
        self.shape = tuple(map(len, indices[::-1]))
        # Where every rank owns whole rows, the halo is a list of rows. Otherwise it is a copy of the whole block.
        along_x = indices[0] if rank == 0 and viewers.box[0] else wanted(viewers.box_of(0))[0]
        self._by_rows = partition.ranks[0] == viewers.ranks[0] == 1 and _is_whole(along_x, partition.shape[0])
        self._sends, self._receives = [], []
        for other in range(partition.comm.size):
            theirs = indices if other == rank else _wanted(wanted, viewers.box_of(other))
            if (other != rank or not self._by_rows) and (found := _overlap(theirs, partition.box)):
                self._sends.append((_selection(found[1]), other))
            if (other != rank or not self._by_rows) and (found := _overlap(indices, partition.box_of(other))):
                self._receives.append((found[0], other))
        self._lay_out()

    def _lay_out(self) -> None:
        shape, local = self.shape, self._partition.local_shape
        self._sizes = [math.prod(map(len, places)) for places, _ in self._receives]
        if not self._by_rows:
            rows = ~(shape[-1] * np.arange(math.prod(shape[:-1]))).reshape(shape[:-1])
        else:
            own = [index - points.start for index, points in zip(self.indices[:0:-1], self._partition.box[:0:-1])]
            offsets = [index * math.prod(local[axis + 1 :]) for axis, index in enumerate(own)]
            rows = reduce(np.add.outer, offsets) if offsets else np.zeros((), np.int64)
            start = 0
            for (places, _), size in zip(self._receives, self._sizes):
                block = tuple(map(len, places[:0:-1]))
                rows[np.ix_(*places[:0:-1])] = ~np.arange(start, start + size, shape[-1]).reshape(block)
                start += size
        planes, lines = shape[0] if len(shape) > 1 else 1, shape[1] if len(shape) > 2 else 1
        self.rows = np.ascontiguousarray(rows, np.int64).reshape(planes, lines)

    def begin(self, local: NDArray, unit: float | None = None, kind: str = "Halo") -> Callable[[], NDArray]:
        """Collective. Start the messages. The function that it returns waits for them, and gives the halo.

        Given a `unit` near the size of the values, they travel in single precision.
        """
        if not (self._sends or self._receives):
            return lambda: local.reshape(-1)[:0]
        block, wire = local.reshape(self._partition.local_shape), np.float32 if unit else local.dtype
        incoming = np.empty(sum(self._sizes), wire)
        parts = np.split(incoming, np.cumsum(self._sizes)[:-1])
        outgoing = [
            (
                np.multiply(block[selection], 1 / unit, dtype=float).astype(wire, "C")
                if unit
                else np.ascontiguousarray(block[selection]),
                rank,
            )
            for selection, rank in self._sends
        ]
        sent = sum(buffer.nbytes for buffer, rank in outgoing if rank != self._comm.rank)
        flight = InFlight(
            self._comm, kind, [(part, rank) for part, (_, rank) in zip(parts, self._receives)], outgoing, sent
        )

        def finish() -> NDArray:
            flight.wait()
            if self._by_rows:
                return np.multiply(incoming, unit, dtype=local.dtype) if unit else incoming
            halo = np.empty(self.shape, local.dtype)
            for part, (places, _) in zip(parts, self._receives):
                halo[_selection(places)] = part.reshape(tuple(map(len, places[::-1])))
            return halo.ravel() * unit if unit else halo.ravel()

        return finish

    def fetch(self, local: NDArray, unit: float | None = None) -> NDArray:
        """Collective. The halo."""
        return self.begin(local, unit)()

    def gather(self, local: NDArray, unit: float | None = None) -> NDArray:
        """Collective. A copy of the wanted block, indexed [z, y, x]."""
        halo, n = self.fetch(local, unit), self.shape[-1]
        if not (self._by_rows and all(self.shape)):
            return halo.reshape(self.shape)
        rows, block = self.rows.ravel(), np.empty((self.rows.size, n), local.dtype)
        block[rows >= 0] = local.reshape(-1, n)[rows[rows >= 0] // n]
        block[rows < 0] = halo.reshape(-1, n)[~rows[rows < 0] // n]
        return block.reshape(self.shape)


def same_points(box: Box) -> list[NDArray]:
    """For a window that only moves a field to another partition."""
    return [np.arange(points.start, points.stop) for points in box]


def widened(points: range, depth: int, n: int, wraps: bool) -> NDArray:
    """The indices within `depth` of these, on an axis of n points."""
    if wraps:
        return np.arange(points.start - depth, points.stop + depth) % n
    return np.arange(max(points.start - depth, 0), min(points.stop + depth, n))


def _wanted(wanted: Callable[[Box], Sequence[NDArray]], box: Box) -> Sequence[NDArray]:
    """A rank that owns nothing wants nothing."""
    return [indices if points else indices[:0] for indices, points in zip(wanted(box), box)]


def _is_whole(indices: NDArray, n: int) -> bool:
    """Whether they are those of an axis of n points, in their order."""
    return len(indices) == n and bool((indices == np.arange(n)).all())


def _overlap(indices: Sequence[NDArray], box: Box) -> tuple[list[NDArray], list[NDArray]] | None:
    """Where the points of the box lie among the indices, and which of its points they are."""
    places, points = [], []
    for index, own in zip(indices[::-1], box[::-1]):
        places.append(np.flatnonzero((own.start <= index) & (index < own.stop)))
        if not len(places[-1]):
            return None
        points.append(index[places[-1]] - own.start)
    return places[::-1], points[::-1]


def _selection(indices: Sequence[NDArray]) -> tuple:
    """An index for an array [z, y, x], with slices where they will do, since those copy much faster."""
    runs = [bool((np.diff(index) == 1).all()) for index in indices]
    if runs.count(False) > 1:
        return np.ix_(*indices[::-1])
    return tuple(slice(index[0], index[-1] + 1) if run else index for index, run in zip(indices, runs))[::-1]
