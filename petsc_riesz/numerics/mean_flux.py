"""The flux F of a derivative A = ∂x F, for orders above 1."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincc

from .grid import Array
from .kernels import Kernel


@dataclass(frozen=True)
class MeanFlux(Kernel):
    """What a kernel carries through the two faces of a point toward larger coordinates: their mean, over the spacing.

    Through one face that is the running sum of the kernel's entries. The kernel itself gives the two faces' difference.
    """

    parity = -1

    @classmethod
    def of(cls, kernel: Kernel) -> MeanFlux:
        return cls(*_values(kernel))

    @cached_property
    def _jumps(self) -> Kernel:
        return Kernel(*_values(self))

    @property
    def symmetric(self) -> bool:
        return False

    @property
    def short_reach(self) -> None:
        """It is no stencil with the same row on both sides."""

    def _sums(self, side: int, lags: range, sums: int) -> Array:
        """At the lags side·k, for k >= 1: its entries, or their tails if there are two `sums`."""
        halved = self._jumps.outward(side, lags) if sums == 1 else self._jumps.tails(side, lags, sums - 1)
        return -side * (self._jumps.tails(side, lags, sums) - halved / 2)

    def entries(self, lags: range) -> Array:
        behind = self._sums(-1, range(max(1 - lags.stop, 1), max(1 - lags.start, 1)), 1)
        ahead = self._sums(1, range(max(lags.start, 1), max(lags.stop, 1)), 1)
        middle = (self._jumps.tails(-1, range(1, 2)) - self._jumps.tails(1, range(1, 2))) / 2
        return np.concatenate([behind[::-1], middle[: 0 in lags], ahead])

    def tails(self, side: int, lags: range, sums: int = 1) -> Array:
        return self._sums(side, lags, sums + 1)

    def symbol(self, theta: ArrayLike) -> NDArray:
        return flux_symbol(self._jumps.symbol(theta), np.asarray(theta, float))

    def far_rate(self, distance: Array) -> Array:
        """The rate of all jumps that are longer than the distance, with the sign of their direction turned."""
        length, order = np.abs(distance), self.order
        # The integral of z^(-1 - order) exp(-tempering z), by parts twice.
        x = self.tempering * length
        rest = x**order * math.gamma(2 - order) * gammaincc(2 - order, x)
        longer = length**-order * (np.exp(-x) + (rest - x * np.exp(-x)) / (order - 1)) / order
        return -np.sign(distance) * self._strength(distance) * longer / self.spacing


def flux_symbol(symbol: NDArray, theta: Array) -> NDArray:
    """That of the mean flux, from the kernel's. A constant has no flux."""
    return np.divide(symbol, 2j * np.tan(theta / 2), out=np.zeros(theta.shape, complex), where=theta != 0)


def _values(kernel: Kernel) -> list:
    return [getattr(kernel, field.name) for field in fields(kernel)]
