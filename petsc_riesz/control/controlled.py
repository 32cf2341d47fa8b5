"""Steps that bring the answer within a tolerance.

TSAdapt bounds the error of each step, which says little about the answer: errors add up, grow or die.
So a companion takes one step for every two, and the distance between them is checked at each of
`times` and at the end. If it is too large, the run starts again with shorter steps.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..config import options
from ..config.settings import Settings
from ..equation.equation import Equation
from ..equation.instability import Instability
from ..equation.reaction import sizes
from ..errors import ConvergenceError
from ..implicit.integrator import State
from ..implicit.newton import Goal
from ..implicit.system import NEGLIGIBLE
from ..numerics.grid import Array
from ..stepping.splitting import STABLE, Splitting
from .marching import Marching
from .schedule import SAME, Stop
from .timing import Timing

# The seeded problems of tests/random_problems.py show what these give.
_LOCAL = 0.03  # TSAdapt's tolerance in the first pass, as a share of the answer's
_AIM = 0.4  # the share of the tolerance that a later pass aims at
_SOLVES = 0.03  # the share of the tolerance that all solves together may use up
_FASTEST_DECAY = 500  # u is not followed in relative terms if it falls by more powers of e before a check
_CURVE = 50  # steps at least, for a curve at a probe
_TIGHTEST = 1e-14
_MOST_PASSES, _MOST_STEPS = 8, 1_000_000


@dataclass
class _Pass:
    """One try from t = 0."""

    number: int = 1
    local: float = 1.0  # a factor on TSAdapt's tolerance
    division: float = 1.0  # its steps are at most those of the pass before over this
    earlier: list[float] = field(default_factory=list)  # the times of that pass
    sizes: dict[str, list[float]] = field(default_factory=dict)  # of u at each check, when last there
    times: list[float] = field(default_factory=lambda: [0.0])
    checks: list[tuple[float, float]] = field(default_factory=list)  # the time and the error of each


class Controlled(Marching):
    may_rewind = True

    def __init__(self, equation: Equation, u: PETSc.Vec, timing: Timing, settings: Settings) -> None:
        assert timing.tolerance
        self._tolerance, self._pass, self._splitting = timing.tolerance, _Pass(), Splitting()
        super().__init__(equation, u, timing, settings)
        # Runge-Kutta pairs estimate the error of a lower order, which is in proportion to the answer's.
        power = 1 if self.stepper.staged or equation.problem.order < 1 else 1 + 1 / self.stepper.order
        self._rtol = settings.petsc_value("ts_rtol", options.POSITIVE, _LOCAL * self._tolerance**power)
        self._atol = settings.petsc_value("ts_atol", options.REAL, 0.0)
        self._power, self._loads = power, self._sampled_loads()

    def _begin(self) -> None:
        super()._begin()
        equation, self._splitting.streak = self._equation, 0
        empty = (
            equation.at("capacity", 0.0) == 0
            if equation.outside is None
            else (equation.at("capacity", 0.0) == 0) & ~equation.outside
        )
        inert = not (equation.moment("capacity", 1.0) or equation.comm.allreduce(bool(empty.any()), MPI.LOR))
        self._splits = bool(equation.reaction) and inert and not self._splitting.stiff
        self._set_explicit(self._splits and equation.reaction.cell is None)
        self._scale = self._peak = self._size

    @property
    def _pace(self) -> float:
        return self._pass.local

    def _set_explicit(self, explicit: bool) -> None:
        self.stepper.set_explicit(explicit)
        self._companion.stepper.set_explicit(self.stepper.explicit)

    def _reacting_step(self, longest: float, growth: Instability) -> float:
        """Choose how to take the reaction, and give the longest step that it then allows."""
        stable, accurate = STABLE / growth.rate if growth.rate else math.inf, self.stepper.proposal
        if not self._splits or self._equation.reaction.cell is not None:
            self._set_explicit(False)
        elif self.stepper.explicit:
            self._set_explicit(self._splitting.stays_explicit(stable, longest, accurate, self.end - self.time))
        else:
            self._set_explicit(self._splitting.becomes_explicit(stable, accurate))
        return min(longest, stable) if self.stepper.explicit else growth.longest_step(longest)

    @np.errstate(all="ignore")
    def _sampled_loads(self) -> list[tuple[float, Array]]:
        """At a few times, roughly how large the forcing then could make each species."""
        equation, peaks = self._equation, self.schedule.peaks
        timed = any(own.timed for own in equation.fields)
        times = [*(self.end * np.array([0.37, 0.71, 1 - 1e-9])), *peaks[:: 1 + len(peaks) // 8]] if timed else [0.0]
        loads = []
        for t in times:
            force = equation.supply(t) + (equation.reaction(t, np.zeros(equation.shape)) if equation.reaction else 0)
            response = force / (equation.inertia(t, self.end) + equation.lowest)
            loads.append((t, np.nan_to_num(sizes(np.broadcast_to(response, equation.shape), equation.comm), posinf=0)))
        return loads

    @np.errstate(all="ignore")
    def _plan(self, stop: Stop, growth: Instability | None) -> tuple[float, Goal]:
        equation, stepper, now, current = self._equation, self.stepper, self.time, self._pass
        horizon = self.schedule.next_check(now)
        longest = min(stepper.proposal, self._earlier_step() / current.division, stop.time - now)
        if stepper.proposal == math.inf or (stepper.fresh and not stepper.staged):
            longest = min(longest, self._first_step(horizon))
        if self._pending:
            longest = min(longest, 1.25 * max(self._unfollowed()))
        else:  # the companion lands on checks and switches too, and needs a pair of steps before them
            longest = min(longest, (min(horizon, self.schedule.next_switch(now)) - now) / 2)
        if growth:
            longest = self._reacting_step(longest, growth)
        if equation.problem.probes and not self.timing.interval:
            longest = min(longest, self.end / _CURVE)

        # While u is far smaller than the forcing will make it, its errors need not be small beside it.
        coming = [1e-4 * current.local * load for time, load in self._loads if now < time <= horizon]
        scale = np.max([self._scale, self._size, *coming, np.full_like(self._scale, NEGLIGIBLE)], axis=0)
        inertia = equation.inertia(now + longest / 2, longest)
        if not self._size.all():
            response = equation.force(now + longest / 2, equation.read(self._u)) / (inertia + equation.lowest)
            scale = np.maximum(
                scale, np.where(self._size, 0, 0.1 * sizes(np.nan_to_num(response, posinf=0, neginf=0), equation.comm))
            )
        rtol = max(self._rtol * current.local, _TIGHTEST)
        # With little capacity u follows its data at once, and forgets its errors as fast.
        slack = np.minimum(1 + np.nan_to_num(equation.lowest / inertia / 20, nan=1e50), 1e50)
        stepper.set_tolerances(rtol, (rtol * equation.per_species(scale) + self._atol * current.local) * slack, horizon)
        share = min(_SOLVES * self._tolerance * current.local * max(longest / horizon, 1e-3), 0.1 * rtol)
        return longest, Goal(share, scale)

    def _first_step(self, horizon: float) -> float:
        if self.timing.first_step:
            return self.timing.first_step
        if not self.stepper.staged:  # these cannot estimate the error of their first step
            return 1e-2 * self._tolerance * self._pass.local * horizon
        return horizon / 16

    def _unfollowed(self) -> Array:
        """The steps that the companion has yet to take as one."""
        return np.diff(self._pass.times[-1 - self._pending :])

    def _earlier_step(self) -> float:
        times = self._pass.earlier
        index = bisect_right(times, self.time)
        return times[index] - times[index - 1] if index < len(times) else math.inf

    def _after_step(self, stop: Stop | None, goal: Goal, noisy: bool) -> None:
        current = self._pass
        decay = math.exp(
            -_FASTEST_DECAY * (self.time - current.times[-1]) / self.schedule.next_check(current.times[-1])
        )
        self._scale, self._peak = (np.maximum(self._size, decay * self._scale), np.maximum(self._peak, self._size))
        current.times.append(self.time)
        self.recorded = self.timing.interval is None or bool(stop and stop.recorded)
        self.step += self.recorded
        checked = self.time >= self.end * (1 - SAME) or bool(stop and stop.checked)
        paired = sum(steps := self._unfollowed()) > 1.7 * max(steps)
        if paired or checked or self.finished or (stop and stop.switch):
            self._companion.follow(self.time, 1, goal, noisy)
            self._pending = 0
        if checked:
            current.checks.append((self.time, self._relative_error()))
            self.error = max(error for _, error in current.checks)
        elif self.finished:  # after a number of steps, which another try would not take to the same time
            self.error = max(self.error or 0.0, self._relative_error())

    def _relative_error(self) -> float:
        errors, size = self._estimate(2)
        # An answer of 0 has no correct digit to find, and shrinks with the steps. Its error
        # counts relative to a small share of the largest u so far.
        before, self._pass.sizes[repr(self.time)] = self._pass.sizes.get(repr(self.time), 0), size.tolist()
        vanishes = (errors > 0.03 * size) & (size < 0.5 * np.array(before))
        size = np.maximum(size, np.where(vanishes, 1e-3 * self._peak, 0))
        return float(np.max(errors / np.maximum(size, 1e10 * NEGLIGIBLE)))

    @property
    def accurate(self) -> bool:  # type: ignore[override]
        return not self.may_rewind or all(error <= self._tolerance for _, error in self._pass.checks)

    def rewind(self) -> None:
        before = self._pass
        time, error = max(before.checks, key=lambda check: check[1])
        order = min(self._order, 4)
        division = float(
            np.clip((min(error, 1) / (_AIM * self._tolerance)) ** (1 / order), 1.3, 4 if order > 1 else 12)
        )
        jumps = self._equation.reaction.cell is not None
        too_many = division * len(before.times) > (2000 + 5 / self._tolerance if jumps else _MOST_STEPS)
        if too_many or before.number == _MOST_PASSES or self._rtol * before.local < _TIGHTEST:
            cause = "the reaction jumps as u changes" if jumps else "the solution is sensitive to tiny changes"
            raise ConvergenceError(
                f"the error in time at t = {time:.6g} is still about {error:.1e} after {len(before.times) - 1} "
                f"steps, since {cause}: raise the tolerance, or name steps and method to go without control"
            )
        local = before.local / min(division ** (order * self._power), 1e3)
        self._pass = _Pass(before.number + 1, local, division, before.times, before.sizes)
        self._equation.write(self._u)[...] = self._equation.initial()
        self._begin()

    def repeat(self, state: State) -> None:
        self.may_rewind = not self.accurate  # rounding must not fail a try that has passed
        self.restore(state)

    def figures(self) -> dict[str, Any]:
        return super().figures() | {"passes": self._pass.number}

    def state(self) -> State:
        return super().state() | {
            "pass": asdict(self._pass),
            "splitting": asdict(self._splitting),
            "sizes": [self._scale.tolist(), self._peak.tolist()],
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self._pass, self._splitting = _Pass(**deepcopy(state["pass"])), Splitting(**state["splitting"])
        self._scale, self._peak = np.array(state["sizes"])
