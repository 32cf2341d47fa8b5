"""What a solve returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mpi4py import MPI

from ..numerics.grid import Array, Grid
from ..parallel.partition import Partition
from ..problems.problem import Problem


@dataclass(frozen=True, eq=False)
class Result:
    """The solution at one time. It holds no PETSc object, and only this rank's part of u."""

    problem: Problem = field(repr=False)  # with the options applied
    grid: Grid
    time: float | None  # None if the problem is steady
    steps: int
    time_error: float | None  # an estimate, relative to the size of u
    iterations: list[int] = field(repr=False)  # of each linear solve
    error_max: float | None  # against the exact solution
    error_l2: float | None
    solver: dict[str, Any]  # method, omega for each level, omega_source
    stepping: dict[str, Any]
    unresolved: list[str]
    undershoot: float | None  # how far below 0 the scheme has taken u, relative to its peak, if that matters
    seconds: float
    partition: Partition = field(repr=False)
    local: Array = field(repr=False)  # this rank's slab of u, indexed [x, y, z]

    @property
    def coordinates(self) -> tuple[Array, ...]:
        """The points of each axis, x first."""
        return self.grid.axes()

    @property
    def local_coordinates(self) -> tuple[Array, ...]:
        """The points of each axis that `local` covers."""
        return self.grid.axes(self.partition.box)

    def array(self, root: int | None = None) -> Array:
        """Collective. The whole of u, indexed [x, y, z]: on every rank, or on `root` and empty elsewhere."""
        comm, partition, mine = self.partition.comm, self.partition, np.ascontiguousarray(self.local.T)
        boxes = list(map(partition.box_of, range(comm.size)))
        counts = [math.prod(map(len, box)) for box in boxes]
        joined = np.empty(self.grid.size if root in (None, comm.rank) else 0)
        if root is None:
            comm.Allgatherv(mine, (joined, counts))
        else:
            comm.Gatherv(mine, (joined, counts) if comm.rank == root else None, root)
        if not joined.size or partition.in_slabs:
            return joined.reshape(self.grid.shape[::-1] if joined.size else 0).T
        whole = np.empty(self.grid.shape, order="F")
        for box, block in zip(boxes, np.split(joined, np.cumsum(counts))):
            part = whole[tuple(slice(points.start, points.stop) for points in box)]
            part[...] = block.reshape(part.shape, order="F")
        return whole


def norms(values: Array, grid: Grid, comm: MPI.Comm) -> tuple[float, float]:
    """Collective. The maximum norm and the L2 norm of a field, from each rank's slab."""
    largest = comm.allreduce(float(np.abs(values).max(initial=0)), MPI.MAX)
    squares = comm.allreduce(float(np.square(values / (largest or 1)).sum()))
    return largest, largest * math.sqrt(squares * math.prod(grid.spacing))
