"""A problem's fields on this rank's points."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..errors import InputError
from ..numerics.grid import AXIS_NAMES, Array
from ..parallel.agree import together
from ..parallel.slabs import Slabs
from ..problems.fields import Sampler
from ..problems.problem import Problem

_UNSEEN = 0.3  # a field whose integral changes by this share between two sets of points is not resolved


class Agreement:
    """Evaluates what may raise on one rank alone. Its methods are collective."""

    def __init__(self, comm: MPI.Comm) -> None:
        self._comm = comm
        self._deferred: list[Exception] | None = None

    @property
    def failed(self) -> bool:
        return bool(self._deferred)

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """In the block, a field that raises gives NaN, and its exception is raised afterwards.

        So the solver stops in good order. An exception that passes through PETSc can be lost.
        """
        failures: list[Exception] = []
        self._deferred = failures
        try:
            yield
        finally:
            self._deferred = None
            if failures:
                raise failures[0] from None

    def __call__(self, evaluate: Callable[[], Array]) -> Array:
        try:
            if not self._deferred:
                with together(self._comm):
                    return evaluate()
        except Exception as error:
            if self._deferred is None:
                raise
            self._deferred.append(error)
        return np.array(np.nan)


class Fields:
    """Those of one species. All methods are collective.

    Arrays broadcast against this rank's block, and must not be modified.
    """

    def __init__(self, problem: Problem, slabs: Slabs, species: Sequence[str], agreed: Agreement) -> None:
        self.problem, self.comm, self._slabs, self._agreed = problem, slabs.comm, slabs, agreed
        self.outside: NDArray[np.bool_] | None = None
        self.needs_capacity = ""  # a stepper that fails where the capacity is 0
        self._latest: dict[str, tuple[float, Array]] = {}
        if problem.inside is not None:
            with together(self.comm):
                self.outside = np.broadcast_to(self._sampler("inside").finite() == 0, slabs.local_shape)
            if self.comm.allreduce(bool(self.outside.all()), MPI.LAND):
                raise InputError(f"{problem.name}: inside: the domain is empty: it holds no point of the grid")
        time = () if problem.end is None else ("t",)
        unknowns = {"capacity": ("t",), "source": time, "exact": time, "reaction": (*species, *time)}
        with together(self.comm):
            self.samplers = {
                key: self._sampler(key, *names) for key, names in unknowns.items() if getattr(problem, key) is not None
            }

    def _sampler(self, key: str, *unknowns: str) -> Sampler:
        problem = self.problem
        label, grid = f"{problem.name}: {key}", problem.stiffness.grid
        orders = {f"order_{axis}": order for axis, order in zip(AXIS_NAMES, problem.stiffness.orders)}
        return Sampler(label, getattr(problem, key), grid, self._slabs.box, orders, unknowns, self.outside)

    def __contains__(self, key: str) -> bool:
        return key in self.samplers

    def moment(self, key: str, t: float) -> float:
        """Equal at two times if the field is sure to be."""
        return t if self.samplers[key].timed else 0.0

    def at(self, key: str, t: float) -> Array:
        """The capacity, the source or the exact solution, evaluated only if it may have changed."""
        moment = self.moment(key, t)
        if key not in self._latest or self._latest[key][0] != moment:
            self._latest[key] = moment, self._agreed(lambda: self._checked(key, t))
        return self._latest[key][1]

    def _checked(self, key: str, t: float) -> Array:
        sampler = self.samplers[key]
        values = sampler.finite(t)
        if key == "capacity":
            sampler.require(values >= 0, "it must not be negative", values, t)
        if key == "capacity" and self.needs_capacity:
            rule = f"the stepper {self.needs_capacity} needs a positive capacity; leave the method out"
            sampler.require(values > 0, rule, values, t)
        return values

    def initial(self) -> Array:
        """It is not kept, since it may be as large as u."""
        with together(self.comm):
            return self._sampler("initial", "t").finite()

    def unresolved(self, times: Sequence[float]) -> list[str]:
        """The fields that the grid cannot see: at one of these times, they are quite different between its points."""
        keys = ["source"] if self.problem.end is None else ["initial", "source", "capacity"]
        with together(self.comm):
            samplers = {key: self.samplers.get(key) or self._sampler(key, "t") for key in keys}
        return [
            key
            for key, sampler in samplers.items()
            if not sampler.gridded and sampler.variables & set(AXIS_NAMES)
            if self._differs_between_points(sampler, times if sampler.timed and key != "initial" else [0.0])
        ]

    def _differs_between_points(self, sampler: Sampler, times: Sequence[float]) -> bool:
        grid = self.problem.stiffness.grid
        points = grid.coordinates(self._slabs.box)
        totals = np.zeros((len(times), 3))
        with together(self.comm):
            for row, t in zip(totals, times):
                for column, shift in enumerate((0, -0.4, 0.4)):
                    values = sampler.elsewhere([x + shift * h for x, h in zip(points, grid.spacing)], t)
                    counted = np.isfinite(values) if self.outside is None else np.isfinite(values) & ~self.outside
                    whole = np.broadcast_to(np.abs(values), self._slabs.local_shape)
                    row[column] = whole.sum(where=counted)
        on, *beside = self.comm.allreduce(totals).sum(axis=0)
        between = sum(beside) / 2
        return abs(on - between) > _UNSEEN * max(on, between) or not (on or sampler.timed)
