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


def sizes(u: Array, comm: MPI.Comm) -> Array:
    """Collective. The maximum norm of each species; infinite if it holds NaN."""
    rows, largest = np.ascontiguousarray(u, float).reshape(len(u), -1), np.empty(len(u))
    row_sizes(rows.view(np.int64), largest.view(np.int64))
    if comm.size > 1:
        comm.Allreduce(MPI.IN_PLACE, largest, MPI.MAX)
    return largest
