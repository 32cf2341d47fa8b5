"""How far a residual, and the rounding of the matrix, can move the solution of a system.

The error of x is A⁻¹ r. Rounding changes each diagonal entry by up to ROUNDOFF of its size, which acts as a
further residual ROUNDOFF |diagonal x|. The inverse of a transport operator has no negative entry of note, so one
rough solve with the sizes of these two bounds the error at each point (Skeel, J. ACM 26, 1979). That solve can
be trusted where the first could not: a load of one sign excites every slow mode in full.
"""

from __future__ import annotations

import math
from contextlib import ExitStack

import numpy as np
from petsc4py import PETSc

from ..config import database
from ..numerics.grid import Array
from ..parallel.agree import extremes, on_any_rank
from .conditioning import ROUNDOFF, diagonal_blocks
from .matrix import own_context

_PATIENCE = 300  # iterations; a sound problem takes a few, and a drift into a wall some dozens
_RTOL = 1e-3  # a region with a millionth of the points still shows in the 2-norm
_UNEXPLAINED = 0.1  # the share of the load that may truly be left, which changes the bound by about as much
_ROUNDS = 3  # solves, each of which refines the last
_RESTART = 100
_PREFIX = "response_of_riesz_"
# A slow mode makes the Krylov vectors nearly parallel, and one pass of Gram and Schmidt leaves them so.
TWO_PASSES = {"ksp_gmres_cgs_refinement_type": "refine_always"}


class Response:
    """Of the system that a KSP has been set up for. It borrows the PC, even during a solve. All is collective."""

    def __init__(self, ksp: PETSc.KSP, transposed: bool = False, grounded: bool = False) -> None:
        """The level of u does not count in a block that is singular, nor in any if the system is `grounded`."""
        self._mat, self._preconditioning = ksp.getOperators()
        self._pc, self._transposed, self._comm = ksp.getPC(), transposed, ksp.comm.tompi4py()
        self._method = "cg" if ksp.getType() == "cg" else "fgmres"
        self._patience = max(_PATIENCE, 4 * ksp.getIterationNumber())  # a weak preconditioner is as slow again
        self._floating: list[slice] = []
        start = 0
        for block in diagonal_blocks(self._mat):
            stop = start + block.getLocalSize()[0]
            if grounded or _is_singular(block):
                self._floating.append(slice(start, stop))
            start = stop

    def relative_error(self, x: PETSc.Vec, residual: Array | float) -> float:
        """The greatest change of x over its greatest size; infinite if the solve finds no bound."""
        if not (size := x.norm(PETSc.NormType.INFINITY)):
            return math.inf if on_any_rank(residual, self._comm) else 0.0
        with ExitStack() as cleanup:
            self._given, self._image = x.duplicate(), x.duplicate()
            load, change = (PETSc.Vec().createMPI(x.sizes, comm=x.comm) for _ in range(2))
            shell, ksp = PETSc.Mat().createPython((x.sizes, x.sizes), self, x.comm), PETSc.KSP().create(x.comm)
            for owned in (self._given, self._image, load, change, shell, ksp):
                cleanup.callback(owned.destroy)
            self._preconditioning.getDiagonal(self._image)
            diagonal, values = self._image.array_r.copy(), np.abs(x.array_r) / size
            # With unit diagonal, the 2-norm sees the regions of low diffusivity too.
            self._roots = np.sqrt(np.where(diagonal == 0, 1.0, np.abs(diagonal)))
            self._sinks = [self._sink(block, values, diagonal) for block in self._floating]
            load.array_w[:] = (residual / size + ROUNDOFF * np.abs(diagonal) * values) / self._roots
            self._prepare(ksp, shell.setUp())
            if not self._solves(ksp, load, change):
                return math.inf
            return extremes(np.abs(change.array_r) / self._roots, self._comm)[1]

    def _prepare(self, ksp: PETSc.KSP, shell: PETSc.Mat) -> None:
        ksp.setOperators(shell)
        ksp.setType(self._method)
        ksp.setGMRESRestart(_RESTART)
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
        ksp.setTolerances(rtol=_RTOL, atol=0.0, divtol=1 / ROUNDOFF, max_it=self._patience)
        ksp.getPC().setType(PETSc.PC.Type.PYTHON)
        ksp.getPC().setPythonContext(self)
        ksp.setOptionsPrefix(_PREFIX)
        with database.showing(_PREFIX, TWO_PASSES):
            ksp.setFromOptions()

    def _solves(self, ksp: PETSc.KSP, load: PETSc.Vec, change: PETSc.Vec) -> bool:
        """By the true residual, from which that of the method parts when the system is nearly singular."""
        for _ in range(_ROUNDS):
            ksp.solve(load, change)
            if not ksp.is_converged:
                return False
            left = ksp.getOperators()[0] @ change
            left.axpy(-1, load)
            share = left.norm() / load.norm()
            left.destroy()
            if share <= _UNEXPLAINED:
                return True
            ksp.setInitialGuessNonzero(True)
        return False

    def _sink(self, block: slice, values: Array, diagonal: Array) -> tuple[list[int], float]:
        """Where the load of a floating block drains, which is where x is greatest, and at what rate.

        The list holds the point on the rank that owns it, and is empty on the others.
        """
        offer = (-1.0, 0, 0, 0.0)
        if block.stop > block.start:
            point = block.start + int(np.argmax(values[block]))
            offer = (float(values[point]), -self._comm.rank, point, float(diagonal[point]))
        _, negated_rank, point, rate = max(self._comm.allgather(offer))
        return [point] if self._comm.rank == -negated_rank else [], rate or 1.0

    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        self._given.array_w[:] = given = x.array_r / self._roots
        (self._mat.multTranspose if self._transposed else self._mat.mult)(self._given, self._image)
        image = self._image.array_r.copy()
        for points, rate in self._sinks:
            image[points] += rate * given[points]
        y.array_w[:] = image / self._roots

    def apply(self, pc: PETSc.PC, b: PETSc.Vec, x: PETSc.Vec) -> None:
        given = b.array_r * self._roots
        totals = [self._comm.allreduce(given[block].sum()) for block in self._floating]
        for total, (points, _) in zip(totals, self._sinks):
            given[points] -= total
        self._given.array_w[:] = given
        (self._pc.applyTranspose if self._transposed else self._pc.apply)(self._given, self._image)
        image = self._image.array_r.copy()
        for block, total, (points, rate) in zip(self._floating, totals, self._sinks):
            image[block] += total / rate - self._comm.allreduce(image[points].sum())
        x.array_w[:] = image * self._roots


def _is_singular(mat: PETSc.Mat) -> bool:
    if (context := own_context(mat)) is not None and context.sparse is None:
        return context.value(mat).singular
    return bool(mat.getNullSpace())


def spoiled(error: float, cause: str) -> str:
    """The message for a solution with this relative error."""
    if error < 1:
        return f"rounding may change the solution by {error:.0e} of its size: {cause}"
    return f"rounding leaves the error of the solution without a bound: {cause}"
