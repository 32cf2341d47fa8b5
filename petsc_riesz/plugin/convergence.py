"""A convergence test that believes only the true residual."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from petsc4py import PETSc

from ..errors import ConvergenceError
from .layout import zero_vector
from .matrix import own_context

Reason = PETSc.KSP.ConvergedReason

_EPSILON = float(np.finfo(float).eps)
_NOISE = 16  # rounding leaves a residual below _NOISE eps |diagonal x|
_CONTRAST = 10  # the diagonally scaled residual may be this many times the tolerance
_PERIOD = 16  # iterations between looks for the rounding floor
_PETSC_ATOL = 1e-50  # its default, which would pass any solve with a tiny right-hand side
_IN_PLACE = ("cg", "richardson")  # these keep the solution, and the residual that belongs to it, up to date
_ADVICE = {
    Reason.DIVERGED_MAX_IT: "it reached -ksp_max_it",
    Reason.DIVERGED_DTOL: "the residual grew; a smaller -riesz_omega may help",
    Reason.DIVERGED_NANORINF: "the residual is not finite",
    Reason.DIVERGED_INDEFINITE_MAT: "the operator is indefinite; in time stepping, take a smaller step",
    Reason.DIVERGED_INDEFINITE_PC: "the preconditioner is indefinite; a smaller -riesz_omega may help",
}


class _Measure(NamedTuple):
    size: float  # of the residual
    goal: float
    floor: float = 0.0  # below this, rounding may stop all progress


class TrueResidualTest:
    """Passes when |b - A x| <= rtol |b|. The method's own estimate says when to look.

    Where the diagonal varies widely, its large rows would hide the others, so the residual divided by
    the diagonal must be small too. At the rounding floor the solve ends: as converged under the
    default tolerance, and as failed under one that the user chose.
    """

    def __init__(self, norm: int, default_rtol: float | None, earliest: int) -> None:
        """No iteration before the `earliest` passes."""
        self._norm, self._default_rtol, self._earliest = norm, default_rtol, earliest
        self.floor: float | None = None  # the relative residual, if rounding ended the last solve
        self.reached = 0.0  # the worst relative residual of the last solve, if it passed
        self.lenient = False  # whether the rounding floor passes under any tolerance

    def __call__(self, ksp: PETSc.KSP, iteration: int, estimate: float) -> int:
        if ksp.getNormType() == PETSc.KSP.NormType.NONE:
            return Reason.CONVERGED_ITS if iteration >= ksp.max_it else Reason.ITERATING
        if not math.isfinite(estimate):
            return Reason.DIVERGED_NANORINF
        if iteration == 0:
            self._start(ksp, estimate)
        if iteration < self._earliest:
            return Reason.ITERATING
        if estimate <= self._goal and estimate + self._drift(ksp, iteration) <= self._goal:
            self.reached = estimate / self._reference if estimate else 0.0
            return self._passed(estimate)
        due = estimate <= self._look_below or (iteration and iteration % _PERIOD == 0)
        if due and (reason := self._look(ksp, estimate)):
            return reason
        return Reason.DIVERGED_DTOL if estimate > self._diverged else Reason.ITERATING

    def finish(self, ksp: PETSc.KSP) -> None:
        """Collective. Preonly reports success whatever its PC left; fail it unless that meets the tolerance."""
        if ksp.getType() == PETSc.KSP.Type.PREONLY and ksp.is_converged:
            self._start(ksp, 0.0)
            if any(measure.size > max(measure.goal, measure.floor) for measure in self._measure(ksp)):
                ksp.setConvergedReason(Reason.DIVERGED_MAX_IT)

    def _start(self, ksp: PETSc.KSP, estimate: float) -> None:
        b, (mat, preconditioning) = ksp.getRhs(), ksp.getOperators()
        self.floor, self._excess, self.reached = None, math.inf, ksp.rtol
        self._reference, self._atol = b.norm(self._norm) or estimate, ksp.atol * (ksp.atol > _PETSC_ATOL)
        self._goal = max(ksp.rtol * self._reference, self._atol)
        low, high = _diagonal_range(preconditioning)
        highest = high if mat == preconditioning else _diagonal_range(mat)[1]
        self._scaled = self._norm == PETSc.NormType.NORM_2 and high > _CONTRAST * low
        comparable = ksp.getNormType() == PETSc.KSP.NormType.UNPRECONDITIONED
        size = self._reference if comparable else estimate
        if self._norm == PETSc.NormType.INFINITY:
            size *= math.sqrt(b.getSize())
        self._look_below = max(ksp.rtol * size, self._atol)
        self._diverged = ksp.divtol * max(estimate, size) * (high / low if self._scaled else 1)
        tracked = comparable and ksp.getType() in _IN_PLACE and not self._scaled
        self._bound = 3 * highest if tracked and self._norm == PETSc.NormType.NORM_2 else math.inf  # of |A|
        self._guess = ksp.getSolution().norm() if tracked else 0.0

    def _drift(self, ksp: PETSc.KSP, iteration: int) -> float:
        """How far rounding can have carried the estimate from the truth. If little, no product is due."""
        if self._bound == math.inf:
            return math.inf
        return _NOISE * _EPSILON * (1 + iteration) * self._bound * (self._guess + ksp.getSolution().norm())

    def _passed(self, size: float) -> int:
        return Reason.CONVERGED_ATOL if size <= self._atol else Reason.CONVERGED_RTOL

    def _look(self, ksp: PETSc.KSP, estimate: float) -> int:
        measures = self._measure(ksp)
        size = measures[0].size
        self.reached = ksp.rtol * max(measure.size / (measure.goal or math.ulp(0)) for measure in measures)
        if size <= self._atol or all(measure.size <= measure.goal for measure in measures):
            return self._passed(size)
        excess = max(measure.size / (measure.goal or math.ulp(0)) for measure in measures)
        above_floor = max(measure.size / max(measure.goal, measure.floor, math.ulp(0)) for measure in measures)
        stalled, self._excess = excess > 0.9 * self._excess, excess
        if stalled and above_floor <= 1:
            self.floor = size / self._reference
            return (
                Reason.CONVERGED_ATOL if self.lenient or ksp.rtol == self._default_rtol else Reason.DIVERGED_BREAKDOWN
            )
        if estimate < _EPSILON**2 * size:  # the method has lost track of the residual
            return Reason.DIVERGED_BREAKDOWN
        if above_floor <= 1:
            self._look_below = math.inf
        elif self._norm == PETSc.NormType.NORM_2:
            self._look_below = 2 * estimate / above_floor
        return Reason.ITERATING

    def _measure(self, ksp: PETSc.KSP) -> list[_Measure]:
        """The true residual and, under a high contrast, the scaled one."""
        b, (mat, preconditioning) = ksp.getRhs(), ksp.getOperators()
        x = ksp.getSolution() if ksp.getType() in _IN_PLACE else ksp.buildSolution(_like(b))
        mat.mult(x, work := _like(b))
        work.aypx(-1, b)
        measures = [_Measure(work.norm(self._norm), self._goal)]
        if self._scaled or measures[0].size > self._goal:
            preconditioning.getDiagonal(diagonal := _like(b))
            if self._scaled:
                work.pointwiseDivide(work, diagonal)
                size = work.norm()
                work.pointwiseDivide(b, diagonal)
                goal = _CONTRAST * ksp.rtol * work.norm() or math.inf
                measures.append(_Measure(size, goal, _NOISE * _EPSILON * x.norm()))
            work.pointwiseMult(diagonal, x)
            measures[0] = measures[0]._replace(floor=_NOISE * _EPSILON * work.norm(self._norm))
            diagonal.destroy()
        work.destroy()
        x.destroy()
        return measures


def _like(vector: PETSc.Vec) -> PETSc.Vec:
    if vector.getType() == PETSc.Vec.Type.NEST:
        return vector.duplicate()
    return zero_vector(vector.sizes, vector.comm)


def _diagonal_range(mat: PETSc.Mat) -> tuple[float, float]:
    """The least and the greatest size of a diagonal entry; both infinite if they are not known."""
    if (context := own_context(mat)) is not None:
        operator = context.value(mat)
        stiff = operator.scale * operator.stiffness.diagonal
        low, high = sorted(stiff + end for end in operator.shift_range)
        if low > 0 or high < 0:
            return min(abs(low), abs(high)), max(abs(low), abs(high), abs(stiff))
    return math.inf, math.inf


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
    """Raise ConvergenceError, with the cause, if the last solve failed."""
    reason, floor = ksp.getConvergedReason(), rounding_floor(ksp)
    if reason >= 0:
        return
    cause = _ADVICE.get(reason, f"PETSc reports {reason_name(Reason, reason)}")
    if reason == Reason.DIVERGED_MAX_IT and ksp.getType() == PETSc.KSP.Type.PREONLY:
        cause = "preonly needs a direct solver, which this preconditioner is not; use -ksp_type cg"
    if floor is not None:
        cause = (
            f"the tolerance {ksp.rtol:g} is below the rounding floor, which is a relative residual "
            f"of {floor:.1e} here; raise -ksp_rtol"
        )
    raise ConvergenceError(f"the linear solve failed at iteration {ksp.getIterationNumber()}: {cause}")
