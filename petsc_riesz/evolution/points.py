"""Places between the points of the grid: probes that read u, and releases that add to it."""

from __future__ import annotations

import math
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..numerics.ends import Ends
from ..numerics.grid import Array
from ..parallel.agree import together
from ..problems.labels import labelled
from ..transport.domain import Domain
from .equation import Equation


class Place:
    """The corners of the cell around a point, with the weights of linear interpolation."""

    def __init__(self, domain: Domain, at: ArrayLike) -> None:
        """Collective. Raises InputError unless the point lies in the domain."""
        grid, comm, box = domain.grid, domain.partition.comm, domain.partition.box
        point = _checked(domain, at)
        lines = [
            _neighbours(grid.shape[a], grid.ends[a], (x - grid.position(a, 0)) / grid.spacing[a])
            for a, x in enumerate(point)
        ]
        corners = [([index for index, _ in corner], math.prod(w for _, w in corner)) for corner in product(*lines)]
        indices, weights = (np.array(column) for column in zip(*corners))
        local = indices - [points.start for points in box]
        mine = ((local >= 0) & (local < [len(points) for points in box])).all(axis=1)
        if domain.outside is not None:
            mine[mine] = ~domain.outside[*local[mine].T[::-1]]
        live = comm.allreduce(mine.astype(int)) > 0
        self.points, self.weights = tuple(local[mine].T[::-1]), weights[mine]  # this rank's corners in the domain
        self.share = float(weights[live].sum())  # of all those
        shape = [1] * (grid.ndim - 1) + [-1]
        self.beyond = (
            [grid.position(a, index).reshape(shape) for a, index in enumerate(indices[~live].T)],
            weights[~live],
        )
        with together(comm):
            inside = domain.inside is None or np.all(domain.inside([np.reshape(x, shape) for x in point]))
        if not (inside and (self.share > 0 or domain.outside is None)):
            raise InputError(f"the point {point.tolist()} lies outside the domain")


def _checked(domain: Domain, at: Any) -> Array:
    grid = domain.grid
    try:
        point = np.array(at, float).reshape(grid.ndim)
    except (TypeError, ValueError):
        raise InputError(f"{at!r} is not a point: give a number for each of {grid.ndim} axes") from None
    if not all(low <= x <= high for x, (low, high) in zip(point, grid.bounds)):
        raise InputError(
            f"the point {point.tolist()} lies outside the domain, whose bounds are {list(map(list, grid.bounds))}"
        )
    return point


def _neighbours(n: int, ends: Ends, index: float) -> list[tuple[int, float]]:
    index = round(index) if abs(index - round(index)) < 1e-9 else index
    pair = [(math.floor(index), 1 - index % 1), (math.floor(index) + 1, index % 1)]
    if ends.absorbs:
        return pair
    return [(int(ends.nearest_points(np.array(i), n)), weight) for i, weight in pair]


class Releases:
    """Each is a source that lasts an instant, so u rises by the mass over the capacity. All methods are collective."""

    def __init__(self, equation: Equation) -> None:
        self._equation, problem = equation, equation.problem
        self._rises: dict[float, list[tuple[tuple, Array]]] = {}
        volume = math.prod(problem.grid.spacing)
        with labelled(f"{problem.name}: releases"):
            for release in problem.all_releases:
                place = Place(equation.domain, release.at)
                where = equation.names.index(release.species or equation.names[0]), *place.points
                capacity = np.broadcast_to(equation.at("capacity", release.time), equation.shape)[where]
                if not place.share:
                    raise InputError(f"the point {release.at} lies on an absorbing edge, where its mass would be lost")
                if equation.comm.allreduce(int(np.sum((capacity == 0) & (place.weights > 0)))):
                    raise InputError(f"the capacity is 0 at {release.at}, so nothing can be put there")
                rise = release.mass / (volume * place.share) * place.weights / np.where(capacity > 0, capacity, 1)
                self._rises.setdefault(float(release.time), []).append((where, rise))

    def __contains__(self, time: float) -> bool:
        return time in self._rises

    def add(self, time: float, u: Array) -> None:
        for where, rise in self._rises.get(time, ()):
            np.add.at(u, where, rise)
