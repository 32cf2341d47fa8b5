"""`solve`, and the observers that it calls along the way."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from mpi4py import MPI
from petsc4py import PETSc

from ..errors import ConvergenceError
from ..numerics.grid import Grid
from ..plugin.machine import mpi_comm
from ..problems.problem import Problem
from .failures import unwrapped
from .result import Result
from .run import Run
from .settings import with_options


class Observer:
    """Override what you need. Every rank makes each call."""

    def start(self, run: Run, cleanup: ExitStack) -> None:
        """Before any solve. `cleanup` closes when the run ends, however it ends."""

    def record(self, run: Run) -> None:
        """At the first state and after each step; for a steady problem, at its solution."""

    def finish(self, run: Run, result: Result) -> None:
        """After a run that worked."""

    def fail(self, run: Run, error: ConvergenceError) -> None:
        """After a solve that failed."""


def solve(
    problem: Problem,
    grid: Grid | int | Sequence[int] | None = None,
    *,
    comm: PETSc.Comm | MPI.Comm | None = None,
    observers: Sequence[Observer] = (),
) -> Result:
    """Collective. Solve on `grid`, which is a Grid or a shape; by default on the problem's own.

    PETSc's options database overrides the problem. Raises InputError or ConvergenceError, or what
    one of the problem's functions raised, on all ranks together.
    """
    if isinstance(grid, Grid):
        problem = replace(problem, shape=grid.shape, bounds=grid.bounds)
    elif grid is not None:
        problem = replace(problem, shape=grid)
    with ExitStack() as cleanup, unwrapped():
        run = Run(with_options(problem), mpi_comm(comm), cleanup)
        for observer in observers:
            observer.start(run, cleanup)
        try:
            _march(run, observers)
        except ConvergenceError as error:
            for observer in observers:
                observer.fail(run, error)
            raise
        result = run.result()
        for observer in observers:
            observer.finish(run, result)
        return result


def _march(run: Run, observers: Sequence[Observer]) -> None:
    if run.stepper is None:
        run.advance()
    while True:
        if run.stepper:
            run.stepper.ts.monitor(run.step, run.time, run.u)
        for observer in observers:
            observer.record(run)
        if run.finished:
            break
        run.advance()
    if run.stepper:
        run.stepper.ts.viewFromOptions("-ts_view")
