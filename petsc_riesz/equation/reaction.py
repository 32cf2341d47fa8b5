"""The pointwise reactions of all species, with the fluxes through walls that name them, and their slopes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI

from ..errors import InputError
from ..numerics.grid import Array
from ..parallel.agree import together
from ..problems.kinetics import Kinetics, is_arithmetic
from ..problems.terms import Term
from ..transport.domain import Domain
from .fields import Agreement, Fields
from .ramps import Ramps
from .ranges import Range
from .robin import Robin
from .states import Function, Species, sizes, with_species
from .walls import Wall

_GREATEST = 1e120  # an explicit step takes a greater value for an overflow, and cuts it off
_DIFFERENCE = 2.0**-26  # of u: the root of the rounding, which balances that against the curvature
_LEAST_SIZE = 1e-3  # of the species' size, added to that of u at a point, so that the difference is never 0
# To see that it is pointwise, u is changed at one point in so many, by a share that is well above rounding.
_STRIDE, _CHANGE, _SAME = 7, 1e-3, 1e-12


class Reaction:
    """Arrays are indexed [species, z, y, x]. All methods are collective.

    It is the reaction that the problem states, but for two changes that leave the true solution as it is.
    Beyond a guaranteed `Range` it drives u no further out, and once a jump has been found, that becomes a ramp.

    Attributes:
        is_smooth: Whether it is sure to have no jump, pole or root.
        timed: Whether it names t.
    """

    def __init__(self, fields: Sequence[Fields], names: Sequence[str], agreed: Agreement) -> None:
        self._comm, self._names, self._agreed = fields[0].comm, names, agreed
        self._samplers = {row: own.samplers["reaction"] for row, own in enumerate(fields) if "reaction" in own}
        self._rows = [row for row, own in enumerate(fields) if own.reacts]
        walls = Wall.all(fields[0].domain) if any(own.is_robin for own in fields) else []
        self._robins = [Robin(wall, fields, names) for wall in walls]
        samplers = [*self._samplers.values(), *(sampler for own in fields for sampler in own.fluxes.values())]
        self.is_smooth = all(sampler.is_smooth for sampler in samplers)
        self.timed = any(sampler.timed for sampler in samplers)
        self._kinetics = self._as_kinetics(fields[0].domain)
        self._range: Range | None = None
        self._ramps: Ramps | None = None

    def _as_kinetics(self, domain: Domain) -> Kinetics | None:
        """All ranks take the same way, since only the other one communicates."""
        rows = range(len(self._names))
        terms = [self._samplers[row].formula if row in self._samplers else Term.constant(0.0) for row in rows]
        plain = bool(self._samplers) and all(term and is_arithmetic(term, self._names) for term in terms)
        if not self._comm.allreduce(plain, MPI.LAND):
            return None
        return Kinetics(list(filter(None, terms)), self._names, domain.partition.local_shape, domain.outside)

    def __bool__(self) -> bool:
        return bool(self._rows)

    @property
    def jumps(self) -> bool:
        """Whether a jump has been found."""
        return self._ramps is not None

    @property
    def ramp_widths(self) -> Array:
        """For each species, the width in u over which a jump is spread; 0 until one has been found."""
        return self._ramps.widths if self._ramps else np.zeros(len(self._names))

    def keep_within(self, guaranteed: Range | None) -> None:
        """From now on, never drive u further out of a range that the true solution cannot leave."""
        self._range = guaranteed

    def look_for_jump(self, t: float, start: Array, stop: Array) -> bool:
        """Whether a first jump lies between two states. From then on all jumps are ramps."""
        if self.jumps or self.is_smooth:
            return False
        self._ramps = Ramps.if_it_jumps(partial(self._continued, t), start, stop, self._comm)
        return self.jumps

    def check(self, t: float, u: Array) -> None:
        """Refuse a reaction that is too large at u, or that looks at other points than its own."""
        chosen = np.arange(u[0].size).reshape(u[0].shape) % _STRIDE == 0
        with together(self._comm):
            for sampler in self._samplers.values():
                before = sampler.finite(t, **self._named(u))
                rule = f"its size must be at most {_GREATEST:g}; choose other units"
                sampler.require(np.abs(before) <= _GREATEST, rule, before, t)
                after = sampler(t, **self._named(u + chosen * _CHANGE * (1 + np.abs(u))))
                if not (np.isclose(before, after, rtol=_SAME, atol=0) | chosen).all():
                    raise InputError(f"{sampler.label}: its value at a point must depend on that point alone")
            for robin in self._robins:
                robin.check(t, u)

    def __call__(self, t: float, u: Array, out: Array | None = None) -> Array:
        """It may be NaN at a trial point of Newton's method, which then steps back."""
        if self._ramps is None:
            return self._continued(t, u, out)
        value = np.empty(u.shape) if out is None else out
        value[...] = 0
        for row in self._rows:
            value[row] = self._ramps.value(partial(self._continued, t), u, row)
        return value

    def at_points(self, t: float, u: Array) -> Array:
        """As it is stated, at the points themselves, where the scheme takes means over the cells."""
        pointwise: Any = copy(self)
        pointwise._robins, pointwise._range = [], None
        pointwise._samplers = {row: sampler.at_points for row, sampler in self._samplers.items()}
        return pointwise(t, u)

    @np.errstate(all="ignore")
    def slopes(self, t: float, u: Array, value: Array) -> Array:
        """∂r_i/∂u_j at [i, j], where the reaction has this value. Those that are not finite are given as 0."""
        slopes, reaction = np.empty((len(u), *u.shape)), partial(self._continued, t)
        if self._ramps:
            for column in range(len(u)):
                slopes[:, column] = self._ramps.slopes(reaction, u, column)
        else:
            for column, size in enumerate(sizes(u, self._comm)):
                _difference(reaction, u, value, column, size or 1.0, out=slopes[:, column])
        if not math.isfinite(slopes.sum()):
            slopes[~np.isfinite(slopes)] = 0
        return slopes

    def _named(self, u: Species) -> dict[str, Array]:
        return dict(zip(self._names, u))

    def _continued(self, t: float, u: Species, out: Array | None = None) -> Array:
        value = self._as_stated(t, u, out)
        if self._range is not None:
            self._range.continued(partial(self._as_stated, t), np.asarray(u), value)
        return value

    def _as_stated(self, t: float, u: Species, out: Array | None = None) -> Array:
        value = np.empty((len(u), *u[0].shape)) if out is None else out
        if self._kinetics:
            self._kinetics(t, np.asarray(u), value)
        elif self._agreed(partial(self._sampled, t, u, value)) is not value:  # a function has raised
            value[...] = np.nan
        for robin in self._robins:
            fluxes = self._agreed(partial(robin.prepared(t), u))
            robin.wall.add(fluxes, value)
        return value

    def _sampled(self, t: float, u: Species, out: Array) -> Array:
        unknowns = self._named(u)
        for row in range(len(u)):
            sampler = self._samplers.get(row)
            out[row] = sampler(t, **unknowns) if sampler else 0
        return out

    def state(self) -> list[float] | None:
        """What it has learnt of itself, for a checkpoint."""
        return self._ramps.widths.tolist() if self._ramps else None

    def restore(self, state: list[float] | None) -> None:
        self._ramps = Ramps(np.array(state)) if state else None


def _difference(reaction: Function, u: Array, value: Array, column: int, size: float, out: Array) -> None:
    """The slopes with respect to one species. The difference points away from 0, where roots and logarithms end."""
    own = u[column]
    step = np.copysign(_LEAST_SIZE * size, own + 0.0)  # adding 0 turns -0 into 0
    step += own
    step *= _DIFFERENCE
    moved = reaction(with_species(u, column, own + step))
    moved -= value
    np.divide(moved, step, out=out)


def own_slopes(slopes: Array) -> Array:
    """∂r_i/∂u_i for each species, as a view of all slopes."""
    return np.einsum("ii...->i...", slopes)
