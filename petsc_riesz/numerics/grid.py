"""A uniform grid on a box."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from .ends import ABSORBING_ENDS, Ends

Array = NDArray[np.float64]
Box = tuple[range, ...]  # a block of points: the indices on each axis, x first
Edges = str | Sequence[str | Sequence[str]]
AXIS_NAMES = "xyz"


@dataclass(frozen=True, init=False)
class Grid:
    """Evenly spaced points in a box with 1 to 3 axes.

    Vectors hold the points with x fastest, so the NumPy view of a vector is indexed [z, y, x].

    Args:
        shape: The number of points on each axis, x first.
        bounds: (low, high) for each axis; by default the unit box.
        edges: For all axes or for each: "absorbing", "periodic", "reflecting" or "open", or a pair (low, high) of
            those. The nearest point lies a spacing h from an absorbing end, and h/2 from any other. So between
            absorbing ends h = length/(n + 1), and without one the points are the centres of n cells.
    """

    shape: tuple[int, ...]
    bounds: tuple[tuple[float, float], ...]
    edges: tuple[str | tuple[str, str], ...]

    def __init__(self, shape: int | Sequence[int], bounds: ArrayLike | None = None, edges: Edges = "absorbing") -> None:
        sizes = np.ravel(np.asarray(shape, dtype=object)).tolist()
        if not 1 <= len(sizes) <= 3:
            raise InputError(f"shape {shape} has {len(sizes)} axes: a grid has 1, 2 or 3")
        for name, n in zip(AXIS_NAMES, sizes):
            if not isinstance(n, Integral) or n < 1:
                raise InputError(f"size {n!r} on axis {name}: it must be a whole number, at least 1")
        object.__setattr__(self, "shape", tuple(map(int, sizes)))
        object.__setattr__(self, "bounds", _intervals(bounds, len(sizes)))
        ends = map(Ends.named, _by_axis(edges, len(sizes)))
        object.__setattr__(self, "edges", tuple(pair.name for pair in ends))

    @cached_property
    def ends(self) -> tuple[Ends, ...]:
        """The low and the high end of each axis."""
        return tuple(map(Ends.named, self.edges))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def closed(self) -> bool:
        """Whether nothing can pass its ends."""
        return all(ends.closed for ends in self.ends)

    @property
    def absorbs(self) -> bool:
        """Whether any of its ends does."""
        return any(ends.absorbs for ends in self.ends)

    @property
    def absorbing(self) -> bool:
        """Whether all its ends absorb."""
        return set(self.ends) == {ABSORBING_ENDS}

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        """The distance between points on each axis."""
        return tuple((high - low) / ends.cells(n) for n, (low, high), ends in zip(self.shape, self.bounds, self.ends))

    def position(self, axis: int, index: ArrayLike) -> Array:
        """The coordinate at an index, which need not be whole, nor lie within the grid."""
        return self.bounds[axis][0] + self.spacing[axis] * np.add(index, self.ends[axis].low.margin)

    def axes(self, box: Box | None = None) -> tuple[Array, ...]:
        """The points of each axis, or those in `box`."""
        return tuple(
            as_typed(self.position(axis, np.arange(points.start, points.stop)), max(map(abs, self.bounds[axis])), h)
            for axis, (points, h) in enumerate(zip(box or map(range, self.shape), self.spacing))
        )

    def coordinates(self, box: Box | None = None) -> tuple[Array, ...]:
        """(x, y, z), each shaped to broadcast against an array indexed [z, y, x]."""
        return np.meshgrid(*self.axes(box)[::-1], indexing="ij", sparse=True)[::-1]

    def __str__(self) -> str:
        return " x ".join(map(str, self.shape))


def along(values: NDArray, axis: int, ndim: int) -> NDArray:
    """Values for the points of one axis, shaped to broadcast against an array indexed [z, y, x]."""
    return values.reshape([-1 if other == axis else 1 for other in range(ndim)][::-1])


def stretch(axis: int, start: int, count: int) -> tuple:
    """An index for so many points along one axis of an array [z, y, x]."""
    return (..., slice(start, start + count), *[slice(None)] * axis)


def replaced(items: Any, axis: int, item: Any) -> tuple:
    """Of one item for each axis, x first: the same with another for this axis."""
    return *items[:axis], item, *items[axis + 1 :]


def as_lines(block: NDArray, axis: int) -> NDArray:
    """An array [z, y, x] as one indexed [outer, along an axis, inner]."""
    place = block.ndim - 1 - axis
    return block.reshape(math.prod(block.shape[:place]), block.shape[place], math.prod(block.shape[place + 1 :]))


def along_lines(matrix: Array, lines: Array, out: Array) -> Array:
    """A matrix times such lines, in as few and as large matrix products as can be."""
    if lines.shape[2] == 1:
        np.matmul(lines[:, :, 0], matrix.T, out=out[:, :, 0])
    else:
        np.matmul(matrix, lines, out=out)
    return out


def lifted(line: Array, shape: Sequence[int], axis: int) -> Array:
    """From a matrix along one axis of a grid of this shape, to that on all its points."""
    lines = math.prod(shape[axis + 1 :]), shape[axis], math.prod(shape[:axis])
    matrix = np.zeros(lines * 2)
    np.einsum("ojioki->ojki", matrix)[...] = line[:, :, None]
    return matrix.reshape(math.prod(shape), -1)


def at_lags(wide: NDArray, axis: int, depth: int) -> NDArray:
    """From a field with `depth` more points at each end of an axis, a view of it at each lag: [lag, z, y, x]."""
    shape = list(wide.shape)
    shape[-1 - axis] = max(shape[-1 - axis] - 2 * depth, 0)
    return as_strided(wide, (2 * depth + 1, *shape), (wide.strides[-1 - axis], *wide.strides), writeable=False)


def points_where(mask: NDArray[np.bool_]) -> tuple[NDArray, ...]:
    """As np.nonzero, which is many times slower on more than one axis."""
    return np.unravel_index(np.flatnonzero(mask), mask.shape) if mask.size else np.nonzero(mask)


def per_axis(name: str, values: Any, ndim: int) -> tuple[Any, ...]:
    """One value for each axis, from a list of them or from one for all."""
    listed = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.shape in ((1,), (ndim,)))
    items = tuple(values) if listed else (values,)
    if len(items) not in (1, ndim):
        raise InputError(f"{name} has {len(items)} values, but the grid has {ndim} axes")
    return items * (ndim // len(items))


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


def axes_of_edges(edges: Edges, expected: int) -> int:
    """How many axes the edges speak of. Two names are the ends of one axis only if one is `expected`."""
    if not isinstance(edges, list | tuple):
        return 1
    return len(edges) // 2 if _is_flat(edges, expected) or len(edges) > len(AXIS_NAMES) else len(edges)


def _is_flat(edges: Edges, ndim: int) -> bool:
    """As bounds may be, the ends may be listed flat: the low and the high one of each axis in turn."""
    return isinstance(edges, list | tuple) and len(edges) == 2 * ndim and all(isinstance(name, str) for name in edges)


def _by_axis(edges: Edges, ndim: int) -> tuple[Any, ...]:
    if _is_flat(edges, ndim):
        return tuple(zip(edges[::2], edges[1::2]))
    return per_axis("edges", edges, ndim)


def _intervals(bounds: ArrayLike | None, ndim: int) -> tuple[tuple[float, float], ...]:
    try:
        pairs = np.array([(0, 1)] * ndim if bounds is None else bounds, dtype=float).reshape(ndim, 2)
    except (TypeError, ValueError):
        raise InputError(f"bounds {bounds!r}: give one (low, high) pair for each of {ndim} axes") from None
    for name, (low, high) in zip(AXIS_NAMES, pairs):
        if not -math.inf < low < high < math.inf:
            raise InputError(f"bounds ({low:g}, {high:g}) on axis {name}: they must be finite, low < high")
    return tuple((low, high) for low, high in pairs.tolist())
