"""One solve in progress."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from time import perf_counter

from mpi4py import MPI
from petsc4py import PETSc

from ..errors import ConvergenceError, InputError
from ..numerics.grid import Array
from ..parallel.slabs import Slabs
from ..plugin import options
from ..plugin.configure import configure, describe
from ..plugin.layout import slab_vector
from ..plugin.machine import check_build, check_memory
from ..problems.labels import labelled
from ..problems.problem import Problem
from . import newton
from .equation import Equation
from .failures import reason, unwrapped
from .fields import Fields
from .linear import LinearSolve
from .result import Result, norms
from .stepper import Stepper


class Run:
    """What observers see: the Vec `u`, the `snes`, the `ksp` and, unless it is steady, `stepper.ts`.

    All methods are collective.
    """

    def __init__(self, problem: Problem, comm: MPI.Comm, cleanup: ExitStack) -> None:
        """Checks the input. PETSc's objects live until `cleanup` closes."""
        self._began = perf_counter()
        self.problem, self.comm, self.grid = problem, comm, problem.stiffness.grid
        check_build()
        with labelled(problem.name):
            check_memory(self.grid, comm, _least_bytes(problem))
        self.slabs = Slabs.even(comm, self.grid.shape)
        self.fields = Fields(problem, self.slabs)
        self.u = slab_vector(self.slabs)
        cleanup.callback(self.u.destroy)
        self.fields.take_initial(self.u.array_w.reshape(self.slabs.local_shape))
        self.iterations: list[int] = []
        self._solved = False
        self.stepper: Stepper | None = None
        equation = Equation(problem, self.slabs, self.fields)
        cleanup.callback(equation.destroy)
        self._create_solver(equation, cleanup)
        self._check_fields()

    def _create_solver(self, equation: Equation, cleanup: ExitStack) -> None:
        steady, paper = self.problem.end is None, options.read().get("paper", False)
        newton.refuse_differences()
        if steady:
            self.snes, residual = PETSc.SNES().create(self.comm), self.u.duplicate()
            cleanup.callback(residual.destroy)
            self.snes.setFunction(lambda snes, u, out: equation.residual(u, out), residual)
            self.snes.setJacobian(
                lambda snes, u, *_: equation.linearize(u), equation.jacobian, equation.definite
            )
        else:
            ts = PETSc.TS().create(self.comm)
            cleanup.callback(ts.destroy)
            self.stepper, self.snes = Stepper(self.problem, equation, ts, self.u), ts.getSNES()
        self.ksp = self.snes.getKSP()
        cleanup.callback(self.snes.destroy)
        cleanup.callback(self.ksp.destroy)
        if not equation.linear:
            newton.prepare_newton(self.snes, equation, self.u)
        elif newton.inexact():
            self.snes.setType(PETSc.SNES.Type.NEWTONLS)
        else:
            self.snes.setType(PETSc.SNES.Type.PYTHON)
            self.snes.setPythonContext(LinearSolve(equation, extrapolate=not (steady or paper)))
        self.ksp.setOperators(equation.jacobian, equation.definite)
        self.ksp.setPostSolve(partial(_after_solve, self.iterations, not (steady or equation.linear)))
        if not (equation.linear or paper):
            self.ksp.setTolerances(rtol=newton.LINEAR_RTOL)
        try:
            with unwrapped():
                configure(self.ksp)
        except ImportError as error:
            raise InputError(f"an option names a Python class that cannot be loaded: {error}") from None
        if self.stepper:
            self.stepper.read_options()
        else:
            self.snes.setFromOptions()

    def _check_fields(self) -> None:
        """At the first and the last time, so that most bad fields are found before any step."""
        first, last = (min(self.stepper.size, self.end), self.end) if self.stepper else (0.0, 0.0)
        for time in (last, first):
            self.fields.at("source", time)
            if self.stepper:
                self.fields.at("capacity", time)
        if "exact" in self.fields:
            self.fields.at("exact", last)
        if "reaction" in self.fields:
            self.fields.check_reaction(first, self.slab)

    @property
    def slab(self) -> Array:
        """This rank's part of u, indexed [z, y, x]: a view that the next step overwrites."""
        return self.u.array_r.reshape(self.slabs.local_shape)

    @property
    def step(self) -> int:
        return self.stepper.ts.getStepNumber() if self.stepper else 0

    @property
    def time(self) -> float:
        return self.stepper.ts.getTime() if self.stepper else 0.0

    @property
    def end(self) -> float:
        return self.stepper.end if self.stepper else 0.0

    @property
    def finished(self) -> bool:
        return self.stepper.finished if self.stepper else self._solved

    @property
    def seconds(self) -> float:
        return perf_counter() - self._began

    def advance(self) -> None:
        """Take one step, or solve the steady problem. Raises ConvergenceError."""
        with self.fields.deferring_errors():
            self._advance()
        self._solved = True

    def _advance(self) -> None:
        if self.stepper is None:
            self.snes.solve(None, self.u)
            if not self.snes.is_converged:
                hint = "; Newton's method starts from initial, so try another" * ("reaction" in self.fields)
                raise ConvergenceError(f"{self.problem.name}: the solve failed: {reason(self.snes)}{hint}")
        elif not self.stepper.advance():
            size = self.u.norm(PETSc.NormType.INFINITY)
            what = "the solution blows up" if self.stepper.explodes else "the step failed"
            raise ConvergenceError(
                f"{self.problem.name}: {what} at t = {self.time:.6g}, "
                f"where max |u| = {size:.3g}: {reason(self.snes)}"
            )

    def result(self) -> Result:
        """A copy of the present state."""
        error_max = error_l2 = None
        if "exact" in self.fields:
            error_max, error_l2 = norms(self.slab - self.fields.at("exact", self.time), self.grid, self.comm)
        return Result(
            problem=self.problem,
            grid=self.grid,
            time=self.time if self.stepper else None,
            steps=self.step,
            iterations=list(self.iterations),
            error_max=error_max,
            error_l2=error_l2,
            solver=describe(self.ksp),
            seconds=self.seconds,
            slabs=self.slabs,
            local=self.slab.copy().T,
        )


def _least_bytes(problem: Problem) -> int:
    """For each point, as measured: the vectors of TS and of Newton's method come on top of a solve's."""
    stepping = 0 if problem.end is None else 40 if problem.steps < 4 else 80
    return 80 + stepping + (0 if problem.reaction is None else 64)


def _after_solve(iterations: list[int], reacting: bool, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
    iterations.append(ksp.getIterationNumber())
    if reacting:
        newton.refuse_negative_curvature(ksp, b, x)
