"""Stencils: couplings of each point to a few neighbours along one axis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..numerics.grid import Array
from .domain import Domain, at_lags


class Stencil:
    """`bands[k]` multiplies u at k - reach points further on. All methods are collective."""

    def __init__(self, domain: Domain, axis: int, bands: Sequence[Any], inflow: Sequence[Any] = (0.0, 0.0)) -> None:
        """`inflow` has the rates at which the exterior data comes in, from the edge below a point and from above."""
        self.axis, self.bands, self.inflow = axis, bands, inflow
        self._domain, self._reach = domain, len(bands) // 2

    @cached_property
    def _transposed(self) -> list[Array]:
        return [self._domain.around(band, self.axis, self._reach)[k] for k, band in enumerate(self.bands[::-1])]

    @property
    def diagonal(self) -> Any:
        """On a short periodic axis a point may be its own neighbour."""
        grid = self._domain.grid
        period = grid.shape[self.axis] if grid.ends[self.axis].wraps else len(self.bands)
        return sum(band for k, band in enumerate(self.bands) if (k - self._reach) % period == 0)

    def add(self, x: Array, y: Array, transposed: bool = False) -> None:
        """y += its product with x."""
        partners = at_lags(self._domain.neighbourhood(self.axis, self._reach)(x), self.axis, self._reach)
        work = np.empty_like(y)
        for band, values in zip(self._transposed if transposed else self.bands, partners):
            y += np.multiply(band, values, out=work)
