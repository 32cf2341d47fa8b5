"""An inexact Newton method, stopped by the size of its error. A linear problem is the case of no curvature."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from petsc4py import PETSc

from ..equation.states import sizes
from ..numerics.grid import Array
from .forcing import Forcing
from .guess import Guess
from .linear import LinearSolver
from .progress import Progress, Vicinity
from .safeguard import Update, trusted_guess
from .system import NEGLIGIBLE, System

Reason = PETSc.SNES.ConvergedReason
NOT_FINITE = -4  # PETSc has renamed this reason between releases
_MOST_ITERATIONS = 50  # as a SNES allows by default
_PATIENCE_AT_JUMPS = 5  # times the usual, since the points settle on a jump one after another


class Goal(NamedTuple):
    """The error that a solve may leave: `share` of the size of each species, or of `scale` if that is larger."""

    share: float
    scale: Array | float = 0.0
    stable: bool = False  # whether a Jacobian that is not positive fails the solve

    def allowed(self, size: Array) -> Array:
        """The error of species that have this size."""
        return self.share * np.maximum(np.maximum(size, self.scale), NEGLIGIBLE)


class Stage(NamedTuple):
    """The equation weight (u - anchor) + K u = source - excess + reaction(u), at this time."""

    time: float
    weight: Array
    anchor: Array | float
    excess: Array | None = None


@dataclass(frozen=True)
class Strategy:
    """How the method goes about a solve.

    Attributes:
        from_zero: A linear problem takes one solve from zero, to the KSP's own tolerance.
        direct: An exact preconditioner may stand in for the KSP.
        patience: The iterations that may pass without progress.
        local: It takes whole steps, which lead to an unstable root too, and gives up if none is near.
            Otherwise it holds back the points that overshoot, which leads to a stable root from afar.
    """

    from_zero: bool
    direct: bool
    patience: int
    local: bool = False


class _Posed(NamedTuple):
    """An equation F(u) = 0, as a stage or a SNES states it."""

    residual: Callable[[PETSc.Vec, PETSc.Vec], None]
    linearize: Callable[[PETSc.Vec], None]
    time: float | None  # None if only a residual tells it
    most_iterations: int
    monitor: Callable[[int, float], None] = lambda iteration, norm: None


class _Step(NamedTuple):
    change: Array  # the size of the correction, for each species
    excess: float  # the error that is left, over what is allowed


class Newton:
    """All methods are collective. A solve gives the reason for which it stopped, as a SNES would.

    Each linear solve is for a correction, so that a good guess saves iterations and hides no error.
    """

    def __init__(self, system: System, ksp: PETSc.KSP, strategy: Strategy, iterations: list[int]) -> None:
        """The count of each linear solve is added to `iterations`."""
        self._system, self._equation, self._strategy = system, system.equation, strategy
        self.linear, self._forcing = LinearSolver(system, ksp, iterations), Forcing(loose=strategy.local)
        self._residual, self._correction = system.equation.vector(), system.equation.vector()

    def solve(
        self,
        stage: Stage,
        u: PETSc.Vec,
        goal: Goal,
        guess: Guess | None = None,
        most_iterations: int = _MOST_ITERATIONS,
    ) -> int:
        """From u, or from the `guess`, which then learns of the solution."""
        linearize = partial(self._system.linearize, stage.time, shift=stage.weight)
        posed = _Posed(partial(self.residual, stage), linearize, stage.time, most_iterations)
        return self._solve(posed, u, goal, guess)

    def serve(self, snes: PETSc.SNES, u: PETSc.Vec, goal: Goal, guess: Guess | None) -> int:
        """The same for the equation that a SNES holds, with its monitors and its limit."""

        def linearize(u: PETSc.Vec) -> None:
            snes.computeJacobian(u, self._system.jacobian, self._system.definite)

        def monitor(iteration: int, norm: float) -> None:
            snes.setIterationNumber(iteration + 1)
            snes.setFunctionNorm(norm)
            snes.monitor(iteration, norm)

        return self._solve(_Posed(snes.computeFunction, linearize, None, snes.max_it, monitor), u, goal, guess)

    def residual(self, stage: Stage, u: PETSc.Vec, out: PETSc.Vec) -> None:
        inertia = stage.weight * (self._equation.read(u) - stage.anchor)
        if stage.excess is not None:
            inertia += stage.excess
        self._system.residual(stage.time, u, inertia, out)

    @np.errstate(all="ignore")  # what is not finite is reported by the reason
    def _solve(self, posed: _Posed, u: PETSc.Vec, goal: Goal, guess: Guess | None) -> int:
        system = self._system
        if system.linear or (guess and posed.time is None):
            posed.residual(system.zero, self._residual)
        if system.linear:
            posed.linearize(u)
            if self._strategy.direct and self.linear.is_direct():
                self.linear.solve_directly(-self._equation.read(self._residual), self._equation.write(u))
                return Reason.CONVERGED_ITS if math.isfinite(u.norm()) else NOT_FINITE
            if self._strategy.from_zero or self.linear.ignores_tolerance:
                return self._solve_from_zero(posed, u, goal)
        time = system.time if posed.time is None else posed.time
        if guess:
            self._start_from(guess, time, u)
        reason = self._iterate(posed, u, goal)
        if guess and reason > 0:
            guess.add(time, u)
        return reason

    def _solve_from_zero(self, posed: _Posed, u: PETSc.Vec, goal: Goal) -> int:
        """For a linear problem whose residual at 0 is at hand."""
        u.zeroEntries()
        posed.monitor(0, norm := self._residual.norm())
        if not math.isfinite(norm):
            return NOT_FINITE
        self._update_jacobian(posed, u, np.zeros(len(self._equation.names)) + goal.scale)
        if not self.linear.solve(self._residual, self._correction):
            return Reason.DIVERGED_LINEAR_SOLVE
        u.axpy(-1, self._correction)
        return Reason.CONVERGED_SNORM_RELATIVE

    def _start_from(self, guess: Guess, time: float, u: PETSc.Vec) -> None:
        equation, latest = self._equation, guess.latest
        if latest is None:
            return
        if equation.reaction.jumps:  # what rests on a jump must stay there
            latest.copy(u)
            return
        guess.fill(time, u)
        if not equation.reaction.is_smooth:
            equation.write(u)[...] = trusted_guess(self._system, time, equation.read(latest), equation.read(u))

    def _iterate(self, posed: _Posed, u: PETSc.Vec, goal: Goal) -> int:
        equation, progress = self._equation, Progress()
        vicinity = Vicinity(equation.read(u), equation.comm) if self._strategy.local else None
        for iteration in range(posed.most_iterations):
            posed.residual(u, self._residual)
            posed.monitor(iteration, norm := self._residual.norm())
            if not math.isfinite(norm):
                return NOT_FINITE
            size = sizes(equation.read(u), equation.comm)
            self._update_jacobian(posed, u, np.maximum(size, goal.scale))
            step = self._step(u, size, norm, goal)
            if step is None:
                return Reason.DIVERGED_LINEAR_SOLVE
            if step.excess <= 1:
                return Reason.CONVERGED_SNORM_RELATIVE
            if vicinity and not vicinity.holds(equation.read(u), step.change):
                return Reason.DIVERGED_DTOL
            if progress.stalled_for(step.excess) > self._patience:
                # Rounding in a formula such as 1 - exp(u) looks like a curvature that never goes away.
                if equation.reaction.is_smooth and (step.change <= goal.allowed(size)).all():
                    return Reason.CONVERGED_SNORM_RELATIVE
                break
        return Reason.DIVERGED_MAX_IT

    @property
    def _patience(self) -> int:
        if self._equation.reaction.jumps:
            return _PATIENCE_AT_JUMPS * self._strategy.patience
        return self._strategy.patience

    def _update_jacobian(self, posed: _Posed, u: PETSc.Vec, size: Array) -> None:
        """That of a linear problem is at hand, but for the weights of its species, which have this size."""
        several = len(size) > 1
        if several:
            self._system.balance(size)
        if several or not self._system.linear:
            posed.linearize(u)

    def _step(self, u: PETSc.Vec, size: Array, norm: float, goal: Goal) -> _Step | None:
        """From a u of this size, whose residual has this norm. None if the linear solve fails."""
        system, equation, comm = self._system, self._equation, self._equation.comm
        bound = sizes(equation.read(self._residual) / system.damping, comm)
        expected = self._forcing.expected_change(bound, norm)
        rtol = self._forcing.tolerance(expected, goal.allowed(np.maximum(size, expected)))
        if not self.linear.solve(self._residual, self._correction, rtol, positive=goal.stable):
            return None

        correction, values = equation.read(self._correction), equation.write(u)
        change = sizes(correction, comm)
        allowed = goal.allowed(np.maximum(size, change))
        # The weights of the rows spread the error of the linear solve over the species.
        errors = self.linear.reached * (change / allowed).max() * allowed
        if system.linear:
            self._forcing.learn(change, norm)
            values -= correction
            return _Step(change, self._excess(errors, values, goal))

        update = Update(system, values, -correction)
        from_curvature = update.errors()
        self._forcing.learn(change, norm, from_curvature)
        reached = update.whole
        excess = self._excess(errors + from_curvature, reached, goal)
        if excess > 1 and not self._strategy.local:
            reached = update.held_back()
        values[...] = reached
        return _Step(change, excess)

    def _excess(self, errors: Array, u: Array, goal: Goal) -> float:
        return float((errors / goal.allowed(sizes(u, self._equation.comm))).max())

    def destroy(self) -> None:
        self._residual.destroy()
        self._correction.destroy()
