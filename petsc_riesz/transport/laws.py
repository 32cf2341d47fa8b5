"""Laws of jumps: where a jump may go and how often, before a diffusivity scales that."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numerics import tangent_fit
from ..numerics.edge_fit import EdgeFit, Share, blended, combined, mend_short_runs
from ..numerics.ends import Ends
from ..numerics.grid import Array, along
from ..numerics.isotropic import IsotropicKernel
from ..numerics.kernels import Kernel
from ..numerics.stiffness import Stiffness
from ..parallel.agree import extremes
from .domain import Domain

Distances = Sequence[Sequence[Array]]  # for each of a law's axes, as the domain gives them

_SWINGING = 30  # spacings from an edge, within which the weights of the fit may swing


class Component(NamedTuple):
    """A kernel, and its share of the jumps that reach each point. None stands for all of them."""

    kernel: Any
    share: Any = None


class Law(ABC):
    """A mixture of kernels on a domain, which knows how to fit them to the edge. All methods are collective."""

    axis: int | None  # None unless all jumps go along one
    axes: Sequence[int]  # those along which they have a part
    mixture: Sequence[Component]

    def __init__(self, stiffness: Stiffness, domain: Domain) -> None:
        self.stiffness, self.domain = stiffness, domain

    @property
    def order(self) -> float:
        return self.mixture[0].kernel.order

    @property
    def skewed(self) -> bool:
        return not all(component.kernel.symmetric for component in self.mixture)

    @property
    def ends(self) -> list[Ends]:
        """Those of its axes, as its kernels treat them."""
        return [self.stiffness.kernel(axis).ends for axis in self.axes]

    @property
    def absorbs(self) -> bool:
        """Whether its jumps can leave for a place that absorbs them."""
        return self.domain.live is not None or any(ends.absorbs for ends in self.ends)

    @property
    def fitted(self) -> bool:
        """Whether there is an edge to fit it to, and the scheme does so."""
        return self.stiffness.scheme.fitted and self.absorbs

    @property
    def weighted(self) -> bool:
        """Whether the fit weights the points, which makes the matrix unsymmetric."""
        return self.fitted

    @abstractmethod
    def shares(self, distances: Distances) -> list[Share]:
        """Those of the fit, for the low and the high end on each of its axes."""

    def together(self, rates: Sequence[float]) -> float:
        """A bound of the rate of a wave, from its rates along each of the axes alone."""
        return sum(rates)

    def strength(self, direction: int) -> float:
        """The share of the fit that is made at the edges on one side."""
        return 1.0

    @abstractmethod
    def lines(self, axis: int) -> Sequence[Component]:
        """The kernels that stand for it along one of its axes in a preconditioner."""

    @abstractmethod
    def symbol(self, lengths: Sequence[int], frequencies: Sequence[NDArray]) -> NDArray:
        """As a part gives it."""


class AlongAxis(Law):
    """A derivative along one axis. A skew that varies is a blend of its least and its greatest value."""

    axis: int

    def __init__(self, stiffness: Stiffness, domain: Domain, axis: int, values: Mapping[str, Sequence[Any]]) -> None:
        """`values` has those of each coefficient, on each axis."""
        super().__init__(stiffness, domain)
        self.axis, self.axes, self._skew = axis, [axis], (skew := values["skew"][axis])
        self._velocity, self._diffusivity = values["velocity"][axis], values["diffusivity"][axis]
        low = high = skew
        if isinstance(skew, np.ndarray):
            low, high = extremes(skew, domain.partition.comm, domain.live)
        self.mixture = [Component(stiffness.kernel(axis, low))]
        if low < high:
            self.mixture = [
                Component(stiffness.kernel(axis, low), (high - skew) / (high - low)),
                Component(stiffness.kernel(axis, high), (skew - low) / (high - low)),
            ]

    def shares(self, distances: Distances) -> list[Share]:
        low, high = (self.stiffness.kernel(self.axis, self._skew_at(distance)) for distance in distances[0])
        shares = combined(self._fit(low, -1), self._fit(high, 1), distances[0])
        if self.domain.inside and low == high and low.symmetric and not low.tempering and low.order < 2:
            mend_short_runs(low, shares, distances[0])
        return shares

    def strength(self, direction: int) -> float:
        distance = self.domain.distances(self.axis)[direction > 0]
        return self._fit(self.stiffness.kernel(self.axis, self._skew_at(distance)), direction).strength

    def _fit(self, kernel: Kernel, direction: int) -> EdgeFit:
        """At the edges on one side."""
        fit = EdgeFit.of(kernel, direction > 0)
        from_edge, from_inside = (-kernel.adjacent(self.axis, side) for side in (direction, -direction))
        if from_edge >= 0 or self.stiffness.velocity[self.axis] == 0:
            return fit
        speed = (from_inside - from_edge) * kernel.spacing * self._diffusivity
        inflow = -direction * self._velocity / np.where(speed > 0, speed, np.inf)
        near = self.domain.distances(self.axis)[direction > 0] < _SWINGING
        return fit.against(extremes(inflow * near, self.domain.partition.comm, self.domain.live)[1])

    def _skew_at(self, distance: Array) -> float:
        """Its mean over the points at one end of the runs, without the digits that depend on the ranks."""
        if len(self.mixture) == 1:
            return self.mixture[0].kernel.skew
        partition = self.domain.partition
        last = np.broadcast_to(distance <= 1, partition.local_shape)
        total, count = partition.comm.allreduce(np.array([np.sum(self._skew * last), last.sum()]))
        return round(float(total / max(count, 1)), 12)

    def lines(self, axis: int) -> Sequence[Component]:
        return self.mixture

    def symbol(self, lengths: Sequence[int], frequencies: Sequence[NDArray]) -> NDArray:
        kernel: Kernel = self.mixture[0].kernel
        theta = 2 * np.pi * frequencies[self.axis] / lengths[self.axis]
        return along(kernel.symbol(theta), self.axis, len(lengths))


class Isotropic(Law):
    """The fractional Laplacian."""

    axis = None

    def __init__(self, stiffness: Stiffness, domain: Domain) -> None:
        super().__init__(stiffness, domain)
        self._kernel = IsotropicKernel(stiffness.grid, stiffness.orders[0], stiffness.tempering[0])
        self.axes, self.mixture = range(domain.grid.ndim), [Component(self._kernel)]

    @cached_property
    def _by_tangent(self) -> bool:
        """Whether a fit is by the tangent plane."""
        if self.domain.live is None:
            return False
        distances = [self.domain.distances(axis) for axis in self.axes]
        return tangent_fit.suits(self._kernel, distances, self.domain.partition.comm.allreduce)

    @property
    def weighted(self) -> bool:
        return self.fitted and not self._by_tangent

    def shares(self, distances: Distances) -> list[Share]:
        if self._by_tangent:
            return tangent_fit.tangent_shares(self._kernel, distances)
        return blended([self.stiffness.kernel(axis) for axis in self.axes], distances)

    def lines(self, axis: int) -> Sequence[Component]:
        """The sum over the axes is within a factor of 3 of it."""
        return [Component(self.stiffness.kernel(axis))]

    def symbol(self, lengths: Sequence[int], frequencies: Sequence[NDArray]) -> NDArray:
        return self._kernel.eigenvalues(lengths, frequencies)

    def together(self, rates: Sequence[float]) -> float:
        if any(self.stiffness.tempering):
            return super().together(rates)
        return max(rates) * sum((rate / max(rates)) ** (2 / self.order) for rate in rates) ** (self.order / 2)
