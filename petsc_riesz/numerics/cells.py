"""Boxes in space, and the leaves into which jumps divide them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .grid import Array

Points = Sequence[Array] | Array  # a coordinate for each axis, x first. They broadcast against each other
Indices = NDArray[np.intp]

# Gauss's rule of three nodes on [0, 1]: each node with its weight.
GAUSS = [(0.5 - 0.15**0.5, 5 / 18), (0.5, 8 / 18), (0.5 + 0.15**0.5, 5 / 18)]
_FACE = 1e-9  # of a box's width: a jump so near to a face lies on it
BLUR = 64 * float(np.finfo(float).eps)  # of a coordinate: how far rounding in a formula may move a jump


@dataclass(frozen=True, eq=False)
class Boxes:
    """Finite boxes, by their corners. They may have no width on some axes, as faces and segments have none."""

    low: Points
    high: Points
    points: Points | None = None  # the centres, if they are known better than the corners give them

    @classmethod
    def around(cls, centres: Points, widths: Sequence[Any]) -> Boxes:
        low = [x - width / 2 for x, width in zip(centres, widths)]
        high = [x + width / 2 for x, width in zip(centres, widths)]
        return cls(low, high, centres)

    @property
    def ndim(self) -> int:
        return len(self.low)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast(*self.low, *self.high).shape

    @property
    def centres(self) -> Points:
        if self.points is not None:
            return self.points
        return [np.add(low, high) / 2 for low, high in zip(self.low, self.high)]

    def within(self, shares: Sequence[Any] | Array) -> list[Array]:
        """In each box, the point that lies at these shares of its widths from the low corner."""
        return [low + share * (high - low) for low, high, share in zip(self.low, self.high, shares)]

    def shrunk(self) -> Boxes:
        """Without the faces, so that a jump which lies on one is left out."""
        margins = [
            np.minimum(_FACE * (high - low) + BLUR * np.abs(low + high) / 2, (high - low) / 4)
            for low, high in zip(self.low, self.high)
        ]
        return Boxes([x + gap for x, gap in zip(self.low, margins)], [x - gap for x, gap in zip(self.high, margins)])

    def flattened(self, axes: Collection[int]) -> Boxes:
        """The sections through the centres that have no width on these axes."""
        centres = self.centres
        low = [centres[axis] if axis in axes else x for axis, x in enumerate(self.low)]
        high = [centres[axis] if axis in axes else x for axis, x in enumerate(self.high)]
        return Boxes(low, high, centres)

    def seen_along(self, axes: Collection[int]) -> Boxes:
        """Fewer boxes, which broadcast against these, and are the same to whatever depends only on these axes."""
        if 0 in self.shape:
            return self
        one = (1,) * len(self.shape)
        anywhere = [np.asarray(x).ravel()[:1].reshape(one) for x in self.centres]

        def reduced(points: Points) -> list[Array]:
            return [x if axis in axes else anywhere[axis] for axis, x in enumerate(points)]

        return Boxes(reduced(self.low), reduced(self.high), reduced(self.centres))

    def slabs(self, size: int) -> Iterator[tuple[slice, Boxes]]:
        """Parts of about `size` boxes, each with its rows on the first axis of the arrays."""
        shape = self.shape
        step = max(size * shape[0] // max(math.prod(shape), 1), 1)

        def part(points: Points, rows: slice) -> list[Array]:
            return [x[rows] if np.ndim(x) == len(shape) and len(x) > 1 else x for x in points]

        for start in range(0, shape[0], step):
            rows = slice(start, start + step)
            yield rows, Boxes(part(self.low, rows), part(self.high, rows))

    def chosen(self, indices: Indices) -> Boxes:
        """The boxes at these flat indices, in a list."""
        return Boxes(picked(self.low, self.shape, indices), picked(self.high, self.shape, indices))


def gauss_rule(axes: Collection[int], ndim: int) -> Iterator[tuple[Sequence[float], float]]:
    """Along these axes of a box: each node as shares of the widths, and its weight."""
    for node in product(*[GAUSS if axis in axes else [(0.5, 1.0)] for axis in range(ndim)]):
        shares, weights = zip(*node)
        yield shares, math.prod(weights)


def picked(arrays: Sequence[NDArray] | Array, shape: tuple[int, ...], indices: Indices) -> Array:
    """A row for each of the arrays, which broadcast to `shape`, with its values at these flat indices."""
    places = np.unravel_index(indices, shape)
    return np.array([np.broadcast_to(values, shape)[places] for values in arrays], float)


@dataclass(frozen=True, eq=False)
class Leaves:
    """A quadrature for the boxes that jumps cut: smaller boxes which fill them, each standing for its centre.

    Attributes:
        cut: The flat indices of the boxes that are cut, in rising order.
        owner: For each leaf, the place of its box in `cut`.
        low, high: The corners of the leaves, indexed [axis, leaf].
        weight: Each leaf's share of its box.
    """

    cut: Indices
    owner: Indices
    low: Array
    high: Array
    weight: Array

    @classmethod
    def whole(cls, boxes: Boxes, cut: Indices) -> Leaves:
        """One leaf for each of the boxes at these flat indices."""
        chosen = boxes.chosen(cut)
        return cls(cut, np.arange(len(cut)), np.asarray(chosen.low), np.asarray(chosen.high), np.ones(len(cut)))

    @classmethod
    def joined(cls, parts: Sequence[Leaves]) -> Leaves:
        """All the leaves of several sets for the same boxes."""
        columns = zip(*[(part.owner, part.low, part.high, part.weight) for part in parts])
        return cls(parts[0].cut, *(np.concatenate(column, axis=-1) for column in columns))

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, which: Any) -> Leaves:
        return Leaves(self.cut, self.owner[which], self.low[:, which], self.high[:, which], self.weight[which])

    def kept(self, which: NDArray[np.bool_]) -> Leaves:
        """Only these leaves. A box that is left with none no longer counts as cut."""
        some = self[which]
        remaining, owner = np.unique(some.owner, return_inverse=True)
        return Leaves(self.cut[remaining], owner, some.low, some.high, some.weight)

    @property
    def boxes(self) -> Boxes:
        return Boxes(self.low, self.high)

    @property
    def nodes(self) -> Array:
        """The centres, indexed [axis, leaf]."""
        return (self.low + self.high) / 2

    def total(self, values: Any) -> Array:
        """For each cut box, the sum of the values of its leaves."""
        return np.bincount(self.owner, np.broadcast_to(values, len(self)), len(self.cut)).astype(float)

    def mean(self, values: Any) -> Array:
        """For each cut box, the weighted mean of the values of its leaves."""
        return self.total(self.weight * values) / self.total(self.weight)

    def placed(self, means: Array, others: Array, shape: tuple[int, ...]) -> Array:
        """Values for all boxes, which have this shape: `means` for those that are cut, and `others` for the rest."""
        if not len(self.cut):
            return others
        values = np.array(np.broadcast_to(others, shape), order="C")
        values.reshape(-1)[self.cut] = means
        return values

    def split(self, axis: int, parents: Indices, positions: Array) -> Leaves:
        """With the leaves at `parents` cut across an axis at these positions. Both are in rising order."""
        counts = np.bincount(parents, minlength=len(self))
        children = self[np.repeat(np.arange(len(self)), counts + 1)]
        before = children.high[axis] - children.low[axis]
        below = parents + np.arange(len(parents))
        children.high[axis, below] = children.low[axis, below + 1] = positions
        after = children.high[axis] - children.low[axis]
        children.weight[:] *= np.divide(after, before, out=np.ones(len(children)), where=before > 0)
        return children
