"""One process of jumps: along an axis, or in all directions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from mpi4py import MPI

from ..numerics import tangent_fit
from ..numerics.bands import negative_rates
from ..numerics.edge_fit import End, Share, blended, combined, mend_short_runs
from ..numerics.grid import Array, along
from ..numerics.isotropic import IsotropicKernel
from ..numerics.kernels import Kernel
from ..numerics.stiffness import Stiffness
from ..parallel.agree import extremes
from ..parallel.convolution import isotropic_product
from ..parallel.partition import Partition
from ..parallel.product import AxisProduct, Product, axis_product
from .domain import Domain
from .local import REACH, Bridges

# For diffusivity, skew and velocity: on each axis a number, or an array that broadcasts against the block.
Coefficients = Mapping[str, Sequence[Any]]
Plans = dict[tuple, Product]  # planned products, which an operator hands on to its successor in time


def plan(partition: Partition, axis: int | None, kernel: Kernel | IsotropicKernel, scale: float = 1.0) -> Product:
    """Collective."""
    if isinstance(kernel, IsotropicKernel):
        return isotropic_product(partition, kernel, scale)
    assert axis is not None
    return axis_product(partition, axis, kernel, scale)


@dataclass(frozen=True, eq=False)
class Term:
    """diag(left) · scale · kernel · diag(right). None stands for 1."""

    axis: int | None
    kernel: Kernel | IsotropicKernel
    scale: float
    product: Product
    left: Array | None = None
    right: Array | None = None

    def begin(self, x: Array, transposed: bool) -> bool:
        """Collective. Start the transpose of the next product, if that has one and takes x as it is."""
        if (
            isinstance(self.product, AxisProduct)
            and self.product.shared
            and (self.left if transposed else self.right) is None
        ):
            self.product.begin(x)
            return True
        return False

    def diagonal(self, box: Sequence[range]) -> Array:
        if isinstance(self.kernel, IsotropicKernel):
            entries = self.kernel.diagonal(box)
        else:
            assert self.axis is not None
            entries = along(self.kernel.diagonal(box[self.axis]), self.axis, len(box))
        return self.scale * entries * times(self.left, self.right, 1.0)


def times(*factors: Any) -> Any:
    """The product of those that are not None, or None."""
    product = None
    for factor in factors:
        product = factor if product is None else product if factor is None else product * factor
    return product


class Process:
    """Its matrix is the sum of the `terms`, plus diag(`gain`). All methods are collective."""

    def __init__(
        self, stiffness: Stiffness, domain: Domain, axis: int | None, values: Coefficients, plans: Plans
    ) -> None:
        """An `axis` of None is the isotropic process."""
        self.stiffness, self.domain, self.axis, self._plans = stiffness, domain, axis, plans
        self.axes = range(domain.grid.ndim) if axis is None else [axis]
        self.diffusivity = values["diffusivity"][axis or 0]
        self._skew, self._comm = values["skew"][axis or 0], domain.partition.comm
        self._live = None if domain.outside is None else ~domain.outside
        self.mixture = list(self._mixture())
        varies = stiffness.diffusivity[axis or 0] is None
        self.conservative = varies and stiffness.form == "conservative"
        self._scale: float = 1.0 if varies else self.diffusivity
        self.weight: Array | None = None
        self.edge_gain: Array | float = 0.0  # the fit's, for diffusivity 1
        if self.fitted:
            self._fit()
        root = np.sqrt(self.diffusivity) if self.conservative else None
        self._root: Any = times(root, self._live) if self.conservative else None
        self.terms = [
            self._term(
                kernel,
                times(root if self.conservative else self.diffusivity if varies else None, share),
                times(root, self.weight),
            )
            for kernel, share in self.mixture
        ]
        self._balance = self._balancing() if self.conservative else 0.0
        for bridges in self.bridges:  # the fit assumes a smooth K, and must not undo them
            self.edge_gain = np.where(bridges.bands[REACH] > 0, np.maximum(self.edge_gain, 0), self.edge_gain)
        self.gain = self.diffusivity * self.edge_gain + times(self._balance, self.weight if self.conservative else None)

    @cached_property
    def bridges(self) -> list[Bridges]:
        kernel = self.mixture[0][0]
        if (
            not self.conservative
            or self.axis is None
            or not negative_rates(kernel.entries(range(-REACH, REACH + 1))).any()
        ):
            return []
        bridges = Bridges(self.domain, self.axis, kernel, self._root, self.weight)
        return [bridges] * self._comm.allreduce(bool(bridges.bands[REACH].any()), MPI.LOR)

    @property
    def fitted(self) -> bool:
        absorbs = self._live is not None or any(self.domain.grid.ends[axis].absorbs for axis in self.axes)
        return self.stiffness.scheme.fitted and absorbs

    @cached_property
    def tangent(self) -> bool:
        """Whether a fit is by the tangent plane, which needs no weights."""
        if self.axis is not None or self._live is None:
            return False
        distances = [self.domain.distances(axis) for axis in self.axes]
        return tangent_fit.suits(self.mixture[0][0], distances, self._comm.allreduce)

    @property
    def weighted(self) -> bool:
        return self.fitted and not self.tangent

    def _mixture(self) -> Iterator[tuple[Any, Array | None]]:
        """Kernels with their shares. A skew that varies is a blend of its least and its greatest value."""
        stiffness = self.stiffness
        if self.axis is None:
            yield IsotropicKernel(stiffness.grid, stiffness.orders[0], stiffness.tempering[0]), None
            return
        low, high = (
            extremes(self._skew, self._comm, self._live) if stiffness.skew[self.axis] is None else [self._skew] * 2
        )
        if low == high:
            yield stiffness.kernel(self.axis, low), None
        else:
            yield stiffness.kernel(self.axis, low), (high - self._skew) / (high - low)
            yield stiffness.kernel(self.axis, high), (self._skew - low) / (high - low)

    def _term(self, kernel: Any, left: Array | None, right: Array | None) -> Term:
        key = self.axis, kernel, self._scale
        if key not in self._plans:
            self._plans[key] = plan(self.domain.partition, *key)
        return Term(*key, self._plans[key], left, right)

    def spread(self, values: Any, transposed: bool = False) -> Array:
        """The kernels alone, for diffusivity 1, on a field."""
        x = np.ascontiguousarray(np.broadcast_to(values, self.domain.partition.local_shape), float)
        total: Any = 0.0
        for kernel, share in self.mixture:
            self._term(kernel, None, None).product.apply(
                x.reshape(-1), (y := np.empty_like(x)).reshape(-1), transposed=transposed
            )
            total = total + times(y, share, 1 / self._scale)
        return total

    def _balancing(self) -> Array:
        """The diagonal by which each point loses what the others gain from it, and K(x) times what leaves."""
        escape = 0.0 if self.domain.closed else self.spread(times(self._live, 1.0), transposed=True)
        return self.diffusivity * escape - self._root * self.spread(self._root, transposed=True)

    def unfitted(self, values: Array) -> Array:
        """The process without the fit, on a field that is 0 outside."""
        if self.conservative:
            return self._root * self.spread(self._root * values) + self._balance * values
        return self.diffusivity * self.spread(values)

    def shares(self, distances: Sequence[Sequence[Array]]) -> list[Share]:
        """Those of the fit, for the low and the high end on each of its axes."""
        if self.tangent:
            return tangent_fit.tangent_shares(self.mixture[0][0], distances)
        if self.axis is None:
            return blended([self.stiffness.kernel(axis) for axis in self.axes], distances)
        low, high = (self.stiffness.kernel(self.axis, self._skew_at(distance)) for distance in distances[0])
        shares = combined(End.of(low, False), End.of(high, True), distances[0])
        if self.domain.inside and low == high and low.symmetric and not low.tempering and low.order < 2:
            mend_short_runs(low, shares, distances[0])
        return shares

    def _skew_at(self, distance: Array) -> float:
        """Its mean over the points at one end of the runs."""
        if len(self.mixture) == 1:
            return self.mixture[0][0].skew
        ends = np.broadcast_to(distance <= 1, self.domain.partition.local_shape)
        total, count = self._comm.allreduce(np.array([np.sum(self._skew * ends), ends.sum()]), MPI.SUM)
        return round(float(total / max(count, 1)), 12)

    def _fit(self) -> None:
        shares = self.shares([self.domain.distances(axis) for axis in self.axes])
        self.weight = times(sum((share.excess for share in shares), np.array(1.0)), self._live)
        self.edge_gain = sum((share.gain for share in shares), np.array(0.0))
        # Across a narrow gap or under tempering the fit could let u rise. No row may sum to less than 0.
        if self.stiffness.skew[self.axis or 0] == 0 and (self._live is not None or self.mixture[0][0].tempering):
            self.edge_gain = times(np.maximum(self.edge_gain, -self.spread(self.weight)), self._live)
