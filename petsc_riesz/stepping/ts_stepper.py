"""The adapter to PETSc's TS, for the methods that a user names."""

from __future__ import annotations

import math
from collections import deque

import numpy as np
from petsc4py import PETSc

from ..config import database
from ..config.settings import TIMING_OPTIONS
from ..implicit.failures import reason
from ..implicit.guess import Guess
from ..implicit.newton import Goal, Stage
from ..implicit.solver import Solver, Use
from ..implicit.solvers import Solvers
from ..numerics.grid import Array
from .stepper import INSTANT, MOST_TRIES, Attempt, Demand, Failure, Span, State, Stepper
from .ts_methods import TSMethod

_UNNAMED = {"ts_type": "arkimex", "ts_arkimex_type": "4"}  # the implicit method of the default stepper
_UNLIMITED = {"ts_adapt_dt_min": "0", "ts_adapt_dt_max": "1e200"}
_HUGE = 1e100  # a tolerance that every step meets
_REPLAY = Goal(1e-8)  # for steps whose results are replaced


class TSStepper(Stepper):
    """`ts` is PETSc's TS. It shortens a step that fails or is too inaccurate by itself, and proposes the next."""

    def __init__(self, solvers: Solvers, end: float, adaptive: bool) -> None:
        super().__init__(solvers)
        equation, settings = self.equation, solvers.settings
        if "ts_type" not in settings.petsc:
            settings = settings.updated(petsc=_UNNAMED | dict(settings.petsc))
        self.staged, self._adaptive = settings.petsc["ts_type"] in ("arkimex", "dirk"), adaptive
        self._u, self._guess = equation.vector(), Guess(points=3 if self.staged else 4)
        self.ts = ts = PETSc.TS().create(equation.comm)
        ts.setOptionsPrefix(solvers.prefix or None)
        self._solver = Solver(equation, settings, Use(in_time=True), solvers.iterations, ts.getSNES(), self._serve)
        system = self._solver.system
        ts.setType(settings.petsc["ts_type"])
        ts.setSolution(self._u)
        ts.setIFunction(self._residual)
        ts.setIJacobian(self._jacobian, system.jacobian, system.definite)
        ts.setMaxTime(end)
        ts.setErrorIfStepFails(False)
        ts.setMaxStepRejections(MOST_TRIES)
        ts.setMaxSNESFailures(1 if system.linear else PETSc.UNLIMITED)
        own = _UNLIMITED | {"ts_adapt_type": "basic" if adaptive else "none"}
        given = {name: value for name, value in settings.petsc.items() if name not in TIMING_OPTIONS}
        with database.showing(solvers.prefix, own | given):
            ts.setFromOptions()
        ts.setExactFinalTime(PETSc.TS.ExactFinalTime.STEPOVER)  # each step is told where to land
        self._solver.snes.setInitialGuess(self._before_solve)
        self._method = method = TSMethod.of(ts, settings, adaptive)
        self.family, self.order, self.takes_zero_capacity = method.name, method.order, method.takes_zero_capacity
        self.asked_tolerances: tuple[float, float] = ts.getTolerances()
        self._past: deque[State] = deque(maxlen=method.past)
        self._fresh = True
        # PETSc's callbacks take no arguments of ours.
        self._span, self._goal = Span(0.0, 0.0, 0.0, 0.0), _REPLAY
        self._shift: tuple[float, float, Array] = math.nan, math.nan, np.empty(0)
        self._next_slope: Array | None = None  # u' at the start, until the TS asks for it
        self._slope: Array | None = None  # the same, during the solve by which it asks

    @property
    def solver(self) -> Solver:
        return self._solver

    def attempt(self, u: Array, span: Span, demand: Demand) -> Attempt | Failure:
        ts, self._span, self._goal = self.ts, span, demand.goal
        self.equation.write(self._u)[...] = u
        if self._fresh and self._method.needs_slope:
            self._next_slope = self._first_slope(span, demand.goal)
        if self._adaptive:
            self._set_tolerances(demand)
        if self._method.past:
            self._past.append({"step": ts.getStepNumber(), "time": span.start, "u": u.copy()})
        ts.setTimeStep(span.size)
        ts.step()
        if ts.getConvergedReason() < 0:
            return Failure(reason(self._solver.snes), final=True)
        self._fresh, taken = False, ts.getTime() - span.start
        if taken > 0.99 * span.size or abs(ts.getTime() - span.end) <= 4 * math.ulp(span.end):
            ts.setTime(span.end)  # which differs by rounding
        else:
            span = span._replace(end=ts.getTime(), size=taken)
        return Attempt(span, self.equation.read(self._u), proposal=ts.getTimeStep() if self._adaptive else None)

    def _set_tolerances(self, demand: Demand) -> None:
        rtol, atol = min(demand.rtol, _HUGE), self.equation.vector()
        floor = self.equation.per_species(demand.floor)
        self.equation.write(atol)[...] = np.minimum((rtol * floor + demand.atol) * demand.slack, _HUGE**2)
        self.ts.setTolerances(rtol=rtol, atol=atol)
        atol.destroy()

    def _first_slope(self, span: Span, goal: Goal) -> Array:
        """The TS would solve for it with our Jacobian at an infinite shift, which misjudges small capacities."""
        equation, t = self.equation, span.at(0)
        if equation.lacks_capacity(t):  # there u follows its data at once
            start = equation.read(self._u).copy()
            instant = Stage(t, equation.at("capacity", t) / (INSTANT * span.size), start)
            if self._solver.newton.solve(instant, self._u, goal) < 0:
                equation.write(self._u)[...] = start
        return equation.slope(t, equation.read(self._u), out=np.empty(equation.shape))

    def _before_solve(self, snes: PETSc.SNES, x: PETSc.Vec) -> None:
        self._slope, self._next_slope = self._next_slope, None
        if self._slope is not None:
            self.equation.write(x)[...] = self._slope

    def _serve(self, x: PETSc.Vec) -> int:
        if self._slope is not None:
            return PETSc.SNES.ConvergedReason.CONVERGED_ITS
        return self._solver.newton.serve(self._solver.snes, x, self._goal, self._guess)

    def _times(self, t: float) -> tuple[float, float]:
        """When to take the source and the reaction, and when the capacity."""
        span = self._span
        for share, end in enumerate((span.start, span.end)):
            if abs(t - end) <= 1e-9 * span.size + 4 * math.ulp(end):
                t = span.at(share)
        # The trapezoidal rule has one u' for both ends of a step, and is of second order with d from between.
        if self.family.startswith(("cn", "theta")):
            return t, span.start + self.ts.getTheta() * self.ts.getTimeStep()
        return t, t

    @np.errstate(all="ignore")
    def _residual(self, ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, out: PETSc.Vec) -> None:
        equation = self.equation
        if self._slope is not None:
            np.subtract(equation.read(rate), self._slope, out=equation.write(out))
            return
        t, t_capacity = self._times(t)
        self._solver.system.residual(t, u, equation.at("capacity", t_capacity) * equation.read(rate), out)

    def _jacobian(self, ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, weight: float, *_: PETSc.Mat) -> None:
        t, t_capacity = self._times(t)
        moment = self.equation.moment("capacity", t_capacity)
        # BDF takes its weight from differences of times, so equal steps differ by rounding.
        if moment != self._shift[1] or not math.isclose(weight, self._shift[0], rel_tol=1e-13):
            self._shift = weight, moment, weight * self.equation.at("capacity", t_capacity)
        self._solver.system.linearize(t, u, self._shift[2])

    def restart(self, time: float, u: Array) -> None:
        self._fresh = True
        self._guess.forget()
        self._past.clear()
        self.ts.restartStep()

    def state(self, present: State) -> State:
        return {"states": [*self._past, present]}

    def restore(self, state: State) -> None:
        """TS has no way to set a history. So it repeats the steps, and the stored states replace their results."""
        super().restore(state)
        states, counted = state["states"], len(self.solvers.iterations)
        for stored, following in zip(states, [*states[1:], None]):
            self.equation.write(self._u)[...] = stored["u"]
            self.ts.setTime(start := stored["time"])
            self.ts.setStepNumber(stored["step"])
            if following:
                span = Span.inside(start, following["time"], following["time"] - start, self._adaptive)
                self.attempt(stored["u"], span, Demand(_REPLAY, floor=1.0))
        del self.solvers.iterations[counted:]

    def destroy(self) -> None:
        for owned in (self._solver, self.ts, self._guess, self._u):
            owned.destroy()
