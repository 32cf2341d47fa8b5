"""Difference schemes for minus a fractional derivative, at unit spacing.

Each gives a Toeplitz matrix, whose entry t_k acts from point j on point j + k. Its symbol is
Σ t_k z^k with z = exp(-iθ). All are sums of `Binomial`s, whose entries are in closed form, so
that a rank can ask for its own part of a long column.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import poch, rgamma

from .grid import Array

FIRST_TAIL_LAG = 4  # from this lag on, the entries of all schemes follow Euler's beta integral
_POLES = 8  # the gamma functions of earlier entries may be infinite


@dataclass(frozen=True)
class Binomial:
    """weight z^shift (1 - z)^a (1 - 1/z)^b."""

    weight: float
    a: float
    b: float
    shift: int = 0

    def entries(self, lags: range) -> Array:
        start, stop = lags.start - self.shift, lags.stop - self.shift
        behind = _one_side(self.b, self.a, range(max(1 - stop, 1), max(1 - start, 1)))[::-1]
        ahead = _one_side(self.a, self.b, range(max(start, 0), max(stop, 0)))
        return self.weight * np.concatenate((behind, ahead))

    def symbol(self, theta: Array) -> NDArray:
        """For θ in [0, 2π]. It is real if the matrix is symmetric."""
        size = self.weight * np.abs(2 * np.sin(theta / 2)) ** (self.a + self.b)
        if self.a == self.b and not self.shift:
            return size
        lean = (self.a - self.b) / 2
        return size * np.exp(1j * (lean * math.pi - (lean + self.shift) * theta))

    def mirrored(self) -> Binomial:
        return Binomial(self.weight, self.b, self.a, -self.shift)

    def tail(self, side: int, lag: int, sums: int) -> float:
        """The sum of the entries from lag side·lag outward, or for more `sums` that of such tails.

        Each sum divides the symbol by 1 - z, which leaves a binomial.
        """
        own = self if side > 0 else self.mirrored()
        k = lag - own.shift - sums
        return (-1) ** sums * own.weight * float(_one_side(own.a - sums, own.b, range(k, k + 1))[0])

    def tail_density(self, s: Array) -> Array:
        """From FIRST_TAIL_LAG on, t_k is the integral of this times exp(-s k) over s > 0."""
        height = -self.weight * math.sin(math.pi * self.a) / math.pi * (self.a % 1 != 0)
        return height * np.exp(s * (self.a + self.shift)) * (-np.expm1(-s)) ** (self.a + self.b)


def _one_side(a: float, b: float, k: range) -> Array:
    """The coefficients of z^k, for k >= 0, by recurrence from the first."""
    if not k:
        return np.empty(0)
    first = math.gamma(a + b + 1) * float(rgamma(a + 1) * rgamma(b + 1))
    for j in range(min(k.start, _POLES)):
        first *= (j - a) / (j + 1 + b)
    if k.start > _POLES:
        first *= poch(k.start + b + 1, -a - b - 1) / poch(_POLES + b + 1, -a - b - 1)
    factors, earlier = np.empty(len(k)), np.arange(k.start, k.stop - 1, dtype=float)
    factors[0], factors[1:] = first, (earlier - a) / (earlier + (1 + b))
    return factors.cumprod(out=factors)


def exponents(order: float, skew: float) -> tuple[float, float]:
    """A solution behaves like distance^a at an absorbing low edge, and like distance^b at a high one."""
    if not skew or order == 2:
        return order / 2, order / 2
    if abs(skew) == 1:
        whole = (order - 1, 1.0) if order > 1 else (order, 0.0)
        return whole if skew > 0 else whole[::-1]
    difference = 2 / math.pi * math.atan(skew * math.tan(math.pi * order / 2))
    return (order + difference) / 2, (order - difference) / 2


@dataclass(frozen=True)
class Scheme(ABC):
    """A way to difference a derivative. The rest of the package knows one only by these traits."""

    name: ClassVar[str]
    fitted: ClassVar[bool] = False  # whether it follows the edge, and the data, between the points
    monotone: ClassVar[bool] = False  # whether no rate is ever negative, at the price of first order
    general: ClassVar[bool] = True  # whether it takes skew and tempering
    isotropic: ClassVar[bool] = False  # whether it has a form for the fractional Laplacian
    compact: ClassVar[bool] = True  # whether at order 2 it is the stencil of three points

    @abstractmethod
    def pieces(self, order: float, skew: float) -> list[Binomial]:
        """Its symbol is their sum."""

    def lowest_order(self, one_sided: bool) -> int:
        """It takes the orders above this one. `one_sided` says whether the operator has skew or drift."""
        return 0


class Centered(Scheme):
    """Ortigueira's fractional centred differences. With skew, their mean with a shift by one point is second order."""

    name = "centered"
    isotropic = True

    def pieces(self, order: float, skew: float) -> list[Binomial]:
        a, b = exponents(order, skew)
        share, size = abs(a - b) / 2, 1 / math.cos(math.pi * (a - b) / 2)
        return [Binomial(size * (1 - share), a, b), Binomial(size * share, a, b, 1 if a < b else -1)]


class Fitted(Centered):
    """The same entries, with the changes of `edge_fit` at an absorbing edge."""

    name = "fitted"
    fitted = True


class Centered4(Scheme):
    """Centred differences, with the next term of the symbol's series."""

    name = "centered4"
    general = compact = False

    def pieces(self, order: float, skew: float) -> list[Binomial]:
        return [Binomial(1, order / 2, order / 2), Binomial(order / 24, order / 2 + 1, order / 2 + 1)]


class Grunwald(Scheme):
    """The Grünwald-Letnikov formulas. Above order 1 they are shifted by a point, as Meerschaert and Tadjeran did."""

    name = "grunwald"
    monotone = True

    def pieces(self, order: float, skew: float) -> list[Binomial]:
        if order == 1:  # where the formulas have a pole, and `centered` is monotone already
            return Centered().pieces(order, skew)
        size = 1 / abs(2 * math.cos(math.pi * order / 2))
        return [Binomial(size * (1 + sign * skew), *exponents(order, sign)) for sign in (1, -1)]

    def lowest_order(self, one_sided: bool) -> int:
        return 0 if one_sided else 1  # without skew or drift, `centered` is monotone too, and more accurate


class Upwind(Scheme):
    """The first difference of a drift toward the side of the skew. Preconditioners use it, and users cannot name it."""

    name = "upwind"
    monotone = True

    def pieces(self, order: float, skew: float) -> list[Binomial]:
        return [Binomial(1, float(skew > 0), float(skew < 0))]


SCHEMES = {scheme.name: scheme for scheme in (Fitted(), Centered(), Centered4(), Grunwald())}
