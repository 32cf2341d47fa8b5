"""A convergence test that believes only the true residual.

A solve has converged when |b - A x| <= rtol |b|. The method's own estimate of that norm only says
when to look. Three things make it more than that:

- Where the diagonal varies widely, its large rows would hide the others. So the residual divided by
  the diagonal must be small too.
- Behind a barrier of low diffusivity, or in a well of the drift, a large error leaves almost no residual.
  Where the coefficients allow that, the error itself is bounded, and the solve goes on until it is small.
- Rounding sets a floor, which on a fine grid can lie above the tolerance. A solve that stalls there ends,
  and passes only if its error is tolerable.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from petsc4py import PETSc

from ..errors import ConvergenceError
from ..multigrid.cycle import Cycle
from .conditioning import ROUNDOFF, SLACK, TOLERABLE, Conditioning
from .preconditioner import own_preconditioner
from .residuals import NOISE, Measure, diagonal_range, measures, relative_error
from .response import spoiled

Reason = PETSc.KSP.ConvergedReason

_CONTRAST = 10  # of the diagonal, from which on the scaled residual counts
_PERIOD = 16  # iterations between looks for the rounding floor
_STALLED = 0.9  # a residual that keeps this share of its size from one look to the next
_PARTED = 1e-2  # a method whose own residual is this share of the true one can no longer lower that
_MARGIN = 0.1  # a solve that must go on aims this far below what its error asks for, since each bound costs a solve
_HOPELESS = 300  # iterations of multigrid that do not halve the residual, where rounding may be at fault
_PETSC_ATOL = 1e-50  # its default, which would pass any solve with a tiny right-hand side
_RECURSIVE = ("cg", "richardson")  # these update the residual along with the solution
_ADVICE = {
    Reason.DIVERGED_MAX_IT: "it reached -ksp_max_it",
    Reason.DIVERGED_BREAKDOWN: "the method stalled or broke down",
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
    comparable: bool  # whether the method's estimate is of the unpreconditioned residual
    excess: float = math.inf  # of the residual over its goal, at the latest look
    tightening: float = 1.0  # of the goal, once a residual that met it has left too large an error
    milestone: tuple[int, float] = 0, math.inf  # the latest iteration that halved the residual, and that residual


class TrueResidualTest:
    """The convergence test of a configured KSP. All methods are collective.

    Attributes:
        conditioning: That of the last solve.
        floor: The relative residual, if rounding ended the last solve.
        error: The bound on the relative error, if that failed the last solve.
        reached: The worst relative residual of the last solve.
    """

    def __init__(self, norm: int, default_rtol: float | None, earliest: int, passes_at_limit: bool) -> None:
        """No iteration before the `earliest` passes, and with `passes_at_limit` that at -ksp_max_it does."""
        self._norm, self._default_rtol, self._earliest = norm, default_rtol, earliest
        self._passes_at_limit = passes_at_limit
        self.floor: float | None = None
        self.error: float | None = None
        self.conditioning = Conditioning()
        self.reached, self._lenient = 0.0, False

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

    @contextmanager
    def aiming_at(self, ksp: PETSc.KSP, rtol: float) -> Iterator[None]:
        """For solves whose tolerance the caller chose and not the user, so that they may end at the floor."""
        asked, self._lenient = ksp.rtol, True
        ksp.setTolerances(rtol=rtol)
        try:
            yield
        finally:
            ksp.setTolerances(rtol=asked)
            self._lenient = False

    def finish(self, ksp: PETSc.KSP) -> None:
        """Preonly reports success whatever its PC left; fail it unless that meets the tolerance."""
        if ksp.getType() == PETSc.KSP.Type.PREONLY and ksp.is_converged:
            self._start(ksp, 0.0)
            if any(measure.size > max(measure.goal, measure.floor) for measure in self._measures(ksp, False)):
                ksp.setConvergedReason(Reason.DIVERGED_MAX_IT)
            elif not self._is_tolerable(ksp):
                ksp.setConvergedReason(Reason.DIVERGED_BREAKDOWN)

    def _start(self, ksp: PETSc.KSP, estimate: float) -> None:
        b, (mat, preconditioning) = ksp.getRhs(), ksp.getOperators()
        self.floor, self.error, self.reached = None, None, ksp.rtol
        reference, atol = b.norm(self._norm) or estimate, ksp.atol * (ksp.atol > _PETSC_ATOL)
        self.conditioning = Conditioning.of(preconditioning)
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
            comparable=comparable,
        )

    def _measures(self, ksp: PETSc.KSP, trusted: bool) -> list[Measure]:
        return measures(ksp, self._norm, self._goal(ksp), self._solve.scaled, trusted)

    def _goal(self, ksp: PETSc.KSP) -> float:
        solve = self._solve
        return max(solve.tightening * ksp.rtol * solve.reference, solve.atol)

    def _drift(self, ksp: PETSc.KSP, iteration: int) -> float:
        """How far rounding can have carried the method's own residual from the true one."""
        solve = self._solve
        if solve.matrix_norm == math.inf:
            return math.inf
        return NOISE * (1 + iteration) * solve.matrix_norm * (solve.guess_norm + ksp.getSolution().norm())

    def _look(self, ksp: PETSc.KSP, iteration: int, estimate: float) -> int:
        solve, goal = self._solve, self._goal(ksp)
        trusted = estimate + self._drift(ksp, iteration) <= goal  # then no product is due
        found = [Measure(estimate, goal)] if trusted and not solve.scaled else self._measures(ksp, trusted)
        size, tiny = found[0].size, math.ulp(0)
        excess = max(measure.size / (measure.goal or tiny) for measure in found)
        self.reached = ksp.rtol * excess * solve.tightening
        if size <= solve.atol:
            return Reason.CONVERGED_ATOL
        if excess <= 1:
            return self._pass_or_tighten(ksp, size, estimate)
        stalled, solve.excess = excess > _STALLED * solve.excess or not estimate, excess
        above_floor = max(measure.size / max(measure.goal, measure.floor, tiny) for measure in found)
        at_floor = above_floor <= 1
        if self.conditioning.hides_errors:  # the noise of large rows spreads to small ones, past their own floor
            at_floor |= goal < size <= found[0].floor or (solve.comparable and estimate < _PARTED * size)
        if at_floor and stalled:
            return self._end_at_floor(ksp, size)
        lost_track = estimate < np.finfo(float).eps ** 2 * size
        if lost_track or self._is_hopeless(ksp, iteration, size):
            return Reason.DIVERGED_BREAKDOWN
        if at_floor:
            solve.look_below = math.inf
        elif self._norm == PETSc.NormType.NORM_2:
            solve.look_below = 2 * estimate / above_floor
        return Reason.ITERATING

    def _is_hopeless(self, ksp: PETSc.KSP, iteration: int, size: float) -> bool:
        since, earlier = self._solve.milestone
        if size < earlier / 2:
            self._solve.milestone = iteration, size
            return False
        return iteration - since > _HOPELESS and self.conditioning.may_spoil and _uses_multigrid(ksp)

    def _pass_or_tighten(self, ksp: PETSc.KSP, size: float, estimate: float) -> int:
        """For a residual of this size, which has met its goal."""
        solve, allowed = self._solve, SLACK * ksp.rtol
        if not self.conditioning.hides_errors:
            return Reason.CONVERGED_RTOL
        error = relative_error(ksp, self.conditioning, allowed, at_floor=False)
        if error <= allowed:
            return Reason.CONVERGED_RTOL
        share = max(_MARGIN * allowed / error, ROUNDOFF)
        solve.tightening *= share * size / self._goal(ksp)
        solve.look_below, solve.excess = estimate * max(share, _PARTED), math.inf
        return Reason.ITERATING if estimate else self._end_at_floor(ksp, size)

    def _end_at_floor(self, ksp: PETSc.KSP, size: float) -> int:
        solve = self._solve
        met = solve.tightening < 1  # the tolerance itself, at an earlier look
        self.floor = None if met else size / solve.reference
        if not self._is_tolerable(ksp):
            return Reason.DIVERGED_BREAKDOWN
        if met:
            return Reason.CONVERGED_RTOL
        return Reason.CONVERGED_ATOL if self._lenient or ksp.rtol == self._default_rtol else Reason.DIVERGED_BREAKDOWN

    def _is_tolerable(self, ksp: PETSc.KSP) -> bool:
        """Whether the error is, of a solution that no iteration can improve."""
        conditioning, allowed = self.conditioning, max(TOLERABLE, ksp.rtol)
        mat, preconditioning = ksp.getOperators()
        # A Jacobian is near its definite twin, and the error of Newton's own answer is bounded at the end.
        if mat != preconditioning and not self._lenient:
            conditioning = Conditioning.of(mat)
        if not conditioning.hides_errors and ROUNDOFF * conditioning.number <= allowed:
            return True
        if (error := relative_error(ksp, conditioning, allowed, at_floor=True)) <= allowed:
            return True
        self.error = error
        return False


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
    if ksp.getConvergedReason() < 0:
        raise ConvergenceError(f"the linear solve failed at iteration {ksp.getIterationNumber()}: {_cause(ksp)}")


def _cause(ksp: PETSc.KSP) -> str:
    reason, test = ksp.getConvergedReason(), ksp.getAttr("riesz_test")
    conditioning = Conditioning() if test is None else test.conditioning
    if test is not None and test.error is not None:
        return spoiled(test.error, conditioning.cause)
    if (floor := rounding_floor(ksp)) is not None:
        return (
            f"the tolerance {ksp.rtol:g} is below the rounding floor, which is a relative residual "
            f"of {floor:.1e} here; raise -ksp_rtol"
        )
    if reason == Reason.DIVERGED_MAX_IT and ksp.getType() == PETSc.KSP.Type.PREONLY:
        return "preonly needs a direct solver, which this preconditioner is not; leave out -ksp_type"
    cause = _ADVICE.get(reason, f"PETSc reports {reason_name(Reason, reason)}")
    if conditioning.may_spoil:
        return f"{cause}; rounding may be at fault: {conditioning.cause}"
    if reason in (Reason.DIVERGED_DTOL, Reason.DIVERGED_INDEFINITE_PC) and _uses_multigrid(ksp):
        return f"{cause}; a smaller -riesz_omega may help"
    return cause


def _uses_multigrid(ksp: PETSc.KSP) -> bool:
    context = own_preconditioner(ksp.getPC())
    return context is not None and isinstance(context.method, Cycle)
