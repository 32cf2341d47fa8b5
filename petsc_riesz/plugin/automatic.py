"""MultigridPC, and AutomaticPC, which chooses between multigrid and the direct solvers."""

from __future__ import annotations

from petsc4py import PETSc

from ..config.settings import Settings
from ..multigrid.cycle import Cycle
from ..transport.surrogate import Surrogate
from .preconditioner import Method, RieszPC
from .spectral import FastDiagonalization, Fourier

_ALWAYS, _LONGEST_AXIS = 200, 800
_SPREAD = 1e-3  # of the shift, relative to the lowest eigenvalue: CG then needs two or three iterations


class MultigridPC(RieszPC):
    """One multigrid cycle. It takes every operator, and obeys -pc_mg_*, -mg_levels_* and -mg_coarse_*."""

    def choose(self, surrogate: Surrogate, settings: Settings) -> type[Method]:
        return Cycle

    def preSolve(self, pc: PETSc.PC, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
        super().preSolve(pc, ksp, b, x)
        # Only here does a PC meet its KSP, and learn of a stationary iteration that was chosen in code.
        if ksp.getType() == "richardson" and (not isinstance(self.method, Cycle) or self.method.needs_krylov):
            self.settings = (self.settings or Settings()).updated(petsc={"ksp_type": "richardson"})
            self.reset(pc)
            self.setUp(pc)


class AutomaticPC(MultigridPC):
    """A transform where one solves the system, or nearly, and is cheap to set up; otherwise multigrid.

    It chooses again when the operator changes. Any multigrid option selects multigrid.
    """

    def choose(self, surrogate: Surrogate, settings: Settings) -> type[Method]:
        (low, high), stiffness = surrogate.shift_range, surrogate.stiffness
        if settings.wants_multigrid or not surrogate.plain or high - low > _SPREAD * (low + surrogate.lowest):
            return Cycle
        if surrogate.symbol:
            return Fourier
        # Set-up grows as the cube of an axis, so it pays only if there are many lines along that axis.
        longest = max(stiffness.grid.shape)
        short = longest <= _ALWAYS or longest <= min(_LONGEST_AXIS, 4 * stiffness.grid.size // longest)
        return FastDiagonalization if short and surrogate.symmetric and not stiffness.couples_axes else Cycle
