"""Steps in time, with an estimate of their error. Subclasses say how long the steps are."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any, NoReturn

import numpy as np
from petsc4py import PETSc

from ..config.settings import Settings
from ..equation.equation import Equation
from ..equation.instability import Instability
from ..equation.reaction import sizes
from ..equation.releases import Releases
from ..errors import ConvergenceError
from ..implicit.failures import reason
from ..implicit.integrator import Integrator, State
from ..implicit.newton import Goal
from ..implicit.solver import Solver
from ..stepping.caputo import Caputo
from ..stepping.stepper import Stepper
from ..stepping.ts_stepper import TSStepper
from .companion import Companion
from .schedule import SAME, Schedule, Stop
from .timing import Timing

_SHORTEST = 1e-12  # a step that must shrink below this share of the time so far has failed
_EXPLOSIVE = 50  # d log|u| / d log t
_ROUNDING = 1e-15
_WINDOW, _CRAWL = 200, 1e-3  # so many steps at a jump of the reaction must cover this share of the run


class Marching(Integrator):
    def __init__(self, equation: Equation, u: PETSc.Vec, timing: Timing, settings: Settings) -> None:
        self._equation, self._u, self.timing, self.end = equation, u, timing, timing.end
        settings = settings.updated(petsc={"ts_type": timing.method} if timing.method else {})
        kind = TSStepper if equation.problem.order == 1 else Caputo
        self.stepper: Stepper = kind(equation, u, settings, self.end, timing.adaptive, prefix="")
        self.stepper.one_sided, self._releases = timing.adaptive, Releases(equation)
        for fields in equation.fields:
            fields.needs_capacity = "" if self.stepper.takes_zero_capacity else self.stepper.description
        self._history = equation.history(self.end, equation.read(u))
        self.schedule = Schedule(timing, self._history)
        self._companion = Companion(equation, kind, settings, self.schedule, timing)
        self._asked = self.solver.ksp.rtol if "ksp_rtol" in settings.petsc else None
        self._last_step = min(timing.last_step, timing.run_steps)
        self._begin()

    def _begin(self) -> None:
        """From the present u, as that of t = 0."""
        self._releases.add(0.0, self._equation.write(self._u))
        start = {"states": [{"step": 0, "time": 0.0, "u": self._equation.read(self._u)}], "proposal": math.inf}
        self.stepper.restore(start)
        self._companion.restore({"stepper": start, "lost": False, "led": False})
        self.step, self.recorded = 0, True
        self.error: float | None = 0.0  # the estimate, relative to the size of u
        self._pending = 0  # steps that the companion has yet to follow
        self._size = sizes(self._equation.read(self._u), self._equation.comm)
        self._explodes, self._window = False, 0.0

    @property
    def solver(self) -> Solver:  # type: ignore[override]
        return self.stepper.solver

    @property
    def time(self) -> float:  # type: ignore[override]
        return self.stepper.time

    @property
    def finished(self) -> bool:  # type: ignore[override]
        return self.time >= self.end * (1 - SAME) or (self.recorded and self.step >= self._last_step)

    @property
    def _order(self) -> int:
        """What the error can be relied on to fall with."""
        return 1 if self._history.rough or self._equation.reaction.cell is not None else self.stepper.order

    @property
    def _pace(self) -> float:
        """The length of its steps, over that of a first try's."""
        return 1.0

    @abstractmethod
    def _plan(self, stop: Stop, growth: Instability | None) -> tuple[float, Goal]:
        """The longest that the next step may be, and the error that its solves may leave."""

    @abstractmethod
    def _after_step(self, stop: Stop | None, goal: Goal, noisy: bool) -> None:
        """Count the step, and let the companion follow. `stop` is where it landed, if it did."""

    def advance(self) -> None:
        equation, stepper, start = self._equation, self.stepper, self.time
        stop = self.schedule.after(start, switches=self.timing.adaptive)
        stop = stop._replace(switch=True) if stop.time in self._releases else stop
        growth = Instability(equation, start, equation.read(self._u)) if equation.reaction else None
        longest, goal = self._plan(stop, growth)
        if self.timing.adaptive and (peak := self.schedule.peak_within(start, min(longest, stop.time - start))):
            stop = Stop(peak) if peak < stop.time * (1 - SAME) else stop
        seed = growth.smallest_seed(self.end - start) if growth else 1.0
        self.solver.newton.goal = goal = Goal(self._asked or max(goal.share * seed, _ROUNDING), goal.scale)
        count = max(math.ceil((stop.time - start) / longest - 1e-9), 1)
        size = (stop.time - start) / count
        if count > 1 and size < _SHORTEST * start:
            self._fail("no step is short enough")
        if self.timing.interval and math.isclose(size, self.timing.interval, rel_tol=1e-9):
            size = self.timing.interval  # so that rounding does not change the operator
        if not stepper.step(stop.time if count == 1 else start + size, size):
            self._fail(reason(self.solver.snes))
        noisy = seed < 1e-9
        if growth:
            if noisy:
                growth.silence(equation.write(self._u), self.time - start, 1)
            equation.reaction.look_for_jump(self.time, growth.state, equation.read(self._u))
        self._watch(start)
        landed = self.time == stop.time
        self._pending += 1
        self._after_step(stop if landed else None, goal, noisy)
        if landed and stop.switch:
            stepper.restart()
        if landed and stop.time in self._releases:
            self._release()

    def _release(self) -> None:
        for stepper in (self.stepper, self._companion.stepper):
            stepper.restart()
            stepper.proposal = math.inf
            self._releases.add(self.time, self._equation.write(stepper.u))
        self._size = sizes(self._equation.read(self._u), self._equation.comm)

    def _watch(self, start: float) -> None:
        """For a solution that explodes, and for steps that get nowhere."""
        before, self._size = max(self._size), sizes(self._equation.read(self._u), self._equation.comm)
        now = max(self._size)
        self._explodes = 0 < before < now and start * (math.log(now) - math.log(before)) > _EXPLOSIVE * (
            self.time - start
        )
        if self.stepper.count % _WINDOW == 0:
            crawls = self.time - self._window < _CRAWL * self._pace * min(
                self.end, _WINDOW * (self.timing.interval or self.end)
            )
            if crawls and self._equation.reaction.cell is not None:
                self._fail("the reaction jumps as u changes, and u keeps crossing the jump; make it continuous")
            self._window = self.time

    def _estimate(self, ratio: float) -> tuple[np.ndarray, np.ndarray]:
        """Richardson's, from a companion whose steps are `ratio` times as long; and the size of u."""
        distance, size = self._companion.distance(self._equation.read(self._u))
        # Stiff terms lower the order that a Runge-Kutta method shows.
        return distance / abs(ratio ** min(self._order, 3) - 1), size

    def _fail(self, cause: str) -> NoReturn:
        what = "the solution blows up" if self._explodes else "the step failed"
        raise ConvergenceError(f"{what} at t = {self.time:.6g}, where max |u| = {max(self._size):.3g}: {cause}")

    def monitor(self) -> None:
        self.stepper.monitor()

    def view(self) -> None:
        self.stepper.view()

    def figures(self) -> dict[str, Any]:
        known = self.error is not None and math.isfinite(self.error)
        return {
            "stepper": self.stepper.description + ", with the reaction explicit" * self.stepper.explicit,
            "steps": self.step,
            "steps_taken": self.stepper.count,
            "time": self.time,
            "tolerance": self.timing.tolerance,
            "time_error": self.error if known else None,
        }

    def state(self) -> State:
        cell = self._equation.reaction.cell
        return {
            "stepper": self.stepper.state(),
            "companion": self._companion.state(),
            "cell": None if cell is None else cell.tolist(),
            "progress": [self.step, self.recorded, self.error, self._pending],
        }

    def restore(self, state: State) -> None:
        self._equation.reaction.cell = state["cell"] and np.array(state["cell"])
        self.stepper.restore(state["stepper"])
        if state["companion"]:
            self._companion.restore(state["companion"])
        self.step, self.recorded, self.error, self._pending = state["progress"]
        self._size, self._window = sizes(self._equation.read(self._u), self._equation.comm), -math.inf
        self._last_step = min(self.timing.last_step, self.step + self.timing.run_steps)

    def destroy(self) -> None:
        self.stepper.destroy()
        self._companion.destroy()
