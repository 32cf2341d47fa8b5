"""What a controlled run asks of each step: its greatest length, its accuracy and its method."""

from __future__ import annotations

import math
from dataclasses import asdict

import numpy as np

from ..equation.instability import Instability, Noise
from ..equation.states import sizes
from ..implicit.newton import Goal
from ..implicit.system import NEGLIGIBLE
from ..numerics.grid import Array
from ..stepping.runge_kutta import RungeKutta
from ..stepping.stepper import Demand, State
from .choice import Choice
from .forecast import forecast
from .guard import guarded
from .in_time import Course
from .records import CURVE
from .schedule import Stop
from .stiffness import Rates
from .track import Plan, Track, steps_for
from .tries import Try

_LOCAL = 0.3  # the error of a step in the first try, as a share of the tolerance
_LOCAL_RMS = 0.03  # the same for TSAdapt, which takes the mean over the points, and for Caputo's steps
_SOLVES = 0.03  # the share of the tolerance that all solves together may use up
_TIGHTEST = 1e-14  # rounding is not far below
_FORECAST = 1e-2  # of the size that a species is about to have: the least that its errors are relative to
_FASTEST_DECAY = 500  # u is not followed in relative terms if it falls by more powers of e before a check
_FORGETTING = 20  # an error has died away once the slowest mode decays by so many powers of e in a step
_UNBOUNDED = 1e50
_FIRST = 1 / 8  # of the time to the first check, at most
_UNEVEN = 1.25  # the second step of a pair over the first, at most


class Planner:
    """For one try. Steps come in pairs of one size and one method. All methods are collective."""

    def __init__(self, course: Course, track: Track, current: Try, size: Array) -> None:
        assert course.timing.tolerance
        self._course, self._equation, self._track, self._try = course, course.equation, track, current
        stepper, requests = track.stepper, course.settings.requests
        self._tolerance, self._chooses = course.timing.tolerance, isinstance(stepper, RungeKutta)
        # Runge-Kutta pairs estimate the error of a lower order, which is in proportion to the answer's.
        self.power = 1 if stepper.staged or self._equation.problem.order < 1 else 1 + 1 / stepper.order
        first = requests.ts_rtol or (_LOCAL if self._chooses else _LOCAL_RMS) * self._tolerance**self.power
        self._rtol, self._atol = max(first * current.local, _TIGHTEST), requests.ts_atol * current.local
        self.at_rounding = self._rtol == _TIGHTEST
        self._choice, self._rates = Choice(), Rates(course.equation, course.settings)
        self._scale, self._scaled = size, 0.0  # the size that errors are relative to, and its time
        self._coming, self._foreseen = np.zeros_like(size), 0.0  # the forecast, and the time up to which it holds
        self._pair: Plan | None = None

    def plan(self, stop: Stop, size: Array, unfollowed: Array) -> Plan:
        """For a step toward the stop, from a u of this size, after these steps of the present pair."""
        if not len(unfollowed) or self._pair is None:
            self._pair = self._plan_pair(stop, size)
        longest = min(self._pair.longest, self._track.proposal)
        if len(unfollowed):
            longest = min(longest, _UNEVEN * unfollowed.max())
        return self._pair._replace(longest=longest)

    @np.errstate(all="ignore")
    def _plan_pair(self, stop: Stop, size: Array) -> Plan:
        course, equation, track, now = self._course, self._equation, self._track, self._track.time
        horizon, u = course.schedule.next_check(now), equation.read(track.u)
        floor = self._floor(size, horizon)
        longest = min(self._try.longest(now), stop.time - now)
        if equation.problem.probes and not course.timing.interval:
            longest = min(longest, course.timing.end / CURVE)
        if track.proposal == math.inf or (track.fresh and not track.stepper.staged):
            track.proposal = track.ideal = self._first_step(horizon, floor)
        growth = Instability(equation, now, u) if equation.reaction else None
        step = min(longest, track.proposal)
        share = min(_SOLVES * self._tolerance * self._try.local * max(step / horizon, 1e-3), 0.03 * self._rtol)
        goal, noisy = guarded(Goal(share, np.where(floor < _UNBOUNDED, floor, 0)), growth, course, now)
        noise = Noise() if noisy else None
        if self._chooses:
            step, noise = self._choose(longest, growth, goal, noise)
        if growth and self._choice.method.implicit_reaction:
            step = growth.longest_step(step)
        # A lone step before a stop would be the companion's too, and its error would go unseen.
        remaining, count = stop.time - now, steps_for(stop.time - now, step)
        if (stop.checked or stop.switch) and count % 2:
            step = remaining / (count + 1)
        demand = Demand(goal, self._rtol, floor, self._atol, self._slack(step), horizon, self._choice.method)
        return Plan(step, demand, noise)

    def _choose(self, longest: float, growth: Instability | None, goal: Goal, noise: Noise | None) -> tuple:
        track, before = self._track, self._choice.method
        ideal = track.ideal / before.tableau.stride
        situation = self._rates.situation(track.time, ideal, longest, growth, goal, noise is not None)
        self._choice.update(situation)
        method = self._choice.method
        track.proposal *= method.tableau.stride / before.tableau.stride
        if noise:
            exact = situation.price.keeps_tails if method.implicit_transport else situation.keeps_tails
            noise = Noise(spreads=not exact)
        return min(longest, track.proposal, situation.stable(method)), noise

    def _floor(self, size: Array, horizon: float) -> Array:
        """For each species, the least size that its errors are relative to."""
        now = self._track.time
        decay = math.exp(-_FASTEST_DECAY * (now - self._scaled) / horizon)
        self._scale, self._scaled = np.maximum(size, decay * self._scale), now
        if now >= self._foreseen:
            self._foresee(size, horizon)
        floor = np.maximum(np.maximum(self._scale, _FORECAST * self._coming), NEGLIGIBLE)
        # A species that is 0 and that nothing was seen to feed has no size for the error of its first step.
        return np.where((floor == NEGLIGIBLE) & size.any(), _UNBOUNDED, floor)

    def _foresee(self, size: Array, horizon: float) -> None:
        schedule, equation, now = self._course.schedule, self._equation, self._track.time
        self._foreseen = until = min(horizon, schedule.next_switch(now))
        if size.all() and not equation.timed:
            self._coming = np.zeros_like(size)
            return
        shares = (0.37, 0.71, 1 - 1e-9) if equation.timed else (0.5,)
        pushes = [(now + share * (until - now), until - now) for share in shares] + schedule.pulses(now, until)
        seen = self._try.sizes.get(repr(horizon), math.inf)
        self._coming = np.minimum(forecast(equation, size, pushes), np.divide(seen, _FORECAST))

    def _slack(self, step: float) -> Array:
        """With little capacity u follows its data at once, and forgets its errors as fast."""
        equation = self._equation
        decay = equation.lowest / equation.inertia(self._track.time + step / 2, step)
        return 1 + np.fmin(decay / _FORGETTING, _UNBOUNDED)

    def _first_step(self, horizon: float, floor: Array) -> float:
        equation, track = self._equation, self._track
        if self._course.timing.first_step:
            return self._course.timing.first_step
        if not track.stepper.staged:  # these cannot estimate the error of their first step
            return 1e-2 * self._tolerance * self._try.local * horizon
        longest = _FIRST * (horizon - track.time)
        slope = equation.slope(track.time + 1e-9 * longest, equation.read(track.u), np.empty(equation.shape))
        rate = np.max(sizes(slope / self._slack(longest), equation.comm) / floor)
        # The error of a step of order 4 is below a hundredth of (rate · size)^4.
        return min(longest, max((100 * self._rtol) ** (1 / 4) / rate, 1e-12 * horizon))

    def state(self) -> State:
        sizes = [self._scale.tolist(), self._scaled, self._coming.tolist(), self._foreseen]
        return {"choice": asdict(self._choice), "sizes": sizes}

    def restore(self, state: State) -> None:
        scale, self._scaled, coming, self._foreseen = state["sizes"]
        self._choice, self._scale, self._coming = Choice(**state["choice"]), np.array(scale), np.array(coming)
