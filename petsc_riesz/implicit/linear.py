"""The linear solves of Newton's method."""

from __future__ import annotations

from contextlib import nullcontext

import numpy as np
from petsc4py import PETSc

from ..numerics.grid import Array
from ..plugin.convergence import residual_test
from ..plugin.preconditioner import RieszPC
from .jacobian import exact_inverses
from .system import System

_MOST_MENDED = 0.1  # of a correction: a solve leaves no greater error, so a greater gap in the mass is rounding


class LinearSolver:
    """Solves with the Jacobian that the system holds. All methods are collective, and overwrite the `residual`."""

    def __init__(self, system: System, ksp: PETSc.KSP, iterations: list[int]) -> None:
        """The count of each solve is added to `iterations`."""
        self._system, self._ksp, self._iterations = system, ksp, iterations
        self._inverses: tuple[object, list[RieszPC]] = None, []  # with the set-up that they are of

    @property
    def ignores_tolerance(self) -> bool:
        return self._ksp.getType() == PETSc.KSP.Type.PREONLY

    @property
    def reached(self) -> float:
        """The relative residual of the latest solve."""
        return residual_test(self._ksp).reached

    def is_direct(self) -> bool:
        """Whether the preconditioner is exact for the Jacobian of a linear system."""
        if self._inverses[0] is not self._system.set_up:
            self._ksp.setUp()
            self._inverses = self._system.set_up, exact_inverses(self._ksp.getPC(), self._system.equation)
        return bool(self._inverses[1])

    def solve_directly(self, b: Array, x: Array) -> None:
        """x = J⁻¹ b, if it `is_direct`."""
        for inverse, weight, own, found in zip(self._inverses[1], self._system.weights, b, x):
            inverse.solve((own if weight == 1 else weight * own).reshape(-1), found.reshape(-1))
        self._iterations.append(1)

    def solve(
        self, residual: PETSc.Vec, correction: PETSc.Vec, rtol: float | None = None, positive: bool = False
    ) -> bool:
        """correction = J⁻¹ residual, to `rtol` or to the KSP's own. False if it fails, or if J must be `positive`."""
        system, ksp, test = self._system, self._ksp, residual_test(self._ksp)
        mass = 0.0 if system.losses is None else residual.sum()
        system.weigh(residual)
        with nullcontext() if rtol is None else test.aiming_at(ksp, rtol):
            ksp.solve(residual, correction)
            test.finish(ksp)
        self._iterations.append(ksp.getIterationNumber())
        if positive and self._is_negative(residual, correction):
            ksp.setConvergedReason(PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_MAT)
        if not ksp.is_converged:
            return False
        self._keep_mass(mass, correction)
        return True

    def _is_negative(self, residual: PETSc.Vec, correction: PETSc.Vec) -> bool:
        """CG notices when the curvature changes sign, but not when it is negative throughout.

        Between species the sign says nothing, since their coupling is not symmetric.
        """
        system = self._system
        return not system.linear and len(system.weights) == 1 and residual.dot(correction) < 0

    def _keep_mass(self, mass: float, correction: PETSc.Vec) -> None:
        """Where nothing leaves, mend the correction so that J times it has the `mass` of the residual."""
        losses, equation = self._system.losses, self._system.equation
        if losses is None:
            return
        values = equation.write(correction)
        size = np.abs(values)
        net, gross = equation.comm.allreduce(np.array([(losses * values).sum(), (losses * size).sum()]))
        if abs(mass - net) < _MOST_MENDED * gross:
            values += (mass - net) / gross * size
