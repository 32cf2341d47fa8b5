"""One solve in progress."""

from __future__ import annotations

from contextlib import ExitStack
from time import perf_counter
from typing import Any

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..config.settings import Settings
from ..control.in_time import Course, InTime
from ..control.integrator import Integrator
from ..control.integrators import first_integrator, resumed
from ..control.marching import Marching
from ..control.steady import Steady
from ..control.timing import Timing
from ..equation.determined import check_determined
from ..equation.equation import Equation
from ..equation.maximum_principle import guaranteed_range
from ..equation.states import sizes
from ..errors import ConvergenceError, InputError
from ..implicit.rounding import check_rounding
from ..implicit.solvers import Solvers
from ..numerics.grid import Array
from ..parallel.events import bytes_sent
from ..parallel.partition import Partition
from ..plugin.configure import describe
from ..plugin.machine import check_build, check_memory, one_thread
from ..problems.labels import labelled
from ..problems.problem import Problem
from ..stepping.stepper import State
from .result import Result, norms
from .series import Series

_UNDERSHOOT = 1e-3
_NO_SOLVER: dict[str, Any] = {"method": "none was needed", "omega": [], "omega_source": "", "rounding_floor": None}


class Run:
    """What observers see of a solve. All methods are collective.

    Attributes:
        problem: The problem, with the settings applied.
        grid: Its grid.
        comm: The ranks, as mpi4py's communicator.
        u: The present state, as a PETSc Vec.
        iterations: The count of each linear solve so far.
    """

    def __init__(self, problem: Problem, settings: Settings, comm: MPI.Comm, cleanup: ExitStack) -> None:
        """Checks the input. PETSc's objects live until `cleanup` closes."""
        self._began = perf_counter()
        self.problem, self.settings, self.comm, self.grid = problem, settings, comm, problem.grid
        self.timing = None if problem.end is None else Timing.of(problem, settings)
        check_build()
        cleanup.enter_context(one_thread())
        with labelled(problem.name):
            check_memory(self.grid, comm, _least_bytes(problem, self.timing))
        self.partition = _partition(comm, self.grid.shape, settings)
        self.equation = equation = Equation(problem, self.partition)
        self.u = equation.vector()
        cleanup.callback(self.u.destroy)
        equation.write(self.u)[...] = equation.initial()
        self.iterations: list[int] = []
        self.integrator = self._first_integrator(cleanup)
        cleanup.callback(lambda: self.integrator.destroy())
        self._check_fields()
        if isinstance(self.integrator, Marching):  # a problem that is projected is linear
            equation.reaction.keep_within(guaranteed_range(equation, self.integrator.course.history, self.end))
        self.series = Series(equation)
        self._sent = bytes_sent()
        self._checked = 0.0  # the time of the latest check on rounding

    def _first_integrator(self, cleanup: ExitStack) -> Integrator:
        equation, settings, timing = self.equation, self.settings, self.timing
        if timing is None:
            return Steady(equation, self.u, settings, self.iterations)
        if timing.method:
            settings = settings.updated(petsc={"ts_type": timing.method})
        solvers = Solvers(equation, settings, self.iterations)
        cleanup.callback(solvers.destroy)
        return first_integrator(Course(solvers, self.u, timing))

    def _check_fields(self) -> None:
        """At the first and the last time, so that most bad fields are found before any step."""
        first = min(self.timing.interval or 1e-3 * self.end, self.end) if self.timing else 0.0
        for fields in self.equation.fields:
            for time in (self.end, first):
                for key in ("source", "capacity") if self.timing else ("source",):
                    fields.at(key, time)
                fields.supply(time)
            if "exact" in fields:
                fields.at("exact", self.end)
            if (
                self.timing
                and not self.equation.reaction
                and not sizes(fields.at("capacity", first)[None], self.comm)[0]
                and fields.transport(first).singular
            ):
                raise InputError(
                    f"{fields.problem.name}: no edge absorbs and the capacity is 0, so nothing fixes the level of u"
                )
        self.equation.reaction.check(first, self.values)
        for time in (first, self.end) if self.timing else ():
            check_determined(self.equation, self.values, time)
        peaks = self.stepper.course.schedule.peaks if self.stepper else []
        times = [0.43 * self.end, *peaks[:: 1 + len(peaks) // 2]]
        self.unresolved = [key for fields in self.equation.fields for key in fields.unresolved(times)]

    @property
    def snes(self) -> PETSc.SNES:
        """The nonlinear solver."""
        return self.integrator.solver.snes

    @property
    def ksp(self) -> PETSc.KSP:
        """The linear solver."""
        return self.integrator.solver.ksp

    @property
    def stepper(self) -> InTime | None:
        """What advances u in time. Its `ts` is a TS with the present time, step and solution. None if steady."""
        return self.integrator if isinstance(self.integrator, InTime) else None

    @property
    def values(self) -> Array:
        """This rank's part of u, indexed [species, z, y, x]: a view that the next step overwrites."""
        return self.equation.read(self.u)

    def shown(self) -> Array:
        """The same as `values`, with the exterior data at the points outside the domain."""
        if not any("exterior" in fields for fields in self.equation.fields):
            return self.values
        return np.array([fields.completed(own, self.time) for fields, own in zip(self.equation.fields, self.values)])

    @property
    def step(self) -> int:
        """How many steps have been recorded."""
        return self.integrator.step

    @property
    def time(self) -> float:
        """The time of u."""
        return self.integrator.time

    @property
    def end(self) -> float:
        """The final time."""
        return self.integrator.end

    @property
    def finished(self) -> bool:
        """Whether this is the last state."""
        return self.integrator.finished

    @property
    def seconds(self) -> float:
        """Since the run began, by the clock on the wall."""
        return perf_counter() - self._began

    @property
    def bytes_sent(self) -> int:
        """The bytes of transposes and halos so far, from the rank that sent the most."""
        return self.comm.allreduce(bytes_sent() - self._sent, MPI.MAX)

    def undershoot(self) -> float | None:
        """How far a scheme with skew or drift has taken u below 0, relative to its peak, though no data is negative."""
        equation, columns, worst = self.equation, self.series.columns(), 0.0
        checked = np.isin(columns["t"], [self.time, *self.problem.times])
        for name, fields in zip(equation.names, equation.fields):
            low, high = (columns[f"{name}." * (len(equation.names) > 1) + key][checked] for key in ("min", "max"))
            if fields.stiffness.one_sided and not fields.stiffness.scheme.monotone:
                worst = max(worst, np.max(-low[high > 0] / high[high > 0], initial=0))
        return float(worst) if worst > _UNDERSHOOT and not self._has_negative_data() else None

    def _has_negative_data(self) -> bool:
        equation, times = self.equation, np.linspace(0, self.end, 9)[1:]
        least = min([equation.initial().min(initial=0), *(release.mass for release in self.problem.all_releases)])
        for t in times:
            least = min(least, (equation.supply(t) + equation.reaction(t, np.zeros(equation.shape))).min(initial=0))
        return self.comm.allreduce(bool(least < 0), MPI.LOR)

    def resume(self, state: State) -> None:
        """Go to a state that its integrator gave."""
        assert self.stepper
        self.integrator = resumed(self.stepper, state)

    def prepare(self) -> None:
        """Before the first step."""
        with self.equation.agreed.deferring():
            self.integrator = self.integrator.prepared()

    def advance(self) -> bool:
        """Take one step, or solve the steady problem. True if the run went back to t = 0 instead."""
        try:
            with self.equation.agreed.deferring():
                if self.integrator.accurate:
                    self.integrator.advance()
                    self._watch_rounding()
                if self.integrator.accurate:
                    return False
                self.integrator = self.integrator.rewound()
                self._checked = 0.0
                return True
        except ConvergenceError as error:
            raise ConvergenceError(f"{self.problem.name}: {error}") from None

    def _watch_rounding(self) -> None:
        """Its effect grows at most in proportion to the time, so a check is due only when that has doubled."""
        if self.time > 0 and (self.time > 2 * self._checked or self.finished) and not self.equation.agreed.failed:
            check_rounding(self.equation, self.values, self.time)
            self._checked = self.time

    def result(self) -> Result:
        """A copy of the present state."""
        errors = [
            norms(own - fields.at("exact", self.time), self.grid, self.comm)
            for own, fields in zip(self.values, self.equation.fields)
            if "exact" in fields
        ]
        error_max, error_l2 = map(max, zip(*errors)) if errors else (None, None)
        stepping = self.integrator.figures()
        return Result(
            problem=self.problem,
            grid=self.grid,
            time=stepping.get("time"),
            steps=self.step,
            time_error=stepping.get("time_error"),
            iterations=list(self.iterations),
            error_max=error_max,
            error_l2=error_l2,
            solver=describe(self.ksp) if self.iterations else dict(_NO_SOLVER),
            stepping=stepping,
            unresolved=self.unresolved,
            undershoot=self.undershoot(),
            seconds=self.seconds,
            partition=self.partition,
            series=self.series.columns(),
            blocks={name: own.copy().T for name, own in zip(self.equation.names, self.shown())},
        )


def _partition(comm: MPI.Comm, shape: tuple[int, ...], settings: Settings) -> Partition:
    if settings.ranks:
        return Partition.even(comm, shape, settings.ranks)
    return Partition.slabs(comm, shape) if settings.levels == "galerkin" else Partition.best(comm, shape)


def _least_bytes(problem: Problem, timing: Timing | None) -> int:
    """For each point, as measured: the vectors of TS and of Newton's method come on top of a solve's."""
    stepping = 0 if timing is None else 120 if timing.tolerance is None or problem.order < 1 else 200
    return len(problem.names) * (80 + stepping + (0 if problem.order == 1 else 300))
