"""Exterior data on the grid's own lattice, continued a little way beyond the box."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..numerics import peaks
from ..numerics.cells import Indices, Leaves, Points, picked
from ..numerics.grid import AXIS_NAMES, Array, Box, Grid, along
from ..numerics.shells import window
from ..numerics.spatial import SpatialField
from ..numerics.subdivision import Allowance, divided, gauss_points
from ..parallel.agree import together
from ..parallel.partition import Partition
from .domain import BEYOND, Domain
from .survey import Survey


def finite(data: Any, points: Points, needed: Any = True) -> Array:
    """The data at these points where it is needed, and 0 elsewhere."""
    values = data(points) if needed is True else np.where(needed, data(points), 0.0)
    if not np.isfinite(values).all():
        *places, values = np.broadcast_arrays(*points, values)
        nearest = np.argmin(np.where(np.isfinite(values), np.inf, sum(map(np.abs, places))))
        bad = np.unravel_index(nearest, values.shape)
        place = ", ".join(f"{name} = {x[bad]:g}" for name, x in zip(AXIS_NAMES, places))
        raise InputError(f"value = {values[bad]:g} at {place}: it must be finite everywhere outside the domain")
    return values


class NearLattice:
    """Arrays broadcast against this rank's block of it. All methods are collective.

    Attributes:
        wide: The lattice, as a domain whose points are all inside.
        own: Where this rank's block of the grid lies within its block of the lattice.
        outside: Which points lie outside the domain.
    """

    def __init__(self, domain: Domain, axes: Sequence[int], margins: Sequence[int], knots: Array, local: bool) -> None:
        """It has `margins` more points past the absorbing ends, and the data fades under a window with these `knots`.

        The jumps go along these `axes`. A `local` operator sees the data on the edge alone.
        """
        self._domain, self._axes, self._knots, self._local = domain, axes, knots, local
        grid, partition = domain.grid, domain.partition
        added = [[margin * end.absorbs for end in ends] for margin, ends in zip(margins, grid.ends)]
        cuts = [
            (0, *(cut + below for cut in own[1:-1]), own[-1] + below + above)
            for own, (below, above) in zip(partition.cuts, added)
        ]
        wide = Partition(partition.comm, tuple(cuts))
        bounds = np.array(grid.bounds) + np.array(added) * np.outer(grid.spacing, (-1, 1))
        self.wide = Domain(Grid(wide.shape, bounds, grid.edges), wide)
        # Its points, numbered as the grid's are.
        self._box: Box = tuple(range(p.start - below, p.stop - below) for p, (below, _) in zip(wide.box, added))
        self.own = tuple(
            slice(own.start - points.start, own.stop - points.start) for own, points in zip(partition.box, self._box)
        )[::-1]
        self._centres = grid.coordinates(self._box)
        self.window = self._window(self._centres)
        self.outside = np.ones(wide.local_shape, bool)
        self.outside[self.own] = False if domain.outside is None else domain.outside
        self._outward = [self._direction_from_edge(axis) for axis in range(grid.ndim)]
        self._points = [x + BEYOND * h * away for x, h, away in zip(self._centres, grid.spacing, self._outward)]

    def _window(self, points: Points) -> Array:
        return reduce(np.multiply, [window(knots, x) for knots, x in zip(self._knots, points)])

    def _indices(self, axis: int) -> NDArray:
        return along(np.array(self._box[axis], int), axis, len(self._box))

    def _direction_from_edge(self, axis: int) -> Array:
        """1 or -1 at the first points past an edge along this axis, and 0 elsewhere."""
        domain, index = self._domain, self._indices(axis)
        outward = (index == domain.grid.shape[axis]) * 1.0 - (index == -1)
        if domain.outside is not None:
            below, _, above = domain.around(domain.live, axis, 1)
            outward = np.array(np.broadcast_to(outward, self.outside.shape))
            outward[self.own] = 1.0 * below - above
        return outward

    @cached_property
    def _on_edge(self) -> NDArray[np.bool_]:
        """The points outside that are next to the domain."""
        shape = self._domain.grid.shape
        within = [(self._indices(axis) >= -1) & (self._indices(axis) <= n) for axis, n in enumerate(shape)]
        beside = reduce(np.logical_or, [away != 0 for away in self._outward])
        return reduce(np.logical_and, within, beside & self.outside)

    def values(self, field: SpatialField) -> Array:
        """The data under the window, and 0 in the domain.

        A cell in which it jumps or has a peak gets its mean, and shares that with its neighbours so as to keep
        the centre of mass.
        """
        comm = self.wide.partition.comm
        with together(comm):
            values = np.ascontiguousarray(finite(field, self._points, self.outside) * self.window)
            survey = Survey(field, self._domain.grid, self._box, self._on_edge if self._local else self.outside)
            survey.look_between_points(self._axes, self.window, ~self._on_edge)
        survey.refuse_waves(comm, np.abs(values).max(initial=0))
        cut, narrow = survey.cut, survey.narrow
        counts = comm.allreduce(np.array([len(cut), len(narrow)]))
        if not counts.any():
            return values
        quadratures = []
        with together(comm):
            if len(cut):
                allowance = Allowance.shared(counts[0], field.jumps)
                leaves = divided(field.jumps, self._clipped(cut), allowance)
                quadratures.append(gauss_points(field.jumps, leaves, field.axes, allowance))
            if len(narrow):
                quadratures.append(peaks.quadrature(field, self._clipped(narrow), counts[1]))
            moments = [self._average(field, leaves, values) for leaves in quadratures]
        self._shift(values, moments)
        return values

    def _clipped(self, chosen: Indices) -> Leaves:
        """The cells at these flat indices, each as one leaf. Those next to the domain end at their points."""
        shape, halves = self.outside.shape, np.c_[list(self._domain.grid.spacing)] / 2
        outward = picked(self._outward, shape, chosen) * self._on_edge.reshape(-1)[chosen]
        centres = picked(self._centres, shape, chosen) + 2 * BEYOND * halves * outward
        below, above = (outward == 0, outward == 0) if self._local else (outward <= 0, outward >= 0)
        return Leaves(
            chosen, np.arange(len(chosen)), centres - halves * below, centres + halves * above, np.ones(len(chosen))
        )

    def _average(self, field: SpatialField, leaves: Leaves, values: Array) -> tuple[NDArray, Array]:
        """Give these cells their means outside the domain. Returns the cells and their first moments, in spacings."""
        if self._domain.inside is not None:
            leaves = leaves.kept(self._outside_at(leaves.nodes))
        nodes = leaves.nodes
        amounts = leaves.weight * finite(field, nodes) * self._window(nodes)
        values.reshape(-1)[leaves.cut] = leaves.total(amounts) / leaves.total(leaves.weight)
        spacing = np.c_[list(self._domain.grid.spacing)]
        offsets = (nodes - picked(self._centres, values.shape, leaves.cut)[:, leaves.owner]) / spacing
        return leaves.cut, np.array([leaves.total(amounts * offset) for offset in offsets])

    def _outside_at(self, points: Array) -> NDArray[np.bool_]:
        assert self._domain.inside
        low, high = np.transpose(self._domain.grid.bounds)[..., None]
        outside = ((points < low) | (points > high)).any(axis=0)
        if not outside.all():
            shape = [1] * (len(points) - 1) + [-1]
            outside[~outside] = np.ravel(self._domain.inside([x.reshape(shape) for x in points[:, ~outside]])) == 0
        return outside

    @cached_property
    def _free(self) -> list[NDArray[np.bool_]]:
        """For each axis, the points that may pass something to both sides."""
        free = self.outside & ~self._on_edge
        return [self.wide.around(free, axis, 1).all(axis=0) for axis in range(len(self._box))]

    def _shift(self, values: Array, moments: Sequence[tuple[NDArray, Array]]) -> None:
        """Each cell passes to one neighbour on each axis as much as gives the lattice the cell's first moment."""
        for axis, free in enumerate(self._free):
            moment = np.zeros(values.shape)
            for cells, found in moments:
                moment.reshape(-1)[cells] = found[axis]
            below, own, above = self.wide.around(moment * free, axis, 1)
            values += below.clip(min=0) - np.abs(own) - above.clip(max=0)
