"""Setting up a SNES and its KSP for an equation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from petsc4py import PETSc

from ..config import database
from ..config.settings import Settings
from ..equation.equation import Equation
from ..errors import InputError
from ..numerics.grid import Array
from ..plugin.configure import apply_settings
from .failures import reason, unwrapped
from .guess import Guess
from .jacobian import split
from .newton import Goal, Newton, Stage, Strategy
from .system import System

_RESTART = 100  # of FGMRES, whose vectors are made only as a solve needs them
_MOST_ITERATIONS = 3 * _RESTART  # beyond these a shorter step, or another way to the root, is the better remedy
# Iterations without progress. A run in time can take a shorter step, which is cheaper than persisting.
_PATIENCE_IN_TIME, _PATIENCE = 3, 8
_LEAST_RESIDUAL = 1e-100  # PETSc's 1e-50 would freeze a small u that should grow
_LINEAR_RTOL = 1e-4  # under PETSc's Newton method, whose next iteration corrects what a linear solve leaves


class Use(NamedTuple):
    """What a solver is for."""

    in_time: bool
    reacting: bool = True  # or else the reaction is left to an explicit step
    local: bool = False  # whether it is for a root near the start, which may be unstable


class Solver:
    """A system, with Newton's method on it in a SNES. All methods are collective."""

    def __init__(
        self,
        equation: Equation,
        settings: Settings,
        use: Use,
        iterations: list[int],
        snes: PETSc.SNES,
        serve: Callable[[PETSc.Vec], int],
    ) -> None:
        """Unless options call for PETSc's own method, the SNES has `serve` solve for u and say why it stopped."""
        for name in settings.petsc.keys() & {"snes_mf", "snes_mf_operator", "snes_fd", "snes_fd_color"}:
            raise InputError(f"option -{name}: the Jacobian is known, and matrix-free already; leave it out")
        self.snes, self.ksp, self._settings, requests = snes, snes.getKSP(), settings, settings.requests
        self.system = system = System(equation, use.reacting)
        self.ksp.setOperators(system.jacobian, system.definite)
        # CG fails on an indefinite Jacobian. A stage often needs a single cycle, and BiCGStab takes two at a time.
        if use.local or (use.in_time and not equation.operators(0.0)[0].transport.traits.balanced):
            self.ksp.setType("fgmres")
            self.ksp.setGMRESRestart(_RESTART)
            self.ksp.setTolerances(max_it=_MOST_ITERATIONS)
        try:
            with unwrapped():
                if len(equation.names) > 1:
                    split(self.ksp.getPC(), equation, system.definite, not system.linear, settings)
                apply_settings(self.ksp, settings)
        except ImportError as error:
            raise InputError(f"an option names a Python class that cannot be loaded: {error}") from None
        strategy = Strategy(
            from_zero=settings.zero_guess or not use.in_time,
            direct=use.in_time and not requests.ksp,
            patience=_PATIENCE_IN_TIME if use.in_time else _PATIENCE,
            local=use.local,
        )
        self.newton = Newton(system, self.ksp, strategy, iterations)
        if requests.line_search:
            snes.setType(PETSc.SNES.Type.NEWTONLS)
            snes.setTolerances(atol=_LEAST_RESIDUAL)
            self.ksp.setPostSolve(partial(_count, iterations))
            if not (system.linear or requests.ksp_rtol):
                self.ksp.setTolerances(rtol=_LINEAR_RTOL)
        else:
            snes.setType(PETSc.SNES.Type.PYTHON)
            snes.setPythonContext(_Served(serve))

    def rehearse(self) -> None:
        """Make a preconditioner read the options that it reads only at its set-up."""
        if self._settings.petsc_options("pc_", "mg_", "fieldsplit_"):
            self.ksp.setUp()

    def destroy(self) -> None:
        for owned in (self.newton, self.ksp, self.snes, self.system):
            owned.destroy()


class StageSolver(Solver):
    """One whose SNES belongs to no TS."""

    def __init__(
        self, equation: Equation, settings: Settings, use: Use, iterations: list[int], prefix: str = ""
    ) -> None:
        snes = PETSc.SNES().create(equation.comm)
        snes.setOptionsPrefix(prefix or None)
        super().__init__(equation, settings, use, iterations, snes, self._serve)
        self._posed: tuple[Stage, Goal, Guess | None]  # PETSc's callbacks take no arguments of ours
        snes.setFunction(self._residual, work := equation.vector())
        work.destroy()
        snes.setJacobian(self._linearize, self.system.jacobian, self.system.definite)
        if settings.petsc:
            with database.showing(prefix, settings.petsc):
                snes.setFromOptions()

    def solve(self, stage: Stage, u: PETSc.Vec, goal: Goal, guess: Guess | None = None) -> str | None:
        """From u, or from the `guess`. It gives the cause if it fails."""
        if self._settings.requests.snes:
            self._posed = stage, goal, guess
            self.snes.solve(None, u)
        else:
            self.snes.setConvergedReason(self.newton.solve(stage, u, goal, guess))
        return None if self.snes.is_converged else reason(self.snes)

    def is_direct(self, t: float, weight: Array) -> bool:
        """Whether `newton.linear` now solves with K + diag(weight) directly, and no option needs more than that."""
        requests = self._settings.requests
        if not self.system.linear or requests.ksp or requests.snes:
            return False
        self.system.linearize(t, self.system.zero, weight)
        return self.newton.linear.is_direct()

    def _serve(self, u: PETSc.Vec) -> int:
        _, goal, guess = self._posed
        return self.newton.serve(self.snes, u, goal, guess)

    def _residual(self, snes: PETSc.SNES, u: PETSc.Vec, out: PETSc.Vec) -> None:
        self.newton.residual(self._posed[0], u, out)

    def _linearize(self, snes: PETSc.SNES, u: PETSc.Vec, *_: PETSc.Mat) -> None:
        stage = self._posed[0]
        self.system.linearize(stage.time, u, stage.weight)


class _Served(NamedTuple):
    """The context of a Python SNES."""

    serve: Callable[[PETSc.Vec], int]

    def solve(self, snes: PETSc.SNES, offset: PETSc.Vec | None, u: PETSc.Vec) -> None:
        snes.setConvergedReason(self.serve(u))  # the SNES subtracts the offset from its function itself


def _count(iterations: list[int], ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
    iterations.append(ksp.getIterationNumber())
