"""What all runs in time share: the schedule, the releases, the count of recorded steps, and PETSc's monitors."""

from __future__ import annotations

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

from petsc4py import PETSc

from ..equation.releases import Releases
from ..implicit.solvers import Solvers
from ..stepping.mirror import mirror
from .integrator import Integrator
from .schedule import SAME, Schedule
from .timing import Timing


class Course:
    """A run in time, whichever way it is advanced. It owns the solvers. All methods are collective."""

    def __init__(self, solvers: Solvers, u: PETSc.Vec, timing: Timing) -> None:
        self.solvers, self.u, self.timing = solvers, u, timing
        self.equation, self.settings = solvers.equation, solvers.settings
        self.history = self.equation.history(timing.end, self.equation.read(u))
        self.schedule, self.releases = Schedule(timing, self.history), Releases(self.equation)
        self.releases.add(-math.inf, 0.0, self.equation.write(u))

    def start_again(self) -> None:
        """Give u its first state."""
        u = self.equation.write(self.u)
        u[...] = self.equation.initial()
        self.releases.add(-math.inf, 0.0, u)


class InTime(Integrator):
    """An integrator that follows a course."""

    family: str  # what a checkpoint must agree with
    error: float | None = 0.0  # the estimate of the error in time, relative to the size of u
    recorded = True

    def __init__(self, course: Course) -> None:
        self.course, self.timing, self.end = course, course.timing, course.timing.end
        self._equation, self._u = course.equation, course.u
        self._last_step = min(self.timing.last_step, self.timing.run_steps)

    @property
    @abstractmethod
    def description(self) -> str:
        """The method, as the summary names it."""

    @property
    @abstractmethod
    def taken(self) -> tuple[int, float]:
        """The number of steps so far, recorded or not, and the size of the latest."""

    @property
    def at_end(self) -> bool:
        return self.time >= self.end * (1 - SAME)

    @property
    def finished(self) -> bool:  # type: ignore[override]
        return self.at_end or (self.recorded and self.step >= self._last_step)

    def _resume(self, step: int) -> None:
        """After so many recorded steps."""
        self.step, self._last_step = step, min(self.timing.last_step, step + self.timing.run_steps)

    @cached_property
    def _mirror(self) -> PETSc.TS:
        return mirror(self._u, self.end, self.course.settings, lambda: self.description)

    @property
    def ts(self) -> PETSc.TS:
        """PETSc's TS, with the present time, step and solution."""
        ts, (count, size) = self._mirror, self.taken
        ts.setTime(self.time)
        ts.setStepNumber(count)
        ts.setTimeStep(size)
        return ts

    def rehearse(self) -> None:
        super().rehearse()
        self.ts.getType()  # the TS reads its options when it is made

    def monitor(self) -> None:
        if self.course.settings.requests.ts or "_mirror" in vars(self):
            self.ts.monitor(self.taken[0], self.time, self._u)

    def view(self) -> None:
        if self.course.settings.requests.ts:
            self.ts.viewFromOptions("-ts_view")
            self._u.viewFromOptions("-ts_view_solution")

    def figures(self) -> dict[str, Any]:
        known = self.error is not None and math.isfinite(self.error)
        return {
            "stepper": self.description,
            "steps": self.step,
            "steps_taken": self.taken[0],
            "time": self.time,
            "tolerance": self.timing.tolerance,
            "time_error": self.error if known else None,
        }

    def destroy(self) -> None:
        if "_mirror" in vars(self):
            self._mirror.destroy()
