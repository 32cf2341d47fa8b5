"""What data outside the domain adds to the source inside it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..numerics.grid import Array
from ..parallel.agree import together
from .assembly import Transport
from .domain import Domain
from .process import Process, times
from .surroundings import BEYOND, Data, Surroundings, sampled

_SLOPE = 0.4  # of a spacing: the slope of the data at an edge is taken from so far outside it


class Exterior:
    """Planned for a domain and its kernels, so that data which changes in time costs only products."""

    def __init__(self, transport: Transport) -> None:
        """Collective."""
        domain = transport.domain
        self._distances = [domain.distances(axis) for axis in range(domain.grid.ndim)]
        self._surroundings: dict[tuple, Surroundings] = {}

    def load(self, transport: Transport, data: Data) -> Array:
        """Collective. For an operator on the same domain. The result is 0 outside it."""
        domain, total = transport.domain, np.zeros(transport.partition.local_shape)
        limits = [
            [_limit(domain, data, axis, side, d) for side, d in zip((-1, 1), pair)]
            for axis, pair in enumerate(self._distances)
        ]
        for process in transport.processes:
            for kernel, share in process.mixture:
                if (process.axis, kernel) not in self._surroundings:
                    self._surroundings[process.axis, kernel] = Surroundings(process, kernel)
                total += times(self._surroundings[process.axis, kernel].arrivals(data), process.diffusivity, share)
            if process.fitted:
                total += self._from_fit(process, limits)
        for part in transport.local:
            total += sum(rate * value for rate, (value, _) in zip(part.inflow, limits[part.axis]))
        return total if domain.outside is None else np.where(domain.outside, 0, total)

    def _from_fit(self, process: Process, limits: list[list[tuple[Array, Array]]]) -> Array:
        """The fit applies to u less the data, continued inward from each edge along a straight line."""
        distances = [self._distances[axis] for axis in process.axes]
        lines = [line for axis in process.axes for _, line in limits[axis]]
        shares = process.shares(distances)
        nearness = [distance**-8.0 for pair in distances for distance in pair]
        nearest = sum(near * line for near, line in zip(nearness, lines)) / np.maximum(sum(nearness), 1e-300)
        gain = sum(share.gain * (line - nearest) for share, line in zip(shares, lines)) + process.edge_gain * nearest
        return (
            process.unfitted(sum((share.excess * line for share, line in zip(shares, lines)), np.zeros(())))
            + process.diffusivity * gain
        )


def _limit(domain: Domain, data: Data, axis: int, side: int, distance: Array) -> tuple[Array, Array]:
    """Collective. For each point: the datum at the edge on one side, and its straight continuation to the point."""
    grid, points = domain.grid, list(domain.grid.coordinates(domain.partition.box))
    found: Any = distance < math.inf
    reach = np.where(found, distance, 0)
    edge = domain.indices(axis) + side * reach
    if domain.outside is None:  # then it is the same all along a line
        edge, found = (
            np.full((1,) * grid.ndim, -1.0 if side < 0 else grid.shape[axis]),
            grid.ends[axis][side > 0].absorbs,
        )

    def past_edge(offset: float) -> list[Array]:
        x = grid.position(axis, edge + side * offset)
        return [
            *points[:axis],
            grid.ends[axis].represented(x, grid.bounds[axis]),
            *points[axis + 1 :],
        ]

    value = sampled(domain, data, past_edge(BEYOND), found)
    with together(domain.partition.comm):  # past a thin wall it may have no value
        slope = np.nan_to_num(value - data(past_edge(BEYOND + _SLOPE)), posinf=0, neginf=0) / _SLOPE
    return value, value + reach * slope
