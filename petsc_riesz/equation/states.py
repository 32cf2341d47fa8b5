"""States: the values of all species on this rank's points, indexed [species, z, y, x]."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from mpi4py import MPI

from ..loops.pointwise import row_sizes
from ..numerics.grid import Array

Species = Array | Sequence[Array]  # a state, or its species one by one
Function = Callable[[Species], Array]  # from a state to a new array of its shape


def with_species(u: Array, species: int, values: Array) -> Species:
    """u with other values for one species. Nothing is copied."""
    return [*u[:species], values, *u[species + 1 :]]


def sizes(u: Array, comm: MPI.Comm, unit: Array | None = None) -> Array:
    """Collective. The maximum norm of each species; infinite if it holds NaN. The `unit` is a field to divide by."""
    if unit is not None and unit.size != len(u):
        u, unit = u / unit, None
    rows, largest = np.ascontiguousarray(u, float).reshape(len(u), -1), np.empty(len(u))
    row_sizes(rows.view(np.int64), largest.view(np.int64))
    if unit is not None:  # it has one value for each species on this rank, which spares a pass over u
        largest /= unit.ravel()
    if comm.size > 1:
        comm.Allreduce(MPI.IN_PLACE, largest, MPI.MAX)
    return largest
