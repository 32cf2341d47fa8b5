"""Rules that integrate data against a smooth function, which is known at the Gauss nodes of equal panels.

All are on the unit interval. They form a ladder, from a few Gauss points for data that is smooth to ever finer
lattices for data that is not.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .grid import Array

NODES = 8  # in a panel
# The points of a rule and of its two rivals. A single sample needs none: it serves only data that is known to be flat.
_GAUSS_COUNTS = ((1,), (4, 3, 5), (8, 7, 9), (16, 13, 17))
FIRST_LATTICE = len(_GAUSS_COUNTS)  # its rung on the ladder
_FEWEST_CELLS = 4  # in a panel. A window rises over two panels, so these integrate it to 1e-7
# A wave that one lattice takes for a constant must not deceive the next, or a rival. So no ratio is simple.
_GROWTH, _RIVALS = 2.09, (0.77, 1.19)


@cache
def gauss(count: int) -> tuple[Array, Array]:
    """Nodes and weights."""
    nodes, weights = leggauss(count)
    return (nodes + 1) / 2, weights / 2


def cardinal(count: int, x: Array) -> Array:
    """The polynomials that are 1 at one of so many Gauss nodes and 0 at the others: [x, node]."""
    nodes, weights = gauss(count)
    coefficients = (2 * np.arange(count) + 1)[:, None] * legvander(2 * nodes - 1, count - 1).T * weights
    return legvander(2 * x - 1, count - 1) @ coefficients


def panel_nodes(panels: int) -> tuple[Array, Array]:
    """Nodes and weights."""
    nodes, weights = gauss(NODES)
    return (np.arange(panels)[:, None] + nodes).ravel() / panels, np.tile(weights, panels) / panels


@dataclass(frozen=True)
class Polynomial:
    """Takes the data to be the polynomial through its values at so many Gauss points."""

    panels: int
    count: int

    @property
    def points(self) -> Array:
        return gauss(self.count)[0]

    @cached_property
    def weights(self) -> Array:
        """What the data at each point weighs at each of the panels' nodes: [node, point]."""
        nodes, weights = panel_nodes(self.panels)
        return weights[:, None] * cardinal(self.count, nodes)


@dataclass(frozen=True)
class Lattice:
    """The midpoint rule."""

    panels: int
    count: int

    @property
    def points(self) -> Array:
        return (np.arange(self.count) + 0.5) / self.count

    def shares(self, x: Array) -> tuple[NDArray, Array]:
        """For a sample at each x: the first node of its panel, and what it weighs at that panel's nodes."""
        panel = (x * self.panels).astype(int).clip(0, self.panels - 1)
        return NODES * panel, cardinal(NODES, x * self.panels - panel) / self.count

    @cached_property
    def _weights(self) -> csr_array:
        first, shares = self.shares(self.points)
        columns, starts = first[:, None] + np.arange(NODES), NODES * np.arange(self.count + 1)
        return csr_array((shares.ravel(), columns.ravel(), starts), (self.count, self.panels * NODES))

    def deposit(self, values: Array) -> Array:
        """From values at the points, along the last axis, to what they weigh at the panels' nodes."""
        return (values.reshape(-1, self.count) @ self._weights).reshape(*values.shape[:-1], self.panels * NODES)


Rule = Polynomial | Lattice


def rule(panels: int, rung: int, rival: int = 0) -> Rule:
    """That of a rung of the ladder, or its first or second `rival`, whose difference from it estimates its error."""
    if rung < FIRST_LATTICE:
        return Polynomial(panels, _GAUSS_COUNTS[rung][rival])
    count = int(counts(np.array(panels), np.array(rung)))
    if not rival:
        return Lattice(panels, count)
    others = itertools.count(round(_RIVALS[rival - 1] * count))
    return Lattice(panels, next(other for other in others if math.gcd(other, count) == 1))


def counts(panels: NDArray, rungs: NDArray) -> NDArray:
    """The number of points of each of many rules."""
    polynomial = np.take([own for own, *_ in _GAUSS_COUNTS], rungs, mode="clip")
    lattice = np.rint(panels * _FEWEST_CELLS * _GROWTH ** (rungs - FIRST_LATTICE))
    return np.where(rungs < FIRST_LATTICE, polynomial, lattice)
