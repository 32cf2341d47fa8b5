"""What a job needs from the machine and from the PETSc build."""

from __future__ import annotations

import os
import resource
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from mpi4py import MPI
from petsc4py import PETSc
from threadpoolctl import ThreadpoolController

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


@cache
def group_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> dict[str, int]:
    """The limits on memory of this process's control groups and of all above them, as Slurm and Docker set them."""
    limits = {}
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        top, name = (root / "memory", "memory.limit_in_bytes") if controllers else (root, "memory.max")
        for folder in (Path(group), *Path(group).parents):
            file = top / folder.relative_to("/") / name
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                limits[str(file)] = int(text)
    return limits


@cache
def _node_memory() -> int:
    return psutil.virtual_memory().total


def _sharers(names: list[str], comm: MPI.Comm) -> Counter[str]:
    """Collective. How many ranks of this node are under each of these limits."""
    if comm.size == 1:
        return Counter(names)
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    counts = Counter(name for theirs in node.allgather(names) for name in theirs)
    node.Free()
    return counts


def check_memory(grid: Grid, comm: MPI.Comm, bytes_per_point: int = 80) -> None:
    """Collective. Refuse a grid that PETSc cannot index, or whose job cannot fit in memory.

    The default is the least that a solve takes, so no job that fits is refused.
    """
    need, limits = bytes_per_point * -(-grid.size // comm.size), {"the node": _node_memory()} | group_limits()
    sharing = _sharers(list(limits), comm)
    room = min(limit // sharing[name] for name, limit in limits.items())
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
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager:
    """Under mpiexec the ranks fill the cores, so in the block BLAS has one thread unless the user chose otherwise."""
    crowded = MPI.COMM_WORLD.size > 1 and not any(name in os.environ for name in _THREAD_VARIABLES)
    return _pools().limit(limits=1, user_api="blas") if crowded else nullcontext()
