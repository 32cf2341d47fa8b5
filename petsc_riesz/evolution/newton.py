"""The SNES of a problem with a reaction: PETSc's Newton method, kept away from false roots."""

from __future__ import annotations

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from petsc4py import PETSc

from ..errors import InputError
from ..numerics.grid import Array
from ..plugin import options
from .equation import Equation

LINEAR_RTOL = 1e-4  # the next iteration corrects what a linear solve leaves
_BEND = 0.1  # of the reaction, relative to the linear terms


def inexact() -> bool:
    """Whether options loosen the linear solves or lag the Jacobian. A linear problem must then iterate."""
    return any(name.startswith(("ksp_ew", "lag_jacobian")) for name in options.given("snes_"))


def refuse_differences() -> None:
    for name in options.given("snes_"):
        if name in ("mf", "mf_operator", "fd", "fd_color"):
            raise InputError(
                f"option -snes_{name}: the Jacobian is known, and matrix-free already; leave it out"
            )


def prepare_newton(snes: PETSc.SNES, equation: Equation, state: PETSc.Vec) -> None:
    """`state` is the Vec that holds u at the start of each step."""

    def limit_update(u: PETSc.Vec, decrease: PETSc.Vec) -> bool:
        values, change = u.array_r, decrease.array
        np.copyto(change, values, where=_unsafe_crossings(equation, values, values - change))
        return True

    def limit_guess(snes: PETSc.SNES, guess: PETSc.Vec) -> None:  # which some steppers extrapolate
        unsafe = _unsafe_crossings(equation, state.array_r, guess.array_r)
        guess.array[unsafe] = 0

    snes.setType(PETSc.SNES.Type.NEWTONLS)
    snes.setTolerances(atol=1e-100)  # PETSc's 1e-50 would freeze a small u that should grow
    snes.setLineSearchPreCheck(limit_update)
    snes.setInitialGuess(limit_guess)


def _unsafe_crossings(equation: Equation, old: Array, new: Array) -> NDArray[np.bool_]:
    """Collective. The points that must stop at 0, where the next iteration takes the slope anew.

    Many reactions end at 0, as sqrt(u) does, or have a pole just below it, as u/(k + u) has. One
    that is nearly straight from u to 0 needs no stop, which would only slow a moving zero down.
    """
    crossing = old * new < 0
    if not equation.fields.comm.allreduce(bool(crossing.any()), MPI.LOR):
        return crossing
    u = old.reshape(equation.shape)
    start, middle, end = (equation.fields.reaction(equation.time, share * u) for share in (1, 0.5, 0))
    with np.errstate(all="ignore"):
        straight = np.abs(start - 2 * middle + end) <= _BEND * equation.damping * np.abs(u)
    return crossing & ~straight.ravel()


def refuse_negative_curvature(ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
    """Collective. A step longer than the reaction's time of growth must fail, and so be shortened.

    CG notices when the curvature changes sign, but not when it is negative throughout.
    """
    if b.dot(x) < 0:
        ksp.setConvergedReason(PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_MAT)
