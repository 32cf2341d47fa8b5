"""What must be known of a field's jumps, in order to divide boxes at them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cells import Boxes
from .grid import Array

AxisBits = NDArray[np.uint8]  # a set of axes for each box, with 2^axis for each member

FLAT = 1e-3  # the `spread` within which normals count as one direction: a circle's, over 1/22 of its radius


class Normals(NamedTuple):
    """Of the jumps in each of a list of boxes, with the box scaled to a unit cube."""

    moments: Array  # the sum over the jumps of the mean of n nᵀ, indexed [axis, axis, box]
    bend: Array  # the greatest `spread` of a single jump


def spread(moments: Array) -> Array:
    """About twice the variance of the normals' angles, whatever their signs; 1 if they are not known."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(1 - np.square(moments / np.trace(moments)).sum(axis=(0, 1)), nan=1.0)


class Jumps:
    """The surfaces on which a field jumps. This class has none, and its subclasses know how to find theirs."""

    detail = 2**13  # the most pieces of a box that are worth having: with so many, a ball has its volume to 1e-3

    def __bool__(self) -> bool:
        """Whether there may be any."""
        return False

    def cutting(self, boxes: Boxes) -> AxisBits:
        """For each box, the axes on which the jumps in it depend. The result broadcasts against the boxes."""
        return np.zeros((), np.uint8)

    def normals(self, boxes: Boxes) -> Normals:
        return Normals(np.zeros((boxes.ndim, boxes.ndim, *boxes.shape)), np.zeros(boxes.shape))

    def separately(self) -> Sequence[Jumps]:
        """Sets that hold them all, and perhaps more, and that are each cheaper to follow."""
        return [self]

    def planes(self, axis: int) -> Sequence[Jumps]:
        """Those of them that are known to depend on this axis alone."""
        return ()

    def parallel_to(self, axis: int) -> Jumps:
        """Those of them that do not depend on this axis."""
        return self

    def of_support(self) -> Jumps:
        """The surfaces that part the places where the field is 0 from the others."""
        return self

    def enclosure(self, boxes: Boxes) -> tuple[Array, Array] | None:
        """Bounds of the field's values in each box, if any are known."""
        return None


@dataclass(frozen=True, eq=False)
class JointJumps(Jumps):
    """Those of several fields, for a quadrature that suits their product. The first sets the `detail`."""

    members: Sequence[Jumps]

    @property
    def detail(self) -> int:  # type: ignore[override]
        return self.members[0].detail

    def __bool__(self) -> bool:
        return any(self.members)

    def cutting(self, boxes: Boxes) -> AxisBits:
        return reduce(np.bitwise_or, [member.cutting(boxes) for member in self.members])

    def normals(self, boxes: Boxes) -> Normals:
        moments, bends = zip(*[member.normals(boxes) for member in self.members])
        return Normals(np.sum(moments, axis=0), np.max(bends, axis=0))

    def separately(self) -> Sequence[Jumps]:
        return [part for member in self.members for part in member.separately()]

    def planes(self, axis: int) -> Sequence[Jumps]:
        return [plane for member in self.members for plane in member.planes(axis)]
