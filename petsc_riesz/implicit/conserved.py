"""A steady problem whose reactions keep a total, as an exchange between species does where no edge absorbs.

Its Jacobian is singular, and Newton's method would end on any of a family of solutions. Implicit steps with the
true capacity keep each such total, and so they end on the one that a run in time would reach.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from petsc4py import PETSc

from ..equation.determined import reaction_changes
from ..equation.equation import Equation
from ..equation.states import sizes
from ..errors import ConvergenceError
from ..numerics.grid import Array
from ..plugin.conditioning import ROUNDOFF, TOLERABLE
from .closed import mass_weights
from .newton import Goal, Newton, Stage

_DEPENDENT = 1e-11  # a singular value of this share of the greatest is the rounding of the reactions
_FIRST, _LONG = 1.0, 1e9  # steps, in the time of the fastest rate: the first, and one beside which all else is quick
_LONGER, _SHORTER = 3, 5  # the factors on a step after one that worked, and after one that did not
_NOISE = 4 * ROUNDOFF  # the relative change by rounding in a step of length 1; up to 3 ROUNDOFF was seen
_MOST_STEPS = 500


def keeps_a_total(equation: Equation, u: Array, species: Sequence[int]) -> bool:
    """Collective. Whether some weighted sum of the reactions of these species does not depend on u."""
    if not (species and equation.reaction):
        return False
    triangle = np.zeros((len(species),) * 2)  # R of the QR factors of all changes, with a column for each species
    for changes in reaction_changes(equation, u, 0.0):
        rows = changes[list(species)].reshape(len(species), -1).T
        rows = rows[np.isfinite(rows).all(axis=1)]
        greatest = sizes(rows.reshape(1, -1), equation.comm)[0] or 1.0
        parts = equation.comm.allgather(np.linalg.qr(rows / greatest, "r"))
        triangle = np.linalg.qr(np.vstack([triangle, *parts]), "r")
        norms = np.linalg.norm(triangle, axis=0)
        if norms.all() and np.linalg.svd(triangle / norms, compute_uv=False)[-1] > _DEPENDENT:
            return False
    return True


def settle(equation: Equation, newton: Newton, u: PETSc.Vec, goal: Goal) -> None:
    """Collective. Take ever longer steps of backward Euler, until u changes by no more than rounding explains."""
    capacity = mass_weights(equation.fields)
    capacity = capacity / equation.comm.allreduce(capacity.sum()) * u.size
    values = equation.read(u)
    slopes = equation.reaction.slopes(0, values, equation.reaction(0, values))
    fastest = max(equation.highest.max(), *sizes(slopes, equation.comm)) or 1.0
    step = _FIRST
    for _ in range(_MOST_STEPS):
        noise = _NOISE * step
        if noise > TOLERABLE or equation.agreed.failed:
            break
        start = equation.read(u).copy()
        if newton.solve(Stage(0, fastest / step * capacity, start), u, goal) < 0:
            equation.write(u)[...] = start
            step /= _SHORTER
            continue
        change, size = (sizes(field, equation.comm) for field in (equation.read(u) - start, equation.read(u)))
        if step >= _LONG and change.max() <= noise * size.max():
            return
        step *= _LONGER
    raise ConvergenceError(
        "no edge absorbs and the reactions keep a total, but steps in time did not come to rest; "
        "there is no steady state unless the sources add nothing to that total, and none can be found on a grid "
        "so fine that rounding changes it"
    )
