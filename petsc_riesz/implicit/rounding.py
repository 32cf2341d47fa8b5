"""Whether rounding spoils a solution that many solves have built up.

Each solve answers only for its own correction. The rounding of K u acts on u as a false source, which no
correction reveals, and which has had all of the time so far to add up.
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from petsc4py import PETSc

from ..config.settings import Settings
from ..equation.equation import Equation
from ..errors import ConvergenceError
from ..numerics.grid import Array
from ..plugin.conditioning import ROUNDOFF, TOLERABLE, Conditioning
from ..plugin.configure import apply_settings
from ..plugin.matrix import new_mat
from ..plugin.operator import Operator
from ..plugin.response import Response, spoiled
from ..transport.assembly import flat


def check_rounding(equation: Equation, u: Array, t: float | None = None) -> None:
    """Collective. Raise ConvergenceError if rounding may have moved u too far by the time t, or in a steady problem.

    Unless the coefficients make that possible, it takes no solve.
    """
    now, shape = t or 0.0, equation.partition.local_shape
    inertia = np.zeros(len(u)) if t is None else equation.inertia(t, span=t)
    for species, steady in enumerate(equation.operators(now)):
        operator = replace(steady, shift=flat(inertia[species], shape))
        conditioning = Conditioning.of_operator(operator, grounded=steady.singular)
        if not operator.transport.strands or ROUNDOFF * conditioning.number <= TOLERABLE:
            continue
        if equation.reaction:
            slopes = equation.reaction.slopes(now, u, equation.reaction(now, u))
            operator = replace(operator, shift=operator.shift + np.abs(slopes[species, species]).ravel())
        if (error := _relative_error(operator, u[species], grounded=steady.singular)) > TOLERABLE:
            when = "" if t is None else f"by t = {t:.6g}, "
            raise ConvergenceError(when + spoiled(error, conditioning.cause))


def _relative_error(operator: Operator, u: Array, grounded: bool) -> float:
    partition = operator.partition
    # Where the reaction is flat at u and nothing moves, rounding has nothing to act on.
    operator = replace(operator, shift=np.where(operator.diagonal == 0, 1.0, operator.shift))
    with ExitStack() as cleanup:
        mat, ksp = new_mat(operator, partition.sizes, partition), PETSc.KSP().create(partition.comm)
        x = mat.createVecRight()
        for owned in (mat, ksp, x):
            cleanup.callback(owned.destroy)
        x.array_w[:] = u.ravel()
        ksp.setOperators(mat)
        apply_settings(ksp, Settings())
        ksp.setUp()
        return Response(ksp, grounded=grounded).relative_error(x, 0.0)
