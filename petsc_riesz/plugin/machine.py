"""What a job needs from the machine and from the PETSc build."""

from __future__ import annotations

import os
import resource
from functools import cache

import numpy as np
import psutil
from mpi4py import MPI
from petsc4py import PETSc
from threadpoolctl import threadpool_limits

from ..errors import InputError
from ..numerics.grid import Grid

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def mpi_comm(comm: PETSc.Comm | MPI.Comm | None) -> MPI.Comm:
    """A caller's communicator as mpi4py's. None stands for PETSc's world."""
    return comm if isinstance(comm, MPI.Comm) else (PETSc.COMM_WORLD if comm is None else comm).tompi4py()


def check_build() -> None:
    if np.dtype(PETSc.ScalarType) != np.float64:
        raise InputError(
            f"this PETSc has {np.dtype(PETSc.ScalarType)} scalars: petsc_riesz needs a build with real "
            "double precision ones"
        )


def check_memory(grid: Grid, comm: MPI.Comm, bytes_per_point: int = 80) -> None:
    """Collective. Refuse a grid that PETSc cannot index, or whose job cannot fit in memory.

    The default is the least that a solve takes, so no job that fits is refused.
    """
    need = bytes_per_point * (grid.size // grid.shape[-1]) * -(-grid.shape[-1] // comm.size)
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    room = psutil.virtual_memory().total // min(node.size, grid.shape[-1])
    node.Free()
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    if cap != resource.RLIM_INFINITY:
        room = min(room, max(cap - psutil.Process().memory_info().vms, 0))
    room = comm.allreduce(room, MPI.MIN)
    if need > room:
        raise InputError(
            f"the grid {grid} needs at least {need / 2**30:.3g} GiB on a rank, which has "
            f"{room / 2**30:.3g} GiB: use fewer points or more nodes"
        )
    if grid.size > np.iinfo(PETSc.IntType).max:
        raise InputError(f"the grid {grid} has too many points for this PETSc: build it with 64-bit indices")


@cache
def share_cores() -> None:
    """Under mpiexec the ranks fill the cores, so BLAS gets one thread unless the user chose otherwise."""
    if MPI.COMM_WORLD.size > 1 and not any(name in os.environ for name in _THREAD_VARIABLES):
        threadpool_limits(1)
