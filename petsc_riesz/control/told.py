"""Steps as the user named them: equal ones, or those that PETSc's TSAdapt chooses under its options."""

from __future__ import annotations

import numpy as np

from ..equation.instability import Instability
from ..implicit.newton import Goal
from ..implicit.system import NEGLIGIBLE
from ..stepping.ts_stepper import TSStepper
from .marching import Marching
from .schedule import Stop

_SHORTEST_PART = 1e-8  # of the time so far


class AsTold(Marching):
    """An equal step on which Newton's method fails is taken in shorter parts, each of which is recorded."""

    def _plan(self, stop: Stop, growth: Instability | None) -> tuple[float, Goal]:
        timing, stepper = self.timing, self.stepper
        longest = min(stepper.proposal, timing.interval or self.end)
        if timing.adaptive:
            if self.step == 0 or (stepper.fresh and not stepper.staged):
                longest = timing.first_step or longest
            # Where there is no capacity u may jump, so no step would be short enough.
            assert isinstance(stepper, TSStepper)
            rtol, atol = stepper.asked_tolerances
            stepper.set_tolerances(
                rtol, np.where(self._equation.at("capacity", self.time + longest) > 0, atol, 1e100), self.end
            )
        elif longest < _SHORTEST_PART * self.time:
            self._fail("no step is short enough")
        # The errors of all steps add up, and must stay far below that of the method.
        return longest, Goal(min(1e-8, 1e-4 * (longest / self.end) ** 2))

    def _after_step(self, stop: Stop | None, goal: Goal, noisy: bool) -> None:
        self.step, self.recorded = self.step + 1, True
        steps = self.end / (self.timing.interval or self.end / 10)
        ratio = 0.5 if steps < 4 else 2 if steps < 32 else 4
        if self.error is not None and (self._pending >= ratio or self.finished or (stop and stop.switch)):
            parts = 2 if ratio < 1 else 1
            self._companion.follow(self.time, parts, Goal(1e3 * goal.share), noisy)
            self._pending = 0
            if self.finished:
                # A companion that saw forcing which the answer stepped over is the better of the two.
                distance, size = self._estimate(0 if self._companion.led else ratio)
                self.error = float(np.max(distance / np.maximum(np.maximum(size, distance), NEGLIGIBLE)))
