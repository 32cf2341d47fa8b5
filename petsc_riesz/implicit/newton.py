"""Newton's method, stopped by the size of its error. A linear problem is the case of no curvature."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from petsc4py import PETSc

from ..equation.reaction import sizes
from ..numerics.grid import Array
from ..plugin.convergence import residual_test
from .guess import Guess
from .jacobian import solve_directly
from .safeguard import Update, trusted_guess
from .system import NEGLIGIBLE, System

Reason = PETSc.SNES.ConvergedReason
NOT_FINITE = -4  # PETSc has renamed this reason between releases
_LOOSEST, _TIGHTEST = 0.1, 1e-13  # relative residuals of a linear solve
_MOST = 50  # iterations, as a SNES allows by default
_EARLY = 1e-3  # the same, while the curvature leaves more than that


class Goal(NamedTuple):
    """The error that a solve may leave: `share` of the size of each species, or of `scale` if that is larger."""

    share: float
    scale: Array | float = 0.0
    stable: bool = False  # whether a Jacobian that is not positive fails the solve


class Stage(NamedTuple):
    """The equation weight (u - anchor) + K u = source - excess + reaction(u), at this time."""

    time: float
    weight: Array
    anchor: Array | float
    excess: Array | float = 0.0


@dataclass(frozen=True)
class Habits:
    """What the user's settings ask of the method."""

    zero_guess: bool  # a linear problem takes one solve from zero, to the KSP's own tolerance
    direct: bool  # an exact preconditioner may stand in for the KSP
    patience: int  # iterations that may pass without progress


class Newton:
    """All methods are collective.

    Each linear solve is for a correction, so that a good guess saves iterations and hides no error.
    """

    def __init__(self, system: System, ksp: PETSc.KSP, habits: Habits, iterations: list[int]) -> None:
        """The count of each linear solve is added to `iterations`."""
        self.system, self._ksp, self._habits, self._iterations = system, ksp, habits, iterations
        self._gain: Array | float = math.inf  # the latest correction over its residual
        self._curvature: Array | float = 0.0  # the latest error from curvature, over the square of its correction
        self._residual, self._correction = system.equation.vector(), system.equation.vector()

    def serve(self, snes: PETSc.SNES, u: PETSc.Vec, goal: Goal, guess: Guess | None) -> int:
        """Solve the equation that a SNES holds, and give the reason for stopping."""

        def monitor(iteration: int, norm: float) -> None:
            snes.setIterationNumber(iteration + 1)
            snes.setFunctionNorm(norm)
            snes.monitor(iteration, norm)

        def linearize(u: PETSc.Vec) -> None:
            snes.computeJacobian(u, self.system.jacobian, self.system.definite)

        return self._iterate(snes.computeFunction, linearize, u, goal, snes.max_it, guess, monitor)

    def solve(self, stage: Stage, u: PETSc.Vec, goal: Goal, guess: Guess | None = None) -> int:
        """The same for a stage, with no SNES."""
        system = self.system

        def linearize(u: PETSc.Vec) -> None:
            system.linearize(stage.time, u, stage.weight)

        return self._iterate(partial(self.residual, stage), linearize, u, goal, _MOST, guess, lambda *_: None)

    def residual(self, stage: Stage, u: PETSc.Vec, out: PETSc.Vec) -> None:
        inertia = stage.weight * (self.system.equation.read(u) - stage.anchor)
        self.system.residual(stage.time, u, inertia + stage.excess, out)

    def _iterate(
        self,
        residual: Callable[[PETSc.Vec, PETSc.Vec], None],
        linearize: Callable[[PETSc.Vec], None],
        u: PETSc.Vec,
        goal: Goal,
        most: int,
        guess: Guess | None,
        monitor: Callable[[int, float], None],
    ) -> int:
        system, f = self.system, self._residual
        if system.linear or guess:
            residual(system.zero, f)  # which tells the time
        if system.linear:
            linearize(u)
            if self._habits.direct and self._solves_directly(u):
                return Reason.CONVERGED_ITS if math.isfinite(u.norm()) else NOT_FINITE
        from_zero = system.linear and (self._habits.zero_guess or self._ksp.getType() == PETSc.KSP.Type.PREONLY)
        if from_zero:
            u.zeroEntries()
        elif guess:
            self._start_from(guess, u)
        least, stalled = math.inf, 0
        for iteration in range(most):
            residual(system.zero if from_zero else u, f)
            monitor(iteration, norm := f.norm())
            if not math.isfinite(norm):
                return NOT_FINITE
            if len(system.weights) > 1:
                system.balance(np.maximum(sizes(system.equation.read(u), system.equation.comm), goal.scale))
            if not system.linear or len(system.weights) > 1:
                linearize(u)
            excess = self._correct(u, norm, goal, literal=from_zero)
            if not self._ksp.is_converged:
                return Reason.DIVERGED_LINEAR_SOLVE
            if excess <= 1:
                if guess:
                    guess.add(system.time, u)
                return Reason.CONVERGED_SNORM_RELATIVE
            least, stalled = min(least, excess), 0 if excess < 0.9 * least else stalled + 1
            if stalled > self._habits.patience * (1 if system.equation.reaction.cell is None else 5):
                break
        return Reason.DIVERGED_MAX_IT

    def _start_from(self, guess: Guess, u: PETSc.Vec) -> None:
        equation, latest = self.system.equation, guess.latest
        if latest is not None and equation.reaction.cell is not None:  # what rests on a jump must stay there
            latest.copy(u)
            return
        guess.fill(self.system.time, u)
        if latest is not None and not equation.reaction.is_smooth:
            equation.write(u)[...] = trusted_guess(self.system, equation.read(latest), equation.read(u))

    def _solves_directly(self, u: PETSc.Vec) -> bool:
        self._ksp.setUp()
        self.system.weigh(self._residual, -1)
        if not solve_directly(self._ksp.getPC(), self.system.equation, self._residual, u):
            return False
        self._iterations.append(1)
        return True

    @np.errstate(all="ignore")
    def _correct(self, u: PETSc.Vec, norm: float, goal: Goal, literal: bool) -> float:
        """Take one step, and give the error that is left as a multiple of the goal."""
        system, equation, ksp = self.system, self.system.equation, self._ksp
        f, correction, asked = self._residual, self._correction, ksp.rtol
        if not literal:
            bound = sizes(equation.read(f) / system.damping, equation.comm)
            expected = np.minimum(bound, self._gain * norm)
            allowed = np.maximum(self._allowed(goal, equation.read(u), expected) / expected, self._curvature * expected)
            ksp.setTolerances(rtol=float(np.clip(np.fmin.reduce(0.5 * allowed, initial=1), _TIGHTEST, _LOOSEST)))
        test = residual_test(ksp)
        test.lenient = not literal
        net = f.sum() if system.losses is not None else 0.0
        system.weigh(f)
        try:
            ksp.solve(f, correction)
            test.finish(ksp)
        finally:
            ksp.setTolerances(rtol=asked)
        self._iterations.append(ksp.getIterationNumber())
        # CG notices when the curvature changes sign, but not when it is negative throughout.
        if goal.stable and not system.linear and len(system.weights) == 1 and f.dot(correction) < 0:
            ksp.setConvergedReason(PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_MAT)
        if not ksp.is_converged:
            return math.inf
        self._keep_mass(net)
        if literal:
            u.axpy(-1, correction)
            return 0.0
        change = sizes(equation.read(correction), equation.comm)
        self._gain = change / norm if norm else math.inf
        size = self._allowed(goal, equation.read(u), change)
        errors = test.reached * np.max(change / size) * size  # the rows' weights spread it over the species
        if system.linear:
            u.axpy(-1, correction)
            return float(np.max(errors / self._allowed(goal, equation.read(u))))
        values = equation.write(u)
        update = Update(system, values, -equation.read(correction))
        bent = update.errors()
        self._curvature = np.minimum(np.nan_to_num(bent / change**2), _EARLY / change)
        excess = float(np.max((errors + bent) / self._allowed(goal, values + update.change)))
        if excess <= 1 or update.hold_back():
            values += update.change
        return excess

    def _keep_mass(self, net: float) -> None:
        """Where nothing leaves, mend the correction so that the linear solve's error has no mass."""
        if (losses := self.system.losses) is not None:
            equation = self.system.equation
            correction = equation.write(self._correction)
            size = np.abs(correction)
            given, unit = equation.comm.allreduce(np.array([np.sum(losses * correction), np.sum(losses * size)]))
            if abs(net - given) < _LOOSEST * unit:
                correction += (net - given) / unit * size

    def _allowed(self, goal: Goal, u: Array, change: Array | float = 0.0) -> Array:
        size = np.maximum(sizes(u, self.system.equation.comm), np.maximum(goal.scale, change))
        return goal.share * np.maximum(size, NEGLIGIBLE)

    def release(self) -> None:
        self._residual.destroy()
        self._correction.destroy()
