"""Strands: the weighted kernels along one axis, of which a preconditioner's surrogate is the sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ..loops.stencil import REACH
from ..numerics.bands import add_springs, mean_flux, negative_rates, springs, turned
from ..numerics.coarsening import LevelKernel
from ..numerics.grid import Array, Grid
from ..numerics.kernels import Kernel
from ..numerics.schemes import Upwind
from ..parallel.agree import extremes
from ..parallel.partition import Partition

Around = Callable[[Array], NDArray]  # from a field to its values at each lag within REACH: [lag, z, y, x]

_CONSTANT = 1e-9  # a weight that varies by less than this share differs only by rounding
_MILD_STEP = 1.5  # in K. Jacobi needs bridges across a smaller one than the operator does


class Averaging(Protocol):
    """Takes coefficients from one level to the next. All methods are collective."""

    def averaged(self, values: Array) -> Array: ...

    def averaged_links(self, axis: int, links: Sequence[Array]) -> list[Array]: ...


@dataclass(frozen=True, eq=False)
class Strand:
    """diag(weight) · kernel: the weight is that of the point which a jump reaches. Subclasses take it elsewhere."""

    axis: int
    kernel: Kernel
    weight: Any  # a number, or this rank's block
    mean: float
    links: Sequence[Array] = ()  # the weight below each point and above it, if it varies and is taken there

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

    def coarsened(self, averaging: Averaging) -> Self:
        """Collective. On the next level."""
        return replace(self, weight=averaging.averaged(self.weight)) if self.varies else self

    def factors(self, weights: NDArray) -> NDArray:
        """What `weighted` takes in place of these weights."""
        return weights

    def weighted(self, entries: NDArray, opposite: NDArray, here: Any, there: Any) -> tuple[NDArray, Any]:
        """The entries with their weights, and what the diagonal gains.

        The first index counts a point's partners, whose `factors` are `there`. The `entries` are those by which they
        act on the point, and the `opposite` ones those by which it acts on them.
        """
        return entries * here, 0

    def stencil(self, row: NDArray, mirrored: NDArray | bool, around: Around) -> NDArray:
        """The same for the partners within REACH, as bands, from the `row` of the kernel."""
        there = around(self.factors(self.weight / self.mean))
        bands, gain = self.weighted(turned(row, mirrored), turned(row[::-1], mirrored), there[REACH], there)
        bands[REACH] += gain
        return bands

    def _steadied(self, bands: NDArray, row: NDArray, around: Around) -> NDArray:
        """With what Jacobi needs beside a sharp step in the weight."""
        if negative_rates(row).any():
            add_springs(bands, springs(row.ravel(), list(around(np.sqrt(self.weight / self.mean))), _MILD_STEP))
        return bands

    def dense(self, kernel: LevelKernel, lifted: Callable[[Array], Array]) -> Array:
        """On a whole level. The function takes a matrix along the axis to one on all points."""
        matrix = lifted(kernel.dense())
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

    def coarsened(self, averaging: Averaging) -> Self:
        return replace(self, weight=averaging.averaged(np.sqrt(self.weight)) ** 2) if self.varies else self

    def factors(self, weights: NDArray) -> NDArray:
        return np.sqrt(weights)

    def weighted(self, entries: NDArray, opposite: NDArray, here: Any, there: Any) -> tuple[NDArray, Any]:
        return entries * here * there, here * np.einsum("k...,k...->...", opposite, here - there)

    def stencil(self, row: NDArray, mirrored: NDArray | bool, around: Around) -> NDArray:
        return self._steadied(super().stencil(row, mirrored, around), row, around)


class FluxStrand(Strand):
    """The weight is taken on the links, and multiplies the fluxes along them."""

    @classmethod
    def with_links(cls, axis: int, kernel: Kernel, links: Sequence[Array], partition: Partition) -> list[Strand]:
        """Collective."""
        whole = [np.ascontiguousarray(np.broadcast_to(link, partition.local_shape)) for link in links]
        low, high = extremes(whole, partition.comm)
        if high - low <= _CONSTANT * high:
            return cls.of(axis, kernel, high, partition)
        weight = (whole[0] + whole[1]) / 2
        return [cls(axis, kernel, weight, partition.comm.allreduce(weight.sum()) / partition.sizes[1], whole)]

    @property
    def symmetric(self) -> bool:
        return self.kernel.self_adjoint and (self.kernel.order == 2 or not self.varies)

    def scaled(self, factor: float) -> Self:
        return self if factor == 1 else replace(super().scaled(factor), links=[factor * link for link in self.links])

    def moved(self, move: Callable[[Array], Array]) -> Self:
        return replace(super().moved(move), links=list(map(move, self.links)))

    def coarsened(self, averaging: Averaging) -> Self:
        if not self.varies:
            return self
        below, above = averaging.averaged_links(self.axis, self.links)
        return replace(self, weight=(below + above) / 2, links=[below, above])

    def stencil(self, row: NDArray, mirrored: NDArray | bool, around: Around) -> NDArray:
        below, above = (around(link / self.mean)[REACH] for link in self.links)
        flux = turned(mean_flux(row), mirrored, parity=-1)
        bands = turned(row, mirrored) * (below + above) / 2 + flux * (above - below)
        return self._steadied(bands, row, around)

    def dense(self, kernel: LevelKernel, lifted: Callable[[Array], Array]) -> Array:
        if not self.varies:
            return super().dense(kernel, lifted)
        below, above = (link.reshape(-1, 1) for link in self.links)
        return (below + above) / 2 * lifted(kernel.dense()) + (above - below) * lifted(kernel.flux().dense())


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
