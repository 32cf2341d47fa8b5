"""Stencils: couplings of each point to a few neighbours along one axis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..loops.pointwise import add_bands
from ..numerics.grid import Array
from .domain import Domain


class Stencil:
    """`bands[k]` multiplies u at k - reach points further on. All methods are collective."""

    def __init__(self, domain: Domain, axis: int, bands: Sequence[Any], inflow: Sequence[Any] = (0.0, 0.0)) -> None:
        """`inflow` has the rates at which the exterior data comes in, from the edge below a point and from above."""
        self.axis, self.bands, self.inflow = axis, _stacked(bands, domain.grid.ndim), inflow
        self._domain, self._reach = domain, len(bands) // 2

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

    def add(self, x: Array, y: Array, transposed: bool = False) -> None:
        """y += its product with x."""
        bands = self.transposed.bands if transposed else self.bands
        neighbours, shape = self._domain.neighbours(self.axis, self._reach), self._domain.partition.local_shape
        wide = np.ascontiguousarray(neighbours.widened(x.reshape(shape)))
        lacking = (None,) * (3 - len(shape))  # the axes of the kernel that the grid does not have
        if y.size:
            add_bands(
                bands[:, *lacking], wide[lacking], self.axis, neighbours.before - self._reach, y.reshape(shape)[lacking]
            )


def _stacked(bands: Sequence[Any], ndim: int) -> Array:
    """Indexed [band, z, y, x], and no wider than the widest."""
    return np.array(np.broadcast_arrays(*bands, np.zeros([1] * ndim))[:-1], float, order="C")
