"""Pseudo-transient continuation: steps of backward Euler toward a stable steady state, and then Newton's method."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from petsc4py import PETSc

from ..equation.equation import Equation
from ..equation.reaction import own_slopes
from ..equation.states import sizes
from .newton import Goal, Newton, Stage
from .rounding import check_rounding

# Steps are measured in the time of the fastest growth.
_FIRST = 0.5  # a step of 1 would make the Jacobian singular
_LONGER, _SHORTER = 2, 5  # the factors on a step after one that worked, and after one that did not
_SHORTEST = 5e-15  # near rounding: u is blowing up
_ENDLESS = 5e5  # such a step is as good as the steady problem itself
_ROUGHLY = 1e-4  # the error of a step's solve; the path need not be accurate
_SETTLED = 1e-2  # a step that changes u by less than this share has brought it within the reach of Newton's method
_MOST_TRIES = 2000


def continue_to_rest(
    equation: Equation, newton: Newton, u: PETSc.Vec, goal: Goal, finish: Callable[[Goal], str | None]
) -> int | None:
    """Collective. Move u to a stable root, and give the number of steps, or None if they found none.

    The steps grow while they work. Whenever u has settled, `finish` tries the steady problem. If that
    fails, it gives the cause and leaves u as it was.
    """
    rate, step, taken = fastest_growth(equation, u), _FIRST, 0
    rough = Goal(_ROUGHLY, goal.scale, stable=True)
    for _ in range(_MOST_TRIES):
        start = equation.read(u).copy()
        weight = np.full_like(equation.lowest, rate / step)
        worked = newton.solve(Stage(0.0, weight, start), u, rough) > 0
        if equation.agreed.failed or step < _SHORTEST:
            break
        if not worked:
            equation.write(u)[...] = start
            step /= _SHORTER
            continue
        step *= _LONGER
        taken += 1
        change, size = sizes(equation.read(u) - start, equation.comm), sizes(equation.read(u), equation.comm)
        if (change <= _SETTLED * size).all() or step > _ENDLESS:
            if not finish(goal):
                return taken
            check_rounding(equation, equation.read(u))
    return None


def fastest_growth(equation: Equation, u: PETSc.Vec) -> float:
    """Collective. That of the reaction at u, plus the slowest rate of transport in case nothing grows."""
    values = equation.read(u)
    slopes = equation.reaction.slopes(0.0, values, equation.reaction(0.0, values))
    growth = sizes(np.maximum(own_slopes(slopes), 0), equation.comm).max()
    return float(growth + equation.lowest.max()) or 1.0
