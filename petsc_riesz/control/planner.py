"""What a controlled run asks of each step: its greatest length, its accuracy and its method."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ..equation.instability import Instability, Noise
from ..equation.states import sizes
from ..implicit.newton import Goal
from ..numerics.grid import Array
from ..stepping.runge_kutta import RungeKutta
from ..stepping.stepper import Demand, State
from .choice import Choice
from .guard import guarded, is_noisy
from .in_time import Course
from .lookout import Lookout
from .records import CURVE
from .scales import UNBOUNDED, Scales
from .schedule import Stop
from .stiffness import Rates
from .track import Plan, Track, steps_for
from .tries import Try

# These two decide only how often a first try passes, and at what cost; `scripts/benchmark whole` shows that.
_LOCAL = 0.2  # the error of a step, as a share of the tolerance
_LOCAL_OTHERS = 0.03  # the same for TSAdapt, which takes the mean over the points, and for Caputo's steps
_CALM = 12  # growth times in a run. In a longer one errors add up like a random walk, and each must be smaller
_SOLVES = 0.1  # the share of the tolerance that all solves together may use up, and of a step's error that its own may
_SHORT = 1e-3  # of the time to the check: a shorter step has as much of that share, since there are few such
_TIGHTEST = 1e-14  # rounding is not far below
_FORGETTING = 20  # an error has died away once the slowest mode decays by so many powers of e in a step
_GROWTH_ERROR = 4e-4  # between that of the additive pair and that of Dormand and Prince, at their strides
_EDGE = 1.6  # the edge of a front grows faster than its state does, since transport feeds it
_FIRST = 1 / 8  # of the time to the first check, at most
_UNEVEN = 1.25  # the second step of a pair over the first, at most


class _Pair(NamedTuple):
    """What holds for both its steps: their length, the error of a solve, and the least sizes that count."""

    step: float
    share: float
    floor: list[float]
    spreads: bool  # whether the rounding of the largest values reaches all points


class Planner:
    """For one try. Steps come in pairs of one size and one method. All methods are collective.

    Attributes:
        power: That of the tolerance to which the error of a step is in proportion.
        at_rounding: Whether no try can ask for less error than this one.
    """

    def __init__(self, course: Course, track: Track, current: Try, size: Array) -> None:
        assert course.timing.tolerance
        self._course, self._equation, self._track, self._try = course, course.equation, track, current
        stepper, requests = track.stepper, course.settings.requests
        self._tolerance, self._chooses = course.timing.tolerance * current.local, isinstance(stepper, RungeKutta)
        # Runge-Kutta pairs estimate the error of a lower order, which is in proportion to the answer's.
        self.power = 1 if stepper.staged or self._equation.problem.order < 1 else 1 + 1 / stepper.order
        first = requests.ts_rtol or (_LOCAL if self._chooses else _LOCAL_OTHERS) * course.timing.tolerance**self.power
        self._rtol, self._atol = max(first * current.local, _TIGHTEST), requests.ts_atol * current.local
        self.at_rounding = self._rtol == _TIGHTEST
        self._choice = Choice()
        self._rates = Rates(course.equation, course.settings, course.timing.tolerance, current.decay)
        self._scales, self._lookout = Scales(course, current, size), Lookout()
        self._pair: _Pair | None = None

    def plan(self, stop: Stop, size: Array, unfollowed: Array) -> Plan:
        """For a step toward the stop, from a u of this size, after these steps of the present pair."""
        if not len(unfollowed) or self._pair is None:
            self._pair = self._plan_pair(stop, size)
        pair, now = self._pair, self._track.time
        longest = min(pair.step, self._track.proposal, _UNEVEN * max(unfollowed, default=math.inf))
        floor, horizon = np.array(pair.floor), self._course.schedule.next_check(now)
        goal = Goal(pair.share, np.where(floor < UNBOUNDED, floor, 0), stable=True)
        rtol, slack = self._local_error(), self._slack(longest)
        noise = Noise(spreads=pair.spreads) if is_noisy(self._lookout.folds) else None
        method, rest = self._choice.method, None if pair.spreads else self._rates.rest(self._lookout)
        demand = Demand(goal, rtol, floor, self._atol, slack, horizon, method, rest)
        return Plan(longest, demand, None if rest else noise)

    def has_lost_tails(self) -> bool:
        """Whether this try has found that it should have kept them from its start."""
        return self._chooses and self._rates.is_surprised_by(self._try.decay)

    def _plan_pair(self, stop: Stop, size: Array) -> _Pair:
        course, track, now = self._course, self._track, self._track.time
        horizon, floor = course.schedule.next_check(now), self._scales.floor(now, size)
        if track.proposal == math.inf or (track.fresh and not track.stepper.staged):
            track.suggest(self._first_step(horizon, floor))
        instability = self._look() if self._lookout.is_due() or track.fresh else None
        longest = min(self._try.longest(now), stop.time - now)
        if self._equation.problem.probes and not course.timing.interval:
            longest = min(longest, course.timing.end / CURVE)
        step, spreads = min(longest, track.proposal), True
        share = _SOLVES * min(self._tolerance * max(step / horizon, _SHORT), self._rtol)
        share = guarded(share, self._lookout.folds, course.settings)
        if self._chooses:
            step, spreads = self._choose(longest, share)
        # A longer implicit step would damp what should grow, and no estimate of its error would show that.
        if self._choice.method.implicit_reaction and (instability := instability or self._look()):
            step = instability.longest_step(step)
        # A lone step before a stop would be the companion's too, and its error would go unseen.
        if stop.checked or stop.switch:
            step = (stop.time - now) / (2 * steps_for(stop.time - now, 2 * step))
        return _Pair(step, share, floor.tolist(), spreads)

    def _look(self) -> Instability | None:
        equation, track = self._equation, self._track
        if not equation.reaction:
            return None
        instability = Instability(equation, track.time, equation.read(track.u))
        self._lookout.look(instability, self._course.timing.end - track.time)
        return instability

    def _local_error(self) -> float:
        if not self._chooses or self._lookout.is_front:
            return self._rtol
        growth_times = min(max(self._lookout.growth * self._course.timing.end, _CALM), _CALM**2)
        return max(self._rtol * math.sqrt(_CALM / growth_times), _TIGHTEST)

    def _choose(self, longest: float, share: float) -> tuple[float, bool]:
        """The method, for solves with this error. It gives its longest step, and whether its rounding spreads."""
        track, growing = self._track, self._growing_step()
        stride = self._choice.method.tableau.stride
        ideal = min(track.ideal / stride, growing)
        situation = self._rates.situation(track.time, ideal, longest, self._lookout, share)
        self._choice.update(situation)
        method = self._choice.method
        if method.tableau.stride != stride:
            track.suggest(track.proposal * method.tableau.stride / stride)
        step = min(longest, track.proposal, growing * method.tableau.stride, situation.stable(method))
        return step, not situation.keeps_tails_by(method)

    def _growing_step(self) -> float:
        """The error of a step is relative to the size of u, so it does not see that of a small thing that grows.

        That thing's relative error adds up to _GROWTH_ERROR (rate · size)^4 for each power of e.
        """
        lookout = self._lookout
        if not lookout.folds:
            return math.inf
        rate = lookout.growth * (_EDGE if lookout.is_front else 1)
        return (self._tolerance / (_GROWTH_ERROR * lookout.most_folds)) ** (1 / 4) / rate

    @np.errstate(all="ignore")
    def _slack(self, step: float) -> Array:
        """With little capacity u follows its data at once, and forgets its errors as fast."""
        decay = self._equation.lowest / self._equation.inertia(self._track.time + step / 2, step)
        return 1 + np.fmin(decay / _FORGETTING, UNBOUNDED)

    @np.errstate(all="ignore")
    def _first_step(self, horizon: float, floor: Array) -> float:
        equation, track = self._equation, self._track
        if self._course.timing.first_step:
            return self._course.timing.first_step
        if not track.stepper.staged:  # these cannot estimate the error of their first step
            return 1e-2 * self._tolerance * horizon
        longest = _FIRST * (horizon - track.time)
        slope = equation.slope(track.time + 1e-9 * longest, equation.read(track.u), np.empty(equation.shape))
        rate = np.max(sizes(slope / self._slack(longest), equation.comm) / floor)
        # The estimated error of a step is below a hundredth of (rate · size)^4.
        return float(min(longest, max((100 * self._rtol) ** (1 / 4) / rate, 1e-12 * horizon)))

    def state(self) -> State:
        return {
            "choice": asdict(self._choice),
            "lookout": asdict(self._lookout),
            "scales": self._scales.state(),
            "pair": self._pair,
            "keeps_tails": self._equation.keeps_tails,
        }

    def restore(self, state: State) -> None:
        self._choice, self._lookout = Choice(**state["choice"]), Lookout(**state["lookout"])
        self._scales.restore(state["scales"])
        self._pair = state["pair"] and _Pair(*state["pair"])
        if state["keeps_tails"]:
            self._equation.keep_tails()
