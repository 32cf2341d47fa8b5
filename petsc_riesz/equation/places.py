"""A place between the points of the grid, as a weighted sum of points and of places on the edge."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike

from ..errors import InputError
from ..numerics.cells import Boxes
from ..numerics.edge_fit import NEAREST
from ..numerics.grid import Array, replaced
from ..parallel.agree import together
from ..transport.assembly import Transport
from ..transport.domain import BEYOND, Domain

_REACH = 8.0  # spacings: from further away, an edge bends u too little to matter beside the scheme's own error
_WEIGHTED = 2.5  # spacings: further from an edge, the weights of the fit are within a percent of 1
_ON_POINT = 1e-9  # of a spacing: a place so near to a point or an edge lies on it

Index = tuple[float, ...]  # of a place, x first. It need not be whole


class _Node(NamedTuple):
    index: Any
    weight: float
    on_edge: bool


class Place:
    """It interpolates along one axis after the other, between points or from a point to the edge.

    Near an absorbing edge, that is linearly in the power of the distance which u itself follows.

    Attributes:
        points, weights: This rank's points in the sum, as an index of its block, and their weights.
        share: The weight of all ranks' points.
        beyond: The coordinates of the places outside the domain, and their weights.
    """

    def __init__(self, transport: Transport, at: ArrayLike, adjoint: bool = False, sloped: bool = False) -> None:
        """Collective. Raises InputError unless the place lies in the domain.

        The `adjoint` weights are those with which an amount put in at the place has its true effect. Unless u may be
        `sloped` at the walls, it is level from the last point to a wall.
        """
        self._transport, self._adjoint, self._sloped = transport, adjoint, sloped
        self._domain = domain = transport.domain
        grid, point = domain.grid, _checked(domain, at)
        index = tuple((x - grid.position(axis, 0)) / grid.spacing[axis] for axis, x in enumerate(point))
        nodes = [node for node in self._nodes(index, grid.ndim - 1) if node.weight]
        live = [node for node in nodes if not (node.on_edge or self._is_outside(node.index))]
        if domain.inside is None and domain.outside is not None and not live:
            raise InputError(f"the point {point.tolist()} lies outside the domain")
        own = [node for node in live if self._local(node.index) is not None]
        self.points = tuple(np.array([self._local(node.index) for node in own], int).reshape(-1, grid.ndim).T)
        self.weights, self.share = np.array([node.weight for node in own]), sum(node.weight for node in live)
        others = [node for node in nodes if node not in live]
        coordinates = [
            grid.position(axis, np.array([node.index[axis] for node in others])) for axis in range(grid.ndim)
        ]
        self.beyond = coordinates, np.array([node.weight for node in others])

    def _local(self, index: Index) -> tuple[int, ...] | None:
        """Where a point stands in this rank's block, if it does."""
        pairs = list(zip(map(int, index), self._domain.partition.box))
        return tuple(i - points.start for i, points in pairs[::-1]) if all(i in points for i, points in pairs) else None

    def _greatest(self, values: Any, corners: Sequence[Index]) -> float:
        """Collective. Of a field at these points, and at least 0."""
        whole = np.broadcast_to(values, self._domain.partition.local_shape)
        own = [whole[local] for local in map(self._local, corners) if local is not None]
        return self._domain.partition.comm.allreduce(float(max(own, default=0)), MPI.MAX)

    def _corners(self, index: Index) -> list[Index]:
        """The points about a place."""
        grid = self._domain.grid
        pairs = [np.array([math.floor(i + _ON_POINT), math.ceil(i - _ON_POINT)]) for i in index]
        return list(
            product(*(set(ends.nearest_points(pair, n)) for ends, pair, n in zip(grid.ends, pairs, grid.shape)))
        )

    def _is_outside(self, index: Index) -> bool:
        """Collective. Whether all the points about a place are."""
        return self._domain.live is not None and not self._greatest(self._domain.live, self._corners(index))

    def _nodes(self, index: Index, axis: int) -> Iterator[_Node]:
        """Collective. For a place that lies on the grid along the later axes."""
        if axis < 0:
            yield _Node(index, 1.0, False)
            return
        for place, weight, on_edge in self._along(index, axis):
            moved = replaced(index, axis, place)
            for node in [_Node(moved, 1.0, True)] if on_edge else self._nodes(moved, axis - 1):
                yield node._replace(weight=weight * node.weight)

    def _along(self, index: Index, axis: int) -> list[_Node]:
        """Collective. The two nodes between which the place lies along an axis, each by its index on that axis."""
        grid = self._domain.grid
        n, ends, here = grid.shape[axis], grid.ends[axis], index[axis]
        here = round(here) if abs(here - round(here)) < _ON_POINT else here
        edges = [here + direction * self._gap(index, axis, direction) for direction in (-1, 1)]
        low, high = self._bracket(here, axis, edges)
        on_edge = low <= edges[0] + _ON_POINT, high >= edges[1] - _ON_POINT
        low, high = max(low, edges[0]), min(high, edges[1])
        side = int(edges[1] - here < here - edges[0])  # that of the nearer edge
        share = (here - low) / (high - low) if high > low else 0.0
        factors = [1.0, 1.0]
        if math.isfinite(edges[side]) and high > low:
            profile = self._transport.edge_profile(axis, 2 * side - 1, self._adjoint)
            distances = np.abs(np.array([low, high, here]) - edges[side])
            steepness = self._steepness(index, axis, side) if on_edge[side] else 0.0
            at_low, at_high, at_place = _flattened(distances, steepness) ** profile.exponent * (distances > 0)
            if at_high != at_low:  # under full skew below order 1, u does not fall toward one of the edges
                share = float((at_place - at_low) / (at_high - at_low))
            if self._adjoint and profile.fit:  # the adjoint solution has the weights that u is multiplied by
                weights = 1 + profile.fit.fit(np.maximum(distances[:2], NEAREST))[0]
                factors = np.where(distances[:2] < _WEIGHTED, 1 / weights, 1).tolist()
        places = ends.nearest_points(np.array([low, high]), n).tolist()
        return [
            _Node(edges[k] + (2 * k - 1) * BEYOND if on_edge[k] else places[k], weight * factors[k], on_edge[k])
            for k, weight in enumerate((1 - share, share))
        ]

    def _bracket(self, here: float, axis: int, edges: Sequence[float]) -> tuple[float, float]:
        """The indices of the points below and above the place."""
        n, ends, low = self._domain.grid.shape[axis], self._domain.grid.ends[axis], math.floor(here)
        if low >= edges[1] - _ON_POINT:  # the place lies on the edge above
            low -= 1
        if self._sloped and n > 1:
            low = min(max(low, 0 if ends.low.mirrors else -1), n - 2 if ends.high.mirrors else n - 1)
        high = low + 1
        if not self._adjoint:
            return low, high
        # A point that is very near an edge only follows its neighbours, so whatever is put there would be lost.
        if high - edges[0] < NEAREST:
            high += 1
        if edges[1] - low < NEAREST:
            low -= 1
        return low - (low - edges[0] < NEAREST), high + (edges[1] - high < NEAREST)

    def _gap(self, index: Index, axis: int, direction: int) -> float:
        """Collective. From the place to the edge on one side, in spacings; infinite if that is out of reach."""
        domain, here = self._domain, index[axis]
        ends = domain.grid.ends[axis]
        gap = float(ends.distances(np.array(here), domain.grid.shape[axis])[direction > 0])
        if domain.inside is not None:
            with together(domain.partition.comm):
                gap = min(gap, _clearance(domain, index, axis, direction))
        elif domain.outside is not None:  # the edge lies on the first point outside
            point = math.floor(here + _ON_POINT) + (direction > 0)
            gap = min(gap, abs(point - here)) if self._is_outside(replaced(index, axis, point)) else gap
        return max(gap, 0.0) if gap <= _REACH else math.inf

    def _steepness(self, index: Index, axis: int, side: int) -> float:
        """Collective. The cell's Péclet number, if the drift presses u, or the adjoint solution, against the edge."""
        transport, own = self._transport, self._domain.sides(axis)[side]
        outward = own.direction * transport.velocity(axis, own) / self._domain.grid.spacing[axis]
        pressing = np.maximum(-outward if self._adjoint else outward, 0)
        with np.errstate(all="ignore"):
            number = np.where(pressing > 0, pressing / np.abs(transport.rate(axis, own)), 0)
        return self._greatest(number, self._corners(index))


def _flattened(distances: Array, steepness: float) -> Array:
    """The shape of a layer that drift and diffusion make, which without drift is the distance itself."""
    return -np.expm1(-np.minimum(steepness, 1 / _ON_POINT) * distances) if steepness else distances


def _clearance(domain: Domain, index: Index, axis: int, direction: int) -> float:
    """To the first place at which `inside` is 0, in spacings. On a periodic axis it may lie past the end."""
    assert domain.inside
    grid = domain.grid
    point = [np.full(2, grid.position(other, i)) for other, i in enumerate(index)]
    (low, high), h, wraps = grid.bounds[axis], grid.spacing[axis], grid.ends[axis].wraps
    starts = point[axis] - direction * np.array([0, (high - low) * wraps])
    spans = np.sort([starts, starts + direction * _REACH * h], axis=0).clip(low, high)
    segments = Boxes(*(replaced(point, axis, end) for end in spans))
    found = np.broadcast_to(domain.inside.clearances(segments, axis)[direction < 0], 2)
    return float(np.min(found + np.abs(spans[int(direction < 0)] - starts)) / h)


def _checked(domain: Domain, at: Any) -> Array:
    """Collective."""
    grid = domain.grid
    try:
        point = np.array(at, float).reshape(grid.ndim)
    except (TypeError, ValueError):
        raise InputError(f"{at!r} is not a point: give a number for each of {grid.ndim} axes") from None
    if not all(low <= x <= high for x, (low, high) in zip(point, grid.bounds)):
        raise InputError(
            f"the point {point.tolist()} lies outside the domain, whose bounds are {list(map(list, grid.bounds))}"
        )
    with together(domain.partition.comm):
        if domain.inside is not None and not np.all(domain.inside(point[:, None])):
            raise InputError(f"the point {point.tolist()} lies outside the domain")
    return point
