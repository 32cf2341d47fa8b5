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
from .fields import Agreement, Fields
from .ranges import Range
from .robin import Robin
from .walls import Wall

_ROOT_EPSILON = 2.0**-26
_GREATEST = 1e120  # an explicit step takes a greater value for an overflow, and cuts it off
_RAMP = 2.0**-32  # the width over which a jump is spread, relative to the size of u


class Reaction:
    """Arrays are indexed [species, z, y, x]. All methods are collective.

    An implicit step has no solution where a reaction jumps against the flow, as -(u > 0) does. So once
    a jump has been found, the reaction is interpolated between the multiples of a tiny `cell`. That
    turns the jump into a steep ramp, on which u can rest.
    """

    def __init__(self, fields: Sequence[Fields], names: Sequence[str], agreed: Agreement) -> None:
        self._comm, self._names, self._agreed = fields[0].comm, names, agreed
        self._samplers = {row: own.samplers["reaction"] for row, own in enumerate(fields) if "reaction" in own}
        self._fields, self._rows = fields, [row for row, own in enumerate(fields) if own.reacts]
        self._robins = [
            Robin(wall, fields, names) for wall in Wall.all(fields[0].domain) if any(f.is_robin for f in fields)
        ]
        samplers = [*self._samplers.values(), *(sampler for own in fields for sampler in own.fluxes.values())]
        self.is_smooth = all(sampler.is_smooth for sampler in samplers)
        self.timed = any(sampler.timed for sampler in samplers)
        self.cell: Array | None = None
        self._range: Range | None = None

    def __bool__(self) -> bool:
        return bool(self._rows)

    @property
    def jumps(self) -> bool:
        """Whether a jump has been found."""
        return self.cell is not None

    @property
    def ramp_widths(self) -> Array:
        """For each species, the width in u over which a jump is spread; 0 until one has been found."""
        return np.zeros(len(self._names)) if self.cell is None else self.cell

    def keep_within(self, guaranteed: Range | None) -> None:
        """From now on, never drive u further out of a range that the true solution cannot leave."""
        self._range = guaranteed

    def check(self, t: float, u: Array) -> None:
        """Refuse a reaction that is out of range at u, or that looks at other points than its own."""
        with together(self._comm):
            for sampler in self._samplers.values():
                before = sampler.finite(t, **dict(zip(self._names, u)))
                rule = f"its size must be at most {_GREATEST:g}; choose other units"
                sampler.require(np.abs(before) <= _GREATEST, rule, before, t)
                chosen = np.arange(u[0].size).reshape(u[0].shape) % 7 == 0
                after = sampler(t, **dict(zip(self._names, u + chosen * 1e-3 * (1 + np.abs(u)))))
                if not (np.isclose(before, after, rtol=1e-12, atol=0) | chosen).all():
                    raise InputError(f"{sampler.label}: its value at a point must depend on that point alone")
            for robin in self._robins:
                robin.check(t, u)

    def __call__(self, t: float, u: Array, out: Array | None = None) -> Array:
        """It may be NaN at a trial point of Newton's method, which then steps back."""
        if self.cell is None:
            return self._raw(t, u, out)
        value = np.empty_like(u) if out is None else out
        value[...] = 0
        for row in self._rows:
            low, at_low, slope = self._in_cell(t, u, row)
            value[row] = at_low[row] + slope[row] * (u[row] - low)
        return value

    def at_points(self, t: float, u: Array) -> Array:
        """The values at the points themselves, where the scheme takes means over the cells."""
        pointwise: Any = copy(self)
        pointwise._robins = []
        pointwise._samplers = {row: sampler.at_points for row, sampler in self._samplers.items()}
        return pointwise(t, u)

    def _raw(self, t: float, u: Sequence[Array] | Array, out: Array | None = None) -> Array:
        value = self._as_given(t, u, out)
        if self._range is not None:
            self._range.continued(partial(self._as_given, t), np.asarray(u), value)
        return value

    def _as_given(self, t: float, u: Sequence[Array] | Array, out: Array | None = None) -> Array:
        value, unknowns = np.empty((len(u), *u[0].shape)) if out is None else out, dict(zip(self._names, u))
        for row in range(len(u)):
            value[row] = self._agreed(partial(self._samplers[row], t, **unknowns)) if row in self._samplers else 0
        for robin in self._robins:
            fluxes = self._agreed(partial(robin.prepared(t), u))
            robin.wall.add(fluxes, value)
        return value

    def _in_cell(self, t: float, u: Array, column: int) -> tuple[Array, Array, Array]:
        """The low end of one species' cell, and the values and slopes of all reactions there."""
        assert self.cell is not None
        cell = self.cell[column]
        low = np.floor(u[column] / cell) * cell
        at_low, at_high = (self._raw(t, [*u[:column], end, *u[column + 1 :]]) for end in (low, low + cell))
        return low, at_low, (at_high - at_low) / cell

    @np.errstate(all="ignore")
    def slopes(self, t: float, u: Array, value: Array) -> Array:
        """∂r_i/∂u_j at [i, j], by a difference that points away from 0, where roots and logarithms end."""
        slopes = np.empty((len(u), *u.shape))
        for column, size in enumerate(sizes(u, self._comm)):
            if self.cell is not None:
                slopes[:, column] = self._in_cell(t, u, column)[2]
                continue
            own = u[column]
            step = np.copysign(1e-3 * (size or 1.0), own + 0.0)
            step += own
            step *= _ROOT_EPSILON
            moved = self._raw(t, [*u[:column], own + step, *u[column + 1 :]])
            moved -= value
            np.divide(moved, step, out=slopes[:, column])
        if not math.isfinite(slopes.sum()):
            slopes[~np.isfinite(slopes)] = 0
        return slopes

    @np.errstate(all="ignore")
    def look_for_jump(self, t: float, start: Array, stop: Array) -> bool:
        """Whether a first jump lies between two states.

        Halving an interval quarters its departure from a straight line, but a jump keeps its size.
        """
        if self.cell is not None or self.is_smooth:
            return False
        at_start, at_stop, before = self._raw(t, start), self._raw(t, stop), 0.0
        noise = 1e-9 * max(sizes(np.nan_to_num(at_start), self._comm))
        size = np.maximum(sizes(start, self._comm), sizes(stop, self._comm))
        for _ in range(24):
            at_middle = self._raw(t, middle := (start + stop) / 2)
            bend = max(sizes(np.nan_to_num(at_start + at_stop - 2 * at_middle, posinf=0, neginf=0), self._comm))
            if bend <= max(0.8 * before, noise):
                return False
            early = np.abs(at_middle - at_start).sum(axis=0) > np.abs(at_stop - at_middle).sum(axis=0)
            start, at_start = np.where(early, start, middle), np.where(early, at_start, at_middle)
            stop, at_stop = np.where(early, middle, stop), np.where(early, at_middle, at_stop)
            before = bend
        self.cell = _RAMP * np.exp2(np.ceil(np.log2(np.where(size > 0, size, 1))))
        return True


def own_slopes(slopes: Array) -> Array:
    """∂r_i/∂u_i for each species, as a view of all slopes."""
    return np.einsum("ii...->i...", slopes)


def sizes(u: Array, comm: MPI.Comm) -> Array:
    """Collective. The maximum norm of each species; infinite if it holds NaN."""
    flat = u.reshape(len(u), -1)
    largest = np.maximum(flat.max(axis=1, initial=0), -flat.min(axis=1, initial=0)) + 0.0
    largest[np.isnan(largest)] = math.inf
    comm.Allreduce(MPI.IN_PLACE, largest, MPI.MAX)
    return largest
