"""A range that u cannot leave, and the reaction's continuation beyond it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mpi4py import MPI

from ..numerics.grid import Array

# Of a species' scale. Within this of the range nothing is changed, so rounding and small ripples cost nothing.
_MARGIN = 1e-6
# A push that points outward by this cosine is wholly taken away. Up to there it fades, which keeps it continuous.
_OUTWARD = 0.05


@dataclass(frozen=True)
class Range:
    """For each species, low <= u <= high. The arrays broadcast against a state, and a border may be infinite.

    A scheme that is not monotone leaves the range where the grid is coarse. If the border is an unstable state,
    as 0 is for u (1 - u), the reaction would amplify that error without bound. The true solution never gets there,
    so the reaction may be given other values beyond the border without changing the equation.
    """

    low: Array
    high: Array
    scale: Array  # a rough size of each species, by which they are compared
    comm: MPI.Comm

    def continued(self, reaction: Callable[[Array], Array], u: Array, value: Array) -> None:
        """Collective. Where the reaction's `value` at u drives u further out, give it that at the border instead.

        Where it pulls back, as decay does, it stays as it is. All species at a point take the same mean
        of the two values, so any total that the reactions keep is still kept.
        """
        margin = _MARGIN * self.scale
        low, high = self.low - margin, self.high + margin
        if not self.comm.allreduce(bool((u < low).any() or (u > high).any()), MPI.LOR):
            return
        nearest = np.clip(u, low, high)
        at_border = reaction(nearest)
        with np.errstate(all="ignore"):
            excursion, push = (u - nearest) / self.scale, (value - at_border) / self.scale
            cosine = _dot(excursion, push) / np.sqrt(_dot(excursion, excursion) * _dot(push, push))
            share = np.clip(cosine / _OUTWARD, 0, 1)
            value += share * (at_border - value)
        np.copyto(value, at_border, where=np.isnan(value))  # inside the range, or where the reaction has no value


def _dot(first: Array, second: Array) -> Array:
    """Over the species, at each point."""
    return np.einsum("i...,i...->...", first, second)
