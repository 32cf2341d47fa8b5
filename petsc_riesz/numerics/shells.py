"""Smooth windows that share all of space between a box and the shells around it.

Cutoff k is 1 up to the distance e_k from the box, and falls to 0 at e_(k+1). Shell k is cutoff k + 1 less
cutoff k. Both are products over the axes, so their difference is a sum of such products: one piece beyond each
absorbing end. The trapezoidal rule converges fast under such a window, and a short wave sums to nothing there.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import erf

from .grid import Array, Grid

# Of a shell's distance to that of the one before. It is irrational, so that no wave keeps step with many shells.
_RATIO = 5 / 3 * math.sqrt(math.pi)
_LEAST_RATIO = 1.5  # on an axis whose margin is the wider, until the others have caught up
_STEEPNESS = 3.0  # a window rises as erf does from minus this to plus this, which leaves a kink of 1e-4
_FARTHEST = 1e30  # in margins
TEMPERED_REACH = 45.0  # in units of 1/tempering. Longer jumps are left out
_TEMPERED_STEP = 5.0  # in those units, the most from one shell to the next, so that the rate is smooth in a piece
_FEWEST = 3  # shells, which show how those beyond them go on

Knots = tuple[float, float, float, float]  # a window rises between the first two, and falls between the last two


@dataclass(frozen=True)
class Piece:
    """The part of a shell beyond one absorbing end, or the part of that which also lies beyond open ends."""

    shell: int
    distance: float  # from the box
    knots: dict[int, Knots]  # for each axis along which there are jumps


def window(knots: Array, x: Array) -> Array:
    """Its values at x, for knots that are indexed [..., 4] and x that is indexed [..., point]."""
    start, risen, falling, stop = np.moveaxis(knots, -1, 0)[..., None]
    return _rise(x - start, risen - start) * _rise(stop - x, stop - falling)


def _rise(distance: Array, width: Array) -> Array:
    """From 0 to 1 over this width. Without a width it is 1."""
    share = np.divide(distance, width, out=np.ones(distance.shape), where=width > 0).clip(0, 1)
    return (1 + erf(_STEEPNESS * (2 * share - 1)) / math.erf(_STEEPNESS)) / 2


def innermost(grid: Grid, axis: int, margin: float) -> Knots:
    """The cutoff within all shells. It falls over the outer half of the margin."""
    return _cutoff(grid, axis, margin / 2, margin)


def _cutoff(grid: Grid, axis: int, near: float, far: float) -> Knots:
    (low, high), (below, above) = grid.bounds[axis], (end.absorbs for end in grid.ends[axis])
    return low - far * below, low - near * below, high + near * above, high + far * above


def pieces(grid: Grid, axes: Sequence[int], margins: Sequence[float], tempering: float) -> Iterator[Piece]:
    """Those around the `innermost` cutoffs of these axes, shell by shell, as far as jumps with this tempering go."""
    absorbing = [axis for axis in axes if grid.ends[axis].absorbs]
    distances = _distances(np.array(margins), absorbing, tempering)
    for shell, (near, middle, far) in enumerate(zip(distances, distances[1:], distances[2:])):
        inner = {axis: _cutoff(grid, axis, near[axis], middle[axis]) for axis in axes}
        outer = {axis: _cutoff(grid, axis, middle[axis], far[axis]) for axis in axes}
        for normal in absorbing:
            across = {axis: inner[axis] if axis < normal else outer[axis] for axis in axes}
            below = outer[normal][:2] + inner[normal][:2]
            above = inner[normal][2:] + outer[normal][2:]
            for end, knots in zip(grid.ends[normal], (below, above)):
                if end.absorbs:
                    choices = [[knots] if axis == normal else [across[axis], *_open_ends(grid, axis)] for axis in axes]
                    yield from (Piece(shell, near[normal], dict(zip(axes, some))) for some in product(*choices))


def _open_ends(grid: Grid, axis: int) -> list[Knots]:
    """Windows without width on the points next to them, whose values hold for all that lies beyond."""
    last = grid.position(axis, [0, grid.shape[axis] - 1]).tolist()
    return [(x, x, x, x) for end, x in zip(grid.ends[axis], last) if end.repeats]


def _distances(margins: Array, absorbing: Sequence[int], tempering: float) -> list[Array]:
    """The e_k, each for all axes."""
    decay = 1 / tempering if tempering else math.inf
    distances, reach = [margins / 2, margins], min(TEMPERED_REACH * decay, _FARTHEST * margins[absorbing].min())
    while len(distances) < _FEWEST + 2 or distances[-2][absorbing].min() < reach:
        last = distances[-1]
        wider = np.maximum(_RATIO * last[absorbing].min(), _LEAST_RATIO * last)
        distances.append(np.minimum(wider, last + _TEMPERED_STEP * decay))
    return distances
