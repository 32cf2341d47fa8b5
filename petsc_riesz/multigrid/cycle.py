"""A multigrid cycle as a method of a preconditioner: its levels and their weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from petsc4py import PETSc

from ..config import options
from ..config.settings import Settings
from ..errors import InputError
from ..numerics.coarsening import LevelGrid, coarsen
from ..numerics.grid import Array
from ..numerics.lu import DenseLU
from ..parallel.agree import together
from ..parallel.partition import Partition
from ..relaxation import model
from ..relaxation.weight import Weight, choose
from ..transport.surrogate import Surrogate
from .banded import BandedLevel
from .level import Level
from .pcmg import DENSE, PCMG, refuse_assembled

_SHARE = 8192  # with fewer points than this on a rank, a level's messages cost more than its arithmetic
_STATIONARY_ORDER = 1.1  # below this order the banded cycle overshoots, and needs a Krylov method
_SMALLEST = {"banded": 100, "galerkin": 1000}  # the most points on the coarsest level


def _overshoots(surrogate: Surrogate) -> bool:
    return min(surrogate.stiffness.orders) < _STATIONARY_ORDER and _galerkin_fault(surrogate) is None


def _galerkin_fault(surrogate: Surrogate) -> str | None:
    if not all(strand.kernel.symmetric for strand in surrogate.strands):
        return "skew or drift"
    if not surrogate.stiffness.grid.absorbing:
        return "edges that do not absorb"
    return "a varying diffusivity" if any(strand.varies for strand in surrogate.strands) else None


def _kind(surrogate: Surrogate, settings: Settings) -> str:
    return settings.levels or ("galerkin" if settings.stationary and _overshoots(surrogate) else "banded")


def _grids(surrogate: Surrogate, settings: Settings) -> list[LevelGrid]:
    return coarsen(
        surrogate.partition.shape,
        [(strand.axis, strand.kernel, strand.mean) for strand in surrogate.strands],
        semi=settings.coarsening != "full",
        smallest=_SMALLEST[_kind(surrogate, settings)],
        count=settings.petsc_value("pc_mg_levels", options.COUNT),
    )


class Cycle:
    """A `Method`. `levels` lists the finest first.

    The default V-cycle on banded levels is a short loop here, which fuses the residual into the smoother.
    Any other is a PCMG on the same levels.
    """

    exact = False

    @staticmethod
    def partition(surrogate: Surrogate, settings: Settings) -> Partition:
        comm, shape = surrogate.partition.comm, surrogate.partition.shape
        if comm.size == 1:
            return surrogate.partition
        if _kind(surrogate, settings) == "galerkin":
            chosen = Partition.slabs(comm, shape)
        else:
            chosen = Partition.even(comm, shape, settings.ranks) if settings.ranks else Partition.best(comm, shape)
        alone = len(_grids(surrogate, settings)) == 1 and math.prod(shape) <= DENSE
        return chosen.coarsened(shape, DENSE) if alone else chosen

    def __init__(self, surrogate: Surrogate, settings: Settings, prefix: str) -> None:
        refuse_assembled(settings, prefix)
        self._settings, self._kind = settings, _kind(surrogate, settings)
        if self._kind == "galerkin" and (fault := _galerkin_fault(surrogate)):
            raise InputError(f"Galerkin levels cannot take an operator with {fault}: use -{prefix}riesz_levels banded")
        self.needs_krylov = _overshoots(surrogate) and not (settings.stationary or settings.levels)
        self.name = f"multigrid, {self._kind} levels, {settings.coarsening or 'semi'} coarsening"
        self._comm = surrogate.partition.comm
        with together(self._comm):
            self._request = None if self._comm.rank else self._omega_request()
        self.levels = self._build_levels(surrogate)
        custom = (
            self._kind == "galerkin" or settings.petsc.get("pc_type") == "mg" or settings.petsc_options("pc_mg_", "mg_")
        )
        self._pcmg = PCMG(self.levels, settings, prefix) if custom else None
        self._vectors = (
            []
            if custom
            else [np.empty((3 if n else 1, level.partition.sizes[0])) for n, level in enumerate(self.levels)]
        )

    def _omega_request(self) -> float | model.Regressor | None:
        request, path = self._settings.omega or "gpr", Path(self._settings.omega_model or model.SHIPPED)
        if request != "gpr":
            return None if request == "symbol" else float(request)
        regressors = model.load(path)
        if self._kind not in regressors:
            raise InputError(f"{path} has no model for {self._kind} levels: choose others with -riesz_levels")
        return regressors[self._kind]

    def _build_levels(self, surrogate: Surrogate) -> list[Any]:
        kind: Any = BandedLevel
        if self._kind == "galerkin":
            from .galerkin import GalerkinLevel as kind  # scipy.sparse is slow to import

        first, *others = _grids(surrogate, self._settings)
        levels: list[Level] = [kind(surrogate, first, surrogate.partition, None)]
        for grid in others:
            direct = grid is others[-1] and math.prod(grid.shape) <= DENSE
            partition = levels[-1].partition.coarsened(grid.shape, DENSE if direct else _SHARE)
            levels.append(kind(surrogate, grid, partition, levels[-1]))
        return levels

    def update(self, surrogate: Surrogate) -> None:
        for level in self.levels:
            level.update(surrogate)
        matrix, last = None, self.levels[-1].partition
        if last.sizes[0] > 0 and last.sizes[1] <= DENSE:
            matrix = self.levels[-1].dense()
            if surrogate.singular:  # any value will do for the constants, which the PC removes
                matrix += (np.trace(matrix) or 1) / matrix.size
        if self._pcmg:
            self._pcmg.set_coarsest(matrix)
        elif matrix is not None:
            self._coarsest = DenseLU(matrix)
            self._coarsest.factor(0.0)
        # A PCMG may smooth its coarsest level too, and its smoothers show the uncertainty of their weights.
        spectra = [level.spectrum for level in (self.levels if self._pcmg else self.levels[:-1])]
        with together(self._comm):
            weights = [] if self._comm.rank else choose(self._request, spectra, quick=not self._pcmg)
        self.set_weights(self._comm.bcast(weights) if self._comm.size > 1 else weights)

    def set_weights(self, weights: Sequence[Weight]) -> None:
        """Collective. One for each level that is smoothed."""
        for level, weight in zip(self.levels, weights):
            level.weight = weight
        self._sweeps = [level.weight.sweeps(level.spectrum) for level in self.levels[:-1]]
        if self._pcmg:
            self._pcmg.refresh()

    def apply(self, b: Array, x: Array, magnitude: float | None) -> None:
        for level in self.levels:
            level.magnitude = magnitude
        if self._pcmg:
            self._pcmg.apply(b, x)
        else:
            self._descend(0, b, x)

    def _descend(self, number: int, b: Array, x: Array) -> None:
        level = self.levels[number]
        if level is self.levels[-1]:
            if len(b):
                x[:] = self._coarsest.solve(b)
            return
        coarser, residual = self.levels[number + 1], self._vectors[number][0]
        _, coarse_b, coarse_x = self._vectors[number + 1]
        halo = level.smooth(self._sweeps[number], b, x, from_zero=True, residual=residual)
        coarser.transfer.restrict(residual, coarse_b, level.magnitude)
        self._descend(number + 1, coarse_b, coarse_x)
        coarser.transfer.interpolate(coarse_x, x)
        level.smooth(self._sweeps[number], b, x, from_zero=False, halo=halo)

    def view(self, viewer: PETSc.Viewer) -> None:
        weights = choose(self._request, [level.spectrum for level in self.levels])  # only the first rank prints
        for number, level, weight in zip(reversed(range(len(self.levels))), self.levels, weights):
            points = " x ".join(map(str, level.grid.shape))
            work = f"omega {weight}" if number else "coarsest"
            viewer.printfASCII(f"  level {number}: {points} points on {level.partition.busy} ranks, {work}\n")
        if self._pcmg:
            self._pcmg.view(viewer)

    def destroy(self) -> None:
        if self._pcmg:
            self._pcmg.destroy()
        for level in self.levels:
            level.release()
