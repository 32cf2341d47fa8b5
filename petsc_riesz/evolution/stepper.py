"""PETSc's TS, taken one step at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from petsc4py import PETSc

from ..errors import InputError
from ..numerics.grid import Array
from ..plugin import options
from ..problems.problem import MAX_STEPS, METHODS, Problem
from .equation import Equation

# A step that must shrink below this share of the time so far has failed.
_SHORTEST_EQUAL, _SHORTEST_ADAPTIVE = 1e-8, 1e-12
_EXPLOSIVE = 50  # d log|u| / d log t


class State(NamedTuple):
    step: int
    time: float
    values: Array  # this rank's slab, flat


class Stepper:
    """Steps are equal unless -ts_adapt_type is given. All methods are collective.

    An equal step on which Newton's method fails is taken in shorter parts.
    """

    def __init__(self, problem: Problem, equation: Equation, ts: PETSc.TS, u: PETSc.Vec) -> None:
        assert problem.end is not None
        self.ts, self._u, self._equation = ts, u, equation
        self._peak = 0.0  # max |u|
        self.explodes = False  # whether u grew very fast in the latest step
        ts.setType(problem.method)
        ts.setSolution(u)
        ts.setIFunction(partial(_residual, equation))
        ts.setIJacobian(partial(_jacobian, equation), equation.jacobian, equation.definite)
        ts.setMaxTime(problem.end)
        ts.setMaxSteps(MAX_STEPS)
        ts.setTimeStep(problem.end / problem.steps)
        ts.setExactFinalTime(PETSc.TS.ExactFinalTime.MATCHSTEP)
        ts.setErrorIfStepFails(False)
        ts.setMaxSNESFailures(1 if equation.linear else PETSc.UNLIMITED)

    def read_options(self) -> None:
        ts, given = self.ts, options.given("ts_")
        method = given.get("type", ts.getType())
        if method not in METHODS:
            raise InputError(f"option -ts_type is {method!r}: choose from {', '.join(METHODS)}")
        with options.overridden(None, {} if "adapt_type" in given else {"ts_adapt_type": "none"}):
            ts.setFromOptions()
        self.method, self.adaptive = method, given.get("adapt_type", "none") != "none"
        self.size, self.end = ts.getTimeStep(), ts.getMaxTime()
        if not (ts.getTime() == 0 < self.size < math.inf and 0 < self.end <= MAX_STEPS * self.size):
            raise InputError(
                f"steps of {self.size:g} from t = {ts.getTime():g} to {self.end:g}: "
                f"time must run forward from 0, in at most {MAX_STEPS} steps"
            )
        self._equation.end = self.end
        if self.adaptive and not given.keys() & {"time_step", "dt"}:
            ts.setTimeStep(self.size / 1000)  # most steppers cannot estimate the first step's error
        self._longest = self.size
        order = PETSc.Options().getInt("ts_bdf_order", 2) if method == "bdf" else 0
        # How many of the latest states the next step and its error estimate depend on.
        self.memory = 1 + (order or self.adaptive)
        self.description = f"bdf{order}" if order else method
        if method == "theta":
            self.description += f" {ts.getTheta():g}{' endpoint' * ts.getThetaEndpoint()}"
        if method in ("arkimex", "dirk"):
            self.description += f" {ts.getARKIMEXType() if method == 'arkimex' else ts.getDIRKType()}"
        if method not in ("beuler", "bdf"):
            self._equation.fields.needs_capacity = method
        elif self.adaptive:
            self._exempt_points_without_capacity()

    def _exempt_points_without_capacity(self) -> None:
        """There u follows its data at once and may jump, so no step would be short enough."""
        capacity = self._equation.fields.at("capacity", min(self.size, self.end))
        atol = self._u.duplicate()
        values = np.where(capacity > 0, self.ts.getTolerances()[1], 1e100)
        atol.array_w.reshape(self._equation.shape)[...] = values
        self.ts.setTolerances(atol=atol)
        atol.destroy()

    @property
    def finished(self) -> bool:
        return self.ts.getTime() >= self.end or self.ts.getStepNumber() >= self.ts.getMaxSteps()

    @property
    def next_size(self) -> float:
        """The longest that the next step may be."""
        return self.ts.getTimeStep() if self.adaptive else self._longest

    def advance(self) -> bool:
        """Take one step, and say whether it worked."""
        ts, start = self.ts, self.ts.getTime()
        target = self.end
        if not self.adaptive:
            target = min(target, (math.floor(start / self.size + 1e-6) + 1) * self.size)
        size = min(self.next_size, target - start)
        if size < min(target - start, start * (_SHORTEST_ADAPTIVE if self.adaptive else _SHORTEST_EQUAL)):
            return False
        # An equal step keeps its exact size, so that the operator does not change by rounding.
        size = self.size if math.isclose(size, self.size, rel_tol=1e-9) else size
        ts.setTimeStep(size)
        ts.step()
        if ts.getConvergedReason() < 0:
            return False
        taken, before, self._peak = ts.getTime() - start, self._peak, self._u.norm(PETSc.NormType.INFINITY)
        self.explodes = 0 < before < self._peak and start * math.log(self._peak / before) > _EXPLOSIVE * taken
        self._longest = min(self.size, 2 * (taken if taken < 0.9 * size else self._longest))
        if self.end - ts.getTime() < 1e-6 * taken:
            ts.setTime(self.end)
        return True

    def resume(self, states: Sequence[State], next_size: float) -> None:
        """Continue from the last of these consecutive states, as if the run had never stopped.

        TS has no way to set a stepper's history. So it repeats the steps between the states, and
        each result is replaced by the stored one.
        """
        ts = self.ts
        rtol, _ = ts.getTolerances()
        ts.setTolerances(rtol=1e100)  # so that it rejects none
        ts.restartStep()
        for state in states:
            if state is not states[0]:
                ts.setTimeStep(state.time - ts.getTime())
                ts.step()
            self._u.array_w[:] = state.values
            ts.setTime(state.time)
            ts.setStepNumber(state.step)
        ts.setTolerances(rtol=rtol)
        ts.setTimeStep(next_size)
        self._longest = next_size


def _times(ts: PETSc.TS, t: float) -> tuple[float, float]:
    """When to take the source and the reaction, and when the capacity."""
    t = max(t, ts.getTime())  # after a restart, ARKIMEX asks for its first slope at t = 0
    # The trapezoidal rule has one u' for both ends of a step, and is of second order with d from between.
    if ts.getType() in ("cn", "theta"):
        return t, ts.getTime() + ts.getTheta() * ts.getTimeStep()
    return t, t


def _residual(
    equation: Equation, ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, out: PETSc.Vec
) -> None:
    equation.residual(u, out, rate, *_times(ts, t))


def _jacobian(
    equation: Equation, ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, weight: float, *mats: PETSc.Mat
) -> None:
    equation.linearize(u, weight, *_times(ts, t))
