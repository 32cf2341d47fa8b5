"""RieszMat, the context of the matrix-free PETSc Mat, and `create_operator`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike
from petsc4py import PETSc

from ..errors import InputError
from ..numerics.grid import Array, Grid
from ..numerics.stiffness import Stiffness
from ..parallel.agree import together
from ..parallel.slabs import Slabs
from . import options
from .layout import Layout
from .machine import check_build, check_memory, mpi_comm, share_cores
from .operator import Operator

Field: TypeAlias = ArrayLike | Callable[..., ArrayLike] | PETSc.Vec


class RieszMat:
    """scale K + diag(shift), where K is minus the sum of the Riesz derivatives.

    Hosts select it with `-mat_type python -mat_python_type petsc_riesz.RieszMat`, and describe K
    with the -riesz_* options. All methods are collective; PETSc calls those in camelCase.
    """

    operator: Operator
    layout: Layout

    def bind(self, mat: PETSc.Mat, operator: Operator) -> None:
        """Give the Mat its value, and plan the way from its rows to our slabs."""
        self.destroy(mat)
        self.operator, self.layout = operator, Layout(mat, operator.slabs, _dmda(mat))
        for flag in ("SYMMETRIC", "HERMITIAN", "SYMMETRY_ETERNAL"):
            mat.setOption(getattr(PETSc.Mat.Option, flag), True)

    def value(self, mat: PETSc.Mat) -> Operator:
        """The operator. Options are read on first use, so a host may set the prefix late."""
        if not hasattr(self, "operator"):
            self.bind(mat, _planned(mat, _stiffness_from_options(mat)))
        return self.operator

    def set_shift(self, mat: PETSc.Mat, values: ArrayLike) -> None:
        """Make the Mat K + diag(values): a number, or this rank's slab, which is kept and not copied."""
        self._change(mat, scale=1.0, shift=np.ravel(np.asarray(values, dtype=float)))

    def _change(self, mat: PETSc.Mat, **changes: Any) -> None:
        self.operator = replace(self.value(mat), **changes)
        mat.stateIncrease()

    def setFromOptions(self, mat: PETSc.Mat) -> None:
        options.read(mat.getOptionsPrefix())
        options.print_help(mat, "Operator")

    def setUp(self, mat: PETSc.Mat) -> None:
        if "orders" in options.read(mat.getOptionsPrefix()):
            self.value(mat)

    def destroy(self, mat: PETSc.Mat) -> None:
        if hasattr(self, "layout"):
            self.layout.destroy()

    def view(self, mat: PETSc.Mat, viewer: PETSc.Viewer) -> None:
        if viewer.getType() != PETSc.Viewer.Type.ASCII:
            return
        operator = self.value(mat)
        low, high = operator.shift_range
        shift = f"{low:g}" if low == high else f"from {low:g} to {high:g}"
        mask = "" if operator.outside is None else ", on a mask"
        viewer.printfASCII(f"  Riesz operator: {operator.stiffness}\n")
        viewer.printfASCII(f"  scale {operator.scale:g}, shift {shift}{mask}\n")

    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        operator = self.value(mat)
        self.layout.call(lambda x, y: operator.apply(x.array_r, y.array_w), x, y)

    multTranspose = multHermitian = mult

    def getDiagonal(self, mat: PETSc.Mat, vec: PETSc.Vec) -> None:
        diagonal = self.value(mat).diagonal
        self.layout.write(diagonal, vec)

    def setDiagonal(self, mat: PETSc.Mat, vec: PETSc.Vec, add: bool) -> None:
        operator = self.value(mat)
        shift = self.layout.read(vec)
        shift += operator.shift if add else -operator.scale * operator.stiffness.diagonal
        self._change(mat, shift=shift)
        mat.assemble()  # as PETSc's own types do, which serves -mat_view

    def shift(self, mat: PETSc.Mat, amount: float) -> None:
        self._change(mat, shift=self.value(mat).shift + amount)

    def scale(self, mat: PETSc.Mat, factor: float) -> None:
        operator = self.value(mat)
        self._change(mat, scale=factor * operator.scale, shift=factor * operator.shift)

    def zeroEntries(self, mat: PETSc.Mat) -> None:
        self._change(mat, scale=0.0, shift=np.zeros(1))

    def duplicate(self, mat: PETSc.Mat, values: int) -> PETSc.Mat:
        twin = _blank(mat.getSizes(), mat.comm, _dmda(mat))
        context = _fill(twin, self.value(mat))
        if values != PETSc.Mat.DuplicateOption.COPY_VALUES:
            context.zeroEntries(twin)
        return twin

    def copy(self, mat: PETSc.Mat, target: PETSc.Mat, structure: int) -> None:
        context = riesz_context(target, "the target of MatCopy")
        operator = self.value(mat)
        if operator.shares_stiffness(getattr(context, "operator", None)):
            context.operator = operator
        else:
            context.bind(target, operator)

    def norm(self, mat: PETSc.Mat, kind: int) -> float:
        operator = self.value(mat)
        comm = operator.slabs.comm
        if kind == PETSc.NormType.FROBENIUS:
            return math.sqrt(comm.allreduce(operator.power_sums(2).sum()))
        return comm.allreduce(operator.power_sums(1).max(initial=0), MPI.MAX)


def own_context(mat: PETSc.Mat) -> RieszMat | None:
    """The context of a Mat, if it is ours."""
    context = mat.getPythonContext() if mat.getType() == PETSc.Mat.Type.PYTHON else None
    return context if isinstance(context, RieszMat) else None


def riesz_context(mat: PETSc.Mat, role: str) -> RieszMat:
    """The context of a Mat that must be ours."""
    if (context := own_context(mat)) is None:
        raise InputError(
            f"{role} has type {mat.getType()}, but must be a RieszMat: make it with create_operator, "
            "or with -mat_type python -mat_python_type petsc_riesz.RieszMat"
        )
    return context


def create_operator(
    grid: Grid,
    orders: ArrayLike,
    diffusivity: ArrayLike = 1.0,
    shift: Field = 0.0,
    scheme: str = "centered",
    comm: PETSc.Comm | MPI.Comm | None = None,
    dm: PETSc.DMDA | None = None,
    inside: Field | None = None,
) -> PETSc.Mat:
    """Collective. The Mat diag(shift) - Σ K_i ∂^γ_i/∂|x_i|^γ_i, with γ the orders and K the diffusivity.

    `shift` and `inside` are each a number, a function of the coordinates, a Vec, or this rank's
    slab indexed [z, y, x]. Where `inside` is 0, a row keeps only its diagonal entry. With `dm`, a
    DMDA of the grid's shape, vectors are laid out as its own; without, ranks get whole planes.
    """
    stiffness = Stiffness.on(grid, orders, diffusivity, scheme)
    ranks = mpi_comm(comm if dm is None else dm.comm)
    check_memory(grid, ranks)
    sizes = Slabs.even(ranks, grid.shape).sizes
    if dm is not None:
        sizes = math.prod(dm.getCorners()[1]) * dm.getDof(), math.prod(dm.getSizes()) * dm.getDof()
    mat = _blank((sizes, sizes), ranks, dm)
    context = _fill(mat, _planned(mat, stiffness))
    context.set_shift(mat, _sample("shift", shift, mat, context))
    if inside is not None:
        outside = np.broadcast_to(_sample("inside", inside, mat, context) == 0, context.operator.slabs.sizes[0])
        context.operator = replace(context.operator, outside=outside)
    mat.assemble()
    return mat


def as_mat(operator: Operator) -> PETSc.Mat:
    """Collective. A Mat with this value, whose rows are laid out as the operator's points are."""
    mat = _blank((operator.slabs.sizes,) * 2, operator.slabs.comm, None)
    _fill(mat, operator)
    mat.assemble()
    return mat


def _blank(sizes: Any, comm: PETSc.Comm, dm: PETSc.DMDA | None) -> PETSc.Mat:
    mat = PETSc.Mat().createPython(sizes, object(), comm).setUp()
    if dm is not None:
        mat.setDM(dm)
    return mat


def _fill(mat: PETSc.Mat, operator: Operator) -> RieszMat:
    """The context has its value before PETSc sees it, and so never looks for one in the options."""
    context = RieszMat()
    context.bind(mat, operator)
    mat.setPythonContext(context)
    mat.setUp()
    return context


def _dmda(mat: PETSc.Mat) -> PETSc.DMDA | None:
    dm = mat.getDM()
    return dm if dm and isinstance(dm, PETSc.DMDA) else None


def _stiffness_from_options(mat: PETSc.Mat) -> Stiffness:
    prefix, dm = mat.getOptionsPrefix() or "", _dmda(mat)
    given = options.read(prefix)
    for name in ("orders", "n") if dm is None else ("orders",):
        if name not in given:
            raise InputError(f"a RieszMat needs the option -{prefix}riesz_{name}")
    shape = given.get("n") or dm.getSizes()  # type: ignore[union-attr]
    if len(shape) == 1:  # it serves as many axes as the Mat's size asks for
        shape *= next((k for k in (1, 2, 3) if 1 < shape[0] ** k == mat.getSize()[0]), len(given["orders"]))
    grid = Grid(shape, given.get("bounds"))
    check_memory(grid, mat.comm.tompi4py())
    scheme = given.get("scheme", "grunwald" if given.get("paper") else "centered")
    return Stiffness.on(grid, given["orders"], given.get("diffusivity", 1.0), scheme)


def _planned(mat: PETSc.Mat, stiffness: Stiffness) -> Operator:
    """K for this Mat, which must fit the grid."""
    check_build()
    share_cores()
    grid, dm = stiffness.grid, _dmda(mat)
    if dm is not None and (dm.getSizes(), dm.getDof()) != (grid.shape, 1):
        raise InputError(
            f"the DMDA has {Grid(dm.getSizes())} points with {dm.getDof()} unknowns each, "
            f"but the grid has {grid} points with one"
        )
    rows, columns = mat.getSize()
    if (rows, columns) != (grid.size, grid.size):
        raise InputError(f"the Mat is {rows} by {columns}, but the grid {grid} has {grid.size} points")
    if not np.array_equal(mat.getOwnershipRanges(), mat.getOwnershipRangesColumn()):
        raise InputError("the Mat's rows and columns are shared differently among the ranks: make them equal")
    return Operator.of(stiffness, mat.comm.tompi4py())


def _sample(name: str, field: Field, mat: PETSc.Mat, context: RieszMat) -> Array:
    """A field's values on this rank's slab: a new flat array, with one entry if it is a number."""
    slabs, grid = context.operator.slabs, context.operator.stiffness.grid
    copy: bool | None = True
    if isinstance(field, PETSc.Vec):
        if not np.array_equal(field.getOwnershipRanges(), mat.getOwnershipRanges()):
            raise InputError(f"{name} is a Vec of size {field.getSize()} that is not laid out as the Mat is")
        field, copy = context.layout.read(field), None
    with together(slabs.comm):
        given = field(*grid.coordinates(slabs.box)) if callable(field) else field
        values = np.array(given, float, order="C", copy=copy)
        if values.ndim and values.shape != slabs.sizes[:1]:
            try:
                values = np.ascontiguousarray(np.broadcast_to(values, slabs.local_shape))
            except ValueError:
                raise InputError(
                    f"{name} has shape {values.shape}, but this rank's slab has shape {slabs.local_shape}"
                ) from None
        if not np.isfinite(values).all():
            raise InputError(f"{name} is not finite at some points")
    return values.ravel()
