"""What data outside the domain adds to the source inside it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..numerics.cells import Points
from ..numerics.grid import Array, replaced
from ..numerics.spatial import SpatialField
from ..parallel.agree import together
from .assembly import Transport
from .domain import BEYOND, Domain
from .near_lattice import finite
from .part import EdgeData
from .surroundings import Surroundings
from .terms import AnyKernel, severed_rates

_SLOPE = 0.4  # of a spacing: the slope of the data at an edge is taken from so far outside it


class Exterior:
    """Planned for a domain and its kernels, so that data which changes in time costs only products."""

    def __init__(self, domain: Domain) -> None:
        """Collective."""
        self.domain = domain
        self.distances = [domain.distances(axis) for axis in range(domain.grid.ndim)]
        self._surroundings: dict[tuple, Surroundings] = {}

    def surroundings(self, axis: int | None, kernel: AnyKernel) -> Surroundings:
        """Collective."""
        if (axis, kernel) not in self._surroundings:
            self._surroundings[axis, kernel] = Surroundings(self.domain, axis, kernel)
        return self._surroundings[axis, kernel]

    def load(self, transport: Transport, data: SpatialField) -> Array:
        """Collective. For an operator on the same domain. The result is 0 outside it."""
        outside, zeros = _Outside(self, data), np.zeros(self.domain.partition.local_shape)
        total = sum((part.load(outside) for part in transport.parts), zeros)
        return total if self.domain.outside is None else np.where(self.domain.outside, 0, total)


class _Outside:
    """The data at one time, as the parts of an operator ask for it."""

    def __init__(self, exterior: Exterior, data: SpatialField) -> None:
        """Collective."""
        self._exterior, self._data = exterior, data
        self.edges: Sequence[Sequence[EdgeData]] = [
            [_limit(exterior.domain, data, axis, side, distance) for side, distance in zip((-1, 1), pair)]
            for axis, pair in enumerate(exterior.distances)
        ]

    def distances(self, axis: int) -> tuple[Array, Array]:
        return self._exterior.distances[axis]

    def arrivals(self, axis: int | None, kernel: AnyKernel) -> Array:
        """Behind a thin wall, the data's straight continuation stands in for the next point."""
        total = self._exterior.surroundings(axis, kernel).arrivals(self._data)
        for own, rates in severed_rates(self._exterior.domain, axis, kernel).items():
            total = total + sum(rate * (edge.continued - edge.slope) for rate, edge in zip(rates, self.edges[own]))
        return total


def _limit(domain: Domain, data: SpatialField, axis: int, side: int, distance: Array) -> EdgeData:
    """Collective. On one side, to which these are the points' distances."""
    grid, points = domain.grid, list(domain.grid.coordinates(domain.partition.box))
    found: Any = distance < math.inf
    reach = np.where(found, distance, 0)
    edge = domain.indices(axis) + side * reach
    if domain.outside is None:  # then it is the same all along a line
        edge, found = (
            np.full((1,) * grid.ndim, -1.0 if side < 0 else grid.shape[axis]),
            grid.ends[axis][side > 0].absorbs,
        )

    def past_edge(offset: float) -> Points:
        x = grid.position(axis, edge + side * offset)
        return replaced(points, axis, grid.ends[axis].represented(x, grid.bounds[axis]))

    with together(domain.partition.comm):
        value = finite(data, past_edge(BEYOND), found)
        # Past a thin wall it may have no value.
        slope = np.nan_to_num(value - data(past_edge(BEYOND + _SLOPE)), posinf=0, neginf=0) / _SLOPE
    return EdgeData(value, value + reach * slope, slope)
