"""From PETSc's error codes and reasons to errors that name the cause."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from petsc4py import PETSc

from ..errors import ConvergenceError, InputError
from ..plugin.convergence import check_converged, reason_name

# From petscerror.h: unsupported, a wrong argument, one out of range, file errors, conflicts, an unknown type,
# a user's mistake, a factorization that the Mat lacks.
_BAD_OPTION = {56, 62, 63, 65, 73, 75, 79, 83, 86, 92, 95}
_NO_MEMORY = 55
_NOT_CONVERGED = {82, 91}  # under -ksp_error_if_not_converged and its like


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raise what a callback raised, in place of the PETSc.Error that carried it."""
    try:
        yield
    except PETSc.Error as error:
        cause: BaseException = error
        while isinstance(cause, PETSc.Error) and cause.__cause__ is not None:
            cause = cause.__cause__
        if not isinstance(cause, PETSc.Error):
            raise cause from None
        if cause.ierr == _NO_MEMORY:
            raise MemoryError(str(cause)) from None
        if cause.ierr not in _BAD_OPTION | _NOT_CONVERGED:
            raise
        lines = [line.partition("] ")[2] for line in str(cause).splitlines()[1:] if "() at " not in line]
        text = lines[-1] if lines else str(cause)
        if text.startswith("method "):  # all that petsc4py says of a missing one
            raise InputError(f"an option needs the {text}, which the matrix-free solver lacks") from None
        raise (InputError if cause.ierr in _BAD_OPTION else ConvergenceError)(f"PETSc: {text}") from None


def reason(snes: PETSc.SNES) -> str:
    """Collective. Why the latest solve failed."""
    code = snes.getConvergedReason()
    if code == PETSc.SNES.ConvergedReason.DIVERGED_LINEAR_SOLVE:
        try:
            check_converged(snes.getKSP())
        except ConvergenceError as error:
            return str(error)
    if code == PETSc.SNES.ConvergedReason.DIVERGED_DTOL:
        return "Newton's method found no solution near its start"
    if code >= 0:
        return "no step is short enough"
    return f"SNES ended with {reason_name(PETSc.SNES.ConvergedReason, code)}"
