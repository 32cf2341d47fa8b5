"""Ownership: each rank holds one block of the grid."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from mpi4py import MPI

from ..errors import InputError
from ..numerics.grid import Box

_HALO = 6  # the depth of the banded cycle's halos
_HALO_VECTORS = 1.5  # its exchanges in one cycle, over all levels, in units of double precision


def split(count: int, ranks: int, busy: int | None = None) -> tuple[int, ...]:
    """The ranks + 1 cuts that share `count` items among the first `busy` ranks, as PETSc does."""
    share, extra = divmod(count, busy or ranks)
    return tuple(min(rank * share + min(rank, extra), count) for rank in range(ranks + 1))


@dataclass(frozen=True)
class Partition:
    """The ranks form a grid of their own, numbered with x fastest. A rank may own nothing."""

    comm: MPI.Comm
    cuts: tuple[tuple[int, ...], ...]  # on each axis, x first: the ranks of place p own cuts[p] up to cuts[p + 1]

    @classmethod
    def even(cls, comm: MPI.Comm, shape: Sequence[int], ranks: Sequence[int]) -> Partition:
        if len(ranks) != len(shape) or math.prod(ranks) != comm.size or min(ranks) < 1:
            raise InputError(
                f"ranks {list(ranks)}: give a count for each of {len(shape)} axes, with the product {comm.size}"
            )
        return cls(comm, tuple(map(split, shape, ranks)))

    @classmethod
    def slabs(cls, comm: MPI.Comm, shape: Sequence[int]) -> Partition:
        """Whole planes across the last axis, so that the ranks' points follow each other in natural order."""
        return cls.even(comm, shape, [1] * (len(shape) - 1) + [comm.size])

    @classmethod
    def best(cls, comm: MPI.Comm, shape: Sequence[int]) -> Partition:
        """Slabs while they are thick, and then pencils or blocks."""
        return cls.even(comm, shape, min(_factorings(comm.size, len(shape)), key=lambda ranks: _cost(shape, ranks)))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(cuts[-1] for cuts in self.cuts)

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        """How many lie along each axis."""
        return tuple(len(cuts) - 1 for cuts in self.cuts)

    @property
    def in_slabs(self) -> bool:
        return self.ranks[-1] == self.comm.size

    def place_of(self, rank: int) -> tuple[int, ...]:
        return tuple(rank // math.prod(self.ranks[:axis]) % count for axis, count in enumerate(self.ranks))

    def box_of(self, rank: int) -> Box:
        return tuple(range(*cuts[place : place + 2]) for cuts, place in zip(self.cuts, self.place_of(rank)))

    @cached_property
    def box(self) -> Box:
        return self.box_of(self.comm.rank)

    @cached_property
    def local_shape(self) -> tuple[int, ...]:
        """The shape of this rank's array, which is indexed [z, y, x]."""
        return tuple(map(len, self.box[::-1]))

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The local and the global number of points, as PETSc takes them."""
        return math.prod(self.local_shape), math.prod(self.shape)

    @property
    def busy(self) -> int:
        """How many ranks own something."""
        return math.prod(len(set(cuts)) - 1 for cuts in self.cuts)

    def numbers(self) -> np.ndarray:
        """The number of each of this rank's points in natural order, indexed [z, y, x]."""
        indices = np.ix_(*(np.arange(points.start, points.stop) for points in self.box[::-1]))
        return np.ravel_multi_index(indices, self.shape[::-1])

    def on_first_rank(self) -> Partition:
        """That in which the others own nothing."""
        return Partition(self.comm, tuple((0, *[n] * count) for n, count in zip(self.shape, self.ranks)))

    def coarsened(self, shape: Sequence[int], share: int) -> Partition:
        """That of the next level. Neighbours merge their blocks until each has about `share` points."""
        if self.comm.size == 1:
            return Partition(self.comm, tuple((0, n) for n in shape))
        groups, counts = [1] * len(shape), [len(set(cuts)) - 1 for cuts in self.cuts]
        busy = list(self.ranks)
        while math.prod(busy) > max(math.prod(shape) // share, 1) or any(map(int.__gt__, busy, counts)):
            over = [axis for axis in range(len(shape)) if busy[axis] > counts[axis]]
            axis = min(over or (a for a in range(len(shape)) if busy[a] > 1), key=lambda a: shape[a] / busy[a])
            groups[axis] *= 2
            busy[axis] = -(-self.ranks[axis] // groups[axis])

        def cut(axis: int, place: int) -> int:
            fine = self.cuts[axis][min(-(-place // groups[axis]) * groups[axis], self.ranks[axis])]
            return fine if shape[axis] == self.shape[axis] else shape[axis] if fine == self.shape[axis] else fine // 2

        return Partition(self.comm, tuple(tuple(cut(a, p) for p in range(n + 1)) for a, n in enumerate(self.ranks)))


def _factorings(count: int, ndim: int) -> Iterator[tuple[int, ...]]:
    if ndim == 1:
        yield (count,)
        return
    for factor in range(1, count + 1):
        if count % factor == 0:
            yield from ((factor, *rest) for rest in _factorings(count // factor, ndim - 1))


def _cost(shape: Sequence[int], ranks: Sequence[int]) -> float:
    """What the busiest rank does in an iteration, in points sent. Work on a point costs about four of those."""
    sides = [-(-n // count) for n, count in zip(shape, ranks)]
    padded = [min(side + _HALO * min(count - 1, 2), n) for side, count, n in zip(sides, ranks, shape)]
    transposes = sum(2 * (1 - 1 / count) for count in ranks)
    copies = ranks[0] > 1  # the kernels want whole rows, and have to put them together
    return math.prod(sides) * (4 + transposes + copies) + _HALO_VECTORS * (math.prod(padded) - math.prod(sides))
