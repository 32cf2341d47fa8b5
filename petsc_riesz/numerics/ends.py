"""The ends of an axis: where its points lie, and what becomes of a jump that passes an end."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, suggestion
from ..loops.embedding import Embedding, fast_length


@dataclass(frozen=True)
class End:
    """A kind of end. Exactly one of its flags is set."""

    name: str
    margin: float  # from the end to the nearest point, in spacings
    absorbs: bool = False  # a jump past it leaves, and u beyond it is the exterior data
    wraps: bool = False  # a jump past it comes in at the other end
    mirrors: bool = False  # it is a wall: a jump past it is mirrored back
    repeats: bool = False  # it is open: u beyond it equals u at it


ABSORBING = End("absorbing", 1.0, absorbs=True)
PERIODIC = End("periodic", 0.5, wraps=True)
REFLECTING = End("reflecting", 0.5, mirrors=True)
OPEN = End("open", 0.5, repeats=True)
ENDS = {end.name: end for end in (ABSORBING, PERIODIC, REFLECTING, OPEN)}


class Ends(NamedTuple):
    """The two ends of an axis."""

    low: End
    high: End

    @classmethod
    def named(cls, names: Any) -> Ends:
        """From a name for both ends, or a pair of them."""
        pair = list(names) if isinstance(names, list | tuple) else [names, names]
        if len(pair) != 2:
            raise InputError(f"edges {pair}: an axis has one name for both its ends, or a pair [low, high]")
        for name in pair:
            if not isinstance(name, str) or name not in ENDS:
                raise InputError(f"unknown edges {name!r}: {suggestion(str(name), ENDS)}")
        low, high = ENDS[pair[0]], ENDS[pair[1]]
        if low.wraps != high.wraps:
            raise InputError(f"edges {pair}: a periodic end joins the other one, so both must be periodic or neither")
        return cls(low, high)

    @property
    def name(self) -> str | tuple[str, str]:
        """As users write it."""
        return self.low.name if self.low == self.high else (self.low.name, self.high.name)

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
    def open(self) -> bool:
        """Whether either end is."""
        return self.low.repeats or self.high.repeats

    @property
    def closed(self) -> bool:
        """Whether every jump comes back."""
        return self.wraps or (self.low.mirrors and self.high.mirrors)

    def replaced(self, old: End, new: End) -> Ends:
        return Ends(*(new if end == old else end for end in self))

    def cells(self, n: int) -> float:
        """The length of an axis of n points, in spacings."""
        return n - 1 + self.low.margin + self.high.margin

    def distances(self, index: NDArray, n: int) -> tuple[NDArray, NDArray]:
        """From these of n points to the low and to the high end, in spacings; infinite unless that end absorbs."""
        low, high = (end.margin if end.absorbs else math.inf for end in self)
        return index + low, n - 1 - index + high

    def longest_wave(self, n: int) -> float:
        """θ of the lowest mode on n points: a quarter of a wave for each absorbing end, and so a constant for none."""
        return math.pi / 2 * (self.low.absorbs + self.high.absorbs) / self.cells(n)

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
        return np.clip(x, low if self.low.repeats else -math.inf, high if self.high.repeats else math.inf)

    def represented_points(self, index: NDArray, n: int) -> NDArray:
        """The same for the indices of n points."""
        bounds = -self.low.margin * (not self.low.repeats), n - 1 + self.high.margin * (not self.high.repeats)
        return np.rint(self.represented(index, bounds)).astype(int)

    def nearest_points(self, index: NDArray, n: int) -> NDArray:
        """Those points, with the last one in place of any beyond an absorbing end."""
        return self.represented_points(index, n).clip(0, n - 1)

    def reach(self, n: int) -> int:
        """The lags that couple n points are below this. One wall doubles it, through the points' mirror images."""
        return 2 * n if self.walled else n

    def embedding(self, n: int, even: bool = True) -> Embedding:
        """The shortest that holds the product with a kernel exactly, in a column that is `even` or need not be."""
        if self.wraps:
            return Embedding(n, n)
        if self.closed:
            return Embedding(n, 2 * n, image_start=n)
        if not self.walled:
            return Embedding.padded(n, even)
        length = fast_length(4 * n - 2 if even else 3 * n - 1)  # only the lags on one side are doubled
        return Embedding(n, length, image_start=length - n if self.low.mirrors else n)


ABSORBING_ENDS = Ends(ABSORBING, ABSORBING)
