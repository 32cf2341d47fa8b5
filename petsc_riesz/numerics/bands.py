"""Narrow stencils that stand in for a level's dense Toeplitz matrices.

A level has to treat only the short waves correctly, since the next one takes over the long ones.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .coarsening import LevelAxis
from .grid import Array

REACH = 4  # neighbours on each side
_LONGEST_WAVE = np.pi / 8
_SPREAD = np.linspace(1, 0, 32)


@lru_cache(maxsize=256)
def band(axis: LevelAxis) -> Array:
    """The first REACH + 1 entries of a column whose symbol fits the axis's own.

    The fit is exact at the longest wave on the axis, and has the least relative error on the short ones.
    """
    if axis.n <= REACH + 1:
        return np.r_[axis.column(), np.zeros(REACH + 1 - axis.n)]
    lowest = np.pi / (axis.n + 1)
    theta = np.append(lowest, np.pi - (np.pi - max(lowest, _LONGEST_WAVE)) * _SPREAD)
    symbol = axis.symbol(theta)
    springs = 4 * np.sin(np.outer(theta, np.arange(1, REACH + 1)) / 2) ** 2  # the symbols of [-1 … 2 … -1]
    relative = (springs - springs[0]) * (symbol[-1] / symbol)[:, None]
    weights = symbol[-1] * np.linalg.lstsq(relative, 1 - symbol[0] / symbol)[0]
    row_sum = max(symbol[0] - springs[0] @ weights, 0)
    return np.append(row_sum + 2 * weights.sum(), -weights)


@lru_cache(maxsize=256)
def end_corrections(axis: LevelAxis) -> tuple[tuple[float, float], tuple[float, float]]:
    """For the first and the last point: what its diagonal entry gains, and a factor on its interpolation.

    They account for two things. After an even n the last point lies nearer the boundary than one
    spacing. And below order 2 a solution leaves the boundary like a root, which a coarse grid makes
    too stiff. The constants minimise CG's iterations on small grids; they save one or two.
    """
    root, whole = axis.nonlocality, axis.samples.shortest
    softer = 0.4 * root * (1 - 0.5**axis.halvings) * band(axis)[1]
    nearer = whole / 4 * ((axis.gap + 0.07 * root * (1 - axis.gap)) ** (0.3 * root - 1) - 1)
    steeper = 1 + 0.2 * root
    last = steeper * 2 * axis.gap / (1 + axis.gap) if axis.n % 2 else 1.0
    return (softer, steeper), (softer + nearer, last)
