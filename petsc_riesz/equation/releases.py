"""Releases: amounts that are put in at a place, at an instant."""

from __future__ import annotations

import math
from bisect import bisect_right

import numpy as np

from ..errors import InputError
from ..numerics.grid import Array
from ..problems.labels import labelled
from .equation import Equation
from .places import Place


class Releases:
    """Each is a source that lasts an instant, so u rises by the mass over the capacity. All methods are collective."""

    def __init__(self, equation: Equation) -> None:
        self._equation, problem = equation, equation.problem
        self._rises: dict[float, list[tuple[tuple, Array]]] = {}
        volume = math.prod(equation.domain.grid.spacing)
        with labelled(f"{problem.name}: releases"):
            for release in problem.all_releases:
                species = equation.names.index(release.species or equation.names[0])
                place = Place(equation.fields[species].transport(release.time), release.at, adjoint=True)
                where: tuple = species, *place.points
                capacity = np.broadcast_to(equation.at("capacity", release.time), equation.shape)[where]
                if not place.share:
                    raise InputError(f"the point {release.at} lies on an absorbing edge, where its mass would be lost")
                if equation.comm.allreduce(int(np.sum((capacity == 0) & (place.weights > 0)))):
                    raise InputError(f"the capacity is 0 at {release.at}, so nothing can be put there")
                rise = release.mass / volume * place.weights / np.where(capacity > 0, capacity, 1)
                self._rises.setdefault(float(release.time), []).append((where, rise))
        self._times = sorted(self._rises)

    def between(self, after: float, until: float) -> list[float]:
        """The times of those in this span. It is no single time, since times that differ by rounding are merged."""
        return self._times[bisect_right(self._times, after) : bisect_right(self._times, until)]

    def add(self, after: float, until: float, u: Array) -> None:
        for time in self.between(after, until):
            for where, rise in self._rises[time]:
                np.add.at(u, where, rise)
