"""A second solution with other steps. Its distance from the answer tells the answer's error in time."""

from __future__ import annotations

import math

import numpy as np

from ..config.settings import Settings
from ..equation.states import sizes
from ..implicit.solvers import Solvers
from ..numerics.grid import Array
from ..stepping.choose import stepper_for
from ..stepping.runge_kutta import RungeKutta
from ..stepping.stepper import State
from .in_time import Course
from .schedule import SAME
from .track import Plan, Track

_METHOD_OPTIONS = ("ts_type", "ts_arkimex_type", "ts_dirk_type", "ts_bdf_order", "ts_theta_")
_COARSER = 16  # its solves and its floor of noise, so that the distance shows those errors as well
_LOOSEST = 1e-2  # of its solves
_UNSTABLE = 1e3  # times the answer's error: a step twice as long has at most 32 times that, unless it is unstable
_MOST_PARTS = 64  # that failures may split one of its steps into


class Companion:
    """It has the answer's method and our default solver. All methods are collective."""

    def __init__(self, course: Course) -> None:
        self._equation, self._schedule, self._timing = course.equation, course.schedule, course.timing
        self._u = course.equation.vector()
        method = course.settings.petsc_options(*_METHOD_OPTIONS)
        self._solvers = Solvers(course.equation, Settings(petsc=method), iterations=[], prefix="estimate_")
        self.track = Track(stepper_for(self._solvers, course.timing.end, adaptive=False), self._u, one_sided=True)
        self.lost = False  # whether it failed where the answer did not
        self.led = False  # whether the forcing has made it take a shorter step than it was asked to

    def follow(self, time: float, parts: int, plan: Plan) -> None:
        """Go to this time in so many steps, or in more where the forcing or a failure asks for them.

        The plan is the answer's.
        """
        track, plan = self.track, self._loosened(plan)
        longest, shortened = (time - track.time) / parts, 0
        track.suggest(math.inf)
        while not self.lost and track.time < time:
            stop, switch = self._stop_before(time, longest)
            shortened += track.proposal < longest
            step = plan._replace(longest=min(longest, track.proposal))
            self.lost = shortened > _MOST_PARTS or track.advance(stop, step) is not None
            if switch and track.time == stop:
                track.restart()

    def _loosened(self, plan: Plan) -> Plan:
        demand, noise = plan.demand, plan.noise
        goal = demand.goal._replace(share=min(_COARSER * demand.goal.share, _LOOSEST))
        rtol = _UNSTABLE * demand.rtol if isinstance(self.track.stepper, RungeKutta) else math.inf
        demand = demand._replace(goal=goal, rtol=rtol, atol=_UNSTABLE * demand.atol)
        return Plan(math.inf, demand, noise and noise._replace(coarseness=_COARSER))

    def _stop_before(self, time: float, longest: float) -> tuple[float, bool]:
        """Where the next step must end at the latest, and whether a field switches there."""
        start = self.track.time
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
        return {"stepper": self.track.state(), "lost": self.lost, "led": self.led}

    def restore(self, state: State) -> None:
        self.track.restore(state["stepper"])
        self.lost, self.led = state["lost"], state["led"]

    def destroy(self) -> None:
        self.track.stepper.destroy()
        self._solvers.destroy()
        self._u.destroy()
