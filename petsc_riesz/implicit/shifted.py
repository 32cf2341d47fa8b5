"""Many solves with one matrix: K + diag(shift) - slopes, where the slopes are those of a linear reaction."""

from __future__ import annotations

import math

import numpy as np

from ..numerics.grid import Array
from .solvers import Solvers


class Shifted:
    """The shift must outweigh any growth by the slopes. All methods are collective."""

    def __init__(self, solvers: Solvers, shift: Array, slopes: Array | None) -> None:
        self._equation, self._requests = solvers.equation, solvers.settings.requests
        coupled = slopes is not None and len(slopes) > 1
        solver = solvers.of(reacting=coupled)
        solver.system.fix(shift, slopes)
        self._linear = solver.newton.linear
        self._direct = not (coupled or self._requests.ksp) and self._linear.is_direct()

    def solve(self, b: Array, x: Array, rtol: float) -> float:
        """It gives the relative residual: 0 for a direct solve, and infinite for one that failed."""
        if self._direct:
            self._linear.solve_directly(b, x)
            return 0.0
        equation = self._equation
        given, found = equation.vector(), equation.vector()
        try:
            equation.write(given)[...] = b
            solved = self._linear.solve(given, found, self._requests.ksp_rtol or rtol)
            np.copyto(x, equation.read(found))
        finally:
            given.destroy()
            found.destroy()
        return self._linear.reached if solved else math.inf
