"""Steps with Caputo's derivative: the L1-2 formula, or under the method "beuler" the L1 formula."""

from __future__ import annotations

import math

import numpy as np
from petsc4py import PETSc

from ..config.settings import TIMING_OPTIONS, Settings
from ..equation.equation import Equation
from ..equation.reaction import sizes
from ..errors import InputError
from ..implicit.guess import Guess
from ..implicit.integrator import State
from ..implicit.solver import Solver
from ..numerics.grid import Array
from ..numerics.memory import REACH, Memory, Piece
from .stepper import Stepper

_GROWTH = 1.4  # of a step over the one before. The companion's is the square, and L1-2 is stable up to about 2.4
_STEEPEST = 3.0  # after a greater jump in length, a step is linear
_FOLLOWED = {"ts_type", "ts_max_time", "ts_max_steps", "ts_time_step", "ts_dt", *TIMING_OPTIONS}


class Caputo(Stepper):
    """A piece joins the memory only when the next step begins, since the run may still mend u until then."""

    staged, takes_zero_capacity = False, True

    def __init__(
        self, equation: Equation, u: PETSc.Vec, settings: Settings, end: float, adaptive: bool, prefix: str
    ) -> None:
        super().__init__(equation, u, adaptive)
        problem, method = equation.problem, settings.petsc.get("ts_type", "bdf")
        if method not in ("beuler", "bdf"):
            raise InputError(
                f'{problem.name}: the method {method} has no form for an order below 1: use "bdf" or "beuler"'
            )
        for name in settings.petsc_options("ts_").keys() - _FOLLOWED:
            raise InputError(f"option -{name} would be ignored: with an order below 1 in time there is no TS")
        self.order, self._end = 1 + (method == "bdf"), end
        self.description = f"{'L1-2' if method == 'bdf' else 'L1'} at order {problem.order:g}"
        snes = PETSc.SNES().create(equation.comm)
        snes.setOptionsPrefix(prefix or None)
        self.solver = Solver(equation, snes, settings, Guess(3))
        self.solver.pose(settings)
        self._accuracy = max(1e-3 * problem.tolerance, 1e-10) if adaptive else 1e-10
        self._time, self._count, self._restarted = 0.0, 0, 0.0
        self._known = 0  # pieces since the latest restart
        self._pending: tuple[float, Array] | None = None  # the latest step's length, and u before it

    @property
    def time(self) -> float:
        return self._time

    @property
    def count(self) -> int:
        return self._count

    def restart(self) -> None:
        """What is added to u after this is no part of the memory, as the initial state is none."""
        self._commit()
        super().restart()
        self._known, self._restarted = 0, self._time

    def set_tolerances(self, rtol: float, atol: Array, horizon: float) -> None:
        # u starts like t^order, and the error of a short step there has faded by the time that it is checked.
        fading = math.sqrt((horizon - self._restarted) / max(self._time - self._restarted, 1e-300))
        self._tolerances = fading * rtol, fading * atol

    def _lean(self, length: float) -> float:
        """The new bend over the change of slope."""
        latest = self._memory.latest
        curved = self.order == 2 and self._known and latest and length <= _STEEPEST * latest.length
        return 1 / (length + latest.length) if curved and latest else 0.0

    def _piece(self, length: float, before: Array) -> Piece:
        slope, lean, latest = (self.u.array_r - before) / length, self._lean(length), self._memory.latest
        return Piece(length, slope, lean * (slope - latest.slope) if lean and latest else np.zeros_like(slope))

    def _commit(self) -> None:
        if self._pending:
            self._memory.add(self._piece(*self._pending))
            self._pending, self._known = None, self._known + 1

    def step(self, target: float, size: float) -> bool:
        self._commit()
        before = self.u.array_r.copy()
        for _ in range(30):
            solved = self._solve(target - self._nudge(target, size), size, before)
            error = self._error(size, before) if solved else 0.0
            factor = 0.9 * (error or 1e-9) ** (-1 / (self.order + 1)) if solved else 0.25
            if solved and error <= 1:
                self.proposal = size * min(factor, _GROWTH) if self.adaptive else 2 * max(self.proposal, size)
                self._time, self._count, self._pending, self.fresh = target, self._count + 1, (size, before), False
                return True
            self.u.array_w[:] = before
            if self.equation.agreed.failed or (not solved and self.solver.system.linear):
                break
            size = self.proposal = size * max(factor, 0.2)
            target = self._time + size
        return False

    def _solve(self, t: float, length: float, before: Array) -> bool:
        """The derivative at the end of the step is weight (u - anchor)."""
        memory, lean, equation = self._memory, self._lean(length), self.equation
        of_slope, of_bend = memory.local(length)
        weight, known = (of_slope + of_bend * lean) / length, memory.past(length)
        if lean and memory.latest:
            known = known - of_bend * lean * memory.latest.slope
        anchor = (before - known / weight).reshape(equation.shape)
        return self.solver.solve(t, weight * equation.at("capacity", t), anchor, self.u)

    @np.errstate(all="ignore")
    def _error(self, length: float, before: Array) -> float:
        """Over the tolerance: how far u lies from the latest piece's continuation. The first steps have none."""
        latest = self._memory.latest
        if not (self.adaptive and latest and self._known >= self.order):
            return 0.0
        equation, (rtol, atol) = self.equation, self._tolerances
        miss = self.u.array_r - before - length * (latest.slope + latest.bend * (length + latest.length))
        allowed = atol + rtol * np.abs(equation.read(self.u))
        return float(sizes(miss.reshape(equation.shape) / allowed, equation.comm).max()) / (self.order + 2)

    def state(self) -> State:
        self._commit()
        memory, shape = self._memory, self.equation.shape
        latest = memory.latest and [memory.latest.length, *(part.reshape(shape) for part in memory.latest[1:])]
        return {
            "states": [{"step": self._count, "time": self._time, "u": self.equation.read(self.u)}],
            "proposal": self.proposal,
            "memory": [memory.span, memory.accuracy, [mode.reshape(shape) for mode in memory.modes], latest],
            "since": [self._known, self._restarted],
        }

    def restore(self, state: State) -> None:
        (present,), self._pending = state["states"], None
        span, accuracy, modes, latest = state.get("memory", (self._end, self._accuracy, [], None))
        if self._end > REACH * span:
            raise InputError(f"the checkpoint's memory reaches to t = {REACH * span:g}: start again to go further")
        super().restart()
        self._memory = Memory(self.equation.problem.order, span, accuracy, self.u.local_size)
        self._memory.modes = np.array(modes).reshape(len(modes), self.u.local_size)
        self._memory.latest = latest and Piece(latest[0], latest[1].ravel(), latest[2].ravel())
        self.equation.write(self.u)[...] = present["u"]
        self._count, self._time, self.proposal = present["step"], present["time"], state["proposal"]
        self._known, self._restarted = state.get("since", (0, 0.0))
        self.fresh = not self._known
