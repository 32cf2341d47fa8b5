"""A problem without time."""

from __future__ import annotations

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..config.settings import Settings
from ..equation.determined import check_determined
from ..equation.equation import Equation
from ..equation.reaction import own_slopes
from ..equation.states import sizes
from ..errors import ConvergenceError
from .closed import Closed
from .conserved import keeps_a_total, settle
from .continuation import continue_to_rest
from .newton import Goal, Stage
from .rounding import check_rounding
from .solver import StageSolver, Use
from .valley import Valley

_VANISHED = 1e-12  # of the initial u: the size that an error is relative to, if the solution is 0


class SteadyProblem:
    """It tries up to three ways from `initial`, each only if the one before fails. All methods are collective.

    1. Newton's method with whole steps finds a root nearby, stable or not, if need be along a valley.
    2. Newton's method with its safeguards finds a stable root from afar. If none can be unstable, it comes first.
    3. Steps in a pseudo-time leave for a stable root, wherever that is.

    Attributes:
        pseudo_steps: How many the third way took.
    """

    def __init__(self, equation: Equation, u: PETSc.Vec, settings: Settings, iterations: list[int]) -> None:
        self._equation, self._u, self._settings, self._iterations = equation, u, settings, iterations
        check_determined(equation, equation.read(u))
        floating = [species for species, operator in enumerate(equation.operators(0.0)) if operator.singular]
        self._closed = {species: Closed(equation, species) for species in floating if not equation.reaction}
        self._keeps_a_total = keeps_a_total(equation, equation.read(u), floating)
        self._local = not self._keeps_a_total and self._may_be_unstable()
        self._solvers = [StageSolver(equation, settings, Use(in_time=False, local=self._local), iterations)]
        self.pseudo_steps = 0

    @property
    def solver(self) -> StageSolver:
        """That of the way which was tried last."""
        return self._solvers[-1]

    def _may_be_unstable(self) -> bool:
        """At u. It is not if each species depends on itself alone, and grows more slowly than transport damps it."""
        equation, u = self._equation, self._equation.read(self._u)
        if not equation.reaction:
            return False
        slopes = equation.reaction.slopes(0.0, u, equation.reaction(0.0, u))
        own = own_slopes(slopes)
        coupled = np.count_nonzero(slopes) > np.count_nonzero(own)
        damping = equation.lowest * equation.domain.absorbs
        return equation.comm.allreduce(bool(coupled or (own > damping).any()), MPI.LOR)

    def solve(self) -> None:
        """Raises ConvergenceError."""
        equation = self._equation
        goal = Goal(self.solver.ksp.rtol, _VANISHED * sizes(equation.read(self._u), equation.comm))
        if self._keeps_a_total:
            settle(equation, self.solver.newton, self._u, goal)
        elif equation.reaction:
            self._find_root(goal)
        elif cause := self._try_newton(goal):
            raise ConvergenceError(f"the solve failed: {cause}")
        if equation.reaction or self._settings.requests.line_search:
            check_rounding(equation, equation.read(self._u))
        for closed in self._closed.values():
            closed.restore_mass(equation.write(self._u))

    def _find_root(self, goal: Goal) -> None:
        cause = self._try_newton(goal)
        if cause and self._local and not self._equation.agreed.failed:
            if self.solver.ksp.is_converged and self._follow_valley(goal):
                return
            self.solver.ksp.reset()  # which frees its vectors, while an observer may still hold it
            self._solvers.append(StageSolver(self._equation, self._settings, Use(in_time=False), self._iterations))
            if not self._try_newton(goal):
                return
        if not cause:
            return
        steps = continue_to_rest(self._equation, self.solver.newton, self._u, goal, self._try_newton)
        if steps is None:
            raise ConvergenceError(
                f"the solve failed: {cause}, and steps in a pseudo-time found no stable solution either; "
                "there may be none, or another initial may lead to one"
            )
        self.pseudo_steps = steps

    def _follow_valley(self, goal: Goal) -> bool:
        """If it fails, u is as it was."""
        start = self._equation.read(self._u).copy()
        if Valley(self._equation, self.solver.newton, self._u, goal).follow():
            self.solver.snes.setConvergedReason(PETSc.SNES.ConvergedReason.CONVERGED_FNORM_RELATIVE)
            return True
        self._equation.write(self._u)[...] = start
        return False

    def _try_newton(self, goal: Goal) -> str | None:
        """If it fails, it gives the cause. With a reaction, u is then as it was."""
        equation, excess = self._equation, None
        if self._closed:
            excess = np.zeros(equation.shape)
            for species, closed in self._closed.items():
                excess[species] = closed.excess
        start = equation.read(self._u).copy() if equation.reaction else None
        cause = self.solver.solve(Stage(0.0, np.zeros_like(equation.lowest), 0.0, excess), self._u, goal)
        if cause and start is not None:
            equation.write(self._u)[...] = start
        return cause

    def destroy(self) -> None:
        for solver in self._solvers:
            solver.destroy()
