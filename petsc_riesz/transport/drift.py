"""div(velocity u) along one axis, as a difference of fluxes.

The flux is that of the fifth-order upwind formula, which lets a plume of four points keep its shape
over hundreds of spacings, where a central one would ripple. It narrows toward an edge.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..numerics.grid import Array
from .domain import Domain, stretch

_REACH = 3
# For the face between points 0 and 1, on the points -2 to 3: the central flux, and what upwinding adds to it.
_FLUXES = {
    2: (np.array([0, -1, 7, 7, -1, 0]) / 12, np.array([0, -1, 3, -3, 1, 0]) / 12),
    3: (np.array([1, -8, 37, 37, -8, 1]) / 60, np.array([1, -5, 10, -10, 5, -1]) / 60),
}


class Drift:
    """`bands[k]` multiplies u at k - 3 points further on. All methods are collective."""

    def __init__(self, domain: Domain, axis: int, velocity: Array | float, monotone: bool) -> None:
        """A `monotone` flux is of first order everywhere."""
        self.axis, self._neighbours = axis, domain.neighbourhood(axis, _REACH)
        self._size, h = len(domain.partition.box[axis]), domain.grid.spacing[axis]
        self._period = domain.grid.shape[axis] if domain.grid.edges[axis] == "periodic" else 2 * _REACH
        inside = np.array(True) if domain.outside is None else ~domain.outside
        live = self._widened(inside)
        speed = self._widened(np.asarray(velocity / h, float)) * live
        lives, speeds = ([values[stretch(axis, m, self._size + 1)] for m in range(6)] for values in (live, speed))
        wall = np.array(False)
        if domain.grid.edges[axis] == "reflecting":
            faces = np.arange(self._size + 1) + domain.partition.box[axis].start
            wall = (faces % domain.grid.shape[axis] == 0).reshape(-1, *[1] * axis)
        flux = [0.0, 0.0, np.maximum(speeds[2], 0) * ~wall, np.minimum(speeds[3], 0) * ~wall, 0.0, 0.0]
        for width, (central, upwind) in {} if monotone else _FLUXES.items():
            room, size = np.all(lives[3 - width : 3 + width], axis=0), np.abs(speeds[2] + speeds[3]) / 2
            flux = [np.where(room, c * v + e * size, f) for c, e, v, f in zip(central, upwind, speeds, flux)]
        flux = np.broadcast_arrays(0.0, *flux, 0.0)
        below, above = stretch(axis, 0, self._size), stretch(axis, 1, self._size)
        self.bands = [flux[k][above] - flux[k + 1][below] for k in range(2 * _REACH + 1)]
        self.inflow = [  # the rate at which u flows in from outside, at the low and at the high end of a run
            (np.maximum(speeds[3], 0) * ~(lives[2] | wall))[below],
            (np.maximum(-speeds[2], 0) * ~(lives[3] | wall))[above],
        ]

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
    def diagonal(self) -> Array:
        return sum(band for k, band in enumerate(self.bands) if (k - _REACH) % self._period == 0)

    def add(self, x: Array, y: Array, transposed: bool = False) -> None:
        wide, work = self._neighbours(x), np.empty_like(y)
        for k, band in enumerate(self._transposed if transposed else self.bands):
            y += np.multiply(band, wide[stretch(self.axis, k, self._size)], out=work)


def drift_symbol(speed: float, theta: Array, monotone: bool) -> np.ndarray:
    """For a constant velocity, in spacings for a unit of time, away from the edges."""
    central, upwind = (np.array([0, 0, 0.5, 0.5, 0, 0]), np.array([0, 0, 0.5, -0.5, 0, 0])) if monotone else _FLUXES[3]
    flux = np.exp(1j * np.multiply.outer(theta, np.arange(-2, 4))) @ (speed * central + abs(speed) * upwind)
    return flux * -np.expm1(-1j * theta)
