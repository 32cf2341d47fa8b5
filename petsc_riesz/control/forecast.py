"""How large each species is about to become.

While a species is far smaller than that, its errors need not be small beside it. One that starts at 0 could
not be followed otherwise: it rises like a power of t, so a shorter first step has the same relative error.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..equation.equation import Equation
from ..equation.states import sizes
from ..numerics.grid import Array


@np.errstate(all="ignore")
def forecast(equation: Equation, size: Array, pushes: Iterable[tuple[float, float]]) -> Array:
    """Collective. From the present sizes, and from times at which to look, each with how long a push then lasts.

    Each species is taken to have its greatest size everywhere. Member n of a chain that starts at 0 then gets
    the first term of its Taylor series, unless it decays faster than that builds up.
    """
    greatest = np.zeros(len(size))
    for t, duration in pushes:
        reached = size
        for member in range(1, len(size) + 1):
            rise = _rise(equation, t, reached, duration / member)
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
        own = np.einsum("ii...->i...", equation.reaction.slopes(t, level, value))
        push, resistance = push + value, resistance + np.abs(own)
    return sizes(np.nan_to_num(push / resistance, posinf=0, neginf=0), equation.comm)
