"""Ownership: each rank holds a run of whole planes across the last axis."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from mpi4py import MPI

from ..numerics.grid import Box


def split(count: int, ranks: int, busy: int | None = None) -> tuple[int, ...]:
    """The ranks + 1 edges that share `count` items among the first `busy` ranks, as PETSc does."""
    busy = busy or ranks
    share, extra = divmod(count, busy)
    return tuple(min(rank * share + min(rank, extra), count) for rank in range(ranks + 1))


@dataclass(frozen=True)
class Slabs:
    """A grid's points in natural order, cut along the last axis. A rank may own nothing."""

    comm: MPI.Comm
    shape: tuple[int, ...]  # x first
    edges: tuple[int, ...]  # rank r owns the planes from edges[r] up to edges[r + 1]

    @classmethod
    def even(cls, comm: MPI.Comm, shape: tuple[int, ...]) -> Slabs:
        return cls(comm, shape, split(shape[-1], comm.size))

    def coarsened(self, shape: tuple[int, ...], share: int) -> Slabs:
        """The slabs of the next level. Neighbours merge theirs until each has about `share` points."""
        ranks = self.comm.size
        edges = [edge if shape[-1] == self.shape[-1] else edge // 2 for edge in self.edges]
        group = 1 << (-(-ranks // max(math.prod(shape) // share, 1)) - 1).bit_length()
        return Slabs(self.comm, shape, tuple(edges[min(-(-rank // group) * group, ranks)] for rank in range(ranks + 1)))

    def planes_of(self, rank: int) -> range:
        return range(self.edges[rank], self.edges[rank + 1])

    @cached_property
    def planes(self) -> range:
        return self.planes_of(self.comm.rank)

    @cached_property
    def plane_size(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def first(self) -> int:
        """The number of this rank's first point, in natural order."""
        return self.planes.start * self.plane_size

    @property
    def box(self) -> Box:
        return (*map(range, self.shape[:-1]), self.planes)

    @cached_property
    def local_shape(self) -> tuple[int, ...]:
        """The shape of this rank's array, which is indexed [z, y, x]."""
        return tuple(map(len, self.box[::-1]))

    @property
    def sizes(self) -> tuple[int, int]:
        """The local and the global number of points, as PETSc takes them."""
        return math.prod(self.local_shape), math.prod(self.shape)

    @property
    def busy(self) -> int:
        """How many ranks own something."""
        return len(set(self.edges)) - 1
