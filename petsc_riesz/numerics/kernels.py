"""The matrix of one derivative along one axis."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .ends import Ends
from .grid import Array
from .line import Line
from .schemes import FIRST_TAIL_LAG, Binomial, Centered, Scheme
from .tempering import Tempered

_STEEP = 4.0  # powers of e. Entries that tempering lowers by fewer stay well above an FFT's rounding
_DIGITS = 37.0  # those of double precision, in powers of e


@dataclass(frozen=True)
class Kernel(Line):
    """Minus a derivative with diffusivity 1, on an axis of n points."""

    n: int
    spacing: float
    ends: Ends
    order: float
    scheme: Scheme = Centered()
    skew: float = 0.0
    tempering: float = 0.0
    mirrors_values: bool = False

    def __hash__(self) -> int:
        """It is a key of several caches, and hashing its ends and its scheme would take longer than a look-up."""
        return hash((self.n, self.spacing, self.order, self.skew, self.tempering))

    @property
    def symmetric(self) -> bool:
        return not self.skew

    @property
    def reversed(self) -> Kernel:
        """That of the backward equation: it sums a field over the places that a point's jumps reach."""
        return self if self.symmetric else replace(self, skew=-self.skew, mirrors_values=True)

    @property
    def short_reach(self) -> int | None:
        """The greatest lag that has an entry, if there is one. Only at order 2 are there no long jumps."""
        if self.order != 2:
            return None
        return 1 if self.scheme.compact else 2

    @cached_property
    def _pieces(self) -> list[Binomial] | list[Tempered]:
        pieces = [piece for piece in self.scheme.pieces(self.order, self.skew) if piece.weight]
        if not self.tempering or self.order == 2:
            return pieces
        return [Tempered(pieces, self.order, self.skew, self.tempering * self.spacing, self.scheme.monotone)]

    def entries(self, lags: range) -> Array:
        return self.spacing**-self.order * reduce(np.add, [piece.entries(lags) for piece in self._pieces])

    @cached_property
    def _middle(self) -> list[float]:
        """The entries of the lags -1, 0 and 1."""
        return self.entries(range(-1, 2)).tolist()

    @property
    def centre(self) -> float:
        return self._middle[1]

    def adjacent(self, axis: int, direction: int) -> float:
        """The entry by which the neighbour on one side acts on a point."""
        return self._middle[1 - direction]

    @cached_property
    def slowest(self) -> float:
        """The rate at which it damps the longest wave."""
        return float(self.symbol(self.longest_wave).real)

    def symbol(self, theta: ArrayLike) -> NDArray:
        """For θ in [0, 2π]."""
        theta = np.asarray(theta, dtype=float)
        values = self.spacing**-self.order * reduce(np.add, [piece.symbol(theta) for piece in self._pieces])
        return np.asarray(values, complex) if self.skew else values.real

    def wrapped(self, length: int) -> Array:
        """Under strong tempering the entries themselves are summed, and so the tiny ones keep their digits."""
        fall = self.tempering * self.spacing * length  # in powers of e, over one period
        if fall < _STEEP:
            return super().wrapped(length)
        periods = math.ceil(_DIGITS / fall) + 1
        starts = range(-periods * length, periods * length, length)
        column = reduce(np.add, (self.entries(range(start, start + length)) for start in starts))
        column[0] -= column.sum()
        return column

    def outward(self, side: int, lags: range) -> Array:
        """The entries of the lags side·k."""
        return self.entries(lags) if side > 0 else self.entries(range(1 - lags.stop, 1 - lags.start))[::-1]

    def tails(self, side: int, lags: range, sums: int = 1) -> Array:
        """With two `sums` they are the tails of the tails, which takes an order above 1 or tempering."""
        stop = max(lags.stop, FIRST_TAIL_LAG)
        near = range(lags.start, stop)
        terms = self.outward(side, near) if sums == 1 else self.tails(side, near, sums - 1)
        far = self.spacing**-self.order * sum(piece.tail(side, stop, sums) for piece in self._pieces)
        return (far + np.cumsum(terms[::-1])[::-1])[: len(lags)]

    def far_rate(self, distance: Array) -> Array:
        """Minus the entries of long lags over the spacing, as a function of the lag times the spacing."""
        length = np.abs(distance)
        return self._strength(distance) * length ** (-1 - self.order) * np.exp(-self.tempering * length)

    def _strength(self, distance: Array) -> Array:
        """The factor of the power law, on the side of each distance."""
        symmetric = math.gamma(1 + self.order) * math.sin(math.pi * self.order / 2) / math.pi
        return symmetric * (1 + self.skew * np.sign(distance))
