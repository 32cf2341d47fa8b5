"""K, the operator in space: the sum of its parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property, reduce
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..errors import InputError
from ..numerics.grid import AXIS_NAMES, Array
from ..numerics.stiffness import COEFFICIENTS, Stiffness
from ..parallel.agree import extremes
from .coefficients import Coefficient
from .domain import Domain, Side
from .drift import Drift
from .forms import form_of
from .laws import AlongAxis, Isotropic, Law
from .part import Part, Profile, Traits
from .stencil import Stencil
from .strands import Strand
from .terms import Plans, Term

# For diffusivity, skew and velocity: on each axis the field, if the stiffness has no number for it.
Coefficients = Mapping[str, Sequence[Coefficient | None]]

_LEAST_ROW = 1e-12  # a row's factor that is 0 counts as this share of the greatest
_RANGES = {
    "diffusivity": (0, 1e150, "it must not be negative, nor above 1e150"),
    "skew": (-1, 1, "it must lie between -1 and 1"),
    "velocity": (-1e100, 1e100, "its size must be at most 1e100; choose other units"),
}


class Transport:
    """It never changes. Fields are this rank's block, and all methods are collective.

    Points outside the domain are coupled to none: `Operator` gives their rows a diagonal entry.
    """

    def __init__(
        self, stiffness: Stiffness, domain: Domain, fields: Coefficients | None = None, earlier: Transport | None = None
    ) -> None:
        """`fields` has the values of the coefficients that the stiffness leaves open. An `earlier` one lends plans."""
        self.stiffness, self.domain, self.partition, self._live = stiffness, domain, domain.partition, domain.live
        self._plans: Plans = Plans(domain, earlier._plans if earlier else None)
        coefficients = {name: self._coefficient(name, fields or {}) for name in COEFFICIENTS}
        self.values = {name: [each.values for each in axes] for name, axes in coefficients.items()}
        self.parts = self._parts(coefficients)
        self.traits = reduce(Traits.common, (part.traits for part in self.parts), Traits())
        self._take([term for part in self.parts[::-1] for term in part.terms])
        self.stencils = [stencil for part in self.parts for stencil in part.stencils]
        self.gain: Any = sum(part.gain for part in self.parts)
        self._work: list[Array] = []

    def _take(self, terms: list[Term]) -> None:
        self.terms = terms
        self._schedules = self._schedule(transposed=False), self._schedule(transposed=True)

    def _parts(self, coefficients: Mapping[str, Sequence[Coefficient]]) -> list[Part]:
        stiffness, parts = self.stiffness, list[Part]()
        for law in self._laws():
            diffusivity = coefficients["diffusivity"][law.axes[0]]
            parts.append(form_of(law, diffusivity)(law, diffusivity, self._plans))
        if velocities := {axis: v for axis, v in enumerate(coefficients["velocity"]) if stiffness.velocity[axis] != 0}:
            parts.append(Drift(self.domain, velocities, parts, stiffness.scheme.monotone))
        return parts

    def _laws(self) -> list[Law]:
        stiffness = self.stiffness
        axes = [axis for axis, diffusivity in enumerate(stiffness.diffusivity) if diffusivity != 0]
        if axes and stiffness.couples_axes:
            return [Isotropic(stiffness, self.domain)]
        return [AlongAxis(stiffness, self.domain, axis, self.values) for axis in axes]

    def _coefficient(self, name: str, fields: Coefficients) -> list[Coefficient]:
        """On each axis, checked."""
        numbers = getattr(self.stiffness, name)
        found = [
            self._checked(name, axis, fields[name][axis]) if number is None else Coefficient(number)
            for axis, number in enumerate(numbers)
        ]
        if name == "diffusivity" and self.stiffness.isotropic and None in numbers:
            differs = any(np.any(each.values != found[0].values) for each in found[1:])
            if self.partition.comm.allreduce(bool(differs), MPI.LOR):
                raise InputError("diffusivity differs between the axes: an isotropic operator takes one value")
        return found

    def _checked(self, name: str, axis: int, given: Coefficient | None) -> Coefficient:
        assert given is not None
        values = np.array(given.values, float, copy=None, ndmin=self.stiffness.grid.ndim)
        least, most, rule = _RANGES[name]
        low, high = extremes(values, self.partition.comm, self._live)
        if low < least or high > most:
            raise InputError(f"{name} reaches {low if low < least else high:g} on axis {AXIS_NAMES[axis]}: {rule}")
        return Coefficient(values if self._live is None else np.where(self._live, values, 0), given.field)

    @property
    def plain(self) -> bool:
        """Whether the stiffness says all about it."""
        return self._live is None and all(None not in getattr(self.stiffness, name) for name in COEFFICIENTS)

    @property
    def conserves(self) -> bool:
        """Whether all its columns sum to 0."""
        return not self.parts or (self.traits.keeps_mass and not self.domain.absorbs)

    @property
    def singular(self) -> bool:
        """Whether nothing fixes the level of u: no edge absorbs, and it keeps the mass or the constants."""
        return not self.domain.absorbs and (self.traits.keeps_mass or self.traits.keeps_constants)

    @property
    def local(self) -> bool:
        """Whether it couples each point to a few neighbours only."""
        return all(isinstance(term.product, Stencil) for term in self.terms)

    @property
    def keeps_tails(self) -> bool:
        """Whether its product does not spread the rounding of large entries to small ones, as an FFT does."""
        return all(term.keeps_tails for term in self.terms)

    def keeping_tails(self) -> Transport | None:
        """The same operator with such a product. None if it is isotropic, or has long jumps on a very long axis."""
        if self.keeps_tails:
            return self
        terms = [term.keeping_tails(self.domain) for term in self.terms]
        if None in terms:
            return None
        twin = copy(self)
        twin._take(list(filter(None, terms)))
        return twin

    def apply(self, x: Array, y: Array, transposed: bool = False) -> None:
        """y = K x, but for the `gain` on the diagonal, and with any value outside the domain."""
        shape = self.partition.local_shape
        x, y = x.reshape(shape), y.reshape(shape)
        if self._live is not None and (transposed or self._reads_outside):
            x = np.multiply(x, self._live, out=self._spare(2))
        early, terms = self._schedules[transposed]
        for term in early:
            term.begin(x)
        add = False
        for term in terms:
            self._apply(term, x, y, add, transposed)
            add = True
        for stencil in self.stencils:
            stencil.apply(x, y, add, transposed)
            add = True
        if not add:
            y[...] = 0

    def _schedule(self, transposed: bool) -> tuple[list[Term], list[Term]]:
        """The terms whose lines can set out at once, and then all. Those come last, and travel meanwhile."""
        early = [term for term in self.terms if term.sets_out_early(transposed)]
        return early, [term for term in self.terms if term not in early] + early

    @cached_property
    def _reads_outside(self) -> bool:
        """A factor on the right is 0 outside the domain, so a term that has one needs no mask."""
        return bool(self.stencils) or any(term.right is None for term in self.terms)

    def _apply(self, term: Term, x: Array, y: Array, add: bool, transposed: bool) -> None:
        left, right = (term.right, term.left) if transposed else (term.left, term.right)
        source = x if right is None else np.multiply(right, x, out=self._spare(0))
        if left is None:
            term.spread(source, y, add, transposed)
            return
        target = self._spare(1) if add else y
        term.spread(source, target, False, transposed)
        target *= left
        if add:
            y += target

    def _spare(self, number: int) -> Array:
        while len(self._work) <= number:
            self._work.append(np.empty(self.partition.local_shape))
        return self._work[number]

    @cached_property
    def diagonal(self) -> Array:
        """Flat, with one entry if it is constant. Outside the domain it is that of the mean coefficients."""
        diagonals = [term.diagonal(self.partition.box) for term in self.terms]
        diagonals += [stencil.diagonal for stencil in self.stencils]
        total = self.gain + sum(diagonals, np.zeros(()))
        if self._live is not None and (self._is_uneven or not self.terms):
            typical = sum(strand.mean * strand.kernel.centre for strand in self._strands(None))
            total = np.where(self._live, total, typical or 1.0)
        return flat(total, self.partition.local_shape)

    @property
    def _is_uneven(self) -> bool:
        """Whether any part treats the points outside the domain otherwise than those inside."""
        return bool(self.stencils) or any(term.left is not None or term.right is not None for term in self.terms)

    @cached_property
    def rows(self) -> Array | None:
        """A factor that varies from row to row, and that all parts have in common. The strands are divided by it."""
        factors = [part.row_factor for part in self.parts]
        if any(factor is None for factor in factors) or not any(isinstance(f, np.ndarray) for f in factors):
            return None
        mean = sum(factors) / len(factors)
        least = _LEAST_ROW * extremes(mean, self.partition.comm)[1] or 1.0
        return np.broadcast_to(np.maximum(mean, least), self.partition.local_shape)

    @cached_property
    def strands(self) -> Sequence[Strand]:
        """What a preconditioner takes in its place."""
        return self._strands(self.rows)

    def _strands(self, divisor: Array | None) -> list[Strand]:
        return [strand for part in self.parts for strand in part.strands(divisor)]

    @cached_property
    def edge_gain(self) -> Array | None:
        """What the fit adds to the diagonal of those, on a domain that is not a box."""
        if self._live is None or not self.stiffness.scheme.fitted:
            return None
        gain = sum((part.edge_gain for part in self.parts), np.zeros(self.partition.local_shape))
        return (gain if self.rows is None else gain / self.rows).ravel()

    def rate(self, axis: int, side: Side) -> Any:
        """This and the following are as a part gives them."""
        return sum(part.rate(axis, side) for part in self.parts)

    def velocity(self, axis: int, side: Side) -> Any:
        return sum(part.velocity(axis, side) for part in self.parts)

    def wall_conductance(self, axis: int) -> Any:
        return sum(part.wall_conductance(axis) for part in self.parts)

    def edge_profile(self, axis: int, direction: int, adjoint: bool) -> Profile:
        profiles = (part.edge_profile(axis, direction, adjoint) for part in self.parts)
        return next((profile for profile in profiles if profile is not None), Profile())

    def symbol(self, lengths: Sequence[int], frequencies: Sequence[NDArray]) -> NDArray:
        zeros = np.zeros([len(chosen) for chosen in frequencies[::-1]])
        return sum((part.symbol(lengths, frequencies) for part in self.parts), zeros)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        pairs = [part.bounds() for part in self.parts]
        return sum(low for low, _ in pairs), sum(high for _, high in pairs)


def flat(values: Any, shape: tuple[int, ...]) -> Array:
    """A field as a flat array for a block of this shape, with one entry if it is a number."""
    values = np.asarray(values, float)
    return values.reshape(1) if values.size == 1 else np.ascontiguousarray(np.broadcast_to(values, shape)).reshape(-1)
