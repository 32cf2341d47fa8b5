"""div(velocity u), as a difference of fluxes.

The flux is that of the fifth-order upwind formula, which lets a plume of four points keep its shape
over hundreds of spacings, where a central one would ripple. It narrows toward an edge.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..numerics.grid import Array, along
from ..parallel.agree import extremes
from .domain import Domain, stretch
from .part import Part, Traits
from .stencil import Stencil
from .strands import Strand, drift_strands

REACH = 3
# For the face between points 0 and 1, on the points -2 to 3: the central flux, and what upwinding adds to it.
_FLUXES = {
    2: (np.array([0, -1, 7, 7, -1, 0]) / 12, np.array([0, -1, 3, -3, 1, 0]) / 12),
    3: (np.array([1, -8, 37, 37, -8, 1]) / 60, np.array([1, -5, 10, -10, 5, -1]) / 60),
}


class Drift(Part):
    def __init__(self, domain: Domain, velocities: Mapping[int, Any], monotone: bool) -> None:
        """`velocities` are by axis. A `monotone` flux is of first order everywhere."""
        self._domain, self._velocities, self._monotone = domain, velocities, monotone
        self.stencils = [self._stencil(axis, velocity) for axis, velocity in velocities.items()]
        walled = any(domain.grid.ends[axis].walled for axis in velocities)
        varies = any(isinstance(velocity, np.ndarray) for velocity in velocities.values())
        self.traits = Traits(False, False, False, keeps_constants=not (walled or varies), has_symbol=not walled)

    def _stencil(self, axis: int, velocity: Any) -> Stencil:
        domain, size = self._domain, len(self._domain.partition.box[axis])
        widen = domain.neighbourhood(axis, REACH)
        live = widen(np.array(True) if domain.live is None else domain.live)
        speed = widen(np.asarray(velocity / domain.grid.spacing[axis], float)) * live
        lives, speeds = ([values[stretch(axis, m, size + 1)] for m in range(6)] for values in (live, speed))
        wall = np.array(False)
        if domain.grid.ends[axis].walled:
            faces = np.arange(size + 1) + domain.partition.box[axis].start
            wall = (faces % domain.grid.shape[axis] == 0).reshape(-1, *[1] * axis)
        flux = [0.0, 0.0, np.maximum(speeds[2], 0) * ~wall, np.minimum(speeds[3], 0) * ~wall, 0.0, 0.0]
        for width, (central, upwind) in {} if self._monotone else _FLUXES.items():
            room, mean = np.all(lives[3 - width : 3 + width], axis=0), np.abs(speeds[2] + speeds[3]) / 2
            flux = [np.where(room, c * v + e * mean, f) for c, e, v, f in zip(central, upwind, speeds, flux)]
        flux = list(np.broadcast_arrays(0.0, *flux, 0.0))
        below, above = stretch(axis, 0, size), stretch(axis, 1, size)
        bands = [flux[k][above] - flux[k + 1][below] for k in range(2 * REACH + 1)]
        inflow = [
            (np.maximum(speeds[3], 0) * ~(lives[2] | wall))[below],
            (np.maximum(-speeds[2], 0) * ~(lives[3] | wall))[above],
        ]
        return Stencil(domain, axis, bands, inflow)

    def strands(self, divisor: Array | None) -> list[Strand]:
        grid, partition = self._domain.grid, self._domain.partition
        return [s for axis, v in self._velocities.items() for s in drift_strands(grid, axis, v, v, partition)]

    def symbol(self, lengths: Sequence[int], frequencies: Sequence[NDArray]) -> NDArray:
        central, upwind = _FLUXES[3]
        if self._monotone:
            central, upwind = np.array([0, 0, 0.5, 0.5, 0, 0]), np.array([0, 0, 0.5, -0.5, 0, 0])
        total: Any = 0
        for axis, velocity in self._velocities.items():
            theta, speed = 2 * np.pi * frequencies[axis] / lengths[axis], velocity / self._domain.grid.spacing[axis]
            flux = np.exp(1j * np.multiply.outer(theta, np.arange(-2, 4))) @ (speed * central + abs(speed) * upwind)
            total = total + along(flux * -np.expm1(-1j * theta), axis, len(lengths))
        return total

    def bounds(self) -> tuple[float, float]:
        comm = self._domain.partition.comm
        return 0.0, sum(2 * extremes(np.abs(stencil.diagonal), comm)[1] for stencil in self.stencils)

    def convergence(self) -> float:
        """The greatest of -div(velocity), or 0 if the flow carries everything one way to an absorbing edge."""
        domain, comm = self._domain, self._domain.partition.comm
        for axis, velocity in self._velocities.items():
            low, high = extremes(velocity, comm)
            if domain.grid.ends[axis].absorbs and (low >= 0) != (high <= 0):
                return 0.0
        divergence = sum(band for stencil in self.stencils for band in stencil.bands)
        return -extremes(divergence, comm, domain.live)[0]
