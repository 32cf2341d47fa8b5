"""The PCMG inside MultigridPC: its levels, smoothers and coarsest solve."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from petsc4py import PETSc

from ...errors import InputError
from ...numerics.coarsening import coarsen
from ...parallel.agree import together
from ...relaxation import model
from ...relaxation.weight import Weight, choose
from .. import database, options
from ..layout import slab_vector
from ..operator import Operator
from ..preconditioner import Method, RieszPC
from ..settings import Settings
from .banded import BandedLevel
from .level import Level, shell
from .smoother import FusedJacobi, WeightedJacobi

_SHARE = 8192  # with fewer points than this on a rank, a level's messages cost more than its arithmetic
_STATIONARY_ORDER = 1.1  # below this order the banded cycle overshoots, and needs a Krylov method
_MATRIX_FREE = ("jacobi", "ksp", "none", "python")  # PCs that need no entries
_DENSE = 4500  # a larger coarsest level, which only -pc_mg_levels can cause, is solved by CG


@dataclass(frozen=True)
class _Style:
    smallest: int  # the most points on the coarsest level
    sweeps: int  # before the coarse correction, and again after it


_STYLES = {"banded": _Style(smallest=200, sweeps=2), "galerkin": _Style(smallest=1000, sweeps=1)}


class Cycle:
    """A `Method`. PETSc numbers the levels from the coarsest up; `levels` lists the finest first."""

    exact = False

    def __init__(self, operator: Operator, settings: Settings, prefix: str) -> None:
        self._prefix, self._settings = prefix, settings
        _refuse_assembled(settings, prefix)
        overshoots = min(operator.stiffness.orders) < _STATIONARY_ORDER
        self._kind = settings.levels or ("galerkin" if settings.stationary and overshoots else "banded")
        self.needs_krylov = overshoots and not (settings.stationary or settings.levels)
        coarsening = settings.coarsening or "semi"
        self.name = f"multigrid, {self._kind} levels, {coarsening} coarsening"
        with together(operator.slabs.comm):
            self._request = None if operator.slabs.comm.rank else self._omega_request()
        self.levels = self._build_levels(operator, semi=coarsening == "semi")
        self._mats = [shell(level, level.slabs, level.slabs) for level in self.levels]
        self._direct = math.prod(self.levels[-1].grid.shape) <= _DENSE
        self._mg = PETSc.PC().create(operator.slabs.comm)
        self._mg.setOptionsPrefix(prefix)
        self._mg.setType("mg")
        self._mg.setMGLevels(len(self.levels))
        self._mg.setOperators(self._mats[0])
        self._set_smoothers()
        self._set_coarsest()
        self._options = settings.petsc_options("pc_mg_", "mg_") | {"pc_mg_levels": str(len(self.levels))}
        with self._own_options():
            self._mg.setFromOptions()

    def _own_options(self) -> AbstractContextManager[None]:
        """The outer PC has the same prefix, and -mat_view speaks of the user's Mat and not of ours."""
        return database.showing(self._prefix, self._options, hide=("mat_view",))

    def _omega_request(self) -> float | model.Regressor | None:
        request, path = self._settings.omega or "gpr", Path(self._settings.omega_model or model.SHIPPED)
        if request != "gpr":
            return None if request == "symbol" else float(request)
        regressors = model.load(path)
        if self._kind not in regressors:
            raise InputError(f"{path} has no model for {self._kind} levels: choose others with -riesz_levels")
        return regressors[self._kind]

    def _build_levels(self, operator: Operator, semi: bool) -> list[Level]:
        count = self._settings.petsc_value("pc_mg_levels", options.COUNT)
        grids = coarsen(operator.stiffness, semi=semi, smallest=_STYLES[self._kind].smallest, count=count)
        kind: Any = BandedLevel
        if self._kind == "galerkin":
            from .galerkin import GalerkinLevel as kind  # scipy.sparse is slow to import

        levels = [kind(grids[0], operator.slabs, None)]
        for grid in grids[1:]:
            levels.append(kind(grid, levels[-1].slabs.coarsened(grid.shape, _SHARE), levels[-1]))
        return levels

    def _set_smoothers(self) -> None:
        # The fused kernel is Richardson with Jacobi; any other wish needs PETSc's own KSP.
        wishes = [name for name in self._settings.petsc_options("pc_mg_", "mg_") if not name.endswith("ksp_max_it")]
        plain = any(name.startswith(("mg_levels", "mg_fine", "pc_mg_distinct")) for name in wishes)
        for number, (level, mat) in enumerate(zip(self.levels[::-1], self._mats[::-1])):
            mat.setOption(PETSc.Mat.Option.SPD, True)
            ksp = self._mg.getMGSmoother(number)
            ksp.setOperators(mat)
            WeightedJacobi(level).install(ksp)
            if level.interpolation is not None:
                self._mg.setMGInterpolation(number + 1, level.interpolation)
                _hand_over(self._mg.setMGRhs, number, level)
                _hand_over(self._mg.setMGX, number, level)
            if number:
                _hand_over(self._mg.setMGR, number, level)
                ksp.setTolerances(max_it=_STYLES[self._kind].sweeps)
                ksp.setType("richardson")
                if isinstance(level, BandedLevel) and not plain:
                    FusedJacobi(level).install(ksp)
                if "pc_mg_distinct_smoothup" in wishes:
                    WeightedJacobi(level).install(self._mg.getMGSmootherUp(number))
                    ksp.setInitialGuessNonzero(True)  # or a W-cycle would forget its first visit

    def _set_coarsest(self) -> None:
        ksp, slabs = self._mg.getMGCoarseSolve(), self.levels[-1].slabs
        ksp.setOptionsPrefix(f"{self._prefix}mg_coarse_")
        if not self._direct:
            ksp.setType("cg")
            ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
            ksp.setConvergenceTest(None)
            ksp.setTolerances(rtol=1e-12, max_it=slabs.sizes[1])
            return
        ksp.setType("preonly")
        ksp.getPC().setType("lu" if slabs.comm.size == 1 else "bjacobi" if slabs.busy == 1 else "redundant")
        # Most of PETSc's other preconditioners want a sparse matrix.
        chosen = any(name.endswith("pc_type") for name in self._settings.petsc_options("mg_coarse_"))
        self._mats[-1].destroy()
        self._mats[-1] = mat = PETSc.Mat().create(slabs.comm)
        mat.setSizes((slabs.sizes, slabs.sizes))
        mat.setType("aij" if chosen else "dense")
        mat.setPreallocationNNZ((slabs.sizes[0], slabs.sizes[1] - slabs.sizes[0]))
        mat.setUp()

    def update(self, operator: Operator) -> None:
        with self._own_options():
            self._update(operator)

    def _update(self, operator: Operator) -> None:
        for level in self.levels:
            level.update(operator)
        if self._direct:
            mat = self._mats[-1]
            points, own = np.arange(mat.getSize()[0], dtype=PETSc.IntType), slice(*mat.getOwnershipRange())
            if len(points[own]):
                mat.setValues(points[own], points, self.levels[-1].dense(own))
            mat.assemble()
            mat.getDiagonalBlock().stateIncrease()  # a dense Mat forgets to, and block Jacobi would go stale
        comm, spectra = operator.slabs.comm, [level.spectrum for level in self.levels]
        with together(comm):
            weights = None if comm.rank else choose(self._request, spectra)
        self.set_weights(comm.bcast(weights))

    def set_weights(self, weights: Sequence[Weight]) -> None:
        """Collective. One for each level."""
        for level, weight in zip(self.levels, weights):
            level.weight = weight
        for number, mat in enumerate(self._mats[::-1]):
            mat.stateIncrease()
            self._mg.getMGSmoother(number).setOperators(mat)
        self._mg.setOperators(self._mats[0])
        self._mg.setUp()

    def apply(self, b: PETSc.Vec, x: PETSc.Vec, rough: bool) -> None:
        # A power of two scales exactly, whatever the rounding of the norm on this many ranks.
        magnitude = math.ldexp(0.5, math.frexp(b.norm())[1]) if rough else None
        for level in self.levels:
            level.magnitude = magnitude
        try:
            self._mg.apply(b, x)
        except PETSc.Error:
            b.incRef()  # PCMG still points to b, and will release it when destroyed
            raise

    def view(self, viewer: PETSc.Viewer) -> None:
        for number, level in reversed(list(enumerate(self.levels[::-1]))):
            points = " x ".join(map(str, level.grid.shape))
            work = f"omega {level.weight}" if number else "coarsest"
            viewer.printfASCII(f"  level {number}: {points} points on {level.slabs.busy} ranks, {work}\n")
        viewer.pushASCIITab()
        self._mg.view(viewer)
        viewer.popASCIITab()

    def destroy(self) -> None:
        for owned in (self._mg, *self._mats):
            owned.destroy()
        for level in self.levels:
            level.release()


def _refuse_assembled(settings: Settings, prefix: str) -> None:
    """PETSc's own messages about a missing operation would not name the option."""
    for name, value in settings.petsc.items():
        if name == "pc_mg_galerkin" and value.lower() != "none":
            remedy = f"use -{prefix}riesz_levels galerkin"
        elif re.fullmatch("mg_(levels|fine).*_pc_type", name) and value not in _MATRIX_FREE:
            remedy = f"choose from {', '.join(_MATRIX_FREE)}"
        else:
            continue
        raise InputError(f"option -{prefix}{name} {value}: the levels are matrix-free; {remedy}")


def _hand_over(setter: Any, number: int, level: Level) -> None:
    vector = slab_vector(level.slabs)
    setter(number, vector)
    vector.destroy()


class MultigridPC(RieszPC):
    """One multigrid cycle. It obeys -pc_mg_*, -mg_levels_* and -mg_coarse_*."""

    def choose(self, operator: Operator, settings: Settings) -> type[Method]:
        return Cycle

    def preSolve(self, pc: PETSc.PC, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
        super().preSolve(pc, ksp, b, x)
        # Only here does a PC meet its KSP, and learn of a stationary iteration that was chosen in code.
        if ksp.getType() == "richardson" and (not isinstance(self.method, Cycle) or self.method.needs_krylov):
            self.settings = (self.settings or Settings()).updated(petsc={"ksp_type": "richardson"})
            self.reset(pc)
            self.setUp(pc)
