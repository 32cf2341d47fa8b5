"""Methods that replace the shift and the coefficients by their means, and diagonalise what is left."""

from __future__ import annotations

from functools import partial

import numpy as np
from petsc4py import PETSc

from ..config.settings import Settings
from ..errors import InputError
from ..numerics.bases import SineBasis
from ..numerics.ends import Ends
from ..numerics.grid import Array
from ..parallel.convolution import Convolution
from ..parallel.diagonalized import DiagonalizedSolve, SplitSineSolve, eigenbases
from ..parallel.partition import Partition
from ..transport.surrogate import Surrogate
from .preconditioner import Method, RieszPC

LONGEST_AXIS = 4096  # of fast diagonalization, whose set-up grows with the cube of this


class _Spectral:
    """A `Method`."""

    name: str
    exact = False

    @staticmethod
    def partition(surrogate: Surrogate, settings: Settings) -> Partition:
        return surrogate.partition

    def update(self, surrogate: Surrogate) -> None:
        (low, high), (points, total) = surrogate.shift_range, surrogate.partition.sizes
        self._constant, self._singular = surrogate.plain and low == high, surrogate.singular
        self._shift = low
        if low < high:
            self._shift = surrogate.partition.comm.allreduce(np.broadcast_to(surrogate.shift, points).sum()) / total

    def view(self, viewer: PETSc.Viewer) -> None:
        viewer.printfASCII(f"  mean shift {self._shift:g}\n")

    def destroy(self) -> None:
        pass


class _ByAxes(_Spectral):
    """For a sum of symmetric kernels."""

    _solver: DiagonalizedSolve | SplitSineSolve

    def __init__(self, surrogate: Surrogate, pc: str) -> None:
        if not all(strand.kernel.self_adjoint for strand in surrogate.strands):
            raise InputError(f"{pc} cannot take this operator's skew or drift, or an open end: use MultigridPC")
        stiffness = surrogate.stiffness
        self._kernels = list(map(stiffness.kernel, range(stiffness.grid.ndim)))
        self._weights = [sum(s.mean for s in surrogate.strands if s.axis == a) for a in range(stiffness.grid.ndim)]
        self._floor = 1e-12 * surrogate.diagonal

    def _spectrum(self, sums: Array) -> Array:
        sums += self._shift
        if self._singular:  # the constants are left out
            sums[sums < self._floor] = np.inf
        return sums

    def apply(self, b: Array, x: Array, magnitude: float | None) -> None:
        self._solver.solve(self._spectrum, b, x)


class Tau(_ByAxes):
    name = "sine transforms (tau)"

    def __init__(self, surrogate: Surrogate, settings: Settings, prefix: str) -> None:
        super().__init__(surrogate, "TauPC")
        partition = surrogate.partition
        if not surrogate.stiffness.grid.absorbing:
            raise InputError("TauPC needs absorbing edges: use FastDiagonalizationPC or MultigridPC")
        if len(self._kernels) == 1 and partition.comm.size > 1:
            self._solver = SplitSineSolve(partition, self._kernels[0], self._weights[0])
        else:
            self._solver = DiagonalizedSolve(partition, list(map(SineBasis, self._kernels)), self._weights)


class FastDiagonalization(_ByAxes):
    name = "fast diagonalization"

    def __init__(self, surrogate: Surrogate, settings: Settings, prefix: str) -> None:
        super().__init__(surrogate, "FastDiagonalizationPC")
        stiffness, partition = surrogate.stiffness, surrogate.partition
        if max(partition.shape) > LONGEST_AXIS:
            raise InputError(
                f"the grid {stiffness.grid} has an axis of more than {LONGEST_AXIS} points, "
                "too long for FastDiagonalizationPC: use MultigridPC"
            )
        bases = eigenbases(self._kernels, partition.comm)
        bases = [basis.transposed() for basis in bases] if surrogate.transposed else bases
        self._solver = DiagonalizedSolve(partition, bases, self._weights)
        self._faithful = not stiffness.couples_axes

    def update(self, surrogate: Surrogate) -> None:
        super().update(surrogate)
        self.exact = self._constant and self._faithful


class Fourier(_Spectral):
    """For periodic and reflecting edges, whose waves are eigenvectors under any constant coefficients."""

    name = "Fourier transforms"

    def __init__(self, surrogate: Surrogate, settings: Settings, prefix: str) -> None:
        grid = surrogate.stiffness.grid
        self._product = Convolution(surrogate.partition, list(map(Ends.embedding, grid.ends, grid.shape)))
        self._transposed = surrogate.transposed
        assert surrogate.symbol
        self._eigenvalues = self._product.tabulate(partial(surrogate.symbol, self._product.lengths))

    def update(self, surrogate: Surrogate) -> None:
        super().update(surrogate)
        self.exact, table = self._constant, self._eigenvalues + self._shift
        if self._singular:  # the constants are left out
            table[np.abs(table) <= 1e-14 * surrogate.diagonal] = np.inf
        self._product.set_eigenvalues(np.reciprocal(table, out=table))

    def apply(self, b: Array, x: Array, magnitude: float | None) -> None:
        self._product.apply(b, x, transposed=self._transposed)


class TauPC(RieszPC):
    """The sine-transform preconditioner. It suits a symmetric operator whose coefficients vary little."""

    def choose(self, surrogate: Surrogate, settings: Settings) -> type[Method]:
        return Tau


class FastDiagonalizationPC(RieszPC):
    """A direct solver if the shift and the coefficients are constant and there is no mask."""

    def choose(self, surrogate: Surrogate, settings: Settings) -> type[Method]:
        return Fourier if surrogate.symbol else FastDiagonalization
