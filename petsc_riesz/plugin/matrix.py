"""RieszMat, the context of the matrix-free PETSc Mat."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from petsc4py import PETSc

from ..config import options
from ..errors import InputError
from ..numerics.factors import multiplied
from ..parallel.partition import Partition
from . import norms
from .hosting import dmda, transport_from_options
from .layout import Layout, dmda_partition
from .operator import Operator
from .sparse import Moments
from .submatrix import submatrix

SPARSE = "riesz_sparse"  # the name under which a host in C composes its sparse matrix with ours


class RieszMat:
    """The context of the Mat diag(shift) + K, where K is the operator in space.

    Hosts select it with `-mat_type python -mat_python_type petsc_riesz.RieszMat`, and describe K
    with the -riesz_* options. All methods are collective; PETSc calls those in camelCase.
    """

    operator: Operator
    layout: Layout

    def __init__(self) -> None:
        self.sparse: PETSc.Mat | None = None  # our own copy of what the host has added
        self._moments: Moments | None = None

    def bind(self, mat: PETSc.Mat, operator: Operator, rows: Partition | None) -> None:
        """Give the Mat its value, and plan the way from its rows to our blocks."""
        if hasattr(self, "layout"):
            self.layout.destroy()
        self.operator, self.layout = operator, Layout(mat, operator.partition, rows)
        self._tell_petsc(mat)

    def value(self, mat: PETSc.Mat) -> Operator:
        """The operator. Options are read on first use, so a host may set the prefix late."""
        if not hasattr(self, "operator"):
            dm = dmda(mat)
            self.bind(mat, Operator(transport_from_options(mat)), dm and dmda_partition(dm))
        return self.operator

    def is_known(self, mat: PETSc.Mat) -> bool:
        """Whether it has a value, or the options give one."""
        return hasattr(self, "operator") or "orders" in options.read(mat.getOptionsPrefix())

    def krylov_method(self, mat: PETSc.Mat) -> str:
        """CG if that will do. BiCGStab is faster and leaner than GMRES, but may break down on a hard case."""
        operator = self.value(mat)
        transport, bare = operator.transport, self.sparse is None
        if (
            transport.traits.balanced
            and operator.left is operator.right is None
            and (self.sparse is None or self.sparse.isSymmetric(0.0))
        ):
            return "cg"
        return (
            "fbcgs"
            if bare and operator.left is None and transport.traits.mild and transport.domain.absorbs
            else "fgmres"
        )

    def for_preconditioner(self, mat: PETSc.Mat) -> tuple[Operator, Moments | None]:
        operator = self.value(mat)
        if self.sparse is not None and self._moments is None:
            self._moments = Moments.of(self.sparse, operator.transport.stiffness.grid, self.layout)
        return operator, self._moments

    def add_sparse(self, mat: PETSc.Mat, sparse: PETSc.Mat, factor: float = 1.0) -> None:
        if (
            any(map(np.any, np.not_equal(sparse.getOwnershipRanges(), mat.getOwnershipRanges())))
            or sparse.size != mat.size
        ):
            raise InputError(
                f"the sparse matrix is {sparse.size[0]} by {sparse.size[1]}, and is not laid out as the Mat is"
            )
        if self.sparse is None:
            self.sparse = sparse.duplicate(copy=True)
            self.sparse.scale(factor)
        else:
            self.sparse.axpy(factor, sparse)
        self._moments = None
        self.change(mat)

    def change(self, mat: PETSc.Mat, **changes: Any) -> None:
        self.operator = replace(self.value(mat), **changes)
        mat.stateIncrease()
        self._tell_petsc(mat)

    def _tell_petsc(self, mat: PETSc.Mat) -> None:
        """The symmetry, and the constants where they are a null space."""
        operator, transport = self.operator, self.operator.transport
        bare = self.sparse is None and operator.left is None and operator.right is None
        for flag in ("SYMMETRIC", "HERMITIAN"):
            mat.setOption(getattr(PETSc.Mat.Option, flag), bare and transport.traits.symmetric)
        mat.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)  # or each assembly would make PETSc forget
        if transport.singular:
            constants = (
                PETSc.NullSpace().create(constant=True, comm=mat.comm)
                if bare and operator.singular
                else PETSc.NullSpace()
            )
            mat.setNullSpace(constants if transport.traits.keeps_constants else PETSc.NullSpace())
            mat.setTransposeNullSpace(constants if transport.traits.keeps_mass else PETSc.NullSpace())
            constants.destroy()

    def _set_sparse(self, sparse: PETSc.Mat | None) -> None:
        if self.sparse is not None:
            self.sparse.destroy()
        self.sparse, self._moments = sparse, None

    def setFromOptions(self, mat: PETSc.Mat) -> None:
        options.read(mat.getOptionsPrefix())
        options.print_help(mat, "Operator")

    def setUp(self, mat: PETSc.Mat) -> None:
        if self.is_known(mat):
            self.value(mat)

    def assemblyEnd(self, mat: PETSc.Mat, kind: int) -> None:
        if (sparse := mat.query(SPARSE)) is not None:
            self.add_sparse(mat, sparse)
            mat.compose(SPARSE, None)
            sparse.destroy()

    def destroy(self, mat: PETSc.Mat) -> None:
        self._set_sparse(None)
        if hasattr(self, "layout"):
            self.layout.destroy()

    def view(self, mat: PETSc.Mat, viewer: PETSc.Viewer) -> None:
        if viewer.getType() != PETSc.Viewer.Type.ASCII:
            return
        operator = self.value(mat)
        low, high = operator.shift_range
        shift = f"{low:g}" if low == high else f"from {low:g} to {high:g}"
        more = ", on a mask" * (operator.outside is not None) + ", plus a sparse matrix" * (self.sparse is not None)
        viewer.printfASCII(f"  Riesz operator: {operator.transport.stiffness}\n")
        viewer.printfASCII(f"  scale {operator.scale:g}, shift {shift}{more}\n")

    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        operator = self.value(mat)
        self.layout.call(lambda x, y: operator.apply(x.array_r, y.array_w), x, y)
        if self.sparse is not None:
            self.sparse.multAdd(x, y, y)

    def multTranspose(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        operator = self.value(mat)
        self.layout.call(lambda x, y: operator.apply(x.array_r, y.array_w, transposed=True), x, y)
        if self.sparse is not None:
            self.sparse.multTransposeAdd(x, y, y)

    multHermitian = multTranspose

    def _sparse_diagonal(self, mat: PETSc.Mat) -> Any:
        moments = self.for_preconditioner(mat)[1]
        return 0.0 if moments is None else moments.diagonal

    def getDiagonal(self, mat: PETSc.Mat, vec: PETSc.Vec) -> None:
        diagonal = self.value(mat).diagonal + self._sparse_diagonal(mat)
        self.layout.write(diagonal, vec)

    def setDiagonal(self, mat: PETSc.Mat, vec: PETSc.Vec, add: bool) -> None:
        operator = self.value(mat)
        shift = self.layout.read(vec)
        shift += operator.shift if add else -operator.own_diagonal - self._sparse_diagonal(mat)
        self.change(mat, shift=shift)
        mat.assemble()  # as PETSc's own types do, which serves -mat_view

    def shift(self, mat: PETSc.Mat, amount: float) -> None:
        self.change(mat, shift=self.value(mat).shift + amount)

    def scale(self, mat: PETSc.Mat, factor: float) -> None:
        operator = self.value(mat)
        if self.sparse is not None:
            self.sparse.scale(factor)
            self._moments = None
        self.change(mat, scale=factor * operator.scale, shift=factor * operator.shift)

    def diagonalScale(self, mat: PETSc.Mat, left: PETSc.Vec, right: PETSc.Vec) -> None:
        operator = self.value(mat)
        rows, columns = (self.layout.read(vec) if vec else None for vec in (left, right))
        if self.sparse is not None:
            self.sparse.diagonalScale(left or None, right or None)
            self._moments = None
        shift = multiplied(operator.shift, rows, columns)
        self.change(mat, left=multiplied(operator.left, rows), right=multiplied(operator.right, columns), shift=shift)

    def zeroEntries(self, mat: PETSc.Mat) -> None:
        self._set_sparse(None)
        self.change(mat, scale=0.0, shift=np.zeros(1), left=None, right=None)

    def duplicate(self, mat: PETSc.Mat, values: int) -> PETSc.Mat:
        twin = new_mat(self.value(mat), mat.getSizes()[0], self.layout.rows, dmda(mat))
        if values == PETSc.Mat.DuplicateOption.COPY_VALUES:
            self.copy(mat, twin, 0)
        else:
            twin.getPythonContext().zeroEntries(twin)
        return twin

    def copy(self, mat: PETSc.Mat, target: PETSc.Mat, structure: int) -> None:
        context, operator = riesz_context(target, "the target of MatCopy"), self.value(mat)
        context._set_sparse(self.sparse and self.sparse.duplicate(copy=True))
        context._moments = self._moments
        if hasattr(context, "operator") and context.operator.partition == operator.partition:
            context.operator = operator
            context._tell_petsc(target)
        else:
            context.bind(target, operator, self.layout.rows)

    def createSubMatrix(self, mat: PETSc.Mat, rows: PETSc.IS, columns: PETSc.IS, reused: PETSc.Mat | None) -> PETSc.Mat:
        return submatrix(mat, rows, columns, reused)

    def norm(self, mat: PETSc.Mat, kind: int) -> float:
        return norms.norm(mat, self.value(mat), kind, self.sparse is None)


def new_mat(
    operator: Operator, sizes: tuple[int, int], rows: Partition | None, dm: PETSc.DMDA | None = None
) -> PETSc.Mat:
    """Collective. The context has its value before PETSc sees it, and so never looks for one in the options."""
    mat, context = PETSc.Mat().createPython((sizes, sizes), object(), operator.partition.comm).setUp(), RieszMat()
    if dm is not None:
        mat.setDM(dm)
    context.bind(mat, operator, rows)
    mat.setPythonContext(context)
    return mat.setUp()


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
