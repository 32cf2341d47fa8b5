"""A convergence test that believes only the true residual.

A solve has converged when |b - A x| <= rtol |b|. The method's own estimate of that norm only says
when to look. Two things make it more than that:

- Where the diagonal varies widely, its large rows would hide the others. So the residual divided by
  the diagonal must be small too.
- Rounding sets a floor, which on a fine grid can lie above the tolerance. A solve that stalls there ends.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from petsc4py import PETSc

from ..errors import ConvergenceError
from ..multigrid.cycle import Cycle
from .preconditioner import own_preconditioner
from .residuals import NOISE, Measure, diagonal_range, measures

Reason = PETSc.KSP.ConvergedReason

_CONTRAST = 10  # of the diagonal, from which on the scaled residual counts
_PERIOD = 16  # iterations between looks for the rounding floor
_PETSC_ATOL = 1e-50  # its default, which would pass any solve with a tiny right-hand side
_RECURSIVE = ("cg", "richardson")  # these update the residual along with the solution
_ADVICE = {
    Reason.DIVERGED_MAX_IT: "it reached -ksp_max_it",
    Reason.DIVERGED_DTOL: "the residual grew",
    Reason.DIVERGED_NANORINF: "the residual is not finite",
    Reason.DIVERGED_INDEFINITE_MAT: "the operator is indefinite; in time stepping, take a smaller step",
    Reason.DIVERGED_INDEFINITE_PC: "the preconditioner is indefinite",
}


@dataclass
class _Solve:
    """What the test knows of the solve under way."""

    reference: float  # the norm of b
    atol: float
    scaled: bool  # whether the diagonal has a high contrast
    diverged: float  # the estimate at which it has
    matrix_norm: float  # a bound; infinite unless the method's own residual can be trusted up to rounding
    guess_norm: float
    look_below: float  # the estimate at which the true residual is due next
    excess: float = math.inf  # of the residual over its goal, at the latest look


class TrueResidualTest:
    """The convergence test of a configured KSP. All methods are collective.

    Attributes:
        floor: The relative residual, if rounding ended the last solve.
        reached: The worst relative residual of the last solve.
        lenient: Whether a solve that ends at the floor passes under any tolerance, and not only the default one.
    """

    def __init__(self, norm: int, default_rtol: float | None, earliest: int, passes_at_limit: bool) -> None:
        """No iteration before the `earliest` passes, and with `passes_at_limit` that at -ksp_max_it does."""
        self._norm, self._default_rtol, self._earliest = norm, default_rtol, earliest
        self._passes_at_limit = passes_at_limit
        self.floor: float | None = None
        self.reached, self.lenient = 0.0, False

    def __call__(self, ksp: PETSc.KSP, iteration: int, estimate: float) -> int:
        last = iteration >= ksp.max_it
        if ksp.getNormType() == PETSc.KSP.NormType.NONE:
            return Reason.CONVERGED_ITS if last else Reason.ITERATING
        if not math.isfinite(estimate):
            return Reason.DIVERGED_NANORINF
        if iteration == 0:
            self._start(ksp, estimate)
        if last and self._passes_at_limit:
            return Reason.CONVERGED_ITS
        due = estimate <= self._solve.look_below or (iteration and iteration % _PERIOD == 0)
        if iteration >= self._earliest and due and (reason := self._look(ksp, iteration, estimate)):
            return reason
        return Reason.DIVERGED_DTOL if estimate > self._solve.diverged else Reason.ITERATING

    def finish(self, ksp: PETSc.KSP) -> None:
        """Preonly reports success whatever its PC left; fail it unless that meets the tolerance."""
        if ksp.getType() == PETSc.KSP.Type.PREONLY and ksp.is_converged:
            self._start(ksp, 0.0)
            if any(measure.size > max(measure.goal, measure.floor) for measure in self._measures(ksp, False)):
                ksp.setConvergedReason(Reason.DIVERGED_MAX_IT)

    def _start(self, ksp: PETSc.KSP, estimate: float) -> None:
        b, (mat, preconditioning) = ksp.getRhs(), ksp.getOperators()
        self.floor, self.reached = None, ksp.rtol
        reference, atol = b.norm(self._norm) or estimate, ksp.atol * (ksp.atol > _PETSC_ATOL)
        low, high = diagonal_range(preconditioning)
        euclidean = self._norm == PETSc.NormType.NORM_2
        scaled = euclidean and high > _CONTRAST * low
        comparable = ksp.getNormType() == PETSc.KSP.NormType.UNPRECONDITIONED
        size = (reference if comparable else estimate) * (1 if euclidean else math.sqrt(b.getSize()))
        trusted = comparable and euclidean and ksp.getType() in _RECURSIVE
        self._solve = _Solve(
            reference=reference,
            atol=atol,
            scaled=scaled,
            diverged=ksp.divtol * max(estimate, size) * (high / low if scaled else 1),
            matrix_norm=3 * (high if mat == preconditioning else diagonal_range(mat)[1]) if trusted else math.inf,
            guess_norm=ksp.getSolution().norm() if trusted and ksp.getInitialGuessNonzero() else 0.0,
            look_below=max(ksp.rtol * size, atol),
        )

    def _measures(self, ksp: PETSc.KSP, trusted: bool) -> list[Measure]:
        solve = self._solve
        return measures(ksp, self._norm, max(ksp.rtol * solve.reference, solve.atol), solve.scaled, trusted)

    def _drift(self, ksp: PETSc.KSP, iteration: int) -> float:
        """How far rounding can have carried the method's own residual from the true one."""
        solve = self._solve
        if solve.matrix_norm == math.inf:
            return math.inf
        return NOISE * (1 + iteration) * solve.matrix_norm * (solve.guess_norm + ksp.getSolution().norm())

    def _look(self, ksp: PETSc.KSP, iteration: int, estimate: float) -> int:
        solve = self._solve
        goal = max(ksp.rtol * solve.reference, solve.atol)
        trusted = estimate + self._drift(ksp, iteration) <= goal  # then no product is due
        found = [Measure(estimate, goal)] if trusted and not solve.scaled else self._measures(ksp, trusted)
        size, tiny = found[0].size, math.ulp(0)
        excess = max(measure.size / (measure.goal or tiny) for measure in found)
        self.reached = ksp.rtol * excess
        if size <= solve.atol or excess <= 1:
            return Reason.CONVERGED_ATOL if size <= solve.atol else Reason.CONVERGED_RTOL
        above_floor = max(measure.size / max(measure.goal, measure.floor, tiny) for measure in found)
        stalled, solve.excess = excess > 0.9 * solve.excess, excess
        if above_floor <= 1 and (stalled or not estimate):
            self.floor = size / solve.reference
            passes = self.lenient or ksp.rtol == self._default_rtol
            return Reason.CONVERGED_ATOL if passes else Reason.DIVERGED_BREAKDOWN
        if estimate < np.finfo(float).eps ** 2 * size:  # the method has lost track of the residual
            return Reason.DIVERGED_BREAKDOWN
        if above_floor <= 1:
            solve.look_below = math.inf
        elif self._norm == PETSc.NormType.NORM_2:
            solve.look_below = 2 * estimate / above_floor
        return Reason.ITERATING


def residual_test(ksp: PETSc.KSP) -> TrueResidualTest:
    """That of a KSP which has been configured."""
    return ksp.getAttr("riesz_test")


def rounding_floor(ksp: PETSc.KSP) -> float | None:
    """The relative residual at which rounding ended the last solve, if it did."""
    test = ksp.getAttr("riesz_test")
    return None if test is None else test.floor


def reason_name(reasons: type, code: int) -> str:
    """The name of a code in a class such as PETSc.KSP.ConvergedReason."""
    names = (name for name, value in vars(reasons).items() if name.isupper() and value == code)
    return next(names, str(code))


def check_converged(ksp: PETSc.KSP) -> None:
    """Raise ConvergenceError, with the cause, if the KSP's last solve failed."""
    reason, floor = ksp.getConvergedReason(), rounding_floor(ksp)
    if reason >= 0:
        return
    cause = _ADVICE.get(reason, f"PETSc reports {reason_name(Reason, reason)}")
    context = own_preconditioner(ksp.getPC())
    if (
        reason in (Reason.DIVERGED_DTOL, Reason.DIVERGED_INDEFINITE_PC)
        and context
        and isinstance(context.method, Cycle)
    ):
        cause += "; a smaller -riesz_omega may help"
    if reason == Reason.DIVERGED_MAX_IT and ksp.getType() == PETSc.KSP.Type.PREONLY:
        cause = "preonly needs a direct solver, which this preconditioner is not; leave out -ksp_type"
    if floor is not None:
        cause = (
            f"the tolerance {ksp.rtol:g} is below the rounding floor, which is a relative residual "
            f"of {floor:.1e} here; raise -ksp_rtol"
        )
    raise ConvergenceError(f"the linear solve failed at iteration {ksp.getIterationNumber()}: {cause}")
