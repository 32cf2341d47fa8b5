"""A few numbers for each recorded step: the total, the least and the greatest u, and u at the probes."""

from __future__ import annotations

import math
from array import array

import numpy as np
from numpy.typing import ArrayLike

from ..equation.equation import Equation
from ..equation.fields import Fields
from ..equation.places import Place
from ..numerics.grid import Array
from ..parallel.agree import together
from ..problems.labels import labelled
from ..problems.names import COLUMNS


class Series:
    """Every rank has all rows. With several species, the columns but t are called SPECIES.COLUMN."""

    def __init__(self, equation: Equation) -> None:
        """Collective."""
        self._equation = equation
        self._inside = None if equation.outside is None else np.flatnonzero(~equation.outside)
        self._places: list[list[Place]] = []  # by probe and species
        for name, at in equation.problem.probes.items():
            with labelled(f"{equation.problem.name}: probes: {name}"):
                self._places.append([_probe(fields, at) for fields in equation.fields])
        stems = [f"{name}." for name in equation.names] if len(equation.names) > 1 else [""]
        self.names = ["t", *(stem + column for stem in stems for column in (*COLUMNS[1:], *equation.problem.probes))]
        self.numbers = array("d")  # row after row

    def add(self, time: float, u: Array) -> None:
        """Collective. The row takes the place of any from this time on."""
        equation, width = self._equation, len(self.names)
        while self.numbers and self.numbers[-width] >= time:
            del self.numbers[-width:]
        inside = u.reshape(len(u), -1)
        if self._inside is not None:
            inside = inside.take(self._inside, axis=1)
        mine: list = [inside.sum(axis=1), inside.min(axis=1, initial=math.inf), inside.max(axis=1, initial=-math.inf)]
        mine += [[own[place.points] @ place.weights for own, place in zip(u, places)] for places in self._places]
        row = np.array(mine)
        if equation.comm.size > 1:
            parts = np.array(equation.comm.allgather(row))
            row = parts.sum(axis=0)
            row[1], row[2] = parts[:, 1].min(axis=0), parts[:, 2].max(axis=0)
        row[0] *= math.prod(equation.domain.grid.spacing)
        for species, fields in enumerate(equation.fields):
            if "exterior" in fields:
                with together(equation.comm):
                    for number, (points, weights) in enumerate(places[species].beyond for places in self._places):
                        row[3 + number, species] += np.sum(
                            fields.samplers["exterior"].elsewhere(points, time) * weights
                        )
        self.numbers.extend([time, *row.T.ravel()])

    def columns(self) -> dict[str, Array]:
        return dict(zip(self.names, np.array(self.numbers).reshape(-1, len(self.names)).T))


def _probe(fields: Fields, at: ArrayLike) -> Place:
    """Collective. u has a slope at a wall if something enters there, or a drift or a skew leads there."""
    return Place(fields.transport(0.0), at, sloped=bool(fields.fluxes) or fields.stiffness.one_sided)
