"""Measuring the residual of a solve that is under way."""

from __future__ import annotations

import math
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
from petsc4py import PETSc

from .conditioning import ROUNDOFF, Conditioning
from .layout import zero_vector
from .matrix import own_context
from .response import Response
from .submatrix import principal_context

NOISE = 16 * float(np.finfo(float).eps)  # rounding leaves a residual below this times |diagonal x|
_SCALED_SLACK = 10  # the scaled residual may be this many times the tolerance
# These keep the solution itself up to date. PETSc's way to build it would precondition the last four once more.
_IN_PLACE = ("cg", "richardson", "preonly", "fbcgs", "fbcgsr", "pipebcgs", "qmrcgs")


class Measure(NamedTuple):
    size: float  # of the residual
    goal: float
    floor: float = 0.0  # below this, rounding may stop all progress


def measures(ksp: PETSc.KSP, norm: int, goal: float, scaled: bool, trusted: bool) -> list[Measure]:
    """Collective. The residual and, if asked for, the one `scaled` by the diagonal.

    If the method's own residual is `trusted`, that takes no product.
    """
    b, (mat, preconditioning) = ksp.getRhs(), ksp.getOperators()
    with ExitStack() as cleanup:
        x, work = _solution(ksp, cleanup), _vector(b, cleanup)
        if trusted and ksp.getType() == "cg":
            ksp.buildResidual(work)
        else:
            _residual(mat, b, x, work, norm, goal)
        found = [Measure(work.norm(norm), goal)]
        if scaled or found[0].size > goal:
            preconditioning.getDiagonal(diagonal := _vector(b, cleanup))
            if scaled:
                work.pointwiseDivide(work, diagonal)
                size = work.norm()
                work.pointwiseDivide(b, diagonal)
                found.append(Measure(size, _SCALED_SLACK * ksp.rtol * work.norm() or math.inf, NOISE * x.norm()))
            work.pointwiseMult(diagonal, x)
            found[0] = found[0]._replace(floor=NOISE * work.norm(norm))
        return found


def relative_error(ksp: PETSc.KSP, conditioning: Conditioning, enough: float, at_floor: bool) -> float:
    """Collective. A bound on the error of the present solution, from rounding and from its residual.

    It takes a rough solve, unless the `conditioning` alone gives a bound that is small `enough`. A residual
    `at_floor` is noise, and keeps its signs: the sizes of all its entries together would be far from the truth.
    """
    b, mat = ksp.getRhs(), ksp.getOperators()[0]
    with ExitStack() as cleanup:
        x, residual = _solution(ksp, cleanup), _vector(b, cleanup)
        transposed = _residual(mat, b, x, residual, PETSc.NormType.NORM_2, 0.0)
        if least_image := conditioning.slowest * x.norm():
            bound = residual.norm() / least_image + ROUNDOFF * conditioning.number
            if bound <= enough:
                return bound
        values, response = residual.array_r.copy(), Response(ksp, transposed)
        loads = [values, -values] if at_floor else [np.abs(values)]  # rounding may err to either side
        return max(response.relative_error(x, load) for load in loads)


def _vector(like: PETSc.Vec, cleanup: ExitStack) -> PETSc.Vec:
    made = like.duplicate() if like.getType() == PETSc.Vec.Type.NEST else zero_vector(like.sizes, like.comm)
    cleanup.callback(made.destroy)
    return made


def _solution(ksp: PETSc.KSP, cleanup: ExitStack) -> PETSc.Vec:
    if ksp.getType() in _IN_PLACE:
        return ksp.getSolution()
    return ksp.buildSolution(_vector(ksp.getRhs(), cleanup))


def _residual(mat: PETSc.Mat, b: PETSc.Vec, x: PETSc.Vec, out: PETSc.Vec, norm: int, goal: float) -> bool:
    """PETSc does not say whether a solve is with the transpose, so it is the system that x is closer to solving.

    True if that is the transposed one.
    """
    transposed = False
    mat.mult(x, out)
    out.aypx(-1, b)
    if out.norm(norm) > goal and mat.isSymmetricKnown() != (True, True):
        other = out.duplicate()
        with suppress(PETSc.Error):  # a Mat without a transpose is in no such solve
            mat.multTranspose(x, other)
            other.aypx(-1, b)
            if transposed := other.norm(norm) < out.norm(norm):
                other.copy(out)
        other.destroy()
    return transposed


def diagonal_range(mat: PETSc.Mat) -> tuple[float, float]:
    """Collective. The least and the greatest size of a diagonal entry; both infinite if they are not known."""
    mat = part.parent if (part := principal_context(mat)) else mat
    if (context := own_context(mat)) is not None and context.sparse is None:
        operator = context.value(mat)
        low, high = sorted(operator.diagonal_range)
        if low > 0 or high < 0:
            diffusion = (
                abs(operator.scale) * operator.transport.bounds[1] / 2 * (operator.left is operator.right is None)
            )
            return min(abs(low), abs(high)), max(abs(low), abs(high), diffusion)
    return math.inf, math.inf
