"""Weighted Jacobi for a level's KSP: as its PC, or fused into the KSP itself."""

from __future__ import annotations

import numpy as np
from petsc4py import PETSc

from ..numerics.grid import Array
from ..parallel.events import event
from .banded import BandedLevel
from .level import Level


class WeightedJacobi:
    """The context of a PC: ω D^-1."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._weights: Array | None = None

    def install(self, ksp: PETSc.KSP) -> None:
        ksp.getPC().setType("python")
        ksp.getPC().setPythonContext(self)

    def setUp(self, pc: PETSc.PC) -> None:
        self._weights = None  # made on first use, which under FusedJacobi never comes

    def apply(self, pc: PETSc.PC, b: PETSc.Vec, x: PETSc.Vec) -> None:
        if self._weights is None:
            self._weights = self._level.jacobi()
        with event("Smooth"):
            np.multiply(self._weights, b.array_r, out=x.array_w)
            PETSc.Log.logFlops(len(self._weights))

    applyTranspose = apply

    def view(self, pc: PETSc.PC, viewer: PETSc.Viewer) -> None:
        viewer.printfASCII(f"  omega {self._level.weight}\n")


class FusedJacobi:
    """The context of a KSP: its `max_it` sweeps, in one pass over memory."""

    def __init__(self, level: BandedLevel, counted: bool) -> None:
        """Unless the user has `counted` the sweeps, the level chooses how many."""
        self._level, self._counted = level, counted

    def install(self, ksp: PETSc.KSP) -> None:
        ksp.setType("python")
        ksp.setPythonContext(self)
        ksp.setNormType(PETSc.KSP.NormType.PRECONDITIONED)  # never computed, but a Python KSP refuses "none"

    def _sweeps(self, ksp: PETSc.KSP) -> Array:
        return self._level.weight.sweeps(self._level.spectrum, ksp.max_it if self._counted else None)

    def solve(self, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
        if len(sweeps := self._sweeps(ksp)):
            self._level.smooth(sweeps, b.array_r, x.array, from_zero=not ksp.getInitialGuessNonzero())
        ksp.setIterationNumber(len(sweeps))
        ksp.setConvergedReason(PETSc.KSP.ConvergedReason.CONVERGED_ITS)

    def view(self, ksp: PETSc.KSP, viewer: PETSc.Viewer) -> None:
        omegas = ", ".join(f"{omega:.4f}" for omega, _ in self._sweeps(ksp))
        viewer.printfASCII(f"  Jacobi sweeps with the weights {omegas}\n")
