"""The SNES of a problem without a reaction."""

from __future__ import annotations

import math
from typing import NamedTuple

from petsc4py import PETSc

from ..plugin.convergence import verify_preonly
from .equation import Equation

_POINTS = 4  # the guess lies on the cubic through this many earlier solutions


class _Solved(NamedTuple):
    time: float
    size: float  # the norm of its right-hand side
    solution: PETSc.Vec


class LinearSolve:
    """Solves J u = -F(0) for u itself, where ksponly would solve for a correction.

    So the residual takes no product, the tolerance is relative to the step's own right-hand side,
    and a good guess saves iterations. All methods are collective.
    """

    def __init__(self, equation: Equation, extrapolate: bool) -> None:
        self._equation, self._extrapolate = equation, extrapolate
        self._earlier: list[_Solved] = []
        self._spare: list[PETSc.Vec] = []

    def solve(self, snes: PETSc.SNES, offset: PETSc.Vec | None, u: PETSc.Vec) -> None:
        ksp, b = snes.getKSP(), snes.getFunction()[0]
        snes.computeFunction(self._equation.zero, b)  # which subtracts the offset
        b.scale(-1)
        snes.computeJacobian(u, self._equation.jacobian)
        time, size = self._equation.time, b.norm()
        if not math.isfinite(size):
            snes.setConvergedReason(PETSc.SNES.ConvergedReason.DIVERGED_FUNCTION_NANORINF)
            return
        ksp.setInitialGuessNonzero(self._guess(time, size, u) and ksp.getType() != PETSc.KSP.Type.PREONLY)
        ksp.solve(b, u)
        verify_preonly(ksp)
        snes.setIterationNumber(1)
        reasons = PETSc.SNES.ConvergedReason
        snes.setConvergedReason(reasons.CONVERGED_ITS if ksp.is_converged else reasons.DIVERGED_LINEAR_SOLVE)
        if self._extrapolate and ksp.is_converged:
            self._keep(self._earlier[1 - _POINTS :])
            self._earlier.append(_Solved(time, size, u.copy(self._spare.pop() if self._spare else None)))

    def _guess(self, time: float, size: float, u: PETSc.Vec) -> bool:
        """Extrapolate into u, unless zero is the better guess."""
        # Later ones belong to rejected steps, and much larger ones would bury this one in rounding.
        self._keep([s for s in self._earlier if s.time < time and s.size < 10 * size])
        if not self._earlier:
            return False
        times = [solved.time for solved in self._earlier]
        weights = [math.prod((time - s) / (t - s) for s in times if s != t) for t in times]
        u.zeroEntries()
        u.maxpy(weights, [solved.solution for solved in self._earlier])
        return True

    def _keep(self, kept: list[_Solved]) -> None:
        self._spare += [solved.solution for solved in self._earlier if solved not in kept]
        self._earlier = kept

    def destroy(self, snes: PETSc.SNES) -> None:
        self._keep([])
        while self._spare:
            self._spare.pop().destroy()
