"""One solution in time, and the controller of its steps, which serves all steppers."""

from __future__ import annotations

import math
from typing import NamedTuple

from petsc4py import PETSc

from ..equation.instability import Instability, Noise
from ..numerics.grid import Array
from ..stepping.stepper import MOST_TRIES, Attempt, Demand, Failure, Span, State, Stepper

_SAFETY = 0.9  # a step aims a little below the allowed error, since a rejection wastes it whole
_LEAST_FACTOR = 0.2  # on a rejected step, since the estimate of the error holds only nearby
_GUIDED = 3  # rejections of one step. After those its error is seen not to fall with its size as it should
_AFTER_FAILURE, _RECOVERY = 0.25, 2.0  # on a step whose solve failed, and on each one after that
_WORTH_A_CHANGE = 1.2  # a step that could grow by less keeps its size, and the solver its set-up
_SHORTEST = 1e-12  # a step that must shrink below this share of the time so far has failed
TOO_SHORT = Failure("no step is short enough")


class Plan(NamedTuple):
    """For the next step."""

    longest: float
    demand: Demand
    noise: Noise | None = None  # what is to be taken out of u after it


class Track:
    """All methods are collective.

    Attributes:
        count: Of the steps so far.
        size: That of the latest.
        proposal: The longest that the next should be.
        ideal: The size that the error alone would allow.
        fresh: Whether it has taken no step since the latest restart.
    """

    def __init__(self, stepper: Stepper, u: PETSc.Vec, one_sided: bool, interval: float | None = None) -> None:
        """If it is `one_sided`, fields are taken just inside each step. Equal steps have the size `interval`."""
        self.stepper, self.u, self._one_sided, self._interval = stepper, u, one_sided, interval
        self._equation = stepper.equation
        self.time, self.count, self.size, self.fresh = 0.0, 0, 0.0, True
        self.proposal = self.ideal = math.inf

    def advance(self, stop: float, plan: Plan) -> Failure | None:
        """Take one of the equal steps that lead to the stop, and a shorter one if that is too inaccurate or fails."""
        u = self._equation.read(self.u)
        failure, longest = TOO_SHORT, plan.longest
        for rejections in range(MOST_TRIES):
            span = self._toward(stop, longest)
            if span.end < stop and span.size < _SHORTEST * span.start:
                break
            attempt = self.stepper.attempt(u, span, plan.demand)
            if isinstance(attempt, Failure):
                failure, factor = attempt, _AFTER_FAILURE
            elif attempt.excess > 1:
                failure, factor = TOO_SHORT, _LEAST_FACTOR
                if rejections < _GUIDED:
                    factor = max(_factor(attempt), _LEAST_FACTOR)
            else:
                self._propose(attempt, span, plan.demand, may_grow=longest == plan.longest)
                self._accept(attempt, plan.noise)
                return None
            if failure.final or self._equation.agreed.failed:
                break
            self.proposal = self.ideal = longest = factor * span.size
        return failure

    def _toward(self, stop: float, longest: float) -> Span:
        count = steps_for(stop - self.time, longest)
        size = (stop - self.time) / count
        for kept in (self._interval, self.size):  # so that rounding does not change the operator
            if kept and math.isclose(size, kept, rel_tol=1e-9):
                size = kept
                break
        return Span.inside(self.time, stop if count == 1 else self.time + size, size, self._one_sided)

    def _propose(self, attempt: Attempt, asked: Span, demand: Demand, may_grow: bool) -> None:
        size = attempt.span.size
        if demand.rtol == math.inf:
            self.proposal = _RECOVERY * (self.proposal if attempt.span == asked else size)
            return
        before, self.ideal = self.ideal, attempt.proposal or size * _factor(attempt)
        # An estimate can be small by chance, as its sign changes. So only half of a rise is trusted at once.
        trusted = self.ideal if attempt.proposal else min(self.ideal, math.sqrt(self.ideal * before))
        # A step that had to land early says little about longer ones, unless it needs the steps before it.
        earlier = self.proposal if self.stepper.staged and self.proposal < math.inf else 0.0
        self.proposal = min(trusted, max(size * (self.stepper.greatest_growth if may_grow else 1), earlier))
        if size < self.proposal < _WORTH_A_CHANGE * size and self.stepper.staged:
            self.proposal = size

    def _accept(self, attempt: Attempt, noise: Noise | None) -> None:
        u, span = self._equation.write(self.u), attempt.span
        growth = noise and Instability(self._equation, span.start, u.copy())
        self.stepper.accept(u, attempt)
        u[...] = attempt.u
        if noise and growth and growth.silence(u, span.size, noise):
            self.stepper.disturb()
        self.time, self.count, self.size, self.fresh = span.end, self.count + 1, span.size, False

    def suggest(self, size: float) -> None:
        """For the next step, where its own proposal has nothing to go by."""
        self.proposal = self.ideal = size

    def restart(self) -> None:
        """Let the next steps lean on none before: the equation switches, or u is about to jump."""
        self.stepper.restart(self.time, self._equation.read(self.u))
        self.fresh = True

    def state(self) -> State:
        present = {"step": self.count, "time": self.time, "u": self._equation.read(self.u)}
        return self.stepper.state(present) | {"proposal": self.proposal, "pace": [self.size, self.ideal, self.fresh]}

    def restore(self, state: State) -> None:
        self.stepper.restore(state)
        present = state["states"][-1]
        self._equation.write(self.u)[...] = present["u"]
        self.count, self.time, self.proposal = present["step"], present["time"], state["proposal"]
        self.size, self.ideal, self.fresh = state["pace"]


def first_state(u: Array) -> State:
    """That of a track which begins with this u at t = 0."""
    return {"states": [{"step": 0, "time": 0.0, "u": u}], "proposal": math.inf, "pace": [0.0, math.inf, True]}


def steps_for(length: float, longest: float) -> int:
    """The fewest equal ones. Rounding adds none."""
    return max(math.ceil(length / longest - 1e-9), 1)


def _factor(attempt: Attempt) -> float:
    """That on its size at which its error would be a little below the allowed one."""
    return _SAFETY * attempt.excess ** (-1 / attempt.power) if attempt.excess else math.inf
