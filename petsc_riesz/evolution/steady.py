"""A problem without time."""

from __future__ import annotations

import numpy as np
from petsc4py import PETSc

from ..config.settings import Settings
from ..errors import ConvergenceError, InputError
from .equation import Equation
from .failures import reason
from .integrator import Integrator, State
from .newton import Goal
from .reaction import sizes
from .solver import Solver

_PSEUDO_STEPS = 2000


class Steady(Integrator):
    """Newton's method from `initial`. If that stalls, steps in a pseudo-time bring it near a stable solution."""

    def __init__(self, equation: Equation, u: PETSc.Vec, settings: Settings) -> None:
        self._equation, self._u, self._work = equation, u, equation.vector()
        snes = PETSc.SNES().create(equation.comm)
        self.solver = Solver(equation, snes, settings, guess=None)
        system, nothing = self.solver.system, 0 * equation.lowest
        snes.setFunction(lambda snes, u, out: system.residual(0, u, 0.0, out), self._work)
        snes.setJacobian(lambda snes, u, *_: system.linearize(0, u, nothing), system.jacobian, system.definite)
        self.solver.read_options(snes, settings.petsc)

    def advance(self) -> None:
        equation, snes, newton = self._equation, self.solver.snes, self.solver.newton
        start = equation.read(self._u).copy() if equation.reaction else None
        # A solution of 0 has no size to be relative to.
        newton.goal = Goal(newton.goal.share, 1e-12 * sizes(equation.read(self._u), equation.comm))
        snes.solve(None, self._u)
        if not snes.is_converged:
            cause = reason(snes)
            if start is None:
                raise ConvergenceError(f"the solve failed: {cause}")
            equation.write(self._u)[...] = start
            if not self._march():
                raise ConvergenceError(
                    f"the solve failed: {cause}, and steps in a pseudo-time found no stable solution either; "
                    "there may be none, or another initial may lead to one"
                )
        self.finished = self.recorded = True

    def _march(self) -> bool:
        """Backward Euler steps that grow while they work. Newton's method is tried whenever u settles."""
        equation, newton, u = self._equation, self.solver.newton, self._u
        final, weight = newton.goal, 1.0
        values = equation.read(u)
        slopes = equation.reaction.slopes(0, values, equation.reaction(0, values))
        unit = equation.lowest + max(sizes(np.maximum(slopes, 0), equation.comm))
        for _ in range(_PSEUDO_STEPS):
            anchor = equation.read(u).copy()
            newton.goal, newton.stable_only = Goal(1e-4, final.scale), True
            worked = newton.relax(0, 2 * weight * unit, anchor, u) > 0
            newton.goal, newton.stable_only = final, False
            if equation.agreed.failed or weight > 1e14:
                break
            if not worked:
                equation.write(u)[...] = anchor
                weight *= 5
                continue
            weight /= 2
            reached = equation.read(u).copy()
            if (sizes(reached - anchor, equation.comm) <= 1e-2 * sizes(reached, equation.comm)).all() or weight < 1e-6:
                self.solver.snes.solve(None, u)
                if self.solver.snes.is_converged:
                    return True
                equation.write(u)[...] = reached
        return False

    def state(self) -> State:
        raise InputError("the problem is steady, so there is nothing to checkpoint")

    def restore(self, state: State) -> None:
        self.state()

    def destroy(self) -> None:
        self.solver.destroy()
        self._work.destroy()
