"""`create_operator`, and adding a host's sparse matrix to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike
from petsc4py import PETSc

from ..errors import InputError
from ..numerics.grid import Array, Grid, per_axis
from ..numerics.spatial import SpatialField
from ..numerics.stiffness import Stiffness
from ..parallel.agree import extremes, together
from ..parallel.partition import Partition
from ..parallel.window import Window, same_points
from ..problems.geometry import field_of
from ..transport.assembly import Transport, flat
from ..transport.coefficients import Coefficient
from ..transport.domain import Domain
from .hosting import partition_for_host
from .layout import dmda_partition
from .machine import mpi_comm, one_thread
from .matrix import new_mat, riesz_context
from .operator import Operator

Field: TypeAlias = ArrayLike | Callable[..., ArrayLike] | PETSc.Vec


def create_operator(
    grid: Grid,
    orders: ArrayLike,
    diffusivity: Field | Sequence[Field] = 1.0,
    shift: Field = 0.0,
    scheme: str = "centered",
    comm: PETSc.Comm | MPI.Comm | None = None,
    dm: PETSc.DMDA | None = None,
    inside: Field | None = None,
    *,
    skew: Field | Sequence[Field] = 0.0,
    tempering: ArrayLike = 0.0,
    velocity: Field | Sequence[Field] = 0.0,
    isotropic: bool = False,
    form: str | None = None,
) -> PETSc.Mat:
    """Collective. The matrix-free Mat for shift u - Σ diffusivity_i A_i u + div(velocity u).

    A field is a number, a function of the coordinates, a Vec, or this rank's slab indexed [z, y, x].
    Whatever is for each axis is one value for all, or a list.

    Args:
        grid: The points and the edges.
        orders: The order of the derivative A_i on each axis, in (0, 2].
        diffusivity: A field for each axis.
        shift: The field on the diagonal, such as capacity/Δt.
        scheme: "centered", "centered4", "grunwald" or "fitted". The last makes the Mat slightly unsymmetric.
        comm: The ranks; by default all.
        dm: A DMDA of the grid's shape, whose layout the vectors then have. Without one, ranks get whole planes.
        inside: A field. Where it is 0, a row keeps only a diagonal entry, as large as any inside.
        skew: A field in [-1, 1] for each axis. 1 makes the long jumps go toward larger coordinates.
        tempering: For each axis, the rate at which long jumps become rarer.
        velocity: A field for each axis.
        isotropic: Whether the fractional Laplacian takes the place of the sum over the axes.
        form: "conservative", "flux" or "pointwise", for a diffusivity that varies. The default is that of `Problem`.
    """
    given = {"diffusivity": diffusivity, "skew": skew, "velocity": velocity}
    stiffness = Stiffness.on(grid, orders, scheme=scheme, tempering=tempering, isotropic=isotropic, form=form, **given)
    ranks = mpi_comm(comm if dm is None else dm.comm)
    partition = partition_for_host(grid, ranks, dm)
    rows = Partition.slabs(ranks, grid.shape) if dm is None else dmda_partition(dm)
    sample = _Sampler(grid, partition, rows)

    def between(field: Any) -> SpatialField | None:
        return field_of(field, grid) if callable(field) else None

    outside = (
        None if inside is None else np.array(np.broadcast_to(sample("inside", inside) == 0, partition.local_shape))
    )
    fields = {
        name: [
            Coefficient(sample(name, field, outside), between(field)) if number is None else None
            for field, number in zip(per_axis(name, values, grid.ndim), getattr(stiffness, name))
        ]
        for name, values in given.items()
    }
    values = sample("shift", shift)
    if outside is not None and values.ndim:  # so that the rows outside add no low eigenvalue
        values = np.where(outside, np.maximum(values, extremes(values, ranks, ~outside)[1]), values)
    with one_thread():
        domain = Domain(grid, partition)
        if outside is not None:
            domain = Domain.masked(grid, partition, outside, between(inside) if stiffness.scheme.fitted else None)
        transport = Transport(stiffness, domain, fields)
    mat = new_mat(Operator(transport, shift=flat(values, partition.local_shape)), rows.sizes, rows, dm)
    mat.assemble()
    return mat


def add_sparse(mat: PETSc.Mat, sparse: PETSc.Mat, factor: float = 1.0) -> None:
    """Collective. mat += factor * sparse, in a way that the preconditioners take into account.

    `sparse` is an assembled Mat with the same layout, which couples each point to near ones. It is copied.
    """
    riesz_context(mat, "the first argument of add_sparse").add_sparse(mat, sparse, factor)


class _Sampler:
    """Gives a field on this rank's block, as a new array that broadcasts against it."""

    def __init__(self, grid: Grid, partition: Partition, rows: Partition) -> None:
        self._grid, self._partition, self._rows = grid, partition, rows

    def __call__(self, name: str, field: Any, outside: np.ndarray | None = None) -> Array:
        """Collective."""
        comm, source = self._partition.comm, self._partition
        if isinstance(field, PETSc.Vec):
            if not comm.allreduce(field.sizes == self._rows.sizes, MPI.LAND):
                raise InputError(f"{name} is a Vec of size {field.getSize()} that is not laid out as the Mat is")
            field, source = field.array_r, self._rows
        elif not callable(field):
            source = Partition.slabs(comm, self._grid.shape)
        with together(comm):
            values = np.array(field(*self._grid.coordinates(source.box)) if callable(field) else field, order="C")
            if values.dtype.kind not in "biuf":
                raise InputError(f"{name} has values of type {values.dtype}, but they must be real numbers")
            values = values.astype(float, copy=False)
            if values.shape == source.sizes[:1]:
                values = values.reshape(source.local_shape)
            try:
                whole = np.broadcast_to(values, source.local_shape)
            except ValueError:
                raise InputError(
                    f"{name} has shape {values.shape}, but this rank's slab has shape {source.local_shape}"
                ) from None
        if source != self._partition and comm.allreduce(values.ndim > 0, MPI.LOR):
            values = Window(source, same_points, self._partition).gather(np.ascontiguousarray(whole))
        with together(comm):
            if not (np.isfinite(values) if outside is None else np.isfinite(values) | outside).all():
                raise InputError(f"{name} is not finite at some points")
        return values
