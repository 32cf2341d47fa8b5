"""The times at which a run without steps shows its state."""

from __future__ import annotations

from bisect import bisect_right

import numpy as np

from ..numerics.grid import Array, as_typed
from .in_time import Course
from .timing import SAME

INTERVALS, CURVE = 12, 50  # equal ones: as a rule, and at the least for a curve at a probe
_MOST_LANDMARKS = 256  # switches and peaks of the forcing. With more, only `steps` can show each
_SAMPLED = 64  # of the equal times that `steps` names, so many are enough to judge the error at all


class Records:
    """Those that the user named. Without `steps` there are equal ones too, and those at which the forcing turns."""

    def __init__(self, course: Course) -> None:
        self._timing, self._schedule = timing, schedule = course.timing, course.schedule
        self.checks = [*timing.times, timing.end]
        self._times = self.checks
        if not timing.interval:
            landmarks = [*course.history.switches, *schedule.peaks]
            count = CURVE if course.equation.problem.probes else INTERVALS
            equal = as_typed(np.arange(1, count) * (timing.end / count), timing.end)
            further = np.unique([*equal, *landmarks[: len(landmarks) * (len(landmarks) <= _MOST_LANDMARKS)]])
            self._times = self._with(self.checks, further[(further > 0) & (further < timing.end)])

    @staticmethod
    def _with(times: list[float], further: Array) -> list[float]:
        """Those of the further ones are left out that differ from another by rounding."""
        named = np.array(times)
        apart = np.searchsorted(named, further * (1 - SAME)) == np.searchsorted(named, further * (1 + SAME))
        apart[1:] &= np.diff(further) > SAME * further[1:]
        return np.union1d(named, further[apart]).tolist()

    def after(self, time: float) -> float:
        if self._timing.interval:
            return self._schedule.after(time, switches=False).time
        return self._times[min(bisect_right(self._times, time * (1 + SAME)), len(self._times) - 1)]

    def within(self, start: float, stop: float, further: Array) -> Array:
        """All of them, or enough to stand for all, with some further times and with the stop."""
        timing = self._timing
        times = self._times[
            bisect_right(self._times, start * (1 + SAME)) : bisect_right(self._times, stop * (1 - SAME))
        ]
        times.append(stop)
        if timing.interval and (first := timing.equal_number(start) + 1) <= (last := timing.equal_number(stop)):
            numbers = np.unique(np.linspace(first, last, _SAMPLED).round())
            times = self._with(times, np.array([timing.equal_time(number) for number in numbers]))
        return np.array(self._with(times, further))
