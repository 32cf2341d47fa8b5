"""Fitting an operator to a host's Mat: its options, its DMDA and its ranks."""

from __future__ import annotations

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..config import options
from ..errors import InputError
from ..numerics.grid import Grid
from ..numerics.stiffness import Stiffness
from ..parallel.partition import Partition
from ..transport.assembly import Transport
from ..transport.domain import Domain
from .layout import dmda_partition
from .machine import check_build, check_memory, one_thread


def dmda(mat: PETSc.Mat) -> PETSc.DMDA | None:
    dm = mat.getDM()
    return dm if dm and isinstance(dm, PETSc.DMDA) else None


def partition_for_host(grid: Grid, comm: MPI.Comm, dm: PETSc.DMDA | None) -> Partition:
    """Collective. Slabs, which the host's vectors usually have, as long as every rank gets a fair share of them."""
    check_build()
    check_memory(grid, comm)
    if dm is not None and (dm.getSizes(), dm.getDof()) != (grid.shape, 1):
        raise InputError(
            f"the DMDA has {Grid(dm.getSizes())} points with {dm.getDof()} unknowns each, "
            f"but the grid has {grid} points with one"
        )
    if dm is not None and (own := dmda_partition(dm)).ranks == Partition.best(comm, grid.shape).ranks:
        return own
    fair = comm.size * -(-grid.shape[-1] // comm.size) <= 1.5 * grid.shape[-1]
    return Partition.slabs(comm, grid.shape) if fair else Partition.best(comm, grid.shape)


def transport_from_options(mat: PETSc.Mat) -> Transport:
    """Collective."""
    prefix, dm = mat.getOptionsPrefix() or "", dmda(mat)
    given = options.read(prefix)
    for name in ("orders", "n") if dm is None else ("orders",):
        if name not in given:
            raise InputError(f"a RieszMat needs the option -{prefix}riesz_{name}")
    shape = given.get("n") or dm.getSizes()  # type: ignore[union-attr]
    if len(shape) == 1:  # it serves as many axes as the Mat's size asks for
        shape *= next((k for k in (1, 2, 3) if 1 < shape[0] ** k == mat.getSize()[0]), len(given["orders"]))
    grid = Grid(shape, given.get("bounds"), given.get("edges", "absorbing"))
    keys = {
        key: given[key]
        for key in ("diffusivity", "form", "scheme", "skew", "tempering", "velocity", "isotropic")
        if key in given
    }
    if given.get("paper"):
        keys.setdefault("scheme", "grunwald")
    stiffness = Stiffness.on(grid, given["orders"], **keys)
    partition, (rows, columns) = partition_for_host(grid, mat.comm.tompi4py(), dm), mat.getSize()
    if (rows, columns) != (grid.size, grid.size):
        raise InputError(f"the Mat is {rows} by {columns}, but the grid {grid} has {grid.size} points")
    if not np.array_equal(mat.getOwnershipRanges(), mat.getOwnershipRangesColumn()):
        raise InputError("the Mat's rows and columns are shared differently among the ranks: make them equal")
    with one_thread():
        return Transport(stiffness, Domain(grid, partition))
