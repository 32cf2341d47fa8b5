"""What the cycle asks of a level."""

from __future__ import annotations

from abc import ABC, abstractmethod

from petsc4py import PETSc

from ..numerics.coarsening import LevelGrid
from ..numerics.grid import Array
from ..parallel.partition import Partition
from ..relaxation.spectrum import Spectrum
from ..relaxation.weight import Weight
from ..transport.surrogate import Surrogate

_PENALTY = 1e4  # times the diagonal. From about 100 on, the counts no longer change


class Level(ABC):
    """The context of a level's Mat. Levels are built, and updated, from the finest down."""

    symmetric: bool
    weight: Weight  # set by the cycle after each update
    spectrum: Spectrum  # the features that choose the weight
    magnitude: float | None = None  # of the cycle's input, while single precision is allowed

    def __init__(self, grid: LevelGrid, partition: Partition) -> None:
        self.grid, self.partition = grid, partition

    @abstractmethod
    def update(self, surrogate: Surrogate) -> None:
        """Collective. Follow the shift and the mask; the finer levels have done so."""

    @abstractmethod
    def interpolation(self) -> PETSc.Mat:
        """Collective. From this level to the next finer one, for the caller to destroy."""

    @abstractmethod
    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None: ...

    @abstractmethod
    def diagonal(self) -> Array:
        """Collective. On this rank's block, flat."""

    @abstractmethod
    def jacobi(self) -> Array:
        """Collective. ω over the diagonal, with a predicted ω capped so that the sweep converges."""

    @abstractmethod
    def dense(self) -> Array:
        """The matrix of the coarsest level, on the rank that owns all of it."""

    def getDiagonal(self, mat: PETSc.Mat, vec: PETSc.Vec) -> None:
        vec.array_w[:] = self.diagonal()

    def release(self) -> None:
        """Collective. Destroy the PETSc objects that the level owns."""


def penalised_shift(surrogate: Surrogate) -> Array:
    """The shift at each point. Within the cycle a large one stands in for the mask."""
    shift, size = surrogate.shift, surrogate.partition.sizes[0]
    if surrogate.edge_gain is not None:
        shift = shift + surrogate.edge_gain
    if surrogate.outside is not None:
        return shift + _PENALTY * surrogate.diagonal * surrogate.outside
    return shift if len(shift) == size else shift.repeat(size)


def shell(context: object, rows: Partition, columns: Partition) -> PETSc.Mat:
    """Collective. A matrix-free Mat."""
    return PETSc.Mat().createPython((rows.sizes, columns.sizes), context, rows.comm).setUp()
