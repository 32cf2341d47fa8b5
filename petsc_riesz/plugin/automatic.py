"""MultigridPC, and AutomaticPC, which chooses between multigrid and the direct solvers."""

from __future__ import annotations

from petsc4py import PETSc

from ..config.settings import Settings
from ..multigrid.cycle import Cycle
from ..transport.surrogate import Surrogate
from .factorisation import BandedFactorisation, DenseFactorisation
from .preconditioner import Method, RieszPC
from .spectral import FastDiagonalization, Fourier

_ALWAYS, _LONGEST_AXIS = 200, 800
_SPREAD = 1e-3  # of the shift, relative to the lowest eigenvalue: CG then needs two or three iterations
_FAINT_SHIFT = 1e-8  # of the diagonal. Added to that it loses half its digits, and added to the eigenvalue 0 none
_MOST_DENSE = 512  # points, whose factorisation costs as much as the set-up of a cycle and one solve with it
# Points on the last axis, or across it. The isotropic entries take a matrix of that size for each of 200 heat kernels.
_WIDEST_ISOTROPIC = 64
_LONGEST_BANDED = 2**22  # points, whose bands and factors take up to a gigabyte on the one rank that has them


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
    """A transform or a factorisation where one solves the system, or nearly, and is cheap; otherwise multigrid.

    It chooses again when the operator changes. Any multigrid option selects multigrid.
    """

    def choose(self, surrogate: Surrogate, settings: Settings) -> type[Method]:
        return default_method(surrogate, settings)


def default_method(surrogate: Surrogate, settings: Settings) -> type[Method]:
    """The choice does not depend on the ranks."""
    if settings.wants_multigrid:
        return Cycle
    transport, grid = surrogate.transport, surrogate.stiffness.grid
    transform, (low, high) = _transform(surrogate), surrogate.shift_range
    if transform is Fourier and high <= _FAINT_SHIFT * surrogate.diagonal:
        return Fourier
    if transport and transport.local and grid.ndim == 1 and grid.size <= _LONGEST_BANDED:
        return BandedFactorisation
    # The eigenvectors of a single axis cost as much as ten factorisations.
    if transform and low == high and (transform is Fourier or grid.ndim > 1):
        return transform
    thin = surrogate.stiffness.couples_axes and max(grid.shape[-1], grid.size // grid.shape[-1]) > _WIDEST_ISOTROPIC
    if transport and grid.size <= _MOST_DENSE and not thin:
        return DenseFactorisation
    return transform or Cycle


def _transform(surrogate: Surrogate) -> type[Method] | None:
    """One that solves the system, if the shift is constant, and is cheap to set up."""
    (low, high), stiffness = surrogate.shift_range, surrogate.stiffness
    if not surrogate.plain or (high > low and high - low > _SPREAD * (low + surrogate.lowest)):
        return None
    if surrogate.symbol:
        return Fourier
    # Set-up grows as the cube of an axis, so it pays only if there are many lines along that axis.
    longest = max(stiffness.grid.shape)
    short = longest <= _ALWAYS or longest <= min(_LONGEST_AXIS, 4 * stiffness.grid.size // longest)
    return FastDiagonalization if short and surrogate.symmetric and not stiffness.couples_axes else None
