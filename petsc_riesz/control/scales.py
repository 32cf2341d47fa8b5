"""The sizes that the errors of a step are relative to.

As a rule that is each species' present size. But while one is far smaller than it is about to become, its errors need
not be small beside it. One that starts at 0 could not be followed otherwise: it rises like a power of t, so a
shorter first step has the same relative error.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from ..equation.equation import Equation
from ..equation.reaction import own_slopes
from ..equation.states import sizes
from ..implicit.system import NEGLIGIBLE
from ..numerics.grid import Array
from .in_time import Course
from .tries import Try

UNBOUNDED = 1e50
_FORECAST = 1e-2  # of the size that a species is about to have, since that is known only roughly
_FASTEST_DECAY = 500  # u is not followed in relative terms if it falls by more powers of e before a check
_SAMPLES = (0.37, 0.71, 1 - 1e-9)  # shares of a stretch at which its forcing is looked at; none is round


class Scales:
    """For one try. All methods are collective."""

    def __init__(self, course: Course, current: Try, size: Array) -> None:
        self._course, self._try = course, current
        self._recent, self._time = size, 0.0  # the size, or one that u has left too fast to be followed
        self._coming, self._foreseen = np.zeros_like(size), 0.0  # the forecast, and the time up to which it holds

    def floor(self, now: float, size: Array) -> Array:
        """For each species, the least size that counts."""
        horizon = self._course.schedule.next_check(now)
        decay = math.exp(-_FASTEST_DECAY * (now - self._time) / horizon)
        self._recent, self._time = np.maximum(size, decay * self._recent), now
        if now >= self._foreseen:
            self._foresee(now, horizon, size)
        self._coming = np.where(size < _FORECAST * self._coming, self._coming, 0)  # it may fall again once it is there
        floor = np.maximum(np.maximum(self._recent, _FORECAST * self._coming), NEGLIGIBLE)
        # A species that is 0 and that nothing was seen to feed has no size for the error of its first step.
        return np.where((floor == NEGLIGIBLE) & size.any(), UNBOUNDED, floor)

    def _foresee(self, now: float, horizon: float, size: Array) -> None:
        schedule, equation = self._course.schedule, self._course.equation
        self._foreseen = until = min(horizon, schedule.next_switch(now))
        if size.all() and not equation.timed:
            self._coming = np.zeros_like(size)
            return
        shares = _SAMPLES if equation.timed else _SAMPLES[:1]
        pushes = [(now + share * (until - now), until - now) for share in shares] + schedule.pulses(now, until)
        seen = self._try.peaks.get(repr(horizon), math.inf)
        self._coming = np.minimum(_forecast(equation, size, pushes), seen)

    def state(self) -> list:
        return [self._recent.tolist(), self._time, self._coming.tolist(), self._foreseen]

    def restore(self, state: list) -> None:
        recent, self._time, coming, self._foreseen = state
        self._recent, self._coming = np.array(recent), np.array(coming)


@np.errstate(all="ignore")
def _forecast(equation: Equation, size: Array, pushes: Iterable[tuple[float, float]]) -> Array:
    """From the present sizes, and from times at which to look, each with how long a push then lasts.

    Each species is taken to have its greatest size everywhere. Member n of a chain that starts at 0 then gets
    the first term of its Taylor series, unless it decays faster than that builds up. That forgets that its parent
    decays too, so none is taken to outgrow all that is there or is supplied.
    """
    greatest = np.zeros(len(size))
    for t, duration in pushes:
        reached, ceiling = size, max(*size, *_rise(equation, t, 0 * size, duration))
        for member in range(1, len(size) + 1):
            rise = np.minimum(_rise(equation, t, reached, duration / member), ceiling)
            fed = (reached == 0) & (rise > 0)
            greatest = np.maximum(greatest, np.where(fed | (member == 1), rise, 0))
            reached = np.where(fed, rise, reached)
            if reached.all() or not fed.any():
                break
    return greatest


def _rise(equation: Equation, t: float, size: Array, duration: float) -> Array:
    """In one step of backward Euler, with K taken for its lowest eigenvalue."""
    push, resistance = equation.supply(t), equation.inertia(t, duration) + equation.lowest
    if equation.reaction:
        level = np.broadcast_to(equation.per_species(size), equation.shape)
        value = equation.reaction(t, level)
        own = own_slopes(equation.reaction.slopes(t, level, value))
        push, resistance = push + value, resistance + np.abs(own)
    return sizes(np.nan_to_num(push / resistance, posinf=0, neginf=0), equation.comm)
