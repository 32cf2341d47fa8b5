"""Strands: the weighted kernels along one axis, of which a preconditioner's surrogate is the sum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ..numerics.bands import REACH, bridges, negative_rates
from ..numerics.grid import Array, Grid
from ..numerics.kernels import Kernel
from ..numerics.schemes import Upwind
from ..parallel.agree import extremes
from ..parallel.partition import Partition

_CONSTANT = 1e-9  # a weight that varies by less than this share differs only by rounding
_MILD_STEP = 1.5  # in K. Jacobi needs bridges across a smaller one than the operator does


@dataclass(frozen=True, eq=False)
class Strand:
    """diag(weight) · kernel: the weight is that of the point which a jump reaches. Subclasses take it elsewhere."""

    axis: int
    kernel: Kernel
    weight: Any  # a number, or this rank's block
    mean: float

    diffuses: ClassVar[bool] = True

    @classmethod
    def of(cls, axis: int, kernel: Kernel, weight: Any, partition: Partition) -> list[Strand]:
        """Collective. No strand if the weight is 0, and one with a number if it is constant."""
        if isinstance(weight, np.ndarray):
            weight = np.ascontiguousarray(np.broadcast_to(weight, partition.local_shape), float)
            low, high = extremes(weight, partition.comm)
            if high - low > _CONSTANT * high:
                return [cls(axis, kernel, weight, partition.comm.allreduce(weight.sum()) / partition.sizes[1])]
            weight = high
        return [cls(axis, kernel, weight, weight)] if weight else []

    @property
    def varies(self) -> bool:
        return isinstance(self.weight, np.ndarray)

    @property
    def symmetric(self) -> bool:
        return self.kernel.self_adjoint and not self.varies

    def scaled(self, factor: float) -> Self:
        return self if factor == 1 else replace(self, weight=factor * self.weight, mean=factor * self.mean)

    def moved(self, move: Callable[[Array], Array]) -> Self:
        """On another partition, to which the function takes a field."""
        return replace(self, weight=move(self.weight)) if self.varies else self

    def coarsened(self, average: Callable[[Array], Array]) -> Self:
        """On the next level, where the function gives the mean of a field."""
        return replace(self, weight=average(self.weight)) if self.varies else self

    def factors(self, weights: NDArray) -> NDArray:
        """What `weighted` takes in place of these weights."""
        return weights

    def weighted(self, entries: NDArray, opposite: NDArray, here: Any, there: Any) -> tuple[NDArray, Any]:
        """The entries with their weights, and what the diagonal gains.

        The first index counts a point's partners, whose `factors` are `there`. The `entries` are those by which they
        act on the point, and the `opposite` ones those by which it acts on them.
        """
        return entries * here, 0

    def stencil(self, row: NDArray, entries: NDArray, opposite: NDArray, there: NDArray) -> NDArray:
        """The same for the partners within REACH, as bands. Away from walls the entries are the `row`."""
        bands, gain = self.weighted(entries, opposite, there[REACH], there)
        bands[REACH] += gain
        return bands

    def dense(self, matrix: Array) -> Array:
        """From the kernel's matrix on a whole level."""
        if not self.varies:
            return self.weight * matrix
        factors = self.factors(self.weight.ravel())
        opposite = matrix.T if self.kernel.symmetric else matrix
        columns, gain = self.weighted(matrix.T, opposite, factors, factors[:, None])
        return columns.T + gain * np.eye(len(matrix))


class ConservativeStrand(Strand):
    """The rate of a jump is scaled by the root of the weight at each of its ends, and so the mass is kept."""

    @property
    def symmetric(self) -> bool:
        return self.kernel.self_adjoint

    def coarsened(self, average: Callable[[Array], Array]) -> Self:
        return super().coarsened(lambda weight: average(np.sqrt(weight)) ** 2)

    def factors(self, weights: NDArray) -> NDArray:
        return np.sqrt(weights)

    def weighted(self, entries: NDArray, opposite: NDArray, here: Any, there: Any) -> tuple[NDArray, Any]:
        return entries * here * there, here * np.einsum("k...,k...->...", opposite, here - there)

    def stencil(self, row: NDArray, entries: NDArray, opposite: NDArray, there: NDArray) -> NDArray:
        bands = super().stencil(row, entries, opposite, there)
        if negative_rates(row).any():
            for band, spring in zip(bands, bridges(row, list(there), _MILD_STEP)):
                band -= spring
                bands[REACH] += spring
        return bands


class DriftStrand(Strand):
    """kernel · diag(weight), for an upwind difference: the weight is the speed at which u leaves a point."""

    diffuses = False

    def weighted(self, entries: NDArray, opposite: NDArray, here: Any, there: Any) -> tuple[NDArray, Any]:
        return entries * there, 0


def drift_strands(grid: Grid, axis: int, below: Any, above: Any, partition: Partition) -> list[Strand]:
    """Collective. From the velocity just below each point, and that just above it."""
    strands = []
    for direction, speed in ((1.0, above), (-1.0, -below)):
        kernel = Kernel(grid.shape[axis], grid.spacing[axis], grid.ends[axis], 1.0, Upwind(), direction)
        strands += DriftStrand.of(axis, kernel, np.maximum(speed, 0), partition)
    return strands
