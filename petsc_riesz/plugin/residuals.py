"""Measuring the residual of a solve that is under way."""

from __future__ import annotations

import math
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
from petsc4py import PETSc

from .layout import zero_vector
from .matrix import own_context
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

        def vector() -> PETSc.Vec:
            made = b.duplicate() if b.getType() == PETSc.Vec.Type.NEST else zero_vector(b.sizes, b.comm)
            cleanup.callback(made.destroy)
            return made

        x, work = ksp.getSolution() if ksp.getType() in _IN_PLACE else ksp.buildSolution(vector()), vector()
        if trusted and ksp.getType() == "cg":
            ksp.buildResidual(work)
        else:
            _residual(mat, b, x, work, norm, goal)
        found = [Measure(work.norm(norm), goal)]
        if scaled or found[0].size > goal:
            preconditioning.getDiagonal(diagonal := vector())
            if scaled:
                work.pointwiseDivide(work, diagonal)
                size = work.norm()
                work.pointwiseDivide(b, diagonal)
                found.append(Measure(size, _SCALED_SLACK * ksp.rtol * work.norm() or math.inf, NOISE * x.norm()))
            work.pointwiseMult(diagonal, x)
            found[0] = found[0]._replace(floor=NOISE * work.norm(norm))
        return found


def _residual(mat: PETSc.Mat, b: PETSc.Vec, x: PETSc.Vec, out: PETSc.Vec, norm: int, goal: float) -> None:
    """PETSc does not say whether a solve is with the transpose, so it is the system that x is closer to solving."""
    mat.mult(x, out)
    out.aypx(-1, b)
    if out.norm(norm) > goal and mat.isSymmetricKnown() != (True, True):
        other = out.duplicate()
        with suppress(PETSc.Error):  # a Mat without a transpose is in no such solve
            mat.multTranspose(x, other)
            other.aypx(-1, b)
            if other.norm(norm) < out.norm(norm):
                other.copy(out)
        other.destroy()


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
