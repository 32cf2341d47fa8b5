"""Narrow stencils that stand in for a level's dense Toeplitz matrices.

A level has to treat only the short waves correctly, since the next one takes over the long ones.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..loops.stencil import REACH
from .coarsening import LevelKernel
from .grid import Array
from .kernels import Kernel

_LONGEST_WAVE = np.pi / 8  # that the smoother and the residual still matter for
_DISTANCES, _LAGS = np.arange(1.0, REACH + 1), np.arange(-REACH, REACH + 1.0)
_SPREAD = np.linspace(1, 0, 32)


def band(kernel: LevelKernel) -> Array:
    """The coefficients of u at -REACH to REACH points further on, fitted to the level's symbol.

    The fit is exact at the longest wave on the axis, and has the least relative error on the short ones.
    """
    return _bands(kernel.fine)[kernel.halvings]


@lru_cache(maxsize=128)
def _bands(fine: Kernel) -> Array:
    """On each level. Arrays are indexed [level, wave, distance]."""
    family = LevelKernel.family(fine)
    lowest: Any = family.longest_wave
    theta = np.hstack([lowest, np.pi - (np.pi - lowest.clip(_LONGEST_WAVE, np.pi / 4)) * _SPREAD])
    symbol, angles = family.symbol(theta)[..., None], theta[..., None] * _DISTANCES
    springs = 4 * np.sin(angles / 2) ** 2  # the symbols of [-1 … 2 … -1]
    weights = np.abs(symbol[:, -1:] / symbol[:, 1:])
    even = _least_squares(springs[:, 1:] - springs[:, :1], (symbol[:, 1:] - symbol[:, :1]).real, weights)
    odd = 0 * even if fine.symmetric else _least_squares(2 * np.sin(angles[:, 1:]), symbol[:, 1:].imag, weights)
    row_sum = np.maximum(symbol[:, 0].real - (springs[:, 0] * even).sum(axis=1, keepdims=True), 0)
    if fine.scheme.monotone and not fine.symmetric:  # then so must its band be
        even = np.maximum(even, np.abs(odd))
    return np.hstack([(-even - odd)[:, ::-1], row_sum + 2 * even.sum(axis=1, keepdims=True), odd - even])


def _least_squares(matrices: Array, values: Array, weights: Array) -> Array:
    weighted = (matrices * weights**2).mT
    return np.linalg.solve(weighted @ matrices, weighted @ values)[..., 0]


def negative_rates(row: Array) -> Array:
    """From the entries of a row around its diagonal: at each distance, the size of the more negative rate."""
    rates = np.maximum(np.maximum(row, row[::-1]), 0)
    rates[REACH] = 0
    return rates


def turned(row: NDArray, mirrored: NDArray | bool, parity: int = 1) -> NDArray:
    """The entries for the partners of a point. Those beyond a wall act by mirrored jumps, as from the other side."""
    return np.where(mirrored, parity * row[::-1], row)


def mean_flux(row: NDArray) -> NDArray:
    """The band that gives the mean of the fluxes through a point's two faces, as `MeanFlux` does for a whole kernel."""
    jumps = row.copy()
    jumps[REACH] -= row.sum()
    flux = np.cumsum(jumps[::-1], axis=0)[::-1] - jumps / 2
    # A constant has no flux, but the band lacks the long jumps that cancel that of the short ones. Half suits Jacobi.
    flux[REACH] -= flux.sum() / 2
    return flux


def add_springs(bands: NDArray, rates: Iterable[Any]) -> None:
    """In place: conduction between each point and its partner at each lag."""
    for entries, rate in zip(bands, rates):
        entries -= rate
        bands[REACH] += rate


@np.errstate(all="ignore")
def springs(row: Array, roots: Sequence[Array], mild: float) -> list[Any]:
    """For each lag, a spring that cancels the row's negative rate beside a step in K of twice the `mild` one.

    There is none up to the `mild` one. `roots` are those of K at the same lags, and 0 outside the domain.
    """
    middle, found = len(roots) // 2, []
    steps = [
        np.where(a * b > 0, np.clip(2 * np.abs(np.log2(a / b)) - math.log2(mild), 0, 1), 0) for a, b in pairwise(roots)
    ]
    for k, (rate, there) in enumerate(zip(negative_rates(row), roots)):
        beside = reduce(np.maximum, steps[max(min(k, middle) - 1, 0) : max(k, middle) + 1]) if rate else 0
        found.append(rate and rate * beside * roots[middle] * np.where(there > 0, there, roots[middle]))
    return found


@lru_cache(maxsize=128)
def shortfalls(fine: Kernel) -> list[list[float]]:
    """What each level's band misses of its symbol, on the least frequency that each coarser one is fitted to.

    Both indices count halvings.
    """
    family = LevelKernel.family(fine)
    theta = np.minimum(family.ratio / family.ratio.T, 1) * _LONGEST_WAVE
    of_bands = np.cos(theta[..., None] * _LAGS) @ _bands(fine)[..., None]
    return np.maximum(family.symbol(theta).real - of_bands[..., 0], 0).tolist()
