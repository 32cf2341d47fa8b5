"""A linear problem, solved for whole stretches of time by projection. Its steps only show that solution."""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..equation.states import sizes
from ..implicit.solver import Solver
from ..implicit.system import NEGLIGIBLE
from ..numerics.grid import Array
from ..projection.linear import Linear
from ..projection.projector import Projector
from ..projection.superposition import Superposition
from ..projection.window import Test, Window
from ..stepping.caputo import caputo_family
from ..stepping.runge_kutta import RungeKutta
from ..stepping.stepper import State
from .controlled import Controlled
from .in_time import Course, InTime
from .integrator import Integrator
from .records import Records
from .timing import SAME

_SHARE = 0.5  # of the tolerance, for the error of one window
_EARLY_END = 0.05  # the same for all that windows leave to later ones. It is small, since u may fall tenfold
_FEWEST_GAIN = 1e-4  # of the run: a first window that covers less does not pay
_BEST = 1e-12  # the least tolerance that a window can meet, for rounding
_BATCH, _BATCH_NUMBERS = 256, 2**19  # states that are found together: at most so many, with so many numbers, or 4


class Projected(InTime):
    """At order 1 each window begins with the state on which the one before ends. All methods are collective."""

    def __init__(self, course: Course, linear: Linear) -> None:
        super().__init__(course)
        assert self.timing.tolerance
        self._linear, self._records, self._order = linear, Records(course), course.equation.problem.order
        self._tolerance = min(self.timing.tolerance, course.settings.requests.ts_rtol or 1)
        self.family = RungeKutta.family if self._order == 1 else caputo_family(self._order)
        self._tries, self._tightening = 1, 1.0
        self._begin()

    def _begin(self) -> None:
        self._projector = Projector(self._linear, self.course.solvers)
        self.time, self.step, self.error, self._size = 0.0, 0, 0.0, 0.0
        self._window: Window | None = None
        self._coming: deque[tuple[float, Array]] = deque()  # states that are ready to be shown
        self._errors = self._inherited = np.zeros(len(self._equation.names))  # now, and when the window began
        self._reached = 0.0  # the end of the window
        self._kinds: dict[str, None] = {}  # of the spaces so far
        self._lost = False  # whether no window could be found

    @property
    def description(self) -> str:
        return "projection by " + (" and ".join(self._kinds) or "nothing")

    @property
    def taken(self) -> tuple[int, float]:
        return self.step, self._size

    @property
    def solver(self) -> Solver:
        return self.course.solvers.latest

    def prepared(self) -> Integrator:
        if self.finished or not self.accurate:
            self.may_rewind = not self.accurate
            return self
        self._open()
        if self.time == 0 and (self._lost or self._reached - self.time < _FEWEST_GAIN * (self._stop() - self.time)):
            return self._handed_over()
        self.may_rewind = self._lost or self._reached < self.end or self.time > 0
        return self

    def _stop(self) -> float:
        """The latest time that the next window may reach. Under Caputo's derivative there is only one."""
        releases = self.course.releases.between(self.time * (1 + SAME), self.end * (1 - SAME))
        if self._order < 1 or not releases:
            return self.end
        return self.course.schedule.next_check(releases[0] * (1 - 2 * SAME))

    def _open(self) -> None:
        """The window that goes on from the present time."""
        start, stop, self._window = self.time, self._stop(), None
        jumps = [(start, self._equation.read(self._u))]
        if self._order < 1:
            start, jumps = 0.0, self._all_jumps()
        window = self._projector.window(start, stop, jumps, lambda end, further: self._test(start, end, further))
        self._window, self._lost, self._inherited = window, window is None, self._errors * (self._order == 1)
        if window:
            self._reached = float(window.test.times[window.passed - 1])
            self._kinds.update(dict.fromkeys(cause.space.generator.name for cause in window.causes))

    def _all_jumps(self) -> list[tuple[float, Array]]:
        """The first state is one, and so is each release. None of them is a part of Caputo's derivative."""
        equation, releases = self._equation, self.course.releases
        jumps = [(0.0, np.broadcast_to(equation.initial(), equation.shape).copy())]
        releases.add(-math.inf, 0.0, jumps[0][1])
        since = 0.0
        while later := releases.between(since, self.end * (1 - SAME)):
            time = self.course.schedule.next_check(later[0] * (1 - 2 * SAME))
            jumps.append((time, np.zeros(equation.shape)))
            releases.add(since, since := time * (1 + SAME), jumps[-1][1])
        return jumps

    def _test(self, start: float, end: float, further: Array) -> Test:
        times = self._records.within(start, end, further if self._order == 1 else np.empty(0))
        tolerance = max(_SHARE * self._tolerance, _BEST)
        ending = self._tightening * _EARLY_END * self._tolerance * (times - start) / self.end
        ending[times == self.end] = tolerance
        return Test(times, _among(times, self._records.checks), tolerance, np.maximum(ending, _BEST))

    def advance(self) -> None:
        if self.time >= self._reached:
            self._open()
        if self._window is None:
            return
        if not self._coming:
            self._find_states(self._window)
        before, (self.time, state) = self.time, self._coming.popleft()
        u = self._equation.write(self._u)
        u[...] = state
        self._size, self.recorded = self.time - before, self.time >= self._records.after(before)
        self.step += self.recorded
        self._estimate(self._window, u)
        self.course.releases.add(before * (1 + SAME), self.time * (1 + SAME), u)

    def _find_states(self, window: Window) -> None:
        """The next few. A product of matrices finds several as fast as one."""
        most = min(max(_BATCH_NUMBERS // (self._equation.domain.grid.size * len(self._errors)), 4), _BATCH)
        times = [min(self._records.after(self.time), self._reached)]
        while times[-1] < self._reached and len(times) < most:
            times.append(min(self._records.after(times[-1]), self._reached))
        superposition, tested = window.superposition, window.test.times
        if not _among(times, tested).all():
            tested = np.array(times)
            superposition = Superposition(self._linear, window.causes, tested, window.test.tolerance)
        self._coming.extend(zip(times, superposition.states(np.searchsorted(tested, times))))

    def _estimate(self, window: Window, u: Array) -> None:
        """The errors of earlier windows are taken not to die away."""
        row = np.searchsorted(window.test.times, self.time)
        self._errors = self._inherited * window.growth[row] + window.errors[row]
        checked = window.test.checked[row] and window.test.times[row] == self.time
        if self.finished or checked or self.time == self._reached:
            size = np.maximum(sizes(u, self._equation.comm), NEGLIGIBLE)
            if not (self.finished or checked):  # a species that has yet to rise is judged when it has
                size[size >= window.sizes[: row + 1].max(axis=0)] = math.inf
            error = float(np.max(self._errors / size))
            if self.finished or checked or error > self._tolerance:
                self.error = max(self.error or 0.0, error)

    @property
    def accurate(self) -> bool:  # type: ignore[override]
        stopped_early = self.finished and not self.at_end
        return not self._lost and (stopped_early or (self.error or 0.0) <= self.timing.tolerance)  # type: ignore

    def rewound(self) -> Integrator:
        """If u has decayed below the errors of earlier windows, tighter ones may do. Otherwise steps take over."""
        self.course.start_again()
        self._tightening *= _SHARE / 4 * self._tolerance / max(self.error or 0.0, self._tolerance)
        if self._lost or self._tries > 1 or self._tightening * self._tolerance * _EARLY_END < _BEST:
            return self._handed_over()
        self._tries += 1
        self._begin()
        return self

    def _handed_over(self) -> Integrator:
        self.destroy()
        return Controlled(self.course)

    def figures(self) -> dict[str, Any]:
        return super().figures() | {"passes": self._tries}

    def state(self) -> State:
        present = {"step": self.step, "time": self.time, "u": self._equation.read(self._u)}
        progress = [self.recorded, self.error, self._errors.tolist(), self._tries, self._tightening, list(self._kinds)]
        return {"stepper": {"states": [present]}, "projection": progress}

    def restore(self, state: State) -> None:
        self._begin()
        (present,) = state["stepper"]["states"]
        self._equation.write(self._u)[...], self.time = present["u"], present["time"]
        self._resume(present["step"])
        self.recorded, self.error, errors, self._tries, self._tightening, kinds = state["projection"]
        self._errors, self._kinds = np.array(errors), dict.fromkeys(kinds)


def _among(times: ArrayLike, rising: ArrayLike) -> NDArray[np.bool_]:
    return np.searchsorted(rising, times, "right") > np.searchsorted(rising, times, "left")
