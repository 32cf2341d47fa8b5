"""The ends of an axis: where its points lie, and what becomes of a jump that passes an end."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, suggestion
from .embedding import Embedding


@dataclass(frozen=True)
class End:
    """A kind of end. Exactly one of its flags is set."""

    name: str
    margin: float  # from the end to the nearest point, in spacings
    absorbs: bool = False  # a jump past it leaves, and u beyond it is the exterior data
    wraps: bool = False  # a jump past it comes in at the other end
    mirrors: bool = False  # it is a wall: a jump past it is mirrored back


ABSORBING = End("absorbing", 1.0, absorbs=True)
PERIODIC = End("periodic", 0.5, wraps=True)
REFLECTING = End("reflecting", 0.5, mirrors=True)
ENDS = {end.name: end for end in (ABSORBING, PERIODIC, REFLECTING)}


class Ends(NamedTuple):
    """The two ends of an axis."""

    low: End
    high: End

    @classmethod
    def named(cls, name: Any) -> Ends:
        if name not in ENDS:
            raise InputError(f"unknown edges {name!r}: {suggestion(str(name), ENDS)}")
        return cls(ENDS[name], ENDS[name])

    @property
    def name(self) -> str:
        """As users write it."""
        return self.low.name

    @property
    def absorbs(self) -> bool:
        """Whether either end does."""
        return self.low.absorbs or self.high.absorbs

    @property
    def wraps(self) -> bool:
        return self.low.wraps

    @property
    def walled(self) -> bool:
        """Whether either end is a wall."""
        return self.low.mirrors or self.high.mirrors

    @property
    def closed(self) -> bool:
        """Whether every jump comes back."""
        return all(end.wraps or end.mirrors for end in self)

    def cells(self, n: int) -> float:
        """The length of an axis of n points, in spacings."""
        return n - 1 + self.low.margin + self.high.margin

    def distances(self, index: NDArray, n: int) -> tuple[NDArray, NDArray]:
        """From these of n points to the low and to the high end, in spacings; infinite unless that end absorbs."""
        low, high = (end.margin if end.absorbs else math.inf for end in self)
        return index + low, n - 1 - index + high

    def longest_wave(self, n: int) -> float:
        """θ of the lowest mode on n points: a quarter of a wave for each absorbing end, and so a constant for none."""
        return math.pi / 2 * sum(end.absorbs for end in self) / self.cells(n)

    def lowest_mode(self, index: NDArray, n: int) -> NDArray:
        """That wave, at these of n points."""
        if not self.absorbs:
            return np.ones(index.shape)
        return np.sin(self.longest_wave(n) * np.minimum(*self.distances(index, n)))

    def represented(self, x: Any, bounds: tuple[float, float]) -> Any:
        """The places whose values those at x have. One beyond an absorbing end stands for itself."""
        low, high = bounds
        if self.closed:
            period = (high - low) * (1 if self.wraps else 2)
            x = np.where((low <= x) & (x <= high), x, low + (x - low) % period)
        if self.low.mirrors:
            x = np.where(x < low, 2 * low - x, x)
        if self.high.mirrors:
            x = np.where(x > high, 2 * high - x, x)
        return x

    def nearest_points(self, index: NDArray, n: int) -> NDArray:
        """The same for the indices of n points. Beyond an absorbing end that is the last point."""
        return np.rint(self.represented(index, (-0.5, n - 0.5))).astype(int).clip(0, n - 1)

    def embedding(self, n: int, symmetric: bool = True) -> Embedding:
        """The shortest that holds the product with a kernel exactly."""
        if self.wraps:
            return Embedding(n, n)
        if self.closed:
            return Embedding(n, 2 * n, image_start=n)
        return Embedding.padded(n, symmetric)


ABSORBING_ENDS = Ends(ABSORBING, ABSORBING)
