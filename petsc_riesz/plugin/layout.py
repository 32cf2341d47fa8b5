"""Between the host's vectors and our slabs."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..numerics.grid import Array
from ..parallel.slabs import Slabs


def zero_vector(sizes: tuple[int, int], comm: PETSc.Comm | MPI.Comm) -> PETSc.Vec:
    """Collective. NumPy asks for huge pages, which makes the first touch several times cheaper."""
    return PETSc.Vec().createWithArray(np.zeros(sizes[0]), sizes, comm=comm)


def slab_vector(slabs: Slabs) -> PETSc.Vec:
    """Collective."""
    return zero_vector(slabs.sizes, slabs.comm)


class Layout:
    """The rows of a Mat, in natural order with any split, or in the order of a DMDA."""

    def __init__(self, mat: PETSc.Mat, slabs: Slabs, dm: PETSc.DMDA | None) -> None:
        """Collective."""
        self._scatter: PETSc.Scatter | None = None
        in_order = dm is None or all(ranks == 1 for ranks in dm.getProcSizes()[:-1])
        if slabs.comm.allreduce(in_order and mat.getLocalSize()[0] == slabs.sizes[0], MPI.LAND):
            return
        self._x, self._y = slab_vector(slabs), slab_vector(slabs)
        if dm is None or in_order:
            start, stop = mat.getOwnershipRange()
            places = PETSc.IS().createStride(stop - start, start, 1, comm=mat.comm)
        else:  # the DMDA's own AO would store the whole numbering on every rank
            run = math.gcd(*dm.getOwnershipRanges()[0])  # points that always travel together
            along_x, *others = (range(*ends) for ends in dm.getRanges())
            starts = np.ravel_multi_index(np.ix_(*others[::-1], along_x[::run]), slabs.shape[::-1])
            places = PETSc.IS().createBlock(run, (starts.ravel() // run).astype(PETSc.IntType), comm=mat.comm)
        host = mat.createVecRight()
        self._scatter = PETSc.Scatter().create(host, None, self._x, places)
        host.destroy()
        places.destroy()

    def call(self, function: Callable[[PETSc.Vec, PETSc.Vec], None], x: PETSc.Vec, y: PETSc.Vec) -> None:
        """Collective. Run a function from slabs to slabs on the host's x and y."""
        if self._scatter is None:
            function(x, y)
        else:
            self._scatter.scatter(x, self._x)
            function(self._x, self._y)
            self._scatter.scatter(self._y, y, mode=PETSc.ScatterMode.REVERSE)

    def read(self, vec: PETSc.Vec) -> Array:
        """Collective. A copy of this rank's slab."""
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
