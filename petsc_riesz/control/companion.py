"""A second solution with other steps. Its distance from the answer tells the answer's error in time."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..config.settings import Settings
from ..equation.equation import Equation
from ..equation.instability import Instability
from ..equation.reaction import sizes
from ..implicit.integrator import State
from ..implicit.newton import Goal
from ..numerics.grid import Array
from ..stepping.stepper import Stepper
from .schedule import SAME, Schedule
from .timing import Timing

_METHOD_OPTIONS = ("ts_type", "ts_arkimex_type", "ts_dirk_type", "ts_bdf_order", "ts_theta_")
_COARSER = 16  # its solves and its floor of noise, so that the distance shows those errors as well
_MOST_PARTS = 64  # that failures may split one of its steps into


class Companion:
    """It has the answer's method and our default solver. All methods are collective."""

    def __init__(
        self, equation: Equation, kind: Callable[..., Stepper], settings: Settings, schedule: Schedule, timing: Timing
    ) -> None:
        self._equation, self._schedule, self._timing = equation, schedule, timing
        self._u = equation.vector()
        method = Settings(petsc=settings.petsc_options(*_METHOD_OPTIONS))
        self.stepper = kind(equation, self._u, method, timing.end, adaptive=False, prefix="estimate_")
        self.lost = False  # whether it failed where the answer did not
        self.led = False  # whether the forcing has made it take a shorter step than it was asked to

    def follow(self, time: float, parts: int, goal: Goal, noisy: bool) -> None:
        """Go to this time in so many steps, or in more where the forcing or a failure asks for them."""
        stepper, equation = self.stepper, self._equation
        stepper.solver.newton.goal = Goal(min(_COARSER * goal.share, 1e-2), goal.scale)
        longest, failures = (time - stepper.time) / parts, 0
        while not self.lost and stepper.time < time:
            start = stepper.time
            stop, switch = self._stop_before(time, longest)
            count = max(math.ceil((stop - start) / min(longest, stepper.proposal) - 1e-9), 1)
            size = (stop - start) / count
            growth = Instability(equation, start, equation.read(self._u)) if noisy else None
            failures += stepper.proposal < longest
            self.lost = failures > _MOST_PARTS or not stepper.step(stop if count == 1 else start + size, size)
            if growth and not self.lost:
                growth.silence(equation.write(self._u), stepper.time - start, _COARSER)
            if switch and stepper.time == stop:
                stepper.restart()

    def _stop_before(self, time: float, longest: float) -> tuple[float, bool]:
        """Where the next step must end at the latest, and whether a field switches there."""
        start = self.stepper.time
        switch = self._schedule.next_switch(start)
        # Equal steps may pass over forcing, and then the companion must not.
        peak = None if self._timing.adaptive else self._schedule.peak_within(start, min(longest, switch - start))
        stop = min(peak or switch, time)
        stop = time if stop >= time * (1 - SAME) else stop
        self.led |= stop < time
        return stop, switch <= stop * (1 + SAME) and switch < self._timing.end

    @np.errstate(all="ignore")
    def distance(self, u: Array) -> tuple[Array, Array]:
        """For each species, the distance and the size of u: in the maximum norm or in L2, whichever is worse."""
        comm, difference = self._equation.comm, self._equation.read(self._u) - u
        size = sizes(u, comm)
        if self.lost:
            return np.full(len(u), math.inf), size
        largest = sizes(difference, comm)
        squares = [
            [np.vdot(scaled := own / (unit or 1), scaled) for own, unit in zip(values, units)]
            for values, units in ((difference, largest), (u, size))
        ]
        spread, extent = comm.allreduce(np.array(squares))
        return largest * np.fmax(np.where(extent > 0, np.sqrt(spread / extent), 1), 1), size

    def state(self) -> State:
        return {"stepper": self.stepper.state(), "lost": self.lost, "led": self.led}

    def restore(self, state: State) -> None:
        self.stepper.restore(state["stepper"])
        self.lost, self.led = state["lost"], state["led"]

    def destroy(self) -> None:
        self.stepper.destroy()
        self._u.destroy()
