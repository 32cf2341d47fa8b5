"""A first guess for each implicit stage, from the stages before it."""

from __future__ import annotations

import math
from typing import NamedTuple

from petsc4py import PETSc

# Of the span of all times. Two solutions that are closer would turn their small errors into a steep slope.
_LEAST_GAP = 0.05


class _Solved(NamedTuple):
    time: float
    solution: PETSc.Vec


class Guess:
    """Lagrange's polynomial in time through the latest solutions. All methods are collective."""

    def __init__(self, points: int) -> None:
        self._points = points
        # An equal step ahead amplifies errors by 2^points - 1, and one somewhat longer is allowed too.
        self._greatest_gain = 2 ** (points + 1)
        self._earlier: list[_Solved] = []
        self._spare: list[PETSc.Vec] = []

    def add(self, time: float, u: PETSc.Vec) -> None:
        span = max((abs(time - solved.time) for solved in self._earlier), default=0)
        apart = [solved for solved in self._earlier if abs(time - solved.time) > _LEAST_GAP * span]
        surplus = max(len(apart) + 1 - self._points, 0)
        self._keep(apart[surplus:])
        copy = self._spare.pop() if self._spare else None
        self._earlier.append(_Solved(time, u.copy(copy)))

    def fill(self, time: float, u: PETSc.Vec) -> None:
        """By the highest degree that does not amplify errors much. With nothing to go by, u stays as it is."""
        for first in range(len(self._earlier)):
            times, solutions = zip(*self._earlier[first:])
            weights = [math.prod((time - s) / (t - s) for s in times if s != t) for t in times]
            if sum(map(abs, weights)) <= self._greatest_gain:
                u.zeroEntries()
                u.maxpy(weights, solutions)
                return

    @property
    def latest(self) -> PETSc.Vec | None:
        return self._earlier[-1].solution if self._earlier else None

    def forget(self) -> None:
        self._keep([])

    def _keep(self, kept: list[_Solved]) -> None:
        self._spare += [solved.solution for solved in self._earlier if solved not in kept]
        self._earlier = kept

    def destroy(self) -> None:
        self.forget()
        while self._spare:
            self._spare.pop().destroy()
