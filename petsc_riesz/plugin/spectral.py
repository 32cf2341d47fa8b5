"""TauPC and FastDiagonalizationPC, which replace the shift by its mean and diagonalise the rest."""

from __future__ import annotations

import numpy as np
from petsc4py import PETSc

from ..errors import InputError
from ..numerics.bases import SineBasis
from ..parallel.diagonalized import DiagonalizedSolve, SplitSineSolve, eigenbases
from .operator import Operator
from .preconditioner import RieszPC
from .settings import Settings

LONGEST_AXIS = 4096  # of fast diagonalization, whose set-up grows with the cube of this


class _Spectral:
    """A `Method`."""

    name: str
    exact = False
    _solver: DiagonalizedSolve | SplitSineSolve

    def update(self, operator: Operator) -> None:
        points, total = operator.slabs.sizes
        self._shift = operator.slabs.comm.allreduce(np.broadcast_to(operator.shift, points).sum()) / total

    def apply(self, b: PETSc.Vec, x: PETSc.Vec, rough: bool) -> None:
        self._solver.solve(self._shift, b.array_r, x.array_w)

    def view(self, viewer: PETSc.Viewer) -> None:
        viewer.printfASCII(f"  mean shift {self._shift:g}\n")

    def destroy(self) -> None:
        pass


class Tau(_Spectral):
    name = "sine transforms (tau)"

    def __init__(self, operator: Operator, settings: Settings, prefix: str) -> None:
        slabs, axes = operator.slabs, operator.stiffness.axes
        if len(axes) == 1 and slabs.comm.size > 1:
            self._solver = SplitSineSolve(slabs, axes[0])
        else:
            self._solver = DiagonalizedSolve(slabs, [SineBasis(axis) for axis in axes])


class FastDiagonalization(_Spectral):
    name = "fast diagonalization"

    def __init__(self, operator: Operator, settings: Settings, prefix: str) -> None:
        slabs = operator.slabs
        if max(slabs.shape) > LONGEST_AXIS:
            raise InputError(
                f"the grid {operator.stiffness.grid} has an axis of more than {LONGEST_AXIS} points, "
                "too long for FastDiagonalizationPC: use MultigridPC"
            )
        self._solver = DiagonalizedSolve(slabs, eigenbases(operator.stiffness.axes, slabs.comm))

    def update(self, operator: Operator) -> None:
        super().update(operator)
        low, high = operator.shift_range
        self.exact = low == high and operator.outside is None


class TauPC(RieszPC):
    """The sine-transform preconditioner. It suits a shift that varies little."""

    def choose(self, operator: Operator, settings: Settings) -> type[Tau]:
        return Tau


class FastDiagonalizationPC(RieszPC):
    """A direct solver if the shift is constant and there is no mask."""

    def choose(self, operator: Operator, settings: Settings) -> type[FastDiagonalization]:
        return FastDiagonalization
