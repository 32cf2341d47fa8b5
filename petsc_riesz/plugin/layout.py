"""Between the host's vectors and our blocks."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..numerics.grid import Array
from ..parallel.events import traffic
from ..parallel.partition import Partition


def zero_vector(sizes: tuple[int, int], comm: PETSc.Comm | MPI.Comm) -> PETSc.Vec:
    """Collective. NumPy asks for huge pages, which makes the first touch several times cheaper."""
    return PETSc.Vec().createWithArray(np.zeros(sizes[0]), sizes, comm=comm)


def dmda_partition(dm: PETSc.DMDA) -> Partition:
    """A DMDA orders its vectors as we do those of the same blocks."""
    cuts = tuple((0, *np.cumsum(counts).tolist()) for counts in dm.getOwnershipRanges())
    return Partition(dm.comm.tompi4py(), cuts)


class Layout:
    """The rows of a Mat: block by block on the partition `rows`, or if that is None in natural order with any split."""

    def __init__(self, mat: PETSc.Mat, partition: Partition, rows: Partition | None) -> None:
        """Collective."""
        self.partition, self.rows = partition, rows
        self._scatter: PETSc.Scatter | None = None
        natural = (rows is None or rows.in_slabs) and partition.in_slabs
        if rows == partition or partition.comm.allreduce(
            natural and mat.getLocalSize()[0] == partition.sizes[0], MPI.LAND
        ):
            return
        self._x, self._y = (zero_vector(partition.sizes, partition.comm) for _ in range(2))
        host = mat.createVecRight()
        if rows is None:
            places, run = partition.numbers(), math.gcd(*partition.cuts[0])
        else:
            places, run = _places(partition, rows), math.gcd(*partition.cuts[0], *rows.cuts[0])
        cuts = mat.getOwnershipRanges()
        run = math.gcd(run, *cuts.tolist())  # points that always travel together
        starts = places.ravel()[::run]
        self._bytes = 8 * run * int(np.sum(np.searchsorted(cuts, starts, "right") - 1 != partition.comm.rank))
        blocks = PETSc.IS().createBlock(run, (starts // run).astype(PETSc.IntType), comm=mat.comm)
        self._scatter = PETSc.Scatter().create(host, blocks, self._x, None)
        host.destroy()
        blocks.destroy()

    def call(self, function: Callable[[PETSc.Vec, PETSc.Vec], None], x: PETSc.Vec, y: PETSc.Vec) -> None:
        """Collective. Run a function from blocks to blocks on the host's x and y."""
        if self._scatter is None:
            function(x, y)
        else:
            self._scatter.scatter(x, self._x)
            function(self._x, self._y)
            self._scatter.scatter(self._y, y, mode=PETSc.ScatterMode.REVERSE)
            traffic["Scatter", "bytes"] += 2 * self._bytes

    def read(self, vec: PETSc.Vec) -> Array:
        """Collective. A copy of this rank's block."""
        if self._scatter is None:
            return vec.array_r.copy()
        self._scatter.scatter(vec, self._x)
        return self._x.array_r.copy()

    def write(self, values: Array, vec: PETSc.Vec) -> None:
        """Collective."""
        (vec if self._scatter is None else self._y).array_w[:] = values
        if self._scatter is not None:
            self._scatter.scatter(self._y, vec, mode=PETSc.ScatterMode.REVERSE)

    def destroy(self) -> None:
        if self._scatter is not None:
            for owned in (self._scatter, self._x, self._y):
                owned.destroy()


def _places(partition: Partition, rows: Partition) -> np.ndarray:
    """Where each point of this rank's block stands in a vector on the other partition."""
    starts = np.cumsum([0, *(math.prod(map(len, rows.box_of(rank))) for rank in range(rows.comm.size))])
    owner, within = np.zeros((), int), np.zeros((), int)
    for axis in reversed(range(len(partition.shape))):
        index, cuts = np.array(partition.box[axis], int), np.array(rows.cuts[axis])
        place = np.searchsorted(cuts, index, "right") - 1
        owner = owner[..., None] * rows.ranks[axis] + place
        within = within[..., None] * np.diff(cuts)[place] + index - cuts[place]
    return starts[owner] + within
