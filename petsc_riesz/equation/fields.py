"""The fields and the operator of one species, on this rank's points."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..errors import InputError
from ..numerics.grid import AXIS_NAMES, Array, per_axis
from ..numerics.stiffness import COEFFICIENTS, Stiffness
from ..parallel.agree import together
from ..parallel.partition import Partition
from ..problems.cell_means import CellSampler
from ..problems.fields import FINITE, Rules, Sampler
from ..problems.history import History
from ..problems.labels import labelled
from ..problems.problem import Problem
from ..transport.assembly import Transport
from ..transport.coefficients import Coefficient
from ..transport.domain import Domain
from .walls import Wall

_UNSEEN = 0.3  # a field whose integral changes by this share between two sets of points is not resolved
_AMOUNTS = ("source", "capacity", "initial", "reaction", "flux")
_CAPACITY: Rules = {**FINITE, "it must not be negative": lambda values: values >= 0}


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

    def __call__(self, evaluate: Callable[[], Any], fallback: Any = None, local: bool = True) -> Any:
        """Unless it is `local`, the function communicates, and raises on all ranks together."""
        try:
            if not self._deferred:
                if not local:
                    return evaluate()
                with together(self._comm):
                    return evaluate()
        except Exception as error:
            if self._deferred is None:
                raise
            self._deferred.append(error)
        return np.array(np.nan) if fallback is None else fallback


def constants(problem: Problem, stiffness: Stiffness) -> dict[str, float]:
    """The numbers that a field may name."""
    orders = {f"order_{axis}": order for axis, order in zip(AXIS_NAMES, stiffness.orders)}
    return orders | dict(problem.parameters)


def domain_of(problem: Problem, partition: Partition) -> Domain:
    """Collective."""
    grid, comm = problem.grid, partition.comm
    if problem.inside is None:
        return Domain(grid, partition)
    with together(comm):
        known = constants(problem, problem.stiffness)
        sampler = Sampler(f"{problem.name}: inside", problem.inside, grid, partition.box, known)
        outside = np.array(np.broadcast_to(sampler.finite() == 0, partition.local_shape), order="C")
    if comm.allreduce(bool(outside.all()), MPI.LAND):
        raise InputError(f"{problem.name}: inside: the domain is empty: it holds no point of the grid")
    fitted = any(own.stiffness.scheme.fitted for own in problem.components().values())
    return Domain.masked(grid, partition, outside, sampler.between_points() if fitted else None)


class Fields:
    """All methods are collective. Arrays broadcast against this rank's block, and must not be modified."""

    def __init__(self, problem: Problem, domain: Domain, species: Sequence[str], agreed: Agreement) -> None:
        self.problem, self.domain, self.comm, self._agreed = problem, domain, domain.partition.comm, agreed
        self.stiffness = problem.stiffness
        self._constants = constants(problem, self.stiffness)
        self.needs_capacity = ""  # a stepper that fails where the capacity is 0
        self._latest: dict[str, tuple[float, Any]] = {}
        self._exterior: Any = None
        time = () if problem.end is None else ("t",)
        unknowns = {"capacity": ("t",), "source": time, "exterior": time, "exact": time, "reaction": (*species, *time)}
        self._given = given = {key: (getattr(problem, key), names) for key, names in unknowns.items()}
        if isinstance(problem.exterior, int | float) and problem.exterior == 0:
            del given["exterior"]
        for key in COEFFICIENTS:
            for axis, field in enumerate(per_axis(key, getattr(problem, key), domain.grid.ndim)):
                if getattr(self.stiffness, key)[axis] is None:
                    given[f"{key} on axis {AXIS_NAMES[axis]}"] = field, time
        with together(self.comm):
            self.samplers = {
                key: self._sampler(key, field, *names) for key, (field, names) in given.items() if field is not None
            }
            self.fluxes = self._fluxes(*species, *time)
        self.is_robin = any(sampler.variables & set(species) for sampler in self.fluxes.values())
        self.coefficients = [key for key in self.samplers if key.startswith(COEFFICIENTS)]

    def _fluxes(self, *unknowns: str) -> dict[Wall, Sampler]:
        flux, walls = self.problem.flux, Wall.all(self.domain)
        if flux is None or (isinstance(flux, int | float) and flux == 0):
            return {}
        if not walls:
            raise InputError(
                f"{self.problem.name}: flux: it enters through reflecting ends, and there is none: "
                'name one in edges, as in [["reflecting", "open"]]'
            )
        return {wall: self._sampler("flux", flux, *unknowns, wall=wall) for wall in walls}

    def _sampler(
        self, key: str, field: Any, *unknowns: str, by_cells: bool = False, wall: Wall | None = None
    ) -> Sampler:
        """Under a fitted scheme, the `_AMOUNTS` and any field that is wanted `by_cells` give means where they jump."""
        domain, label = self.domain, f"{self.problem.name}: {key}"
        box, outside, cells = domain.partition.box, domain.outside, None
        if wall is not None:
            box, outside, cells = wall.box, None if outside is None else outside[wall.layer], wall.faces
        arguments = label, field, domain.grid, box, self._constants, unknowns, outside, cells
        if not (self.stiffness.scheme.fitted and (by_cells or key in _AMOUNTS)):
            return Sampler(*arguments)
        # The amount in a cell is that of capacity times u.
        density = self.samplers["capacity"].in_space() if key == "initial" else None
        return CellSampler(*arguments, inside=domain.inside, density=density)

    def __contains__(self, key: str) -> bool:
        return key in self.samplers

    @property
    def reacts(self) -> bool:
        """Whether a term of its equation names the unknowns."""
        return "reaction" in self or self.is_robin

    @property
    def timed(self) -> bool:
        """Whether any of its fields depends on t."""
        return any(sampler.timed for sampler in (*self.samplers.values(), *self.fluxes.values()))

    def histories(self, end: float, unknowns: Mapping[str, Array]) -> list[History]:
        """How each of its fields changes in time, on this rank's points. It does not communicate."""
        found = [sampler.history(end, **unknowns) for key, sampler in self.samplers.items() if key != "exact"]
        for wall, sampler in self.fluxes.items():
            found.append(sampler.history(end, **{name: wall.on_layer(u) for name, u in unknowns.items()}))
        return found

    def terms(self, unknowns: Mapping[str, Array]) -> list[tuple[Sampler, Mapping[str, Array]]]:
        """The fields that add to its equation, each with the unknowns on its points. It does not communicate."""
        found = [(self.samplers[key], unknowns) for key in ("source", "reaction", "exterior") if key in self]
        for wall, sampler in self.fluxes.items():
            found.append((sampler, {name: wall.on_layer(u) for name, u in unknowns.items()}))
        return found

    def moment(self, t: float, *keys: str) -> float:
        """Equal at two times if these fields are sure to be."""
        return t if any(self.samplers[key].timed for key in keys if key in self) else 0.0

    def _kept(self, name: str, moment: float, make: Callable[[], Any]) -> Any:
        if name not in self._latest or self._latest[name][0] != moment:
            self._latest[name] = moment, make()
        return self._latest[name][1]

    def at(self, key: str, t: float) -> Array:
        """The capacity, the source or the exact solution, evaluated only if it may have changed."""
        return self._kept(key, self.moment(t, key), lambda: self._agreed(lambda: self._checked(key, t)))

    def _checked(self, key: str, t: float) -> Array:
        sampler = self.samplers[key]
        values = sampler.checked(_CAPACITY if key == "capacity" else FINITE, t)
        if key == "capacity" and self.needs_capacity:
            rule = f"the stepper {self.needs_capacity} needs a positive capacity; leave the method out"
            sampler.require(values > 0, rule, values, t)
        return values

    def at_points(self, key: str, t: float) -> Array:
        """A field at the points themselves, whatever the scheme."""
        with together(self.comm):
            sampler = self._sampler(key, self.problem.initial, "t") if key == "initial" else self.samplers[key]
            return sampler.at_points(t)

    def coefficient_at_points(self, key: str, t: float) -> list[Array | float]:
        """The same for a coefficient, on each axis."""
        return [
            self.at_points(f"{key} on axis {axis}", t) if number is None else number
            for axis, number in zip(AXIS_NAMES, getattr(self.stiffness, key))
        ]

    def transport(self, t: float) -> Transport:
        """The operator in space."""
        earlier = self._latest.get("transport", (0.0, None))[1]

        def assemble() -> Transport:
            with together(self.comm):
                samplers = {key: self.samplers[key] for key in self.coefficients}
                values = {key: Coefficient(each.finite(t), each.between_points(t)) for key, each in samplers.items()}
            fields = {key: [values.get(f"{key} on axis {axis}") for axis in AXIS_NAMES] for key in COEFFICIENTS}
            with labelled(self.problem.name):
                return Transport(self.stiffness, self.domain, fields, earlier)

        return self._kept(
            "transport", self.moment(t, *self.coefficients), lambda: self._agreed(assemble, earlier, local=False)
        )

    def supply(self, t: float) -> Array:
        """The source, with what comes in from outside the domain and through its walls, unless that names u."""
        total = self.at("source", t)
        if "exterior" in self:
            moment = self.moment(t, "exterior", *self.coefficients)
            total = total + self._kept("load", moment, lambda: self._agreed(partial(self._load, t), local=False))
        if self.fluxes and not self.is_robin:
            moment = t * any(sampler.timed for sampler in self.fluxes.values())
            total = total + self._kept("inflow", moment, lambda: self._agreed(partial(self._inflow, t)))
        return total

    def _inflow(self, t: float) -> Array:
        source = np.zeros(self.domain.partition.local_shape)
        for wall, sampler in self.fluxes.items():
            wall.add(sampler.checked(FINITE, t), source)
        return source

    def _load(self, t: float) -> Array:
        """Data that is a sum of functions of time times functions of space is summed once for each of these."""
        sampler = self.samplers["exterior"]
        if sampler.timed and not any(self.samplers[key].timed for key in self.coefficients):
            weights = [timed(t).item() for timed, _ in sampler.products]
            if weights and np.isfinite(weights).all():
                loads = self._kept("loads", 0.0, lambda: [self._load_of(spatial, t) for _, spatial in sampler.products])
                return reduce(np.add, map(np.multiply, weights, loads))
        return self._load_of(sampler, t)

    def _load_of(self, sampler: Sampler, t: float) -> Array:
        from ..transport.exterior import Exterior  # NumPy's polynomials are slow to import

        transport = self.transport(t)
        self._exterior = self._exterior or Exterior(self.domain)
        with labelled(sampler.label, once=True):
            return self._exterior.load(transport, sampler.in_space(t))

    def completed(self, u: Array, t: float) -> Array:
        """u, with the exterior data at the points outside the domain."""
        if "exterior" not in self or self.domain.outside is None:
            return u
        points = self.domain.grid.coordinates(self.domain.partition.box)
        with together(self.comm):
            return np.where(self.domain.outside, self.samplers["exterior"].elsewhere(points, t), u)

    def initial(self) -> Array:
        """It is not kept, since it may be as large as u."""
        with together(self.comm):
            return self._sampler("initial", self.problem.initial, "t").finite()

    def unresolved(self, times: Sequence[float]) -> list[str]:
        """The fields that the grid cannot see: at these times, they are quite different between its points.

        Jumps do not count if the scheme follows them.
        """
        samplers = {key: self.samplers[key] for key in ("source", *self.coefficients)}
        with together(self.comm):
            for key in self.coefficients:
                if key.startswith(("diffusivity", "velocity")):
                    field, names = self._given[key]
                    samplers[key] = self._sampler(key, field, *names, by_cells=True)
        if self.problem.end is not None:
            with together(self.comm):
                if isinstance(initial := self.problem.initial, str) or callable(initial):
                    samplers["initial"] = self._sampler("initial", initial, "t")
            samplers["capacity"] = self.samplers["capacity"]
        return [
            key
            for key, sampler in samplers.items()
            if not sampler.gridded and sampler.variables & set(AXIS_NAMES)
            if self._differs_between_points(sampler, times if sampler.timed and key != "initial" else [0.0])
        ]

    def _differs_between_points(self, sampler: Sampler, times: Sequence[float]) -> bool:
        grid, partition, outside = self.domain.grid, self.domain.partition, self.domain.outside
        # To alternate sides, so that a slope of the field makes no difference.
        shifts = [0.8 * h * (self.domain.indices(axis) % 2 - 0.5) for axis, h in enumerate(grid.spacing)]
        moved, totals = list(map(np.add, grid.coordinates(partition.box), shifts)), np.zeros(2)
        with together(self.comm):
            for t in times:
                averaged, on_points, beside = sampler.averaged(t), sampler(t), sampler.elsewhere(moved, t)
                if averaged.any():
                    beside = np.where(averaged, on_points, beside)
                totals += [_total_size(values, outside, partition.local_shape) for values in (on_points, beside)]
        on, between = self.comm.allreduce(totals)
        return abs(on - between) > _UNSEEN * max(on, between) or not (on or sampler.timed)


def _total_size(values: Array, outside: NDArray[np.bool_] | None, shape: tuple[int, ...]) -> float:
    """The sum of the sizes of a field's finite values, over the points of a block that are not `outside`."""
    sizes = np.abs(values if outside is None else np.where(outside, 0, values))
    repeats = math.prod(shape) // max(sizes.size, 1)
    total = sizes.sum()
    return repeats * (total if np.isfinite(total) else sizes.sum(where=np.isfinite(sizes)))
