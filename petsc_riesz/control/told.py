"""Steps as the user named them: equal ones, or those that PETSc's TSAdapt chooses under its options."""

from __future__ import annotations

import numpy as np

from ..equation.instability import Instability, Noise
from ..implicit.newton import Goal
from ..implicit.system import NEGLIGIBLE
from ..stepping.stepper import Demand
from ..stepping.ts_stepper import TSStepper
from .guard import guarded, is_noisy
from .marching import Marching
from .schedule import Stop
from .track import TOO_SHORT, Plan

_SHORTEST_PART = 1e-8  # of the time so far
_SOLVES, _LOOSEST = 1e-4, 1e-8  # the error of a solve: as a share of that of a second-order method, and at the most
_ESTIMATE = 1e3  # times that error serves the companion, which is to give one digit
_UNCONTROLLED = 1e100  # the slack where there is no capacity: u may jump there, so no step would be short enough


class AsTold(Marching):
    """An equal step on which Newton's method fails is taken in shorter parts, each of which is recorded."""

    def _plan(self, stop: Stop) -> Plan:
        equation, timing, track = self._equation, self.timing, self._answer
        longest = min(track.proposal, timing.interval or self.end)
        if timing.adaptive and (self.step == 0 or (track.fresh and not self.stepper.staged)):
            longest = timing.first_step or longest
        if not timing.adaptive and longest < _SHORTEST_PART * self.time:
            self._fail(TOO_SHORT)
        folds = 0.0
        if equation.reaction:
            folds, _ = Instability(equation, self.time, self._values).folds(self.end - self.time)
        share = min(_LOOSEST, _SOLVES * (longest / self.end) ** 2)
        goal = Goal(guarded(share, folds, self.course.settings), stable=True)
        demand = Demand(goal)
        if timing.adaptive:
            assert isinstance(self.stepper, TSStepper)
            rtol, atol = self.stepper.asked_tolerances
            slack = np.where(equation.at("capacity", self.time + longest) > 0, 1, _UNCONTROLLED)
            demand = Demand(goal, rtol, atol=atol, slack=slack)
        return Plan(longest, demand, Noise() if is_noisy(folds) else None)

    def _after_step(self, stop: Stop | None, plan: Plan) -> None:
        self.step, self.recorded = self.step + 1, True
        ratio = self._ratio()
        if self.error is None or not (self._pending >= ratio or self.finished or (stop and stop.switch)):
            return
        goal = plan.demand.goal
        rough = plan._replace(demand=Demand(goal._replace(share=_ESTIMATE * goal.share)))
        self._companion.follow(self.time, 2 if ratio < 1 else 1, rough)
        self._pending = 0
        if self.finished:
            # A companion that saw forcing which the answer stepped over is the better of the two.
            distance, size = self._estimate(0 if self._companion.led else ratio)
            self.error = float(np.max(distance / np.maximum(np.maximum(size, distance), NEGLIGIBLE)))

    def _ratio(self) -> float:
        """Of the companion's steps to the answer's: as great as leaves it enough of them for Richardson's rule."""
        steps = self.end / self.timing.interval if self.timing.interval else 10
        if steps < 4:
            return 0.5
        return 2 if steps < 32 else 4
