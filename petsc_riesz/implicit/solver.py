"""Setting up a SNES and its KSP for an equation."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from petsc4py import PETSc

from ..config import database
from ..config.settings import Settings
from ..equation.equation import Equation
from ..errors import InputError
from ..numerics.grid import Array
from ..plugin.configure import apply_settings
from .failures import unwrapped
from .guess import Guess
from .jacobian import split
from .newton import Habits, Newton
from .system import System

# Our Newton method obeys these. Any other -snes_* option selects PETSc's own.
_OBEYED = ("snes_max_it", "snes_monitor", "snes_view", "snes_converged_reason", "snes_error_if_not_converged")
_MOST_ITERATIONS = 100
_LINEAR_RTOL = 1e-4  # under PETSc's Newton method, whose next iteration corrects what a linear solve leaves


class Solver:
    """A system, with Newton's method on it in the given SNES. All methods are collective."""

    def __init__(
        self, equation: Equation, snes: PETSc.SNES, settings: Settings, guess: Guess | None, reacting: bool = True
    ) -> None:
        """Without a `guess`, the problem is steady."""
        for name in settings.petsc.keys() & {"snes_mf", "snes_mf_operator", "snes_fd", "snes_fd_color"}:
            raise InputError(f"option -{name}: the Jacobian is known, and matrix-free already; leave it out")
        self.snes, self.ksp, self._settings = snes, snes.getKSP(), settings
        self.system = system = System(equation, reacting)
        self.ksp.setOperators(system.jacobian, system.definite)
        if guess and not equation.operators(0.0)[0].transport.traits.balanced:
            self.ksp.setType("fgmres")  # a stage often needs a single cycle, and BiCGStab takes two at a time
            self.ksp.setGMRESRestart(_MOST_ITERATIONS)
            self.ksp.setTolerances(max_it=3 * _MOST_ITERATIONS)  # a shorter step is then the better way
        try:
            with unwrapped():
                if len(equation.names) > 1:
                    split(self.ksp.getPC(), equation, system.definite, not system.linear, settings)
                apply_settings(self.ksp, settings)
        except ImportError as error:
            raise InputError(f"an option names a Python class that cannot be loaded: {error}") from None
        habits = Habits(
            zero_guess=settings.zero_guess or guess is None,
            direct=guess is not None and not settings.petsc_options("ksp_"),
            patience=3 if guess else 8,
        )
        self.newton = Newton(system, self.ksp, habits, guess)
        self.newton.stable_only = guess is not None
        self.ours = all(name.startswith(_OBEYED) for name in settings.petsc_options("snes_"))
        if self.ours:
            snes.setType(PETSc.SNES.Type.PYTHON)
            snes.setPythonContext(self.newton)
        else:
            snes.setType(PETSc.SNES.Type.NEWTONLS)
            snes.setTolerances(atol=1e-100)  # PETSc's 1e-50 would freeze a small u that should grow
            self.ksp.setPostSolve(partial(_count, self.newton.iterations))
            if not (system.linear or "ksp_rtol" in settings.petsc):
                self.ksp.setTolerances(rtol=_LINEAR_RTOL)

    def pose(self, settings: Settings) -> None:
        """Give a SNES that belongs to no TS the system that `solve` states."""
        system, read = self.system, self.system.equation.read

        def residual(snes: PETSc.SNES, u: PETSc.Vec, out: PETSc.Vec) -> None:
            t, weight, anchor, excess = self._posed
            system.residual(t, u, weight * (read(u) - anchor) + excess, out)

        def linearize(snes: PETSc.SNES, u: PETSc.Vec, *_: PETSc.Mat) -> None:
            system.linearize(self._posed[0], u, self._posed[1])

        self.snes.setFunction(residual, work := system.equation.vector())
        work.destroy()
        self.snes.setJacobian(linearize, system.jacobian, system.definite)
        self.read_options(self.snes, settings.petsc)

    def solve(self, t: float, weight: Array, anchor: Array | float, u: PETSc.Vec, excess: Array | float = 0.0) -> bool:
        """With the inertia weight (u - anchor), and the source less an `excess`."""
        self._posed = t, weight, anchor, excess
        self.snes.solve(None, u)
        return self.snes.is_converged

    def read_options(self, owner: PETSc.TS | PETSc.SNES, options: Mapping[str, str]) -> None:
        with database.showing(owner.getOptionsPrefix(), options):
            owner.setFromOptions()

    def rehearse(self) -> None:
        """Make a preconditioner read the options that it reads only at its set-up."""
        if self._settings.petsc_options("pc_", "mg_", "fieldsplit_"):
            self.ksp.setUp()

    def destroy(self) -> None:
        self.newton.release()
        for owned in (self.ksp, self.snes, self.system):
            owned.destroy()


def _count(iterations: list[int], ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
    iterations.append(ksp.getIterationNumber())
