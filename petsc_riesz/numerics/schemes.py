"""Difference schemes for minus the Riesz derivative, at unit spacing.

Each gives a symmetric Toeplitz matrix. Its entries are in closed form, so that a rank can ask for
its own part of a long column. Its symbol is f(θ) = c_0 + 2 Σ c_k cos kθ.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import poch, rgamma

from .grid import Array

_POLES = 8  # the gamma functions of earlier terms may be infinite


def _binomials(order: float, offset: float, k: range) -> Array:
    """(-1)^k binom(order, k + offset), by recurrence from the first."""

    def ratios(k: range) -> Array:
        j = np.arange(k.start, k.stop - 1) + offset
        return np.cumprod(np.append(1.0, (j - order) / (j + 1)))[: len(k)]

    first = math.gamma(order + 1) * rgamma(offset + 1) * rgamma(order - offset + 1)
    first *= ratios(range(min(k.start, _POLES) + 1))[-1]
    if k.start > _POLES:
        first *= poch(k.start + offset + 1, -order - 1) / poch(_POLES + offset + 1, -order - 1)
    return first * ratios(k)


def _centered(order: float, k: range) -> Array:
    return _binomials(order, order / 2, k)


def _centered_symbol(order: float, theta: Array) -> Array:
    return (2 * np.sin(theta / 2)) ** order


def _centered4(order: float, k: range) -> Array:
    return _centered(order, k) + order / 24 * _centered(order + 2, k)


def _centered4_symbol(order: float, theta: Array) -> Array:
    return _centered_symbol(order, theta) + order / 24 * _centered_symbol(order + 2, theta)


def _grunwald(order: float, k: range) -> Array:
    entries = _binomials(order, 0, range(k.start + 1, k.stop + 1))
    mirrored = [-order, 1][k.start : k.stop]  # g_1 and g_0 of the opposite one-sided derivative
    entries[: len(mirrored)] += mirrored
    return entries / (2 * math.cos(math.pi * order / 2))


def _grunwald_symbol(order: float, theta: Array) -> Array:
    phase = np.cos(order * (np.pi - theta) / 2 + theta)
    return _centered_symbol(order, theta) * phase / math.cos(math.pi * order / 2)


@dataclass(frozen=True)
class Scheme:
    name: str
    lowest_order: float  # excluded; the highest is 2
    entries: Callable[[float, range], Array]
    symbol: Callable[[float, Array], Array]


SCHEMES = {
    scheme.name: scheme
    for scheme in (
        Scheme("centered", 0, _centered, _centered_symbol),
        Scheme("centered4", 0, _centered4, _centered4_symbol),
        Scheme("grunwald", 1, _grunwald, _grunwald_symbol),
    )
}
