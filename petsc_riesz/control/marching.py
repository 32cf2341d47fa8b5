"""Steps in time, with an estimate of their error. Subclasses say how long the steps are."""

from __future__ import annotations

import math
from abc import abstractmethod

from petsc4py import PETSc

from ..equation.states import sizes
from ..errors import ConvergenceError
from ..implicit.solver import Solver
from ..numerics.grid import Array
from ..stepping.choose import stepper_for
from ..stepping.stepper import Failure, State
from ..stepping.ts_stepper import TSStepper
from .companion import Companion
from .in_time import Course, InTime
from .schedule import SAME, Stop
from .track import Plan, Track, first_state

_EXPLOSIVE = 50  # d log|u| / d log t, which no power of t that a solution follows comes near
_SHOWN_ORDER = 2.7  # the least that a method of order 4 has shown in the random tests, with long steps on stiff terms
_WINDOW, _CRAWL = 200, 1e-3  # so many steps at a jump of the reaction must cover this share of the run
_CHATTER = Failure("the reaction jumps as u changes, and u keeps crossing the jump; make it continuous", final=True)


class Marching(InTime):
    """All methods are collective."""

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        timing = course.timing
        self.stepper = stepper = stepper_for(course.solvers, timing.end, timing.adaptive)
        self.family = stepper.family
        for fields in self._equation.fields:
            fields.needs_capacity = "" if stepper.takes_zero_capacity else stepper.family
        self._answer = Track(stepper, course.u, one_sided=timing.adaptive, interval=timing.interval)
        self._companion = Companion(course)
        self._begin()

    def _begin(self) -> None:
        """From the present u, as that of t = 0."""
        start = first_state(self._values)
        self._answer.restore(start)
        self._companion.restore({"stepper": start, "lost": False, "led": False})
        self.step, self.recorded, self.error = 0, True, 0.0
        self._pending = 0  # steps that the companion has yet to follow
        self._size = sizes(self._values, self._equation.comm)
        self._explodes, self._window = False, 0.0

    @property
    def _values(self) -> Array:
        return self._equation.read(self._u)

    @property
    def solver(self) -> Solver:
        return self.stepper.solver

    @property
    def ts(self) -> PETSc.TS:
        return self.stepper.ts if isinstance(self.stepper, TSStepper) else super().ts

    @property
    def description(self) -> str:
        return self.stepper.description

    @property
    def time(self) -> float:  # type: ignore[override]
        return self._answer.time

    @property
    def taken(self) -> tuple[int, float]:
        return self._answer.count, self._answer.size

    @property
    def _order(self) -> int:
        """What the error can be relied on to fall with."""
        return 1 if self.course.history.rough or self._equation.reaction.jumps else self.stepper.order

    @property
    def _pace(self) -> float:
        """The length of its steps, over that of a first try's."""
        return 1.0

    @abstractmethod
    def _plan(self, stop: Stop) -> Plan: ...

    @abstractmethod
    def _after_step(self, stop: Stop | None, plan: Plan) -> None:
        """Count the step, and let the companion follow. `stop` is where it landed, if it did."""

    def advance(self) -> None:
        equation, start, schedule = self._equation, self.time, self.course.schedule
        stop = schedule.after(start, switches=self.timing.adaptive)
        if releases := self.course.releases.between(start * (1 + SAME), stop.time * (1 + SAME)):
            stop = stop._replace(switch=True)
        plan = self._plan(stop)
        peak = schedule.peak_within(start, min(plan.longest, stop.time - start)) if self.timing.adaptive else None
        if peak and peak < stop.time * (1 - SAME):
            stop = Stop(peak)
        before = None if equation.reaction.is_smooth else self._values.copy()
        if failure := self._answer.advance(stop.time, plan) or self._watch(start):
            return self._fail(failure)
        if before is not None:
            equation.reaction.look_for_jump(self.time, before, self._values)
        landed = self.time == stop.time
        self._pending += 1
        self._after_step(stop if landed else None, plan)
        if landed and stop.switch:
            self._answer.restart()
        if landed and stop.switch and releases:
            self._release(start)
        return None

    def _release(self, since: float) -> None:
        for track in (self._answer, self._companion.track):
            track.restart()
            track.suggest(math.inf)
            self.course.releases.add(since * (1 + SAME), self.time * (1 + SAME), self._equation.write(track.u))
        self._size = sizes(self._values, self._equation.comm)

    def _watch(self, start: float) -> Failure | None:
        """For a solution that explodes, and for steps that get nowhere."""
        before, self._size = self._size.max(), sizes(self._values, self._equation.comm)
        if 0 < before < (now := self._size.max()):
            self._explodes = start * (math.log(now) - math.log(before)) > _EXPLOSIVE * (self.time - start)
        else:
            self._explodes = False
        if self._answer.count % _WINDOW:
            return None
        covered, self._window = self.time - self._window, self.time
        expected = min(self.end, _WINDOW * (self.timing.interval or self.end))
        crawls = covered < _CRAWL * self._pace * expected
        return _CHATTER if crawls and self._equation.reaction.jumps else None

    def _estimate(self, ratio: float) -> tuple[Array, Array]:
        """Richardson's, from a companion whose steps are `ratio` times as long; and the size of u."""
        distance, size = self._companion.distance(self._values)
        return distance / abs(ratio ** min(self._order, _SHOWN_ORDER) - 1), size

    def _fail(self, failure: Failure) -> None:
        what = "the solution blows up" if self._explodes else "the step failed"
        where = f"at t = {self.time:.6g}, where max |u| = {max(self._size):.3g}"
        raise ConvergenceError(f"{what} {where}: {failure.cause}")

    def state(self) -> State:
        return {
            "stepper": self._answer.state(),
            "companion": self._companion.state(),
            "cell": self._equation.reaction.state(),
            "progress": [self.step, self.recorded, self.error, self._pending],
        }

    def restore(self, state: State) -> None:
        self._equation.reaction.restore(state["cell"])
        self._answer.restore(state["stepper"])
        if state["companion"]:
            self._companion.restore(state["companion"])
        step, self.recorded, self.error, self._pending = state["progress"]
        self._resume(step)
        self._size, self._window = sizes(self._values, self._equation.comm), -math.inf

    def destroy(self) -> None:
        super().destroy()
        self.stepper.destroy()
        self._companion.destroy()
