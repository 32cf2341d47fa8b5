"""Distances along the lines of a grid from chosen points on them."""

from __future__ import annotations

import math

import numpy as np
from numba import boolean, int64

from .jit import Array, array, kernel


def accumulate(lines: Array, side: int, wraps: bool) -> Array:
    """In place, on lines [outer, along, inner]: each point's distance from the nearest start on one side.

    A start holds its distance. Any other point holds minus the length of the step toward that side.
    """
    _accumulate(lines, side, wraps, np.empty(lines.shape[2]))
    return lines


@kernel((array(3), int64, boolean, array(1)))
def _accumulate(lines: Array, side: int, wraps: bool, before: Array) -> None:
    outer, n, inner = lines.shape
    for o in range(outer):
        before[:] = math.inf
        for step in range(n * (1 + wraps)):  # on a periodic line, a second round finds the starts that lay behind
            j, last_round = step % n if side < 0 else n - 1 - step % n, step >= n * wraps
            for i in range(inner):
                before[i] = before[i] - lines[o, j, i] if lines[o, j, i] < 0 else lines[o, j, i]
                if last_round:
                    lines[o, j, i] = before[i]
