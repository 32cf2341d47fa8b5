"""Parts of the operator that couple a point to a few neighbours along one axis."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..numerics.bands import bridges
from ..numerics.grid import Array
from ..numerics.kernels import Kernel
from .domain import Domain, stretch

REACH = 3
_MILD = 5.0  # the ratio of two neighbours' diffusivities, up to which the schemes are stable as they are


class Local:
    """`bands[k]` multiplies u at k - REACH points further on. All methods are collective."""

    bands: list[Any]
    inflow: list[Any]  # the rate at which u comes in from outside, at the low and at the high end of a run

    def __init__(self, domain: Domain, axis: int) -> None:
        self.axis, self._neighbours = axis, domain.neighbourhood(axis, REACH)
        self._size = len(domain.partition.box[axis])
        self._period = domain.grid.shape[axis] if domain.grid.ends[axis].wraps else 2 * REACH

    def _widened(self, values: np.ndarray) -> np.ndarray:
        """With neighbours along the axis. It stays as narrow as it is across the others."""
        wide = self._neighbours(values)
        sizes = (1,) * (wide.ndim - values.ndim) + values.shape
        keep = [slice(None) if n != 1 or wide.ndim - 1 - a == self.axis else slice(1) for a, n in enumerate(sizes)]
        return wide[tuple(keep)].copy()

    @cached_property
    def _transposed(self) -> list[Array]:
        return [self._widened(band)[stretch(self.axis, k, self._size)] for k, band in enumerate(self.bands[::-1])]

    @property
    def diagonal(self) -> Any:
        return sum(band for k, band in enumerate(self.bands) if (k - REACH) % self._period == 0)

    def add(self, x: Array, y: Array, transposed: bool = False) -> None:
        wide, work = self._neighbours(x), np.empty_like(y)
        for k, band in enumerate(self._transposed if transposed else self.bands):
            y += np.multiply(band, wide[stretch(self.axis, k, self._size)], out=work)


class Bridges(Local):
    """Diffusion across a sharp step in a conservative diffusivity, just enough to make all rates there positive.

    Schemes of higher order have a negative rate at a short lag under strong skew. Scaled by the greater
    diffusivity beyond the step, that rate would outweigh all others of a point, and u would blow up there.
    """

    def __init__(self, domain: Domain, axis: int, kernel: Kernel, root: Array, weight: Array | None) -> None:
        """`root` is that of the diffusivity, and 0 outside the domain. `weight` is that of the fit."""
        super().__init__(domain, axis)
        wide = self._widened(root)
        roots = [wide[stretch(axis, k, self._size)] for k in range(2 * REACH + 1)]
        walled = domain.grid.ends[axis].walled
        springs = bridges(kernel.entries(range(-REACH, REACH + 1)), roots, _MILD)
        leaving = [spring * (there == 0) * (not walled) for spring, there in zip(springs, roots)]
        self.bands = [-spring * (there > 0) for spring, there in zip(springs, roots)]
        self.bands[REACH] = sum(leaving) - sum(self.bands)
        if weight is not None:
            wide = self._widened(weight)
            self.bands = [band * wide[stretch(axis, k, self._size)] for k, band in enumerate(self.bands)]
        self.inflow = [sum(leaving[:REACH]), sum(leaving[REACH:])]
