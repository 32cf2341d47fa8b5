"""div(velocity u), as a part of the operator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..numerics.grid import Array, along
from ..parallel.agree import extremes
from .coefficients import Coefficient
from .domain import Domain, Side
from .face_fluxes import FIFTH_ORDER, drift_stencil, point_weights
from .part import Part, Traits
from .strands import Strand, drift_strands

_FIRST_ORDER = np.array([0, 0, -0.5, 0, 0])  # the upwind point's value, in the form of FIFTH_ORDER
_BALANCED = 1e-10  # of the greatest speed: a flow whose faces balance as well as this has no divergence


class Drift(Part):
    """Along all axes, since only their sum can be free of divergence."""

    def __init__(
        self, domain: Domain, velocities: Mapping[int, Coefficient], diffusion: Sequence[Part], monotone: bool
    ) -> None:
        """`velocities` are by axis. The parts of the `diffusion` say how much of it the fluxes can count on."""
        self.domain, self._monotone, self._comm = domain, monotone, domain.partition.comm
        self._velocities = {axis: velocity.on_faces(domain, axis) for axis, velocity in velocities.items()}
        self.stencils = []
        for axis, faces in self._velocities.items():
            rates = [sum(part.rate(axis, side) for part in diffusion) for side in domain.sides(axis)]
            speeds = [velocity / domain.grid.spacing[axis] for velocity in faces]
            self.stencils.append(drift_stencil(domain, axis, speeds, rates, monotone))
        least, greatest = self._divergence = self._divergence_range()
        self.traits = Traits(
            symmetric=False,
            balanced=False,
            mild=False,
            keeps_constants=max(-least, greatest) <= _BALANCED * self.bounds()[1],
            keeps_mass=not self._passes_open_end(),
            has_symbol=all(domain.grid.ends[axis].wraps for axis in velocities),
        )

    def _divergence_range(self) -> tuple[float, float]:
        row_sums = sum(stencil.bands.sum(axis=0) - sum(stencil.inflow) for stencil in self.stencils)
        return extremes(row_sums, self._comm, self.domain.live)

    def _passes_open_end(self) -> bool:
        pairs = [pair for axis, faces in self._velocities.items() for pair in zip(self.domain.sides(axis), faces)]
        return self._comm.allreduce(any(np.any(side.open * velocity) for side, velocity in pairs), MPI.LOR)

    def rate(self, axis: int, side: Side) -> Any:
        return 0.0

    def velocity(self, axis: int, side: Side) -> Any:
        return self._velocities[axis][side.direction > 0] if axis in self._velocities else 0.0

    def strands(self, divisor: Array | None) -> list[Strand]:
        grid, partition = self.domain.grid, self.domain.partition
        return [
            strand
            for axis, (below, above) in self._velocities.items()
            for strand in drift_strands(grid, axis, below, above, partition)
        ]

    def symbol(self, lengths: Sequence[int], frequencies: Sequence[NDArray]) -> NDArray:
        upwind = _FIRST_ORDER if self._monotone else FIFTH_ORDER
        total: Any = 0
        for axis, (velocity, _) in self._velocities.items():
            theta, speed = 2 * np.pi * frequencies[axis] / lengths[axis], velocity / self.domain.grid.spacing[axis]
            weights = point_weights(speed, abs(speed) * (upwind if speed > 0 else upwind[::-1]))
            flux = np.exp(1j * np.multiply.outer(theta, np.arange(-2, 4))) @ weights
            total = total + along(flux * -np.expm1(-1j * theta), axis, len(lengths))
        return total

    def bounds(self) -> tuple[float, float]:
        speeds = [
            extremes(np.maximum(np.abs(below), np.abs(above)), self._comm)[1] / self.domain.grid.spacing[axis]
            for axis, (below, above) in self._velocities.items()
        ]
        return 0.0, 2 * sum(speeds)

    def convergence(self) -> float:
        """The greatest of -div(velocity), or 0 if the flow carries everything one way and out at the end."""
        for axis, (below, above) in self._velocities.items():
            low, high = extremes([extremes(below, self._comm), extremes(above, self._comm)], self._comm)
            upstream, downstream = self.domain.grid.ends[axis][:: 1 if low >= 0 else -1]
            if (low >= 0) != (high <= 0) and (downstream.absorbs or downstream.repeats) and not upstream.repeats:
                return 0.0
        return -self._divergence[0]
