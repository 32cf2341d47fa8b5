"""The description of a problem."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, suggestion
from ..numerics.grid import AXIS_NAMES, Edges, Grid, axes_of_edges
from ..numerics.stiffness import COEFFICIENTS, Stiffness
from .fields import Field
from .formula import parse
from .labels import labelled
from .names import check_label, check_name

FIELDS = ("capacity", "initial", "source", "reaction", "flux", "inside", "exterior", "exact")
# Those that each species may have for itself.
EQUATION_KEYS = (
    "orders",
    *COEFFICIENTS,
    "tempering",
    "isotropic",
    "form",
    "scheme",
    *(k for k in FIELDS if k != "inside"),
)
METHODS = ("beuler", "bdf", "cn", "theta", "arkimex", "dirk")  # types of TS
MAX_STEPS = 10**9
MAX_SPECIES = 12


class Release(NamedTuple):
    """An amount put in at a point, at an instant. With several species, `species` says of which."""

    at: ArrayLike
    mass: float = 1.0
    time: float = 0.0
    species: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """capacity ∂_t^order u = Σ diffusivity_i A_i u - div(velocity u) + source + reaction.

    A field is a number, a formula, the Path of a .npy file, an array indexed [x, y, z], or a function whose
    parameters are named after what it depends on. Whatever is for each axis is one value for all, or a list.

    Attributes:
        orders: The order of the derivative A_i on each axis, in (0, 2].
        diffusivity: A field for each axis, which is not negative.
        form: For a diffusivity that varies: "conservative" keeps the mass, "flux" keeps both the mass and constants,
            and "pointwise" multiplies A_i u. By default "flux" where it varies along an axis with skew and an order
            above 1, and otherwise "conservative".
        skew: A field in [-1, 1] for each axis. 1 makes the long jumps go toward larger coordinates.
        tempering: For each axis, the rate at which long jumps become rarer.
        velocity: A field for each axis.
        isotropic: Whether the fractional Laplacian takes the place of the sum over the axes.
        scheme: The difference scheme: "fitted", "centered", "centered4" or "grunwald".
        shape: The number of points on each axis.
        bounds: (low, high) for each axis; by default the unit box.
        edges: For each axis: "absorbing", "periodic", "reflecting" or "open", or a pair (low, high) of those.
        capacity: The field that multiplies the derivative in time. It may be 0, but not negative.
        initial: u at t = 0. In a steady problem, where Newton's method starts.
        source: A field that does not depend on u.
        reaction: A field that may depend on u, or on every species, at the same point.
        flux: A field on the reflecting ends: what enters there, for each unit of area and of time. It may depend on
            u on the wall, or on every species there.
        inside: A field that is not 0 in the domain.
        exterior: A field that gives u everywhere outside the domain; by default 0.
        exact: The solution, if it is known. The result then has its error.
        end: The final time. Without it the problem is steady.
        steps: The number of equal intervals that the run lands on and records.
        method: A type of PETSc's TS. With both this and `steps`, the error in time is not controlled.
        tolerance: The error in time that the answer may have, relative to the size of u.
        times: Further times that the run lands on and records, and at which the tolerance holds.
        order: The order of the derivative in time, in (0, 1]. Below 1 it is Caputo's.
        parameters: Numbers, by the names that formulas and functions may use.
        species: For each name, the keys of its equation that differ from those above.
        probes: Points, by name, at which u is recorded.
        releases: Amounts that are put in at an instant, each a mapping with the keys at, mass, time and species.
        name: What messages and pictures call the problem.
        file: The file that it was read from, which no output may replace.
    """

    orders: Any = None
    diffusivity: Any = 1.0
    form: str | None = None
    skew: Any = 0.0
    tempering: Any = 0.0
    velocity: Any = 0.0
    isotropic: bool = False
    scheme: str = "fitted"
    shape: int | Sequence[int] | None = None
    bounds: ArrayLike | None = None
    edges: Edges = "absorbing"
    capacity: Field = 1.0
    initial: Field = 0.0
    source: Field = 0.0
    reaction: Field | None = None
    flux: Field | None = None
    inside: Field | None = None
    exterior: Field | None = None
    exact: Field | None = None
    end: float | None = None
    steps: int | None = None
    method: str | None = None
    tolerance: float = 1e-3
    times: Sequence[float] = ()
    order: float = 1.0
    parameters: Mapping[str, float] = field(default_factory=dict)
    species: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    probes: Mapping[str, ArrayLike] = field(default_factory=dict)
    releases: Sequence[Release | Mapping[str, Any]] = ()
    name: str = "problem"
    file: Path | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "times", tuple(np.ravel(np.asarray(self.times, dtype=object))))
        with labelled(self.name):
            object.__setattr__(self, "releases", tuple(map(_as_release, self.releases)))
            for fault in self._faults_in_time():
                raise InputError(fault)
            self._check_names()

    def _faults_in_time(self) -> Iterator[str]:
        def within(value: object, low: float, high: float) -> bool:
            return isinstance(value, Real) and low <= float(value) <= high

        if self.end is not None and not within(self.end, 1e-100, 1e100):
            yield f"end is {self.end!r}: it must be a time between 1e-100 and 1e100"
        if self.steps is not None and not (isinstance(self.steps, Integral) and 1 <= self.steps <= MAX_STEPS):
            yield f"steps is {self.steps!r}: it must be a whole number from 1 to {MAX_STEPS}"
        if self.method not in (None, *METHODS):
            yield f"unknown method {self.method!r}: {suggestion(str(self.method), METHODS)}"
        if not within(self.tolerance, 1e-10, 0.5):
            yield f"tolerance is {self.tolerance!r}: it must be a number from 1e-10 to 0.5"
        if not within(self.order, 0.01, 1):
            yield f"order is {self.order!r}: the derivative in time takes one from 0.01 to 1"
        for key, time in [
            *(("times", time) for time in self.times),
            *(("releases", r.time) for r in self.all_releases),
        ]:
            if self.end is None or not (within(time, 0, 0) or within(time, 1e-50 * self.end, self.end)):
                yield f"{key} has the time {time!r}: each must be 0, or from end/1e50 to end, which is {self.end}"
        for release in self.all_releases:
            if not within(release.mass, -1e100, 1e100):
                yield f"releases has the mass {release.mass!r}: it must be a finite number"

    def _check_names(self) -> None:
        for name, value in self.parameters.items():
            check_name("parameters", name, self.names)
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise InputError(f"parameters: {name} is {value!r}, but must be a finite number")
        if len(self.species) > MAX_SPECIES:
            raise InputError(f"species: there are {len(self.species)}, and the limit is {MAX_SPECIES}")
        for name, keys in self.species.items():
            check_name("species", name, ())
            for key in set(keys) - set(EQUATION_KEYS):
                hint = "all species share it" if key in vars(self) else suggestion(key, EQUATION_KEYS, cutoff=0.75)
                raise InputError(f"species.{name}: the key {key!r} does not belong here: {hint}")
        for name in self.probes:
            check_label("probes", name)
        for release in self.all_releases:
            if release.species not in (*self.names, *[None] * (len(self.names) == 1)):
                raise InputError(
                    f"releases: species is {release.species!r}: {suggestion(str(release.species), self.names)}"
                )

    @property
    def all_releases(self) -> Sequence[Release]:
        return self.releases  # type: ignore[return-value]

    @property
    def names(self) -> list[str]:
        """Of the unknowns."""
        return list(self.species) or ["u"]

    def components(self) -> dict[str, Problem]:
        """For each unknown, its own equation as a problem."""
        bare: dict[str, Any] = {"species": {}, "releases": (), "parameters": {}}
        shape = self.grid.shape

        def component(name: str, keys: Mapping[str, Any]) -> Problem:
            own = replace(self, **bare, **keys, shape=shape, name=f"{self.name}: species.{name}")
            object.__setattr__(own, "parameters", self.parameters)  # one may be called u, if no species is
            return own

        return {name: component(name, keys) for name, keys in self.species.items()} or {"u": self}

    def described(self) -> dict[str, Any]:
        """The keys that have a value, as JSON can hold them. An array or a function is only called such."""
        return {key: _plain(value) for key, value in vars(self).items() if value is not None}

    def files(self) -> dict[Path, str]:
        """Those that it reads, each with what it is."""
        files = {self.file: "the problem file"} if self.file else {}
        for table in (vars(self), *self.species.values()):
            for key in table.keys() & {*FIELDS, *COEFFICIENTS}:
                items = table[key] if isinstance(table[key], list | tuple) else [table[key]]
                files |= {item: f"the {key}" for item in items if isinstance(item, Path)}
        return files

    @property
    def grid(self) -> Grid:
        """A single size serves as many axes as the other keys have."""
        with labelled(self.name):
            if self.shape is None:
                raise InputError("no shape is given: state the number of points on each axis")
            grid = Grid(
                [int(self.shape)] * self._axes() if isinstance(self.shape, Integral) else self.shape,
                self.bounds,
                self.edges,
            )
            if grid.size >= 2**63:
                raise InputError("shape: the grid has 2^63 points or more, which no machine can hold")
            if not all(0 < h < math.inf for h in grid.spacing):
                raise InputError(f"bounds {self.bounds}: the spacing is not representable; choose other units")
            return grid

    def _axes(self) -> int:
        keys = "orders", "tempering", *COEFFICIENTS
        values = [table[key] for table in (vars(self), *self.species.values()) for key in keys if key in table]
        lists = [
            v
            for v in values
            if isinstance(v, list | tuple) or (isinstance(v, np.ndarray) and v.ndim == 1 and len(v) <= 3)
        ]
        stated = max([np.asarray(self.bounds, dtype=object).size // 2, *map(len, lists)])
        return max(stated, axes_of_edges(self.edges, stated))

    @property
    def stiffness(self) -> Stiffness:
        """The operator in space; that of the first species, if there are several."""
        if self.species:
            return next(iter(self.components().values())).stiffness
        grid = self.grid
        with labelled(self.name):
            keys = {key: self._reduced(key) for key in ("orders", "tempering", *COEFFICIENTS)}
            if keys["orders"] is None:
                if np.any(np.asarray(keys["diffusivity"], dtype=object) != 0):
                    raise InputError("the key orders is missing: give the order of the derivative on each axis")
                keys["orders"] = 2.0
            return Stiffness.on(grid, scheme=self.scheme, isotropic=self.isotropic, form=self.form, **keys)

    def _reduced(self, key: str) -> Any:
        """Its value, with a number for each formula of the parameters alone."""

        def reduced(value: Any) -> Any:
            if not isinstance(value, str):
                return value
            others = ("t", *AXIS_NAMES, *(f"order_{axis}" for axis in AXIS_NAMES)) if key in COEFFICIENTS else ()
            with labelled(key), np.errstate(all="ignore"):
                term = parse(value, [*self.parameters, *others])
                numbers = {name: np.float64(number) for name, number in self.parameters.items()}
                return float(term(numbers)) if term.variables <= numbers.keys() else value

        value = getattr(self, key)
        return list(map(reduced, value)) if isinstance(value, list | tuple) else reduced(value)


def _as_release(given: Release | Mapping[str, Any]) -> Release:
    if isinstance(given, Release):
        return given
    for key in set(given) - set(Release._fields):
        raise InputError(f"releases: unknown key {key!r}: {suggestion(key, Release._fields)}")
    if "at" not in given:
        raise InputError("releases: the key at is missing: give the point")
    return Release(**given)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping | Release):
        return {key: _plain(item) for key, item in (value._asdict() if isinstance(value, Release) else value).items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.size <= 6 else "an array"
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if callable(value):
        return "a function"
    return value if isinstance(value, str | int | float | None) else str(value)
