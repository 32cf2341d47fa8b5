"""div(velocity u) along one axis, as a difference of fluxes.

The flux is that of the fifth-order upwind formula, which lets a plume of four points keep its shape
over hundreds of spacings, where a central one would ripple. It narrows toward an edge.
"""

from __future__ import annotations

import numpy as np

from ..numerics.grid import Array
from .domain import Domain, stretch
from .local import REACH, Local

# For the face between points 0 and 1, on the points -2 to 3: the central flux, and what upwinding adds to it.
_FLUXES = {
    2: (np.array([0, -1, 7, 7, -1, 0]) / 12, np.array([0, -1, 3, -3, 1, 0]) / 12),
    3: (np.array([1, -8, 37, 37, -8, 1]) / 60, np.array([1, -5, 10, -10, 5, -1]) / 60),
}


class Drift(Local):
    def __init__(self, domain: Domain, axis: int, velocity: Array | float, monotone: bool) -> None:
        """A `monotone` flux is of first order everywhere."""
        super().__init__(domain, axis)
        h = domain.grid.spacing[axis]
        inside = np.array(True) if domain.outside is None else ~domain.outside
        live = self._widened(inside)
        speed = self._widened(np.asarray(velocity / h, float)) * live
        lives, speeds = ([values[stretch(axis, m, self._size + 1)] for m in range(6)] for values in (live, speed))
        wall = np.array(False)
        if domain.grid.ends[axis].walled:
            faces = np.arange(self._size + 1) + domain.partition.box[axis].start
            wall = (faces % domain.grid.shape[axis] == 0).reshape(-1, *[1] * axis)
        flux = [0.0, 0.0, np.maximum(speeds[2], 0) * ~wall, np.minimum(speeds[3], 0) * ~wall, 0.0, 0.0]
        for width, (central, upwind) in {} if monotone else _FLUXES.items():
            room, size = np.all(lives[3 - width : 3 + width], axis=0), np.abs(speeds[2] + speeds[3]) / 2
            flux = [np.where(room, c * v + e * size, f) for c, e, v, f in zip(central, upwind, speeds, flux)]
        flux = list(np.broadcast_arrays(0.0, *flux, 0.0))
        below, above = stretch(axis, 0, self._size), stretch(axis, 1, self._size)
        self.bands = [flux[k][above] - flux[k + 1][below] for k in range(2 * REACH + 1)]
        self.inflow = [
            (np.maximum(speeds[3], 0) * ~(lives[2] | wall))[below],
            (np.maximum(-speeds[2], 0) * ~(lives[3] | wall))[above],
        ]


def drift_symbol(speed: float, theta: Array, monotone: bool) -> np.ndarray:
    """For a constant velocity, in spacings for a unit of time, away from the edges."""
    central, upwind = (np.array([0, 0, 0.5, 0.5, 0, 0]), np.array([0, 0, 0.5, -0.5, 0, 0])) if monotone else _FLUXES[3]
    flux = np.exp(1j * np.multiply.outer(theta, np.arange(-2, 4))) @ (speed * central + abs(speed) * upwind)
    return flux * -np.expm1(-1j * theta)
