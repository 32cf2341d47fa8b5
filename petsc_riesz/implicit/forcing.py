"""The forcing term of an inexact Newton method: the relative residual at which a linear solve may stop."""

from __future__ import annotations

import math

import numpy as np

from ..numerics.grid import Array

_LOOSEST = 0.1  # with less than a digit, the correction would not tell the size of the error
_TIGHTEST = 1e-13  # near the rounding of a product
_SHARE = 0.5  # of the allowed error, for the linear solve; the rest is for the curvature
_EARLY = 1e-3  # curvature excuses no looser solve, since an iteration of Newton's costs more than a digit does


class Forcing:
    """A solve need not be more exact than the goal asks, nor than the curvature will leave its step.

    Both are predicted from the iteration before, in the spirit of Eisenstat and Walker. Arrays have a
    number for each species.
    """

    def __init__(self, loose: bool) -> None:
        """A `loose` one never asks for more than a few digits at a time.

        A solve then leaves out the modes that are nearly null, as the shift of a solitary wave is. They hold
        almost none of the residual, but an exact solve would take a huge step along them.
        """
        self._tightest = _EARLY if loose else _TIGHTEST
        self._gain: Array | float = math.inf  # the latest correction over the norm of its residual
        self._curvature: Array | float = 0.0  # the latest error from curvature over the square of its correction

    def expected_change(self, bound: Array, norm: float) -> Array:
        """The size of the next correction, from a bound of it and from the norm of the residual."""
        return np.fmin(bound, self._gain * norm)

    def tolerance(self, expected: Array, allowed: Array) -> float:
        """For a correction of the `expected` size, which may leave the `allowed` error."""
        relative = np.maximum(allowed / expected, self._curvature * expected)
        strictest = float(np.fmin.reduce(relative, initial=math.inf))  # a species that is at rest gives NaN
        return min(max(_SHARE * strictest, self._tightest), _LOOSEST)

    def learn(self, change: Array, norm: float, from_curvature: Array | None = None) -> None:
        """A residual of this norm gave a correction of this size, which left this error."""
        self._gain = change / norm if norm else math.inf
        if from_curvature is not None:
            self._curvature = np.fmax(np.minimum(from_curvature / change, _EARLY) / change, 0)
