"""The fitted scheme of the isotropic operator on a curved edge: a diagonal that is exact for the tangent plane.

On a half space the fractional Laplacian takes distance^s to 0. Each point near the edge gets the gain
that makes its row do the same. The short jumps are summed on the lattice, and the long ones integrated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

import numpy as np

from .edge_fit import Share
from .grid import Array, Grid, points_where
from .isotropic import IsotropicKernel

# In units of the widest spacing. Larger ones change the error on a disc by less than a fifth.
_RADIUS, _DEPTH = 5.0, 4.0  # of the lattice sum, and of the layer that gets a gain
_MOST_STRETCH = 3  # of a cell; the cost of the sum grows with it
_BATCH = 2048

_FRACTIONS = 4096  # of a spacing, that are told apart
_COMMON = 0.05  # a fraction that this share of the lines have in common marks a straight piece of the edge
_BY_SYMMETRY = {2: 4, 3: 24}  # unless they are so few that a disc or a ball has as many
_MOST_ALIKE = 0.2  # of all crossings. On straight pieces this fit loses some ten times what it gains on curved ones


def suits(kernel: IsotropicKernel, distances: Sequence[Sequence[Array]], summed: Callable[[Array], Array]) -> bool:
    """Whether it is better than the blend of the lines' fits. Collective, as `summed` adds an array over the ranks.

    Its errors cancel between lines that cross the edge at different fractions of a spacing. Where the edge runs
    along an axis or a diagonal of the grid, all lines cross it alike, and the errors add up to first order.
    """
    if kernel.tempering or max(kernel.grid.spacing) > _MOST_STRETCH * min(kernel.grid.spacing):
        return False
    counts = summed(np.array([_count_crossings(distance) for pair in distances for distance in pair]))
    common = counts >= _COMMON * counts.sum(axis=1, keepdims=True)
    alike = common & (counts > _BY_SYMMETRY[kernel.grid.ndim])
    return bool(counts[alike].sum() <= _MOST_ALIKE * counts.sum())


def _count_crossings(distance: Array) -> Array:
    """How many lines cross the edge at each fraction of a spacing from their last point."""
    fractions = np.rint(distance[distance <= 1] * _FRACTIONS).astype(int)
    return np.bincount(fractions, minlength=_FRACTIONS + 1).astype(float)


def tangent_shares(kernel: IsotropicKernel, distances: Sequence[Sequence[Array]]) -> list[Share]:
    """As `combined` gives them, for each axis. `distances` are those to the two ends of each line, in spacings."""
    unit, order = max(kernel.grid.spacing), kernel.order
    steps = tuple(h / unit for h in kernel.grid.spacing)
    # The distances to a plane along the axes are inversely proportional to the components of its normal.
    nearness = [1 / (step * np.minimum(*pair)) for step, pair in zip(steps, distances)]
    layer = points_where(reduce(np.add, map(np.square, nearness)) > _DEPTH**-2)
    normals = np.array([near[layer] for near in nearness]).T
    depth = 1 / np.linalg.norm(normals, axis=1)
    normals *= depth[:, None]
    gain = _gain(order, steps, depth, normals) / unit**order
    shares = []
    for (low, high), component in zip(distances, normals.T):
        for nearer in (low[layer] <= high[layer], low[layer] > high[layer]):
            shares.append(Share(np.zeros(()), np.zeros(low.shape)))
            shares[-1].gain[layer] = gain * component**2 * nearer
    return shares


def _gain(order: float, steps: tuple[float, ...], depth: Array, normals: Array) -> Array:
    s, (jumps, rates), (depths, arrivals, rate) = order / 2, _short_jumps(order, steps), _long_jumps(order, len(steps))
    arriving = np.interp(depth, depths, arrivals)
    for first in range(0, len(depth), _BATCH):
        batch = slice(first, first + _BATCH)
        arriving[batch] += np.maximum(depth[batch, None] + normals[batch] @ jumps, 0) ** s @ rates
    return arriving / depth**s - rate - rates.sum()


def _shortness(length: Array) -> Array:
    """The share of a jump that counts as short. It falls smoothly, so that the lattice does not show."""
    x = np.clip((length / _RADIUS - 0.4) / 0.6, 0, 1)
    return 1 - x * x * (3 - 2 * x)


@lru_cache(maxsize=8)
def _short_jumps(order: float, steps: tuple[float, ...]) -> tuple[Array, Array]:
    """Their vectors, indexed [axis, jump], and their rates."""
    counts = [math.ceil(_RADIUS / step) for step in steps]
    entries = IsotropicKernel(Grid(counts, [(0, (n + 1) * h) for n, h in zip(counts, steps)]), order).entries().T
    lags = np.indices([2 * n - 1 for n in counts]).reshape(len(counts), -1) - np.c_[counts] + 1
    jumps = lags * np.c_[list(steps)]
    rates = -entries[*np.abs(lags)] * _shortness(np.linalg.norm(jumps, axis=0))
    return jumps[:, rates > 0], rates[rates > 0]


@lru_cache(maxsize=8)
def _long_jumps(order: float, ndim: int) -> tuple[Array, Array, float]:
    """Depths, what arrives at each from distance^s, and the rate of leaving."""
    s, step, farthest = order / 2, 0.1, 9.0  # the midpoint rule in the logarithm of the length
    strength = 2 * 4**s * math.gamma(ndim / 2 + s) / (math.gamma(ndim / 2) * -math.gamma(-s))
    lengths = np.exp(np.arange(farthest - step / 2, 0, -step))
    rates = strength * step * lengths**-order * (1 - _shortness(lengths))
    even = (np.arange(96) + 0.5) / 96
    cosines = np.cos(np.pi * even) if ndim == 2 else 2 * even - 1
    depths = np.linspace(0, _DEPTH, 17)
    arrivals = (np.maximum(depths[:, None, None] + np.outer(lengths, cosines), 0) ** s).mean(axis=2) @ rates
    beyond = strength * (np.maximum(cosines, 0) ** s).mean() * math.exp(-s * farthest) / s
    return depths, arrivals + beyond, rates.sum() + strength * math.exp(-order * farthest) / order
