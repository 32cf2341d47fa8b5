"""Some rows and columns of our Mat, as the solvers for bounds ask for them. To a preconditioner they are a mask."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from petsc4py import PETSc

Action = Callable[[PETSc.Vec, PETSc.Vec], None]


class Selection:
    """Between a short vector and a whole one, which is 0 elsewhere. All methods are collective."""

    def __init__(self, parent: PETSc.Mat, indices: PETSc.IS) -> None:
        self.whole, short = parent.createVecRight(), PETSc.Vec().createMPI(indices.sizes, comm=parent.comm)
        self._scatter = PETSc.Scatter().create(self.whole, indices, short, None)
        short.destroy()

    def embedded(self, short: PETSc.Vec) -> PETSc.Vec:
        self.whole.zeroEntries()
        self._scatter.scatter(short, self.whole, mode=PETSc.ScatterMode.REVERSE)
        return self.whole

    def extract(self, short: PETSc.Vec) -> None:
        self._scatter.scatter(self.whole, short)

    def destroy(self) -> None:
        self._scatter.destroy()
        self.whole.destroy()


class SubMatrix:
    """The context of such a Mat. It has its own copy of the `parent`, which shares the plans. All is collective."""

    def __init__(self, parent: PETSc.Mat, rows: PETSc.IS, columns: PETSc.IS) -> None:
        self.parent, self.principal = parent.duplicate(copy=True), rows.equal(columns)
        self._rows, self._columns = Selection(parent, rows), Selection(parent, columns)

    def call(self, action: Action, x: PETSc.Vec, y: PETSc.Vec, transposed: bool = False) -> None:
        """Run a function of whole vectors on short ones."""
        source, target = (self._rows, self._columns) if transposed else (self._columns, self._rows)
        action(source.embedded(x), target.whole)
        target.extract(y)

    def left_out(self, mat: PETSc.Mat) -> NDArray[np.bool_]:
        """The other points, on this rank's block."""
        (ones := mat.createVecLeft()).set(1)
        chosen = self.parent.getPythonContext().layout.read(self._rows.embedded(ones))
        ones.destroy()
        return chosen == 0

    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        self.call(self.parent.mult, x, y)

    def multTranspose(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        self.call(self.parent.multTranspose, x, y, transposed=True)

    def getDiagonal(self, mat: PETSc.Mat, vec: PETSc.Vec) -> None:
        self.parent.getDiagonal(self._rows.whole)
        self._rows.extract(vec)

    def setDiagonal(self, mat: PETSc.Mat, vec: PETSc.Vec, add: bool) -> None:
        self.parent.setDiagonal(self._rows.embedded(vec), add)

    def shift(self, mat: PETSc.Mat, amount: float) -> None:
        self.parent.shift(amount)

    def scale(self, mat: PETSc.Mat, factor: float) -> None:
        self.parent.scale(factor)

    def destroy(self, mat: PETSc.Mat) -> None:
        for owned in (self._rows, self._columns, self.parent):
            owned.destroy()


def submatrix(parent: PETSc.Mat, rows: PETSc.IS, columns: PETSc.IS, reused: PETSc.Mat | None) -> PETSc.Mat:
    """Collective."""
    context = SubMatrix(parent, rows, columns)
    mat = reused or PETSc.Mat().createPython((rows.sizes, columns.sizes), context, parent.comm)
    if reused:
        mat.setPythonContext(context)
    mat.setUp().assemble()
    if context.principal and parent.isSymmetricKnown() == (True, True):
        mat.setOption(PETSc.Mat.Option.SYMMETRIC, True)
    return mat


def principal_context(mat: PETSc.Mat) -> SubMatrix | None:
    context = mat.getPythonContext() if mat.getType() == PETSc.Mat.Type.PYTHON else None
    return context if isinstance(context, SubMatrix) and context.principal else None
