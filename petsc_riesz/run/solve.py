"""`solve`, and the observers that it calls along the way."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from mpi4py import MPI
from petsc4py import PETSc

from ..config.settings import Settings
from ..control.timing import settled
from ..errors import ConvergenceError
from ..implicit.failures import unwrapped
from ..numerics.grid import Grid
from ..plugin.machine import mpi_comm
from ..problems.problem import Problem
from .paths import check_distinct, inputs
from .result import Result
from .run import Run


class Observer:
    """Follows a run. Override what you need; every rank makes each call."""

    def prepare(self, problem: Problem, settings: Settings, comm: MPI.Comm) -> Settings:
        """Before the run is built. Returns the settings that it is to have."""
        return settings

    def paths(self) -> list[Path]:
        """The files that it writes, which must differ from all others of the run."""
        return []

    def start(self, run: Run, cleanup: ExitStack) -> None:
        """Before any solve. `cleanup` closes when the run ends, however it ends."""

    def record(self, run: Run) -> None:
        """At the first state and after each recorded step; for a steady problem, at its solution."""

    def watch(self, run: Run) -> None:
        """After every step, recorded or not."""

    def rewind(self, run: Run) -> None:
        """The run has gone back to `run.time`: forget what was recorded from then on.

        An observer with `record` and without this never sees a step that is taken back. For its sake
        the run is first tried without it, which takes twice as long.
        """

    def finish(self, run: Run, result: Result) -> None:
        """After a run that worked."""

    def fail(self, run: Run, error: ConvergenceError) -> None:
        """After a solve that failed."""


def solve(
    problem: Problem,
    grid: Grid | int | Sequence[int] | None = None,
    *,
    settings: Settings | None = None,
    comm: PETSc.Comm | MPI.Comm | None = None,
    observers: Sequence[Observer] = (),
) -> Result:
    """Collective. Solve on `grid`, which is a Grid or a shape; by default on the problem's own.

    PETSc's options override the `settings`, and both override the problem. Raises InputError or
    ConvergenceError, or what one of the problem's functions raised, on all ranks together.
    """
    if isinstance(grid, Grid):
        problem = replace(problem, shape=grid.shape, bounds=grid.bounds)
        if not grid.absorbing:
            problem = replace(problem, edges=grid.edges)
    elif grid is not None:
        problem = replace(problem, shape=grid)
    return integrate(problem, (settings or Settings()).with_options(), mpi_comm(comm), observers)


def integrate(problem: Problem, settings: Settings, comm: MPI.Comm, observers: Sequence[Observer] = ()) -> Result:
    """Collective. As `solve`, but deaf to the options."""
    check_distinct([path for observer in observers for path in observer.paths()], inputs(problem, settings), comm)
    for observer in observers:
        settings = observer.prepare(problem, settings, comm)
    with ExitStack() as cleanup, unwrapped():
        run = Run(settled(problem, settings), settings, comm, cleanup)
        for observer in observers:
            observer.start(run, cleanup)
        try:
            run.prepare()
            willing = [observer for observer in observers if not _needs_certainty(observer)]
            if run.integrator.may_rewind and len(willing) < len(observers):
                _rehearse(run, willing)
            _march(run, observers)
        except ConvergenceError as error:
            for observer in observers:
                observer.fail(run, error)
            raise
        run.integrator.view()
        result = run.result()
        for observer in observers:
            observer.finish(run, result)
        return result


def _needs_certainty(observer: Observer) -> bool:
    return type(observer).record is not Observer.record and type(observer).rewind is Observer.rewind


def _rehearse(run: Run, observers: Sequence[Observer]) -> None:
    """Find steps that meet the tolerance, and go back to where they begin."""
    origin = deepcopy(run.integrator.state())

    class Origin(Observer):
        def rewind(self, run: Run) -> None:
            origin.update(deepcopy(run.integrator.state()))

    with suppress(ConvergenceError):  # which comes again, after the steps that lead to it
        _march(run, [*observers, Origin()])
    run.integrator.repeat(origin)
    for observer in observers:
        observer.rewind(run)


def _march(run: Run, observers: Sequence[Observer]) -> None:
    while True:
        run.integrator.monitor()
        if run.integrator.recorded:
            run.series.add(run.time, run.values)
        for observer in observers:
            if run.integrator.recorded:
                observer.record(run)
            observer.watch(run)
        if run.finished and run.integrator.accurate:
            return
        if run.advance():
            for observer in observers:
                observer.rewind(run)
