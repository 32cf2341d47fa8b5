"""Keeping Newton's update from overshooting, point by point.

A line search shortens the whole update for the sake of a few points, and stalls at a pole or a jump.
Here each point stops on its own, where the reaction gives what the linearised one promised.
All functions are collective. They meet values that are not finite, so the caller silences NumPy.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..equation.reaction import own_slopes
from ..equation.states import sizes
from ..numerics.grid import Array
from ..parallel.agree import on_any_rank
from .system import System

_STRAIGHT = 0.1  # a reaction that bends by less than this share of the linear terms counts as straight
_ROUNDING = 1e-14  # of a reaction's value, relative to its terms
_LEAST_RESPONSE = 0.05  # of the damping: growth may cancel that at a point, but transport then takes the load
_OVERSHOOT = 0.5  # of its step: a point is held back if the next one would undo more
_CLOSE = 0.03  # of the miss: a point has found its place when no more is left
_MOST_HALVINGS = 60  # more than a number has bits
_WITHIN_RAMP = 1 / 16  # of its width: finer than that, the place on the ramp of a jump does not matter


def stopped_at_zero(system: System, t: float, old: Array, new: Array) -> Array:
    """`new`, with 0 at the points that would cross it unsafely.

    Many reactions end at 0, as sqrt(u) does, or have a pole just below it, as u/(k + u) has. One
    that is nearly straight from u to 0 needs no stop, which would only slow a moving zero down.
    """
    crossing = old * new < 0
    if not _anywhere(crossing, system):
        return new
    straight = _is_straight(system, t, old, np.where(crossing, 0, old))
    return np.where(crossing & ~straight, 0, new)


def trusted_guess(system: System, t: float, old: Array, new: Array) -> Array:
    """`new` where the reaction is nearly straight on the way from `old`, since a pole may lie between."""
    new = stopped_at_zero(system, t, old, new)
    return np.where(_is_straight(system, t, old, new), new, old)


def _is_straight(system: System, t: float, old: Array, new: Array) -> NDArray[np.bool_]:
    start, middle, end = (system.equation.reaction(t, u) for u in (old, (old + new) / 2, new))
    return np.abs(start - 2 * middle + end) <= _STRAIGHT * system.damping * np.abs(new - old)


def _anywhere(points: NDArray[np.bool_], system: System) -> bool:
    return on_any_rank(points, system.equation.comm)


class Update:
    """A step from u along the system's tangent.

    Attributes:
        whole: Where it ends, unless it is held back.
    """

    def __init__(self, system: System, u: Array, change: Array) -> None:
        self._system, self._u, self._reaction = system, u, system.equation.reaction
        self._value, slopes = system.tangent
        self._own_slope = own_slopes(slopes)
        self._promised = self._value + np.einsum("ij...,j...->i...", slopes, change)
        self.whole = u + change
        if not self._reaction.is_smooth:
            self.whole = stopped_at_zero(system, system.time, u, self.whole)
        self._miss = self._miss_at(self.whole)

    def _miss_at(self, u: Array) -> Array:
        """The reaction, less what the tangent promised for the end of the step."""
        miss = self._reaction(self._system.time, u)
        miss -= self._promised
        return miss

    def errors(self) -> Array:
        """For each species, how far the reaction's curvature leaves the whole step from the root."""
        damping = self._system.damping
        response = np.maximum(damping - np.maximum(self._own_slope, 0), _LEAST_RESPONSE * damping)
        rounding = _ROUNDING * (np.abs(self._value) + np.abs(self._own_slope * self._u))
        miss = np.maximum(np.abs(self._miss) - rounding, 0)
        return sizes(miss / response, self._system.equation.comm)

    def held_back(self) -> Array:
        """Where it ends if it stops short wherever the reaction resists more than promised.

        If the reaction is found to jump on the way, the tangent was of no use, and that is u itself.
        """
        system, change = self._system, self.whole - self._u
        stiffness = system.damping - np.minimum(self._own_slope, 0)
        overshoots = ~(self._miss * change >= -_OVERSHOOT * stiffness * change**2)  # also where it is NaN
        if not _anywhere(overshoots, system):
            return self.whole
        if self._reaction.look_for_jump(system.time, self._u, self.whole):
            return self._u
        close = _CLOSE * np.fmin(np.abs(self._miss), stiffness * np.abs(change))
        return self._u + self._shares(change, overshoots, close) * change

    def _shares(self, change: Array, searching: NDArray[np.bool_], close: Array) -> Array:
        """By bisection, the share of the change at which the miss makes up for the damping of the rest."""
        system = self._system
        low, high, share = np.zeros_like(change), np.ones_like(change), np.ones_like(change)
        finest = _WITHIN_RAMP * system.equation.per_species(self._reaction.ramp_widths) / np.abs(change)
        for _ in range(_MOST_HALVINGS):
            share = np.where(searching, (low + high) / 2, share)
            push = self._miss_at(self._u + share * change) + system.damping * (1 - share) * change
            found = (np.abs(push) <= close) | (high - low <= finest)
            searching = searching & ~found
            if not _anywhere(searching, system):
                break
            too_short = push * change > 0
            low, high = np.where(too_short, share, low), np.where(too_short, high, share)
        return share
