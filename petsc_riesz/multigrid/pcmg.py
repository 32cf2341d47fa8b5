"""PETSc's PCMG on our levels. It obeys -pc_mg_*, -mg_levels_* and -mg_coarse_*."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
from petsc4py import PETSc

from ..config import database
from ..config.settings import Settings
from ..errors import InputError
from ..numerics.grid import Array
from .banded import BandedLevel
from .level import Level, shell
from .smoother import FusedJacobi, WeightedJacobi

DENSE = 4500  # a larger coarsest level, which only -pc_mg_levels can cause, is solved by a Krylov method
_MATRIX_FREE = ("jacobi", "ksp", "none", "python")  # PCs that need no entries


class PCMG:
    """PETSc numbers the levels from the coarsest up, and we from the finest down. All methods are collective."""

    def __init__(self, levels: Sequence[Level], settings: Settings, prefix: str) -> None:
        self._levels, self._prefix, comm = levels, prefix, levels[0].partition.comm
        self._options = settings.petsc_options("pc_mg_", "mg_") | {"pc_mg_levels": str(len(levels))}
        self._mats = [shell(level, level.partition, level.partition) for level in levels]
        self._b, self._x = self._mats[0].createVecs()
        self._mg = PETSc.PC().create(comm)
        self._mg.setOptionsPrefix(prefix)
        self._mg.setType("mg")
        self._mg.setMGLevels(len(levels))
        self._mg.setOperators(self._mats[0])
        self._set_smoothers()
        self._set_coarsest_solver()
        with self._own_options():
            self._mg.setFromOptions()

    def _own_options(self) -> AbstractContextManager[None]:
        """The outer PC has the same prefix, and -mat_view speaks of the user's Mat and not of ours."""
        return database.showing(self._prefix, self._options, hide=("mat_view",))

    def _set_smoothers(self) -> None:
        # The fused kernel is Richardson with Jacobi; any other wish needs PETSc's own KSP.
        wishes = [name for name in self._options if not name.endswith("ksp_max_it")]
        plain = any(name.startswith(("mg_levels", "mg_fine", "pc_mg_distinct")) for name in wishes)
        counted = len(wishes) < len(self._options)
        for number, (level, mat) in enumerate(zip(self._levels[::-1], self._mats[::-1])):
            mat.setOption(PETSc.Mat.Option.SPD, level.symmetric)
            ksp = self._mg.getMGSmoother(number)
            ksp.setOperators(mat)
            WeightedJacobi(level).install(ksp)
            if level is not self._levels[0]:
                self._mg.setMGInterpolation(number + 1, interpolation := level.interpolation())
                interpolation.destroy()
            if number:
                ksp.setTolerances(max_it=2 if isinstance(level, BandedLevel) else 1)
                ksp.setType("richardson")
                if isinstance(level, BandedLevel) and not plain:
                    FusedJacobi(level, counted).install(ksp)
                if "pc_mg_distinct_smoothup" in wishes:
                    WeightedJacobi(level).install(self._mg.getMGSmootherUp(number))
                    ksp.setInitialGuessNonzero(True)  # or a W-cycle would forget its first visit

    def _set_coarsest_solver(self) -> None:
        ksp, level = self._mg.getMGCoarseSolve(), self._levels[-1]
        ksp.setOptionsPrefix(f"{self._prefix}mg_coarse_")
        own, total = sizes = level.partition.sizes
        if total > DENSE:
            ksp.setType("cg" if level.symmetric else "bcgs")
            ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
            ksp.setConvergenceTest(None)
            ksp.setTolerances(rtol=1e-12, max_it=total)
            return
        ksp.setType("preonly")
        ksp.getPC().setType("lu" if level.partition.comm.size == 1 else "bjacobi")
        # Most of PETSc's other preconditioners want a sparse matrix.
        chosen = any(name.startswith("mg_coarse_") and name.endswith("pc_type") for name in self._options)
        self._mats[-1].destroy()
        self._mats[-1] = mat = PETSc.Mat().create(level.partition.comm)
        mat.setSizes((sizes, sizes))
        mat.setType("aij" if chosen else "dense")
        mat.setPreallocationNNZ((own, 0))
        mat.setUp()

    def set_coarsest(self, matrix: Array | None) -> None:
        """None on a rank that has no part in it."""
        if self._levels[-1].partition.sizes[1] > DENSE:
            return
        mat = self._mats[-1]
        if matrix is not None:
            points = np.arange(len(matrix), dtype=PETSc.IntType)
            mat.setValues(points, points, np.ascontiguousarray(matrix))
        with self._own_options():
            mat.assemble()
        mat.getDiagonalBlock().stateIncrease()  # a dense Mat forgets to, and block Jacobi would go stale

    def refresh(self) -> None:
        """The levels or their weights have changed."""
        for number, mat in enumerate(self._mats[::-1]):
            mat.stateIncrease()
            self._mg.getMGSmoother(number).setOperators(mat)
        self._mg.setOperators(self._mats[0])
        with self._own_options():
            self._mg.setUp()
            self._mg.getMGCoarseSolve().setUp()
            self._mg.getMGCoarseSolve().setUpOnBlocks()

    def apply(self, b: Array, x: Array) -> None:
        self._b.array_w[:] = b
        try:
            self._mg.apply(self._b, self._x)
        except PETSc.Error:
            self._b.incRef()  # PCMG still points to b, and will release it when destroyed
            raise
        x[:] = self._x.array_r

    def view(self, viewer: PETSc.Viewer) -> None:
        viewer.pushASCIITab()
        self._mg.view(viewer)
        viewer.popASCIITab()

    def destroy(self) -> None:
        for owned in (self._mg, self._b, self._x, *self._mats):
            owned.destroy()


def refuse_assembled(settings: Settings, prefix: str) -> None:
    """PETSc's own messages about a missing operation would not name the option."""
    for name, value in settings.petsc.items():
        if name == "pc_mg_galerkin" and value.lower() != "none":
            remedy = f"use -{prefix}riesz_levels galerkin"
        elif re.fullmatch("mg_(levels|fine).*_pc_type", name) and value not in _MATRIX_FREE:
            remedy = f"choose from {', '.join(_MATRIX_FREE)}"
        else:
            continue
        raise InputError(f"option -{prefix}{name} {value}: the levels are matrix-free; {remedy}")
