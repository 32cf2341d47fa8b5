"""Steps with Caputo's derivative: the L1-2 formula, or under the method "beuler" the L1 formula.

See Gao, Sun and Zhang, J. Comput. Phys. 259 (2014).
"""

from __future__ import annotations

import math

import numpy as np

from ..errors import InputError
from ..implicit.guess import Guess
from ..implicit.newton import Stage
from ..implicit.solvers import Solvers
from ..numerics.grid import Array
from ..numerics.memory import REACH, Memory, Piece
from .stepper import Attempt, Demand, Failure, Span, State, Stepper

_STEEPEST = 3.0  # after a greater jump in length, a step is linear
_MEMORY_SHARE, _BEST_MEMORY = 1e-3, 1e-10  # the error of the sum of exponentials: of the tolerance, and at the least


def caputo_family(order: float, method: str | None = None) -> str:
    return f"{'L1' if method == 'beuler' else 'L1-2'} at order {order:g}"


class Caputo(Stepper):
    """A piece joins the memory only when the next step begins, since the run may still mend u until then."""

    staged = False
    greatest_growth = 1.4  # the companion's is the square, and L1-2 is stable up to about 2.4

    def __init__(self, solvers: Solvers, end: float, adaptive: bool) -> None:
        super().__init__(solvers)
        problem, choices = self.equation.problem, solvers.settings.requests.of_ts
        method = choices.get("ts_type", "bdf")
        if method not in ("beuler", "bdf"):
            raise InputError(
                f'{problem.name}: the method {method} has no form for an order below 1: use "bdf" or "beuler"'
            )
        for name in choices.keys() - {"ts_type"}:
            raise InputError(f"option -{name} would be ignored: with an order below 1 in time there is no TS")
        self.order, self.family, self._end = 1 + (method == "bdf"), caputo_family(problem.order, method), end
        self._accuracy = max(_MEMORY_SHARE * problem.tolerance * adaptive, _BEST_MEMORY)
        self._guess, self._new = Guess(points=3), self.equation.vector()
        self._restarted, self._known = 0.0, 0  # the time of the latest restart, and the pieces since
        self._pending: tuple[float, Array] | None = None  # the latest step's length, and u before it

    def attempt(self, u: Array, span: Span, demand: Demand) -> Attempt | Failure:
        self._commit(u)
        solver = self.solvers.of(reacting=True)
        self.equation.write(self._new)[...] = u
        if cause := solver.solve(self._stage(u, span), self._new, demand.goal, self._guess):
            return self.failure(cause, solver)
        new = self.equation.read(self._new)
        return Attempt(span, new, self._excess(u, new, span, demand), power=self.order + 1)

    def _stage(self, u: Array, span: Span) -> Stage:
        """The derivative at the end of the step is weight (u - anchor)."""
        memory, length, t = self._memory, span.size, span.at(1)
        bending = self._bending(length)
        of_slope, of_bend = memory.local(length)
        weight, known = (of_slope + of_bend * bending) / length, memory.past(length)
        if bending and memory.latest:
            known = known - of_bend * bending * memory.latest.slope
        anchor = (u.ravel() - known / weight).reshape(u.shape)
        return Stage(t, weight * self.equation.at("capacity", t), anchor)

    def _bending(self, length: float) -> float:
        """The bend of a new piece over its change of slope."""
        latest = self._memory.latest
        if self.order == 2 and self._known and latest and length <= _STEEPEST * latest.length:
            return 1 / (length + latest.length)
        return 0.0

    @np.errstate(all="ignore")
    def _excess(self, u: Array, new: Array, span: Span, demand: Demand) -> float:
        """From how far the step ends from the latest piece's continuation. The first steps have none."""
        latest, length = self._memory.latest, span.size
        if demand.rtol == math.inf or not latest or self._known < self.order:
            return 0.0
        miss = new - u - length * (latest.slope + latest.bend * (length + latest.length)).reshape(u.shape)
        # u starts like t^order, and the error of a short step there has faded by the time that it is checked.
        fading = math.sqrt((span.start - self._restarted) / (demand.horizon - self._restarted))
        return fading * demand.excess(miss, new, self.equation) / (self.order + 2)

    def accept(self, before: Array, attempt: Attempt) -> None:
        self._pending = attempt.span.size, before.copy()

    def _commit(self, u: Array) -> None:
        if self._pending is None:
            return
        (length, before), latest = self._pending, self._memory.latest
        slope, bending = (u - before).ravel() / length, self._bending(length)
        bend = bending * (slope - latest.slope) if bending and latest else np.zeros_like(slope)
        self._memory.add(Piece(length, slope, bend))
        self._pending, self._known = None, self._known + 1

    def restart(self, time: float, u: Array) -> None:
        """What is added to u after this is no part of the memory, as the initial state is none."""
        self._commit(u)
        self._guess.forget()
        self._known, self._restarted = 0, time

    def state(self, present: State) -> State:
        self._commit(present["u"])
        memory, shape = self._memory, self.equation.shape
        latest = memory.latest and [memory.latest.length, *(part.reshape(shape) for part in memory.latest[1:])]
        return {
            "states": [present],
            "memory": [memory.span, memory.accuracy, [mode.reshape(shape) for mode in memory.modes], latest],
            "since": [self._known, self._restarted],
        }

    def restore(self, state: State) -> None:
        span, accuracy, modes, latest = state.get("memory", (self._end, self._accuracy, [], None))
        if self._end > REACH * span:
            raise InputError(f"the checkpoint's memory reaches to t = {REACH * span:g}: start again to go further")
        size, self._pending = math.prod(self.equation.shape), None
        self._guess.forget()
        self._memory = Memory(self.equation.problem.order, span, accuracy, size)
        self._memory.modes = np.array(modes).reshape(len(modes), size)
        self._memory.latest = latest and Piece(latest[0], latest[1].ravel(), latest[2].ravel())
        self._known, self._restarted = state.get("since", (0, 0.0))

    def destroy(self) -> None:
        self._guess.destroy()
        self._new.destroy()
