"""Interpolation that follows the resistance of the links, for a diffusivity in layers.

A smooth error is level where K is large, and falls where K is small. A straight line across a barrier would miss that.
So a point between two coarse ones takes their values as a divider of resistances would (Alcouffe, Brandt, Dendy and
Painter, SIAM J. Sci. Stat. Comput. 2, 1981). The axes are halved one after the other, and on each the points of odd
index stay.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..loops.transfers import add_taps
from ..numerics.ends import Ends
from ..numerics.grid import Array, Box, along, as_lines, replaced
from ..parallel.agree import extremes
from ..parallel.events import event
from ..parallel.neighbours import Neighbours
from ..parallel.partition import Partition
from ..parallel.window import Window, same_points
from ..transport.strands import Strand
from .transfer import Interpolation, Transfer

_LEAST = 1e-30  # of the greatest K: that of a link which conducts nothing, so that its resistance is finite


class _Taps:
    """For each of a rank's points on one level, a few points along an axis of the other. All is collective."""

    def __init__(self, source: Partition, target: Partition, axis: int, wraps: bool, down: bool) -> None:
        self._source, self._target, self._axis, self._wraps, self._down = source, target, axis, wraps, down
        self.unwrapped = self._indices(target.box[axis])  # [tap, point]
        self._window, self._places = None, self._within(self.unwrapped)
        if source.comm.size > 1:
            self._window = Window(source, self._wanted, target)
            self._places = self.unwrapped - self.unwrapped.min(initial=source.shape[axis] + 1)

    def _indices(self, points: range) -> NDArray:
        own = np.arange(points.start, points.stop)
        return 2 * own + np.arange(-1, 3)[:, None] if self._down else ((own - 1) >> 1) + np.arange(2)[:, None]

    def _within(self, indices: NDArray) -> NDArray:
        n = self._source.shape[self._axis]
        return indices % n if self._wraps else indices.clip(0, n - 1)

    def _wanted(self, box: Box) -> list[NDArray]:
        wanted = same_points(box)
        wanted[self._axis] = self._within(np.unique(self._indices(box[self._axis])))
        return wanted

    def _lines(self, values: Array) -> Array:
        block = values.reshape(self._source.local_shape) if self._window is None else self._window.gather(values)
        return as_lines(block, self._axis)

    def values(self, field: Array) -> Array:
        """A field of the source at each tap: [tap, z, y, x]."""
        lines = self._lines(np.ascontiguousarray(field))
        shape = len(self._places), *self._target.local_shape
        return np.array([lines[:, places] for places in self._places]).reshape(shape) if lines.size else np.zeros(shape)

    def add(self, weights: Array, values: Array, out: Array) -> None:
        """out += the sum of the values at the taps, with weights [tap, z, y, x]."""
        lines, target = self._lines(values), as_lines(out.reshape(self._target.local_shape), self._axis)
        if target.size:
            add_taps(weights.reshape(len(weights), *target.shape), self._places, lines, target)


class _Divider:
    """Between two levels that differ along one axis. All methods are collective."""

    def __init__(self, fine: Partition, coarse: Partition, axis: int, ends: Sequence[Ends], links: Sequence[Array]):
        """`links` has K below each fine point along the axis, and above it."""
        self._fine, self._coarse, self._axis, self._ends = fine, coarse, axis, ends
        n, (low, high), wraps = fine.shape[axis], ends[axis], ends[axis].wraps
        self._ratio = ends[axis].cells(n) / ends[axis].cells(coarse.shape[axis])
        self._up, self._down = _Taps(coarse, fine, axis, wraps, False), _Taps(fine, coarse, axis, wraps, True)
        index = along(same_points(fine.box)[axis], axis, len(ends))
        below, above = self._resistances(links)
        upper = np.where(index % 2, 0, below / (below + above))
        lower = 1 - upper
        first, last = index == 0, (index == n - 1) & (n % 2 == 1)
        if not wraps:
            upper, lower = np.where(last, 0, upper), np.where(first, 0, lower)
        if not low.absorbs and (n % 2 or not wraps):  # the first point then follows the second alone
            upper, lower = np.where(first, 1, upper), np.where(first, 0, lower)
        if not (high.absorbs or wraps):
            lower = np.where(last, 1, lower)
        self._weights = np.array([lower, upper])
        self._restriction = np.concatenate([self._down.values(upper)[:2], self._down.values(lower)[2:]]) * self._exists

    @property
    def _exists(self) -> NDArray:
        """Whether each tap of the restriction is a point of the fine level."""
        taps, n = self._down.unwrapped, self._fine.shape[self._axis]
        exists = ((taps >= 0) & (taps < n)) | self._ends[self._axis].wraps
        return np.array([along(row, self._axis, len(self._ends)) for row in exists])

    def _resistances(self, links: Sequence[Array]) -> list[Array]:
        least = _LEAST * extremes(links[0] + links[1], self._fine.comm)[1] or 1.0
        return [1 / np.maximum(link, least) for link in links]

    def restrict(self, values: Array, out: Array, unit: float | None = None) -> None:
        out[:] = 0
        self._down.add(self._restriction, values, out)

    def interpolate(self, values: Array, out: Array, unit: float | None = None) -> None:
        self._up.add(self._weights, values, out)

    def _summed(self, values: Array) -> Array:
        self.restrict(np.ascontiguousarray(values), total := np.empty(self._coarse.sizes[0]))
        return total.reshape(self._coarse.local_shape)

    def averaged(self, values: Array) -> Array:
        return self._summed(values) / self._summed(np.ones(values.shape))

    def averaged_links(self, axis: int, links: Sequence[Array]) -> list[Array]:
        """Those along the halved axis are in series, and those along another are side by side."""
        if axis != self._axis:
            return self._agreed(axis, [self._summed(link) / self._ratio for link in links])
        below, above = (self._down.values(values) * self._exists for values in self._resistances(links))
        return self._agreed(axis, [self._ratio / (below[1] + below[2]), self._ratio / (above[2] + above[3])])

    def _agreed(self, axis: int, links: Sequence[Array]) -> list[Array]:
        """With one value for each link: the mean of those that its two points have for it."""
        neighbours = Neighbours(self._coarse, axis, 1, self._ends[axis].wraps)
        theirs = neighbours.at_lags(links[1])[0], neighbours.at_lags(links[0])[2]
        return [np.where(other > 0, (own + other) / 2, own) for own, other in zip(links, theirs)]


class ResistiveTransfer(Interpolation):
    """A `_Divider` for each halved axis that has links, and a straight line for each other.

    Attributes:
        strands: Those of the coarse level.
    """

    def __init__(
        self,
        fine: Partition,
        coarse: Partition,
        ends: Sequence[Ends],
        exponents: Sequence[float],
        strands: Sequence[Strand],
    ) -> None:
        self._stages: list[_Divider | Transfer] = []
        self._between: list[Array] = []  # a vector on the fine side of each stage
        self.strands = strands
        halved = [axis for axis, (n, m) in enumerate(zip(fine.shape, coarse.shape)) if m < n]
        for axis in halved[::-1]:
            cuts = replaced(fine.cuts, axis, coarse.cuts[axis])
            following = coarse if axis == halved[0] else Partition(fine.comm, cuts)
            links = next((strand.links for strand in self.strands if strand.axis == axis and strand.links), None)
            stage = (
                _Divider(fine, following, axis, ends, links) if links else Transfer(fine, following, ends, exponents)
            )
            self.strands = [strand.coarsened(stage) for strand in self.strands]
            self._stages.append(stage)
            self._between.append(np.empty(fine.sizes[0]))
            fine = following

    def set_damping(self, damping: NDArray) -> None:
        self._damping = damping

    def restrict(self, values: Array, out: Array, unit: float | None = None) -> None:
        with event("Transfer"):
            np.multiply(self._damping, values, out=self._between[0])
            for stage, source, target in zip(self._stages, self._between, [*self._between[1:], out]):
                stage.restrict(source, target)

    def interpolate(self, values: Array, out: Array, unit: float | None = None) -> None:
        with event("Transfer"):
            for stage, target in zip(self._stages[::-1], self._between[::-1]):
                target[:] = 0
                stage.interpolate(values, target)
                values = target
            values *= self._damping
            out += values
