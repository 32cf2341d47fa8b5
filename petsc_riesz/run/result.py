"""What a solve returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mpi4py import MPI

from ..errors import InputError, suggestion
from ..numerics.grid import Array, Grid
from ..parallel.partition import Partition
from ..problems.problem import Problem


@dataclass(frozen=True, eq=False)
class Result:
    """The solution at one time. It holds no PETSc object, and only this rank's part of u.

    Attributes:
        problem: The problem, with the options applied.
        grid: Its grid.
        time: That of the solution; None if the problem is steady.
        steps: How many steps were recorded.
        time_error: An estimate of the error in time, relative to the size of u.
        iterations: The count of each linear solve.
        error_max: The greatest error against `exact`, if the problem has that.
        error_l2: The same in the L2 norm.
        series: For each recorded step: t, total, min, max and u at each probe, as arrays by name.
        solver: The method, omega for each level, and its source.
        stepping: The stepper, the steps that it took, and the tolerance.
        unresolved: The fields that the grid cannot see.
        undershoot: How far the scheme took u below 0, relative to its peak, if that is more than 1e-3.
        seconds: The time of the run, by the clock on the wall.
        blocks: This rank's block of each species, indexed [x, y, z].
    """

    problem: Problem = field(repr=False)
    grid: Grid
    time: float | None
    steps: int
    time_error: float | None
    iterations: list[int] = field(repr=False)
    error_max: float | None
    error_l2: float | None
    series: dict[str, Array] = field(repr=False)
    solver: dict[str, Any]
    stepping: dict[str, Any]
    unresolved: list[str]
    undershoot: float | None
    seconds: float
    partition: Partition = field(repr=False)
    blocks: dict[str, Array] = field(repr=False)

    @property
    def pseudo_steps(self) -> int:
        """The steps in a pseudo-time that led to a stable steady state, if Newton's method found none; or 0."""
        return self.stepping.get("pseudo_steps", 0)

    @property
    def local(self) -> Array:
        """This rank's block of u, or of the first species."""
        return next(iter(self.blocks.values()))

    @property
    def coordinates(self) -> tuple[Array, ...]:
        """The points of each axis, x first."""
        return self.grid.axes()

    @property
    def local_coordinates(self) -> tuple[Array, ...]:
        """The points of each axis that `local` covers."""
        return self.grid.axes(self.partition.box)

    def array(self, species: str | None = None, *, root: int | None = None) -> Array:
        """Collective. The whole of u or of a species, indexed [x, y, z]: on every rank, or on `root` alone."""
        if species not in (None, *self.blocks):
            raise InputError(f"there is no species {species!r}: {suggestion(str(species), self.blocks)}")
        comm, partition = self.partition.comm, self.partition
        mine = np.ascontiguousarray((self.local if species is None else self.blocks[species]).T)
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
