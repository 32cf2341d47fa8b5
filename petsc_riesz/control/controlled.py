"""Steps that bring the answer within a tolerance.

The controller bounds the error of each step, which says little about the answer: errors add up, grow or die.
So a companion takes one step for every two, and the distance between them is checked at each of
`times` and at the end. If it is too large, or if a step fails, the run starts again with shorter steps.
"""

from __future__ import annotations

import math
from copy import deepcopy
from dataclasses import asdict
from typing import Any

import numpy as np

from ..errors import ConvergenceError
from ..implicit.system import NEGLIGIBLE
from ..numerics.grid import Array
from ..parallel.agree import on_any_rank
from ..stepping.stepper import Failure, State
from .in_time import Course
from .integrator import Integrator
from .marching import Marching
from .planner import Planner
from .schedule import Stop
from .stiffness import WASHED_OUT
from .track import Plan
from .tries import Try

_PAIRED = 1.7  # the companion's step must be so many times the answer's longest, for Richardson's rule to hold
_MOST_TRIES, _MOST_STEPS = 8, 1_000_000
_MOST_FAILURES = 3
_SAME_FAILURE = 0.02  # two tries that fail within this share of the time have met a true end of the solution
_NO_DIGIT = 0.03  # an estimate above this share of u is from a companion that is a fifth off
_UNTRUSTED = 2  # tolerances: enough to fail a check, and too few to shorten the steps of the next try much
_VANISHING = 1e-3  # of the largest u so far: what the error of an answer of 0 is relative to


class Controlled(Marching):
    may_rewind = True

    def __init__(self, course: Course) -> None:
        assert course.timing.tolerance
        self._tolerance, self._try = course.timing.tolerance, Try()
        super().__init__(course)

    def _begin(self) -> None:
        super()._begin()
        self._planner, self._peak = Planner(self.course, self._answer, self._try, self._size), self._size

    @property
    def _pace(self) -> float:
        return self._try.local

    def _unfollowed(self) -> Array:
        """The steps that the companion has yet to take as one."""
        return np.diff(self._try.times[-1 - self._pending :])

    def _plan(self, stop: Stop) -> Plan:
        return self._planner.plan(stop, self._size, self._unfollowed())

    def _after_step(self, stop: Stop | None, plan: Plan) -> None:
        self._peak = np.maximum(self._peak, self._size)
        self._try.times.append(self.time)
        self.recorded = self.timing.interval is None or bool(stop and stop.recorded)
        self.step += self.recorded
        checked = self.at_end or bool(stop and stop.checked)
        steps = self._unfollowed()
        if steps.sum() > _PAIRED * steps.max() or checked or self.finished or (stop and stop.switch):
            self._companion.follow(self.time, 1, plan)
            self._pending = 0
        if checked:
            self._try.checks.append((self.time, self._checked_error()))
            self.error = self._try.worst[1]
        elif self.finished:  # after a number of steps, which another try would not take to the same time
            self.error = max(self.error or 0.0, self._relative_error())

    def _checked_error(self) -> float:
        """The companion has the same rounded kernel as the answer, so it cannot show what that does to a tail."""
        error = self._relative_error()
        return max(error, _UNTRUSTED * self._tolerance) if self._planner.has_lost_tails() else error

    def _relative_error(self) -> float:
        """An answer of 0 has no correct digit to find. It shows by shrinking from one try to the next."""
        errors, size = self._estimate(2)
        before = np.array(self._try.sizes.get(repr(self.time), 0))
        self._try.sizes[repr(self.time)] = size.tolist()
        self._try.peaks[repr(self.time)] = self._peak.tolist()
        vanishes = (errors > _NO_DIGIT * size) & (size < before / 2)
        if self._equation.reaction.is_smooth:  # then it may be a tail, which this try keeps, or the next one may
            kept = self._equation.keeps_tails | (before >= WASHED_OUT * self._peak)
            vanishes &= ~np.where(size < WASHED_OUT * self._peak, kept, self._is_draining(size))
        size = np.maximum(size, np.where(vanishes, _VANISHING * self._peak, 0))
        return float(np.max(errors / np.maximum(size, 1e10 * NEGLIGIBLE)))

    def _is_draining(self, size: Array) -> bool:
        """Whether a drift has taken nearly all of u away, and nothing feeds it. It then shrinks, but never to 0."""
        equation, before = self._equation, self._try.times[-2]
        if not ((size < _VANISHING * self._peak).all() and equation.drifts):
            return False
        return not on_any_rank(equation.supply(before), equation.comm)

    def _fail(self, failure: Failure) -> None:
        """The errors of a loose try can lead u astray, so a failure counts only when a tighter one confirms it."""
        failures = self._try.failures
        confirmed = failures and math.isclose(self.time, failures[-1], rel_tol=_SAME_FAILURE)
        hopeless = len(failures) + 1 == _MOST_FAILURES or self._try.number == _MOST_TRIES or self.time == 0
        if failure.final or confirmed or hopeless or self._equation.agreed.failed or not self.may_rewind:
            super()._fail(failure)
        self._try.times.append(self.time)
        self._try.failures = [*failures, self.time]
        self._try.checks.append((self.time, math.inf))

    @property
    def accurate(self) -> bool:  # type: ignore[override]
        return not self.may_rewind or all(error <= self._tolerance for _, error in self._try.checks)

    def rewound(self) -> Integrator:
        before, order = self._try, min(self._order, 4)
        following = before.following(self._tolerance, order, order * self._planner.power)
        jumps = self._equation.reaction.jumps
        too_many = following.division * len(before.times) > (2000 + 5 / self._tolerance if jumps else _MOST_STEPS)
        if too_many or before.number == _MOST_TRIES or self._planner.at_rounding:
            time, error = before.worst
            cause = "the reaction jumps as u changes" if jumps else "the solution is sensitive to tiny changes"
            raise ConvergenceError(
                f"the error in time at t = {time:.6g} is still about {error:.1e} after {len(before.times) - 1} "
                f"steps, since {cause}: raise the tolerance, or name steps and method to go without control"
            )
        self._try = following
        self.course.start_again()
        self._begin()
        return self

    def repeat(self, state: State) -> None:
        self.may_rewind = not self.accurate  # rounding must not fail a try that has passed
        self.restore(state)

    def figures(self) -> dict[str, Any]:
        return super().figures() | {"passes": self._try.number}

    def state(self) -> State:
        own = {"pass": asdict(self._try), "planner": self._planner.state(), "peak": self._peak.tolist()}
        return super().state() | own

    def restore(self, state: State) -> None:
        super().restore(state)
        self._try, self._peak = Try(**deepcopy(state["pass"])), np.array(state["peak"])
        self._planner = Planner(self.course, self._answer, self._try, self._size)
        self._planner.restore(state["planner"])
