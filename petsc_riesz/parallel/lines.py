"""Bringing whole grid lines along one axis onto the ranks, and back: the transposes."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from ..numerics.grid import Array
from .messages import InFlight, private
from .partition import Partition, split


class Lines:
    """The ranks along an axis share out its lines. Arrays are indexed [outer, along the axis, inner].

    The stretch of its lines that a rank owns anyway needs no message. It is left where it is, and
    `whole` has a gap in its place.
    """

    def __init__(self, partition: Partition, axis: int, together: int = 1) -> None:
        """Collective. Runs of `together` lines are not parted."""
        sizes, cuts = partition.local_shape[::-1], partition.cuts[axis]
        count, place = partition.ranks[axis], partition.place_of(partition.comm.rank)[axis]
        self.shape = outer, n, inner = math.prod(sizes[axis + 1 :]), sizes[axis], math.prod(sizes[:axis])
        busy = max(len(set(cuts)) - 1, 1)
        if inner // together >= min(outer, 8 * busy) or together > 1:
            edges = [together * cut for cut in split(inner // together, count, busy)]
            shares = [(range(outer), range(*edges[p : p + 2])) for p in range(count)]
        else:
            shares = [(range(*split(outer, count, busy)[p : p + 2]), range(inner)) for p in range(count)]
        planes, columns = shares[place]
        self.mine = slice(planes.start, planes.stop), slice(None), slice(columns.start, columns.stop)
        self.others = [  # the rest of the block
            *((part, slice(None), slice(None)) for part in (slice(planes.start), slice(planes.stop, None))),
            *((self.mine[0], slice(None), part) for part in (slice(columns.start), slice(columns.stop, None))),
        ]
        self.stretch = slice(*cuts[place : place + 2])
        self.whole = np.empty((len(planes), cuts[-1] if count > 1 else 0, len(columns)))
        self.count = len(planes) * len(columns)

        self._comm = private(partition.comm)
        self._in_block: list[_Part] = []
        self._in_lines: list[_Part] = []
        for other in set(range(count)) - {place}:
            rank = partition.comm.rank + (other - place) * math.prod(partition.ranks[:axis])
            self._in_block += _part(self.shape, (shares[other][0], range(n), shares[other][1]), rank)
            stretch = range(len(planes)), range(*cuts[other : other + 2]), range(len(columns))
            self._in_lines += _part(self.whole.shape, stretch, rank)
        weakref.finalize(self, _free, [part.datatype for part in self._in_block + self._in_lines])

    def gather(self, block: Array) -> InFlight:
        """Collective. Start to fill `whole`, but for the gap."""
        return self._move(block.reshape(self.shape), self._in_block, self.whole, self._in_lines)

    def scatter(self, block: Array) -> InFlight:
        """Collective. Start to fill the block from every rank's `whole`, but for `mine`."""
        return self._move(self.whole, self._in_lines, block, self._in_block)

    def _move(self, source: Array, outgoing: list[_Part], target: Array, incoming: list[_Part]) -> InFlight:
        receives = [((target, 1, part.datatype), part.rank) for part in incoming]
        # Within a node, MPICH 5.0 loses 64 bytes with each message whose sender's datatype has gaps.
        sends = [(np.ascontiguousarray(source[part.slices]), part.rank) for part in outgoing]
        return InFlight(self._comm, "Transpose", receives, sends, sum(packed.nbytes for packed, _ in sends))

    def collected(self, block: Array) -> Array:
        """Collective. A copy of this rank's lines, without a gap."""
        block = block.reshape(self.shape)
        if not self.whole.shape[1]:
            return block.copy()
        self.gather(block).wait()
        self.whole[:, self.stretch] = block[self.mine]
        return self.whole.copy()

    def map(self, function: Callable[[Array], Array], block: Array) -> Array:
        """Collective. Apply a function to whole lines. It may overwrite its argument, and so may this."""
        block = block.reshape(self.shape)
        if not self.whole.shape[1]:
            return function(block) if block.size else block
        lines = self.collected(block)
        if lines.size:
            self.whole[...] = function(lines)
            block[self.mine] = self.whole[:, self.stretch]
        self.scatter(block).wait()
        return block


class _Part(NamedTuple):
    """What an array exchanges with one other rank."""

    slices: tuple[slice, ...]
    datatype: MPI.Datatype
    rank: int


def _part(shape: Sequence[int], part: Sequence[range], rank: int) -> list[_Part]:
    if not all(part):
        return []
    datatype = MPI.DOUBLE.Create_subarray(shape, list(map(len, part)), [each.start for each in part]).Commit()
    return [_Part(tuple(slice(each.start, each.stop) for each in part), datatype, rank)]


def _free(types: Sequence[MPI.Datatype]) -> None:
    for datatype in types:
        datatype.free()
