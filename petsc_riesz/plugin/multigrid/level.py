"""What the cycle asks of a level."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from petsc4py import PETSc

from ...numerics.coarsening import LevelGrid
from ...numerics.grid import Array
from ...parallel.slabs import Slabs
from ...relaxation.spectrum import Spectrum
from ...relaxation.weight import Weight
from ..operator import Operator

_PENALTY = 1e4


class Level(ABC):
    """The context of a level's Mat. Levels are built, and updated, from the finest down."""

    weight: Weight  # set by the cycle after each update
    spectrum: Spectrum  # the features that choose the weight
    magnitude: float | None = None  # of the cycle's input, while single precision is allowed
    interpolation: PETSc.Mat | None = None  # from this level to the next finer one

    def __init__(self, grid: LevelGrid, slabs: Slabs) -> None:
        self.grid, self.slabs = grid, slabs

    @abstractmethod
    def update(self, operator: Operator) -> None:
        """Collective. Follow the operator's shift and mask; the finer levels have done so."""

    @abstractmethod
    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None: ...

    @abstractmethod
    def diagonal(self) -> Array:
        """Collective. On this rank's slab."""

    @abstractmethod
    def jacobi(self) -> Array:
        """Collective. ω over the diagonal, with a predicted ω capped so that the sweep converges."""

    @abstractmethod
    def dense(self, own: slice) -> Array:
        """The rows of the matrix that this rank owns."""

    def getDiagonal(self, mat: PETSc.Mat, vec: PETSc.Vec) -> None:
        vec.array_w[:] = self.diagonal()

    def multTranspose(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        self.mult(mat, x, y)

    def release(self) -> None:
        """Collective. Destroy the PETSc objects that the level owns."""
        if self.interpolation is not None:
            self.interpolation.destroy()


def penalised_shift(operator: Operator) -> Array:
    """The shift at each point. Within the cycle a large one stands in for the mask."""
    shift = operator.shift
    if operator.outside is not None:
        return shift + _PENALTY * operator.stiffness.diagonal * operator.outside
    size = operator.slabs.sizes[0]
    return shift if len(shift) == size else shift.repeat(size)


def shell(context: Any, rows: Slabs, columns: Slabs) -> PETSc.Mat:
    """Collective. A matrix-free Mat."""
    return PETSc.Mat().createPython((rows.sizes, columns.sizes), context, rows.comm).setUp()
