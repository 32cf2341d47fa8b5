"""The grids of a multigrid hierarchy. Halving an axis of n points leaves n // 2, spread evenly over it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .grid import Array
from .kernels import Kernel
from .line import Line
from .mean_flux import MeanFlux, flux_symbol
from .schemes import Upwind

# Two axes within this factor of each other are halved together. Halving weakens an axis by 2^order, so
# about 2 keeps the strongest pair closest to even.
_STRONG = 2.2
_LONG_LINE = 32  # times a level's length
_DAMPING = 0.6  # of the shortest wave, at least, over the speed of the fastest. Upwind differences have 2


class Samples(NamedTuple):
    """A symbol's real part on the longest wave and at θ = π/2 and π, and its greatest imaginary part."""

    longest: float
    half: float
    shortest: float
    odd: float


@dataclass(frozen=True)
class LevelKernel(Line):
    """A kernel as a level of n points sees it: each wave is treated as the fine grid treats one like it.

    For its symbol alone, n may be a column of sizes. All levels then take one call.
    """

    fine: Kernel
    n: Any

    def __post_init__(self) -> None:
        vars(self).update(ends=self.fine.ends, mirrors_values=self.fine.mirrors_values)

    @classmethod
    def family(cls, fine: Kernel) -> LevelKernel:
        """On the fine grid itself, and after each halving down to a single point."""
        return cls(fine, fine.n >> np.arange(fine.n.bit_length())[:, None])

    @cached_property
    def halvings(self) -> int:
        """Its place in that family."""
        return self.fine.n.bit_length() - self.n.bit_length()

    @property
    def symmetric(self) -> bool:
        return self.fine.symmetric

    @cached_property
    def ratio(self) -> Any:
        """Of the spacings."""
        return self.fine.ends.cells(self.fine.n) / self.fine.ends.cells(self.n)

    def symbol(self, theta: ArrayLike) -> NDArray:
        """For θ in [0, π]."""
        values = self._matched(theta)
        return values if self.fine.symmetric else values + self._viscosity * np.sin(np.divide(theta, 2)) ** 2

    @cached_property
    def _viscosity(self) -> Array:
        """Where a skew amounts to a drift, Jacobi needs a numerical diffusion on each level."""
        half, shortest = np.split(self._matched([math.pi / 2, math.pi]), 2, axis=-1)
        return np.maximum((2 if self.fine.scheme.monotone else _DAMPING) * np.abs(half.imag) - shortest.real, 0.0)

    def _matched(self, theta: ArrayLike) -> NDArray:
        half = np.divide(theta, 2)
        if isinstance(self.fine.scheme, Upwind):  # each level has its own
            return self.fine.symbol(theta) / self.ratio
        values = self.fine.symbol(2 * (fine := np.arcsin(np.sin(half) / self.ratio)))
        if self.fine.symmetric:
            return values
        return values.real + 1j * values.imag * np.where(self.n == self.fine.n, 1, np.cos(half) / np.cos(fine))

    def entries(self, lags: range) -> Array:
        return _periodic_entries(self)[np.arange(lags.start, lags.stop)]

    def tails(self, side: int, lags: range) -> Array:
        half = len(_periodic_entries(self)) // 2
        outward = _periodic_entries(self)[side * np.arange(half + 1)]
        outward[half] /= 2  # which both sides share
        return np.cumsum(outward[::-1])[::-1][lags.start : lags.stop]

    def dense(self) -> Array:
        return self.fine.dense() if self.n == self.fine.n else super().dense()

    def flux(self) -> Line:
        """Its mean flux, as `MeanFlux` is that of a fine kernel."""
        return MeanFlux.of(self.fine) if self.n == self.fine.n else _LevelFlux(self.fine, self.n)


class _LevelFlux(LevelKernel):
    parity = -1

    @property
    def symmetric(self) -> bool:
        return False

    def symbol(self, theta: ArrayLike) -> NDArray:
        return flux_symbol(super().symbol(theta), np.asarray(theta, float))


@lru_cache(maxsize=16)
def _periodic_entries(kernel: LevelKernel) -> Array:
    """Those of a periodic line that is so much longer than the level that they are nearly the whole line's."""
    return kernel.wrapped(_LONG_LINE * (kernel.n + _LONG_LINE // 2))


def samples(kernel: LevelKernel) -> Samples:
    return _samples(kernel.fine)[kernel.halvings]


@lru_cache(maxsize=128)
def _samples(fine: Kernel) -> list[Samples]:
    """On each level."""
    family = LevelKernel.family(fine)
    values = family.symbol(family.longest_wave * np.array([1, 0, 0, 0]) + [0, math.pi / 2, math.pi, 2 * math.pi / 3])
    odd = np.abs(values.imag).max(axis=1)
    return list(map(Samples, *values.real.T[:3].tolist(), odd.tolist()))


@dataclass(frozen=True)
class LevelGrid:
    shape: tuple[int, ...]
    halve: tuple[bool, ...]  # which axes the next level halves


def coarsen(
    shape: tuple[int, ...],
    parts: Sequence[tuple[int, Kernel, float]],
    *,
    semi: bool,
    smallest: int,
    count: int | None = None,
) -> list[LevelGrid]:
    """The grids, finest first: `count` of them, or else down to `smallest` points or fewer.

    The operator is the sum of its `parts`, each an axis, a kernel and a weight. Jacobi smooths only along
    the strong axes, so with `semi` the others wait their turn.
    """
    grids: list[LevelGrid] = []
    while math.prod(shape) > (1 if count else smallest) and len(grids) + 1 != count:
        strength = [1e-300 * (n > 1) for n in shape]
        for axis, kernel, weight in parts:
            strength[axis] += weight * samples(LevelKernel(kernel, shape[axis])).half * (shape[axis] > 1)
        halve = tuple(bool(value > (max(strength) / _STRONG if semi else 0)) for value in strength)
        grids.append(LevelGrid(shape, halve))
        shape = tuple(n >> chosen for n, chosen in zip(shape, halve))
    return [*grids, LevelGrid(shape, (False,) * len(shape))]
