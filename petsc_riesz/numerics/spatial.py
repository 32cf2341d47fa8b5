"""A field as a function of space, which can be seen between the points of the grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .cells import Boxes, Leaves, Points
from .grid import Array, Grid
from .jumps import Jumps
from .subdivision import Allowance, cut_boxes, divided

_ON_SEGMENT = 16  # crossings that are told apart on a segment, of which only the first and the last count


@dataclass(frozen=True, eq=False)
class SpatialField:
    """A field at one instant. Nothing communicates, but the user's function may raise on one rank alone.

    Results broadcast against the boxes, whose arrays have at least one axis. A box that no jump cuts has the
    value at its centre. Coordinates are taken as they are: none is wrapped around a periodic axis.

    Attributes:
        values: From coordinates to the values there.
        axes: Those on which it depends.
        jumps: They are false if it is sure to have none.
        grid: It sets how much effort a box is worth.
    """

    values: Callable[[Points], Array]
    axes: frozenset[int]
    jumps: Jumps
    grid: Grid

    def __call__(self, coordinates: Points) -> Array:
        return self.values(coordinates)

    def enclosure(self, boxes: Boxes) -> tuple[Array, Array] | None:
        """Bounds of the values in each box, which need not be tight or finite, if any are known."""
        return self.jumps.enclosure(boxes)

    def leaves(self, boxes: Boxes, allowance: int | None = None) -> Leaves:
        """A quadrature for the boxes that are cut.

        Each gets at most a few times `allowance` leaves. The default suits boxes that are like the grid's cells.
        """
        whole = Leaves.whole(boxes, cut_boxes(self.jumps, boxes))
        if not len(whole):
            return whole
        allowed = Allowance(allowance, allowance) if allowance else Allowance.on(self.grid, self.jumps)
        return divided(self.jumps, whole, allowed)

    def mean(self, boxes: Boxes, power: float = 1) -> Array:
        """(mean of field^power)^(1/power). Unless the power is 1, a negative value in a cut box makes it NaN."""
        boxes = boxes.seen_along(self.axes)
        centres, leaves = self(boxes.centres), self.leaves(boxes)
        if not len(leaves):
            return centres
        values = self(leaves.nodes)
        if power != 1:
            values = np.where(values < 0, np.nan, np.abs(values))
        with np.errstate(all="ignore"):
            return leaves.placed(leaves.mean(values**power) ** (1 / power), centres, boxes.shape)

    def along_centres(self, boxes: Boxes, axis: int) -> Array:
        """The harmonic mean on the line through each box's centre."""
        return self.mean(boxes.seen_along(self.axes).flattened(set(range(boxes.ndim)) - {axis}), -1)

    def conductance(self, boxes: Boxes, axis: int, centres: Array | None = None) -> Array:
        """For a flow along an axis: the harmonic mean along it, and the arithmetic mean across it.

        Jumps that are parallel to the axis part a box into columns, and each column counts by its centre line.
        A caller that has the means `along_centres` may pass them.
        """
        boxes = boxes.seen_along(self.axes)
        whole = self.along_centres(boxes, axis) if centres is None else centres
        columns = replace(self, jumps=self.jumps.parallel_to(axis)).leaves(boxes)
        if not len(columns):
            return whole
        return columns.placed(columns.mean(self.along_centres(columns.boxes, axis)), whole, boxes.shape)

    def clearances(self, segments: Boxes, axis: int) -> tuple[Array, Array]:
        """From the low and from the high end of segments along an axis, the distance to the first zero of the field.

        It is infinite if there is none. A zero at an end counts; one at a single point between the ends need not.
        """
        segments = segments.seen_along(self.axes | {axis})
        low, high = segments.low[axis], segments.high[axis]
        leaves = replace(self, jumps=self.jumps.of_support()).leaves(segments, _ON_SEGMENT)
        first, last = np.full(len(leaves.cut), np.inf), np.full(len(leaves.cut), -np.inf)
        if len(leaves):
            zeros = leaves[np.broadcast_to(self(leaves.nodes) == 0, len(leaves))]
            np.minimum.at(first, zeros.owner, zeros.low[axis])
            np.maximum.at(last, zeros.owner, zeros.high[axis])
        vanishes = self(segments.centres) == 0
        first = leaves.placed(first, np.where(vanishes, low, np.inf), segments.shape)
        last = leaves.placed(last, np.where(vanishes, high, -np.inf), segments.shape)
        for end in (segments.low, segments.high):
            vanishes = self(end) == 0
            first = np.minimum(first, np.where(vanishes, end[axis], np.inf))
            last = np.maximum(last, np.where(vanishes, end[axis], -np.inf))
        return first - low, high - last
