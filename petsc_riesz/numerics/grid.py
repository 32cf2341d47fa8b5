"""A uniform grid on a box."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError

Array = NDArray[np.float64]
Box = tuple[range, ...]  # a block of points: the indices on each axis, x first
AXIS_NAMES = "xyz"


@dataclass(frozen=True, init=False)
class Grid:
    """The interior points of a box with 1 to 3 axes; by default the unit box.

    `shape` and `bounds` list x first. Vectors hold the points with x fastest, so the NumPy view
    of a vector is indexed [z, y, x].
    """

    shape: tuple[int, ...]
    bounds: tuple[tuple[float, float], ...]

    def __init__(self, shape: int | Sequence[int], bounds: ArrayLike | None = None) -> None:
        sizes = np.ravel(np.asarray(shape, dtype=object)).tolist()
        if not 1 <= len(sizes) <= 3:
            raise InputError(f"shape {shape} has {len(sizes)} axes: a grid has 1, 2 or 3")
        for name, n in zip(AXIS_NAMES, sizes):
            if not isinstance(n, Integral) or n < 1:
                raise InputError(f"size {n!r} on axis {name}: it must be a whole number, at least 1")
        object.__setattr__(self, "shape", tuple(map(int, sizes)))
        object.__setattr__(self, "bounds", _intervals(bounds, len(sizes)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def spacing(self) -> tuple[float, ...]:
        """h = length / (n + 1) on each axis."""
        return tuple((high - low) / (n + 1) for n, (low, high) in zip(self.shape, self.bounds))

    def axes(self, box: Box | None = None) -> tuple[Array, ...]:
        """The points of each axis, or those in `box`."""
        return tuple(
            as_typed(low + h * np.arange(points.start + 1, points.stop + 1), max(abs(low), abs(high)), h)
            for points, (low, high), h in zip(box or map(range, self.shape), self.bounds, self.spacing)
        )

    def coordinates(self, box: Box | None = None) -> tuple[Array, ...]:
        """(x, y, z), each shaped to broadcast against an array indexed [z, y, x]."""
        return np.meshgrid(*self.axes(box)[::-1], indexing="ij", sparse=True)[::-1]

    def __str__(self) -> str:
        return " x ".join(map(str, self.shape))


def as_typed(values: ArrayLike, size: float, spacing: float = math.inf) -> Array:
    """Values that rounding at this `size` has moved off a short decimal, moved back: 3 * 0.1 becomes 0.3.

    So a user's function can compare them with such a decimal. None moves by a share of the `spacing`.
    """
    values, digits = np.asarray(values, float), 11 - math.floor(math.log10(size or 1))
    if abs(digits) > 22:  # the power of ten would itself be rounded
        return values
    decimals = np.round(values, digits) + 0.0
    return np.where(np.abs(decimals - values) <= min(4 * math.ulp(size), 1e-6 * spacing), decimals, values)


def separable(factors: Sequence[Array]) -> Array:
    """The flat field f(x) g(y) h(z), from its factor on each axis, x first."""
    return reduce(np.multiply.outer, factors[::-1]).ravel()


def _intervals(bounds: ArrayLike | None, ndim: int) -> tuple[tuple[float, float], ...]:
    try:
        pairs = np.array([(0, 1)] * ndim if bounds is None else bounds, dtype=float).reshape(ndim, 2)
    except (TypeError, ValueError):
        raise InputError(f"bounds {bounds!r}: give one (low, high) pair for each of {ndim} axes") from None
    for name, (low, high) in zip(AXIS_NAMES, pairs):
        if not -math.inf < low < high < math.inf:
            raise InputError(f"bounds ({low:g}, {high:g}) on axis {name}: they must be finite, low < high")
    return tuple((low, high) for low, high in pairs.tolist())
