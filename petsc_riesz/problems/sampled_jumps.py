"""The jumps of a function that cannot be read as a formula, found from its values. A thin feature can be missed."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..numerics.cells import Boxes, Points, picked
from ..numerics.grid import Array
from ..numerics.jumps import AxisBits, Jumps, Normals

_PARTS = 4  # into which samples divide a diagonal of a box
_SUDDEN = 0.25  # a part is suspect if its change departs from the usual one by this share of the mean change
_ROUNDS = 5  # of dividing a suspect part again. A jump keeps its size, where a bend falls to a quarter or less
_KEPT = 0.5  # of its size
_NOISE = 1e-6  # of the values: a smaller jump may be rounding, even that of single precision


@dataclass(frozen=True, eq=False)
class SampledJumps(Jumps):
    values: Callable[[Points], Array]
    axes: frozenset[int]

    detail = 32  # no normals tell when a jump is flat, so every box that is cut takes them all

    def __bool__(self) -> bool:
        return bool(self.axes)

    def cutting(self, boxes: Boxes) -> AxisBits:
        shape, boxes = boxes.shape, _as_users_expect(boxes)
        wide = [axis for axis in sorted(self.axes) if np.any(boxes.high[axis] > boxes.low[axis])]
        boxes = boxes.flattened(set(range(boxes.ndim)) - set(wide))
        cut = np.zeros(boxes.shape, bool)
        for turns in product((False, True), repeat=len(wide) - 1) if wide else ():
            start, stop = list(boxes.low), list(boxes.high)
            for axis, turned in zip(wide[1:], turns):
                if turned:
                    start[axis], stop[axis] = stop[axis], start[axis]
            cut.reshape(-1)[self._jumping(Boxes(start, stop))] = True
        return cut.reshape(shape) * np.uint8(sum(1 << axis for axis in wide))

    def normals(self, boxes: Boxes) -> Normals:
        """From the values at the corners."""
        cut = self.cutting(boxes.shrunk()) > 0
        normal = np.zeros((boxes.ndim, *boxes.shape))
        for corner in product((0, 1), repeat=boxes.ndim) if cut.any() else ():
            values = np.nan_to_num(self.values(boxes.shrunk().within(corner)), posinf=0, neginf=0)
            normal += np.subtract(corner, 0.5)[:, None] * values * cut
        normal /= np.maximum(np.linalg.norm(normal, axis=0), np.finfo(float).tiny)
        return Normals(normal[:, None] * normal, cut.astype(float))

    def parallel_to(self, axis: int) -> Jumps:
        """They cannot be told from the others, so all count that cut the section through a box's centre."""
        return replace(self, axes=self.axes - {axis})

    def of_support(self) -> Jumps:
        return replace(self, values=lambda points: 1.0 * (self.values(points) != 0))

    @np.errstate(all="ignore")
    def _jumping(self, diagonals: Boxes) -> np.ndarray:
        """The flat indices of the boxes in which the function jumps between the corners `low` and `high`."""
        suspects, size = np.arange(np.prod(diagonals.shape)), np.zeros(())
        for _ in range(_ROUNDS + 1):
            shape, ndim = diagonals.shape, diagonals.ndim
            samples = [self.values(diagonals.within([share] * ndim)) for share in np.linspace(0, 1, _PARTS + 1)]
            values = np.array([np.broadcast_to(some, shape).ravel() for some in samples])
            changes = np.diff(values, axis=0)
            usual = (changes.sum(axis=0) - changes.max(axis=0) - changes.min(axis=0)) / (_PARTS - 2)
            departures = np.abs(changes - usual)
            least = np.maximum(_SUDDEN * np.abs(changes).mean(axis=0), _NOISE * np.abs(values).max(axis=0))
            kept = np.flatnonzero(departures.max(axis=0) > np.maximum(least, _KEPT * size))
            suspects, size, part = suspects[kept], departures[:, kept].max(axis=0), departures[:, kept].argmax(axis=0)
            if not len(kept):
                break
            chosen = Boxes(picked(diagonals.low, shape, kept), picked(diagonals.high, shape, kept))
            diagonals = Boxes(*(chosen.within([(part + end) / _PARTS] * ndim) for end in (0, 1)))
        return suspects


def _as_users_expect(boxes: Boxes) -> Boxes:
    """The same boxes, with coordinates that lie as the grid's do, or else in a flat list."""
    shapes = [np.shape(x) for x in boxes.low]
    like_grid = all(len(shape) == boxes.ndim and math.prod(shape) == shape[-1 - a] for a, shape in enumerate(shapes))
    return boxes if like_grid else boxes.chosen(np.arange(math.prod(boxes.shape)))
