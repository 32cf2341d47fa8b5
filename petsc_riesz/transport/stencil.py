"""Stencils: couplings of each point to a few neighbours along one axis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..loops.bands import multiply_bands
from ..numerics.grid import Array
from ..numerics.kernels import Kernel
from .domain import Domain


class Stencil:
    """`bands[k]` multiplies u at k - reach points further on. All methods are collective."""

    def __init__(self, domain: Domain, axis: int, bands: Sequence[Any], inflow: Sequence[Any] = (0.0, 0.0)) -> None:
        """`inflow` has the rates at which the exterior data comes in, from the edge below a point and from above."""
        self.axis, self.bands, self.inflow = axis, _stacked(bands, domain.grid.ndim), inflow
        self._domain, self._reach = domain, len(bands) // 2
        self._neighbours, self._wraps = domain.neighbours(axis, self._reach), domain.grid.ends[axis].wraps
        self._shape = _in_space(domain.partition.local_shape)
        self._in_space = self.bands.reshape(len(bands), *_in_space(self.bands.shape[1:]))

    @classmethod
    def of(cls, domain: Domain, axis: int, kernel: Kernel, scale: float) -> Stencil:
        """The matrix of a kernel that has a `short_reach`, times a scale."""
        assert kernel.short_reach
        lags = range(-kernel.short_reach, kernel.short_reach + 1)
        row = scale * kernel.entries(lags)
        if not kernel.ends.walled:
            return cls(domain, axis, list(row))
        points = domain.indices(axis)
        mirrored = kernel.ends.represented_points(np.add.outer(lags, points), kernel.n) - points
        return cls(domain, axis, [np.tensordot(row, mirrored == lag, 1) for lag in lags])

    @cached_property
    def transposed(self) -> Stencil:
        bands = [self._domain.around(band, self.axis, self._reach)[k] for k, band in enumerate(self.bands[::-1])]
        return Stencil(self._domain, self.axis, bands)

    def weighted(self, weight: Array | None) -> Stencil:
        """The same, on u times a weight."""
        if weight is None:
            return self
        bands = map(np.multiply, self.bands, self._domain.around(weight, self.axis, self._reach))
        return Stencil(self._domain, self.axis, list(bands), self.inflow)

    def rate(self, direction: int) -> Array:
        """At which u comes from the neighbour or the edge on one side."""
        return self.inflow[direction > 0] - self.bands[self._reach + direction]

    @property
    def diagonal(self) -> Any:
        """On a short periodic axis a point may be its own neighbour."""
        grid = self._domain.grid
        period = grid.shape[self.axis] if grid.ends[self.axis].wraps else len(self.bands)
        return sum(band for k, band in enumerate(self.bands) if (k - self._reach) % period == 0)

    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        """As a `Product` does."""
        if transposed:
            self.transposed.apply(x, y, add)
            return
        first, wraps = -self._reach, self._wraps
        if self._neighbours.shared:
            x = self._neighbours.widened(x.reshape(self._domain.partition.local_shape))
            x = x.reshape(_in_space(x.shape))
            first, wraps = first + self._neighbours.before, False
        else:
            x = x.reshape(self._shape)
        x, y = np.ascontiguousarray(x), y.reshape(self._shape)
        if y.size:
            multiply_bands(self._in_space, x, self.axis, first, wraps, y, add)

    def add(self, x: Array, y: Array, transposed: bool = False) -> None:
        """y += its product with x."""
        self.apply(x, y, True, transposed)


def _in_space(shape: tuple[int, ...]) -> tuple[int, ...]:
    """With a single point on each axis that the grid lacks."""
    return (1,) * (3 - len(shape)) + shape


def _stacked(bands: Sequence[Any], ndim: int) -> Array:
    """Indexed [band, z, y, x], and no wider than the widest."""
    return np.array(np.broadcast_arrays(*bands, np.zeros([1] * ndim))[:-1], float, order="C")
