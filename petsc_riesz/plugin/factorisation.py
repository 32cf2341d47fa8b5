"""Methods that factorise the operator itself, with all its fields, on one rank."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from petsc4py import PETSc

from ..config.settings import Settings
from ..numerics.grid import Array, Grid
from ..numerics.lu import LU, BandedLU, DenseLU
from ..parallel.partition import Partition
from ..transport.entries import Gathered
from ..transport.surrogate import Surrogate

# A singular matrix gains this share of its diagonal: hardly more than its rounding, but enough to have pivots.
_NUDGE = 8 * float(np.finfo(float).eps)
_WORST_CONDITION = 1e9  # beyond it a solution may keep under seven digits, and a convergence test has to judge it


class Factorisation(ABC):
    """A `Method`. It assembles the entries once, so a new shift costs only the factorisation."""

    name: str
    exact = False

    @staticmethod
    def partition(surrogate: Surrogate, settings: Settings) -> Partition:
        return surrogate.partition.on_first_rank()

    def __init__(self, surrogate: Surrogate, settings: Settings, prefix: str) -> None:
        assert surrogate.transport
        gathered = Gathered(surrogate.transport, surrogate.partition)
        self._comm, self._transposed = surrogate.partition.comm, surrogate.transposed
        self._lu = self._assembled(gathered, surrogate.stiffness.grid) if self._comm.rank == 0 else None
        self._null_vectors: tuple[Array, Array] | None = None

    @staticmethod
    @abstractmethod
    def _assembled(gathered: Gathered, grid: Grid) -> LU: ...

    def update(self, surrogate: Surrogate) -> None:
        self.exact = self._comm.bcast(self._lu is not None and self._factor(self._lu, surrogate))

    def _factor(self, lu: LU, surrogate: Surrogate) -> bool:
        """Whether the factors are exact."""
        self._null_vectors = None
        if not surrogate.singular:
            return lu.factor(surrogate.shift, surrogate.outside) and _is_accurate(lu, surrogate)
        regular = lu.factor(_NUDGE * lu.diagonal)
        # The inverse now enlarges the null vector so much more than any other, that it turns a constant into it.
        right, left = (lu.solve(np.ones(len(lu.diagonal)), flip) for flip in (self._transposed, not self._transposed))
        self._null_vectors = right / right.sum(), left / left.sum()
        return regular

    def apply(self, b: Array, x: Array, magnitude: float | None) -> None:
        if self._lu is None:
            return
        if self._null_vectors is None:
            x[:] = self._lu.solve(b, self._transposed)
            return
        # Less the constant for which there is no solution; and of all solutions, that with the mean 0.
        right, left = self._null_vectors
        x[:] = self._lu.solve(b - left @ b, self._transposed)
        x -= x.sum() * right

    def view(self, viewer: PETSc.Viewer) -> None:
        pass

    def destroy(self) -> None:
        pass


def _is_accurate(lu: LU, surrogate: Surrogate) -> bool:
    """Whether the rounding of the entries leaves a solution its digits. Skeel's condition number tells."""
    sizes = np.abs(lu.diagonal)
    if surrogate.outside is not None:
        sizes[surrogate.outside] = 0
    if sizes.max() <= _WORST_CONDITION * surrogate.shift_range[0]:
        return True
    return bool(np.abs(lu.solve(sizes)).max() <= _WORST_CONDITION)


class DenseFactorisation(Factorisation):
    name = "dense LU factors"

    @staticmethod
    def _assembled(gathered: Gathered, grid: Grid) -> LU:
        return DenseLU(gathered.dense())


class BandedFactorisation(Factorisation):
    """For stencils on a single axis."""

    name = "banded LU factors"

    @staticmethod
    def _assembled(gathered: Gathered, grid: Grid) -> LU:
        return BandedLU(gathered.sparse(), grid.size, grid.ends[0].wraps)
