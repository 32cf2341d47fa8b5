"""The grids of a multigrid hierarchy. Halving an axis keeps its points 2, 4, 6, …"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .grid import Array
from .stiffness import Axis, Stiffness

_STRONG = 2.2  # an axis within this factor of the strongest is halved with it


class Samples(NamedTuple):
    """A symbol's values at θ = π / (n + 1), π / 4, π / 2 and π."""

    longest: float
    quarter: float
    half: float
    shortest: float


@dataclass(frozen=True)
class LevelAxis:
    fine: Axis
    n: int
    halvings: int = 0
    gap: float = 1.0  # from the last point to the boundary, in spacings: less than 1 after an even n
    softness: float = 0.0  # the sum of this level's strength over each finer one's

    def halved(self) -> LevelAxis:
        softness = (1 + self.softness) * self._matched.quarter / self._matched.half
        return LevelAxis(self.fine, self.n // 2, self.halvings + 1, (self.n % 2 + self.gap) / 2, softness)

    def symbol(self, theta: ArrayLike) -> Array:
        """What a banded level should do to a wave of θ radians per point."""
        return self._stiffening * self._fine_symbol(theta)

    @cached_property
    def samples(self) -> Samples:
        return Samples(*(self._stiffening * value for value in self._matched))

    @property
    def nonlocality(self) -> float:
        """2 less the order that the symbol shows on this level's short waves."""
        return max(2 - math.log(self._matched.half / self._matched.quarter, 2 * math.cos(math.pi / 8)), 0)

    def _fine_symbol(self, theta: ArrayLike) -> Array:
        return self.fine.symbol(2 * np.arcsin(np.sin(np.divide(theta, 2)) / 2**self.halvings))

    @cached_property
    def _matched(self) -> Samples:
        return Samples(*self._fine_symbol([np.pi / (self.n + 1), np.pi / 4, np.pi / 2, np.pi]).tolist())

    @cached_property
    def _stiffening(self) -> float:
        """Bands are too soft on long waves, so each finer level has already corrected these a little.

        A stiffer level makes up for that, unless it is nearly the last. The constants minimise CG's
        iterations on sample problems.
        """
        room = 1 - 2.5 ** (2 - self.nonlocality) * self._matched.longest / self._matched.quarter
        return 1 + 0.4 * self.nonlocality**1.5 * self.softness * max(room, 0)

    def column(self) -> Array:
        """The first column of the Toeplitz matrix with this symbol."""
        if not self.halvings:
            return self.fine.column()
        return np.fft.irfft(self.symbol(np.linspace(0, np.pi, 16 * self.n + 257)))[: self.n]


@dataclass(frozen=True)
class LevelGrid:
    axes: tuple[LevelAxis, ...]
    halve: tuple[bool, ...]  # which axes the next level halves

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.n for axis in self.axes)

    @property
    def volume(self) -> int:
        """The fine points that one point stands for, and so the factor that P^T A P gains."""
        return 2 ** sum(axis.halvings for axis in self.axes)


def coarsen(stiffness: Stiffness, *, semi: bool, smallest: int, count: int | None = None) -> list[LevelGrid]:
    """The grids, finest first: `count` of them, or else down to `smallest` points or fewer.

    Jacobi smooths only along the strong axes, so with `semi` the others wait their turn.
    """
    axes = tuple(LevelAxis(axis, axis.n) for axis in stiffness.axes)
    grids: list[LevelGrid] = []
    while math.prod(axis.n for axis in axes) > (1 if count else smallest) and len(grids) + 1 != count:
        strength = [axis.samples.half * (axis.n > 1) for axis in axes]
        halve = tuple(value > (max(strength) / _STRONG if semi else 0) for value in strength)
        grids.append(LevelGrid(axes, halve))
        axes = tuple(axis.halved() if chosen else axis for axis, chosen in zip(axes, halve))
    return [*grids, LevelGrid(axes, (False,) * len(axes))]
