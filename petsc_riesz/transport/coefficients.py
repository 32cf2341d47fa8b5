"""A coefficient of the operator where a scheme needs it: in the cells, on the links, and on the faces."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from functools import reduce
from typing import Any

import numpy as np

from ..numerics.cells import Boxes, gauss_rule
from ..numerics.grid import Array, replaced
from ..numerics.spatial import SpatialField
from ..parallel.agree import extremes, together
from .domain import Domain, Side

_CONTINUOUS = 0.05  # of the greatest speed: by the edge, a formula that strays further has left the domain's own flow


@dataclasses.dataclass(frozen=True, eq=False)
class Coefficient:
    """Its arrays broadcast against this rank's block, and are 0 outside the domain. All methods are collective.

    Attributes:
        values: At the points; a number if it is constant.
        field: Between them, if a formula or a function gives it.
    """

    values: Any
    field: SpatialField | None = None
    _links: dict[tuple[Domain, int], list[Array]] = dataclasses.field(default_factory=dict, init=False)

    @property
    def varies(self) -> bool:
        return isinstance(self.values, np.ndarray)

    def in_cells(self, domain: Domain, power: float) -> Any:
        """The values, with a power mean in each cell that a jump cuts."""
        if self.field is None or not self.field.jumps:
            return self.values
        with together(domain.partition.comm):
            means = self.field.mean(domain.cells, power)
        return self._checked(means, domain)

    def _checked(self, diffusivities: Array, domain: Domain) -> Array:
        """The point's own value stands in for one that is not valid, as those beyond the edge need not be."""
        valid = np.isfinite(diffusivities) & (diffusivities >= 0)
        return np.where(valid if domain.live is None else valid & domain.live, diffusivities, self.values)

    def on_links(self, domain: Domain, axis: int) -> list[Array]:
        """As a diffusivity: its harmonic mean along the link below each point, and along the one above.

        A link leads to a neighbour or to an absorbing edge. At any other end there is only half of one.
        """
        if (domain, axis) not in self._links:
            self._links[domain, axis] = self._harmonic_means(domain, axis)
        return self._links[domain, axis]

    def _harmonic_means(self, domain: Domain, axis: int) -> list[Array]:
        sides = domain.sides(axis)
        halves = [self._on_half_link(domain, axis, side) for side in sides]
        links = []
        for side, own, facing in zip(sides, halves, halves[::-1]):
            theirs = domain.beside(facing, axis, side, own)
            with np.errstate(divide="ignore"):
                links.append(2 / (1 / own + 1 / theirs))
        return links

    def _on_half_link(self, domain: Domain, axis: int, side: Side) -> Array:
        """From each point to its face, or on to the edge. Unless a jump cuts that, it is the value in mid-link."""
        if self.field is None:
            return np.asarray(self.values)
        cells, step = domain.cells, side.direction * domain.grid.spacing[axis]
        start = cells.centres[axis]
        stop = start + step * side.to_edge(0.5)
        stretches = _spanning(cells, axis, np.minimum(start, stop), np.maximum(start, stop))
        within = stretches.shrunk() if self.field.jumps else stretches
        middle = np.clip(start + step * side.to_edge(1.0) / 2, within.low[axis], within.high[axis])
        stretches = Boxes(stretches.low, stretches.high, replaced(cells.centres, axis, middle))
        with together(domain.partition.comm):
            centres = self.field.along_centres(stretches, axis)
            conductances = self._checked(self.field.conductance(stretches, axis, centres), domain)
        if not self.field.jumps.parallel_to(axis):
            return conductances
        return _handed_over(conductances, self._checked(centres, domain), domain, self.field.axes - {axis})

    def on_faces(self, domain: Domain, axis: int) -> list[Array]:
        """As a velocity: its mean over the face below each point, and over the one above.

        Where it jumps on a face, that takes the value of the side from which the flow comes.
        """
        if not self.varies:
            return [np.asarray(self.values)] * 2
        sides = domain.sides(axis)
        inner = self._interpolated(domain, axis)
        if self.field is not None:
            inner = [self._sampled(self.field, domain, axis, *pair) for pair in zip(sides, inner)]
        below, above = inner
        from_below, from_above = (
            domain.beside(above, axis, sides[0], below),
            domain.beside(below, axis, sides[1], above),
        )
        return [np.maximum(from_below, 0) + np.minimum(below, 0), np.maximum(above, 0) + np.minimum(from_above, 0)]

    def _interpolated(self, domain: Domain, axis: int) -> list[Array]:
        """To the faces, along a straight line through the points."""
        sides = domain.sides(axis)
        rises = [domain.beside(self.values, axis, side, self.values) - self.values for side in sides]
        return [self.values + np.where(s.joined, own, -other) / 2 for s, own, other in zip(sides, rises, rises[::-1])]

    def _sampled(self, field: SpatialField, domain: Domain, axis: int, side: Side, interpolated: Array) -> Array:
        """Just within each cell's face on one side."""
        cells = domain.cells.shrunk() if field.jumps else domain.cells
        place = (cells.low, cells.high)[side.direction > 0][axis]
        faces = _spanning(domain.cells, axis, place, place).seen_along(field.axes)
        with together(domain.partition.comm), np.errstate(all="ignore"):
            means, leaves = _gauss_means(field, faces, axis), field.leaves(faces)
            if len(leaves):
                means = leaves.placed(leaves.mean(_gauss_means(field, leaves.boxes, axis)), means, faces.shape)
            trusted = np.isfinite(means)
        if domain.outside is not None:  # a face by the edge may reach outside, where the field's values do not count
            fastest = extremes(np.abs(self.values), domain.partition.comm)[1]
            strays = np.abs(means - interpolated) > _CONTINUOUS * fastest
            trusted = trusted & ~(domain.outside | (strays & _near_edge(domain)))
        return np.where(trusted, means, interpolated)


def _handed_over(conductances: Array, centres: Array, domain: Domain, across: Collection[int]) -> Array:
    """Collective. A better conductor that reaches into a link's cell counts for the next link, which lies within it.

    That one's points have its u. Left with a point in the poorer one, it would be a wire that multigrid cannot smooth.
    """
    ways = [(axis, side) for axis in sorted(across) for side in domain.sides(axis)]
    pulls = [np.maximum(domain.beside(centres, axis, side, centres) - centres, 0) for axis, side in ways]
    total = centres + sum(pulls)
    share = np.maximum(conductances - centres, 0) / np.where(total > 0, total, 1)
    for (axis, side), pull in zip(ways, pulls):
        opposite = domain.sides(axis)[side.direction < 0]
        conductances = conductances - share * pull + domain.beside(share * pull, axis, opposite, 0)
    return conductances.clip(0)


def _spanning(boxes: Boxes, axis: int, low: Array, high: Array) -> Boxes:
    return Boxes(replaced(boxes.low, axis, low), replaced(boxes.high, axis, high))


def _gauss_means(field: SpatialField, faces: Boxes, axis: int) -> Array:
    """With these, the flow through a cell's faces balances to about 1e-11."""
    rule = gauss_rule(field.axes - {axis}, faces.ndim)
    return reduce(np.add, (weight * field(faces.within(shares)) for shares, weight in rule))


def _near_edge(domain: Domain) -> Any:
    """Collective. The points that have a neighbour outside, along an axis or a diagonal."""
    near = domain.outside
    for axis in range(domain.grid.ndim):
        near = domain.around(near, axis, 1).any(axis=0)
    return near
