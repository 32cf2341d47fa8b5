"""A first guess for each implicit stage, from the stages before it."""

from __future__ import annotations

import math
from typing import NamedTuple

from petsc4py import PETSc


class _Solved(NamedTuple):
    time: float
    solution: PETSc.Vec


class Guess:
    """The polynomial in time through the latest solutions. All methods are collective."""

    def __init__(self, points: int) -> None:
        self._points = points
        self._earlier: list[_Solved] = []
        self._spare: list[PETSc.Vec] = []

    def add(self, time: float, u: PETSc.Vec) -> None:
        # Two that are close in time would turn their small errors into a steep slope.
        gap = 0.05 * max((abs(time - solved.time) for solved in self._earlier), default=0)
        apart = [solved for solved in self._earlier if abs(time - solved.time) > gap]
        self._keep(apart[max(len(apart) + 1 - self._points, 0) :])
        self._earlier.append(_Solved(time, u.copy(self._spare.pop() if self._spare else None)))

    def fill(self, time: float, u: PETSc.Vec) -> None:
        """With nothing to go by, u keeps the stepper's own guess."""
        for first in range(len(self._earlier)):
            times, solutions = zip(*self._earlier[first:])
            weights = [math.prod((time - s) / (t - s) for s in times if s != t) for t in times]
            if sum(map(abs, weights)) <= 2 ** (self._points + 1):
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
