"""A problem without time."""

from __future__ import annotations

import numpy as np
from petsc4py import PETSc

from ..config.settings import Settings
from ..equation.determined import check_determined
from ..equation.equation import Equation
from ..equation.reaction import sizes
from ..errors import ConvergenceError
from ..numerics.grid import Array
from .closed import Closed
from .conserved import keeps_a_total, settle
from .newton import Goal, Stage
from .rounding import check_rounding
from .solver import StageSolver, Use

_PSEUDO_STEPS = 2000


class SteadyProblem:
    """Newton's method from `initial`. If that stalls, steps in a pseudo-time bring it near a stable solution."""

    def __init__(self, equation: Equation, u: PETSc.Vec, settings: Settings, iterations: list[int]) -> None:
        self._equation, self._u, self._settings = equation, u, settings
        check_determined(equation, equation.read(u))
        floating = [species for species, operator in enumerate(equation.operators(0.0)) if operator.singular]
        self._closed = {species: Closed(equation, species) for species in floating if not equation.reaction}
        self._keeps_a_total = keeps_a_total(equation, equation.read(u), floating)
        self.solver = StageSolver(equation, settings, Use(in_time=False), iterations)

    def _solve(self, goal: Goal) -> str | None:
        excess: Array | float = 0.0
        if self._closed:
            excess = np.zeros(self._equation.shape)
            for species, closed in self._closed.items():
                excess[species] = closed.excess
        return self.solver.solve(Stage(0.0, 0 * self._equation.lowest, 0.0, excess), self._u, goal)

    def solve(self) -> None:
        """Collective. Raises ConvergenceError."""
        equation, newton = self._equation, self.solver.newton
        start = equation.read(self._u).copy() if equation.reaction else None
        # A solution of 0 has no size to be relative to.
        goal = Goal(self.solver.ksp.rtol, 1e-12 * sizes(equation.read(self._u), equation.comm))
        if self._keeps_a_total:
            settle(equation, newton, self._u, goal)
        elif cause := self._solve(goal):
            if start is None:
                raise ConvergenceError(f"the solve failed: {cause}")
            equation.write(self._u)[...] = start
            if not self._march(goal):
                raise ConvergenceError(
                    f"the solve failed: {cause}, and steps in a pseudo-time found no stable solution either; "
                    "there may be none, or another initial may lead to one"
                )
        if equation.reaction or self._settings.requests.line_search:
            check_rounding(equation, equation.read(self._u))
        for closed in self._closed.values():
            closed.restore_mass(equation.write(self._u))

    def _march(self, final: Goal) -> bool:
        """Backward Euler steps that grow while they work. Newton's method is tried whenever u settles."""
        equation, newton, u = self._equation, self.solver.newton, self._u
        weight = 1.0
        values = equation.read(u)
        slopes = equation.reaction.slopes(0, values, equation.reaction(0, values))
        growth = max(sizes(np.maximum(np.einsum("ii...->i...", slopes), 0), equation.comm))
        unit = equation.per_species([equation.lowest.max() + growth or 1.0] * len(values))
        for _ in range(_PSEUDO_STEPS):
            anchor = equation.read(u).copy()
            worked = newton.solve(Stage(0, 2 * weight * unit, anchor), u, Goal(1e-4, final.scale, stable=True)) > 0
            if equation.agreed.failed or weight > 1e14:
                break
            if not worked:
                equation.write(u)[...] = anchor
                weight *= 5
                continue
            weight /= 2
            reached = equation.read(u).copy()
            if (sizes(reached - anchor, equation.comm) <= 1e-2 * sizes(reached, equation.comm)).all() or weight < 1e-6:
                if not self._solve(final):
                    return True
                check_rounding(equation, reached)
                equation.write(u)[...] = reached
        return False
