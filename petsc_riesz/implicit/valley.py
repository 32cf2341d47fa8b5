"""Finding the root at the end of a valley: a curve of states that nearly solve a steady problem.

A solitary wave or a front solves it wherever it stands, but for the faint force of the edges or of the grid. Its
shift is then a mode that is nearly null. A step of Newton's along that mode is straight and leaves the valley, and
outside the valley the Jacobian misjudges the mode altogether. So short steps take turns with returns to the valley,
as predictor and corrector do in following a branch.
"""

from __future__ import annotations

import math

import numpy as np
from petsc4py import PETSc

from ..equation.equation import Equation
from ..equation.states import sizes
from ..numerics.grid import Array
from .continuation import fastest_growth
from .newton import Goal, Newton, Reason, Stage
from .system import NEGLIGIBLE

# The inertia of a return, as a share of the fastest growth. It holds the shift still, and must outweigh what
# the distance from the valley adds to that mode's eigenvalue, while it stays far below the unstable one.
_LEAST_INERTIA, _MOST_INERTIA = 0.01, 0.1
_REACH = 0.25  # of the size of u, for a step: it leaves the valley by about the square of that
_CONTRACTION = 0.5  # a change that falls by less is a creep along the valley
_MOST_STEPS = 60  # enough to shift a wave by about ten times its width
_MOST_RETURNS = 20  # in a row; even at the least contraction they gain six digits


class Valley:
    """All methods are collective. Newton's method must be one that takes whole steps."""

    def __init__(self, equation: Equation, newton: Newton, u: PETSc.Vec, goal: Goal) -> None:
        self._equation, self._newton, self._u, self._goal = equation, newton, u, goal
        self._rate = fastest_growth(equation, u)
        self._size = np.maximum(sizes(equation.read(u), equation.comm), NEGLIGIBLE)

    def follow(self) -> bool:
        """Move u to the root. If it is near no valley, or finds no root there, u ends anywhere."""
        allowed = 1.0  # as for any root nearby, u may first move by its own size
        for _ in range(_MOST_STEPS):
            if not self._return(allowed):
                return False
            if self._force() <= self._goal.share:  # slopes by differences could not tell where a fainter one leads
                return True
            start = self._equation.read(self._u).copy()
            reason = self._newton.solve(self._stage(0.0, start), self._u, self._goal, most_iterations=1)
            if reason != Reason.DIVERGED_MAX_IT:
                return reason > 0
            self._keep_within_reach(start)
            allowed = _REACH
        return False

    def _return(self, allowed: float) -> bool:
        """By long steps of backward Euler, which damp even an unstable mode. False if one is longer than `allowed`."""
        before = math.inf
        for _ in range(_MOST_RETURNS):
            anchor = self._equation.read(self._u).copy()
            inertia = min(max(before, _LEAST_INERTIA), _MOST_INERTIA)
            if self._newton.solve(self._stage(inertia, anchor), self._u, self._goal) < 0:
                return False
            change = self._distance(anchor)
            if change > allowed:
                return False
            if change >= _CONTRACTION * before:
                break
            before = change
        return True

    def _stage(self, inertia: float, anchor: Array | float) -> Stage:
        return Stage(0.0, np.full_like(self._equation.lowest, inertia * self._rate), anchor)

    def _keep_within_reach(self, start: Array) -> None:
        if (distance := self._distance(start)) > _REACH:
            values = self._equation.write(self._u)
            values[...] = start + (values - start) * (_REACH / distance)

    def _force(self) -> float:
        """The residual of the steady problem, relative to the reaction's linear term."""
        residual = self._equation.vector()
        self._newton.residual(self._stage(0.0, 0.0), self._u, residual)
        force = self._relative(self._equation.read(residual)) / self._rate
        residual.destroy()
        return force

    def _distance(self, other: Array) -> float:
        return self._relative(self._equation.read(self._u) - other)

    def _relative(self, values: Array) -> float:
        """Their size, over that with which each species began."""
        return float((sizes(values, self._equation.comm) / self._size).max())
