"""Keeping Newton's update from overshooting, point by point.

A line search shortens the whole update for the sake of a few points, and stalls at a pole or a jump.
Here each point stops on its own, where the reaction gives what the linearised one promised.
"""

from __future__ import annotations

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..equation.reaction import sizes
from ..numerics.grid import Array
from .system import System

_BEND = 0.1  # of the reaction between u and 0, relative to the linear terms
_NOISE = 1e-14


@np.errstate(all="ignore")
def stopped_at_zero(system: System, old: Array, new: Array) -> Array:
    """Collective. `new`, with 0 at the points that would cross it unsafely.

    Many reactions end at 0, as sqrt(u) does, or have a pole just below it, as u/(k + u) has. One
    that is nearly straight from u to 0 needs no stop, which would only slow a moving zero down.
    """
    equation, crossing = system.equation, old * new < 0
    if not equation.comm.allreduce(bool(crossing.any()), MPI.LOR):
        return new
    start, middle, end = (equation.reaction(system.time, np.where(crossing, share * old, old)) for share in (1, 0.5, 0))
    straight = np.abs(start - 2 * middle + end) <= _BEND * system.damping * np.abs(old)
    return np.where(crossing & ~straight, 0, new)


@np.errstate(all="ignore")
def trusted_guess(system: System, old: Array, new: Array) -> Array:
    """Collective. `new` where the reaction is nearly straight on the way from `old`, since a pole may lie between."""
    new = stopped_at_zero(system, old, new)
    start, middle, end = (system.equation.reaction(system.time, u) for u in (old, (old + new) / 2, new))
    return np.where(np.abs(start - 2 * middle + end) <= _BEND * system.damping * np.abs(new - old), new, old)


class Update:
    """A step from u along the system's tangent. All methods are collective."""

    @np.errstate(all="ignore")
    def __init__(self, system: System, u: Array, change: Array) -> None:
        self._system, self._u, self._comm = system, u, system.equation.comm
        self._reaction, (self._value, slopes) = system.equation.reaction, system.tangent
        self._own = np.einsum("ii...->i...", slopes)
        self._promised = np.einsum("ij...,j...->i...", slopes, change)
        self._promised += self._value
        self.change = stopped_at_zero(system, u, u + change) - u if not self._reaction.is_smooth else change
        self._miss = self._reaction(system.time, u + self.change)
        self._miss -= self._promised

    def _anywhere(self, points: NDArray[np.bool_]) -> bool:
        return self._comm.allreduce(bool(points.any()), MPI.LOR)

    @np.errstate(all="ignore")
    def errors(self) -> Array:
        """For each species, how far the reaction's curvature leaves u + change from the root."""
        damping = self._system.damping
        response = np.clip(damping - self._own, 0.05 * damping, damping)
        miss = np.abs(self._miss) - _NOISE * (np.abs(self._value) + np.abs(self._own * self._u))
        return sizes(np.maximum(miss, 0) / response, self._comm)

    @np.errstate(all="ignore")
    def hold_back(self) -> bool:
        """Shorten the change where the reaction resists more than promised. False if it jumps there."""
        u, change, miss, system = self._u, self.change, self._miss, self._system
        resistance = np.maximum(system.damping - self._own, system.damping) * change**2
        over = ~(miss * change >= -resistance / 2)
        if not self._anywhere(over):
            return True
        if self._reaction.look_for_jump(system.time, u, u + change):
            return False
        low, high, share = np.zeros_like(u), np.ones_like(u), np.ones_like(u)
        enough = 0.03 * np.minimum(np.nan_to_num(np.abs(miss), nan=np.inf), resistance / np.abs(change))
        for _ in range(60):
            share = np.where(over, (low + high) / 2, share)
            excess = self._reaction(system.time, u + share * change) - self._promised
            excess += system.damping * (1 - share) * change
            over &= ~(np.abs(excess) <= enough)
            if self._reaction.cell is not None:  # then the place on the ramp no longer matters
                over &= (high - low) * np.abs(change) > system.equation.per_species(self._reaction.cell) / 16
            if not self._anywhere(over):
                break
            short = excess * change > 0
            low, high = np.where(short, share, low), np.where(short, high, share)
        self.change = share * change
        return True
