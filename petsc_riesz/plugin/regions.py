"""The regions into which an operator's own entries divide the grid."""

from __future__ import annotations

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..numerics.grid import AXIS_NAMES, Array, along, stretch
from ..parallel.agree import on_any_rank
from ..transport.domain import Domain
from .conditioning import ROUNDOFF
from .operator import Operator

Points = NDArray[np.bool_]

_NOISE = 32 * ROUNDOFF  # an entry of this share of the diagonal is the rounding of a product
_COLOURS = 3  # so that the two neighbours of a point differ from it, and from each other


class Regions:
    """Points are in one region if a chain of neighbours with an entry between them joins them. All is collective.

    The entries come from products, so that this holds for any scheme. A jump of long range counts as an entry
    to the neighbour, which can join regions that are apart, but never parts one.
    """

    def __init__(self, operator: Operator) -> None:
        from scipy.sparse import coo_array, csgraph  # which are slow to import

        self._operator, self._domain = operator, operator.transport.domain
        self._shape, ndim = operator.partition.local_shape, self._domain.grid.ndim
        self._noise = _NOISE * np.abs(operator.diagonal).reshape(self._shape)
        self._links = [self._links_along(axis) for axis in range(ndim)]
        numbers, pairs = np.arange(self._noise.size).reshape(self._shape), []
        for axis, (_, to_next) in enumerate(self._links):
            count = max(self._shape[-1 - axis] - 1, 0)
            linked = to_next[stretch(axis, 0, count)]
            pairs.append([numbers[stretch(axis, start, count)][linked] for start in (0, 1)])
        first, second = np.hstack(pairs)
        graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(numbers.size,) * 2)
        self._labels = csgraph.connected_components(graph, directed=False)[1].reshape(self._shape)

    def leaks(self) -> Points:
        """The points at which u leaves the domain."""
        sums = self._applied(np.ones(()), transposed=self._operator.transport.traits.keeps_mass)
        return np.abs(sums) > self._noise

    def joined_to(self, points: Points) -> Points:
        """These points, and all in their regions."""
        while True:
            joined = np.isin(self._labels, self._labels[points])
            points = joined.copy()
            for axis, links in enumerate(self._links):
                for linked, neighbour in zip(links, self._neighbours(joined, axis)):
                    points |= linked & neighbour
            if not on_any_rank(points != joined, self._domain.partition.comm):
                return joined

    def _applied(self, values: NDArray, transposed: bool = False) -> Array:
        x = np.ascontiguousarray(np.broadcast_to(values, self._shape), float).ravel()
        self._operator.apply(x, y := np.empty_like(x), transposed)
        return y.reshape(self._shape)

    def _neighbours(self, points: Points, axis: int) -> list[Points]:
        """Whether the previous point along the axis is one of these, and whether the next is."""
        return list(self._domain.around(points, axis, 1)[::2])

    def _links_along(self, axis: int) -> list[Points]:
        """Whether each point is linked to the previous one, and whether to the next."""
        grid, own = self._domain.grid, self._domain.partition.box[axis]
        index = np.arange(grid.shape[axis])
        whole = len(index) - len(index) % _COLOURS  # the points after these, where an axis may wrap, get new colours
        colours = np.where(index < whole, index % _COLOURS, _COLOURS + index - whole)
        feels_previous, feels_next = np.zeros((2, *self._shape), bool)
        for colour in np.unique(colours):
            chosen = along(colours[own.start : own.stop] == colour, axis, grid.ndim)
            feels = (np.abs(self._applied(chosen)) > self._noise) & ~chosen
            previous_chosen, next_chosen = self._neighbours(chosen, axis)
            feels_previous |= feels & previous_chosen
            feels_next |= feels & next_chosen
        felt_by_previous, felt_by_next = (
            self._neighbours(feels_next, axis)[0],
            self._neighbours(feels_previous, axis)[1],
        )
        return [feels_previous | felt_by_previous, feels_next | felt_by_next]


def first_of(points: Points, domain: Domain) -> int | None:
    """Collective. The number of the first of these points in the grid's natural order, if there is any."""
    size = domain.grid.size
    own = int(np.min(domain.partition.numbers().ravel()[points.ravel()], initial=size))
    first = domain.partition.comm.allreduce(own, MPI.MIN)
    return first if first < size else None


def whereabouts(points: Points, domain: Domain) -> str | None:
    """Collective. The place of the first of these points and how many follow, for a message; None if there is none."""
    if (first := first_of(points, domain)) is None:
        return None
    grid, others = domain.grid, domain.partition.comm.allreduce(int(points.sum())) - 1
    indices = np.unravel_index(first, grid.shape, order="F")
    place = ", ".join(f"{AXIS_NAMES[axis]} = {grid.position(axis, index):g}" for axis, index in enumerate(indices))
    return f"at {place}" + f" and {others} more point{'s' * (others > 1)}" * (others > 0)
