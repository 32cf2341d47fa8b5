"""Finding that a reaction jumps as u changes, and turning its jumps into steep ramps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from mpi4py import MPI

from ..numerics.grid import Array
from .states import Function, sizes, with_species

_WIDTH = 2.0**-32  # of the size of u: far below any tolerance, and yet a million roundings wide
_HALVINGS = 24  # a bend that outlasts so many is a jump at any tolerance
_KEPT = 0.8  # of its bend, by a jump at each halving. A corner keeps a half, and the square root 0.71
_ROUNDING = 1e-9  # of the reaction: no smaller bend is believed


@dataclass(frozen=True)
class Ramps:
    """Each reaction, interpolated between the multiples of a tiny width of its own species.

    An implicit step has no solution where a reaction jumps against the flow, as -(u > 0) does. On a ramp u
    can rest, as it does in Filippov's solution. All methods are as collective as the reaction.
    """

    widths: Array  # for each species; powers of two, so that their multiples are exact

    @classmethod
    @np.errstate(all="ignore")
    def if_it_jumps(cls, reaction: Function, start: Array, stop: Array, comm: MPI.Comm) -> Ramps | None:
        """Collective. None unless a jump lies between the two states, at some point."""
        if not _jumps(reaction, start, stop, comm):
            return None
        size = np.maximum(sizes(start, comm), sizes(stop, comm))
        exponents = np.ceil(np.log2(np.where(size > 0, size, 1)))
        return cls(_WIDTH * np.exp2(exponents))

    def value(self, reaction: Function, u: Array, species: int) -> Array:
        """The reaction of one species."""
        low, at_low, at_high = self._ends(reaction, u, species)
        slope = (at_high[species] - at_low[species]) / self.widths[species]
        return at_low[species] + slope * (u[species] - low)

    def slopes(self, reaction: Function, u: Array, species: int) -> Array:
        """Those of all reactions with respect to one species."""
        _, at_low, at_high = self._ends(reaction, u, species)
        return (at_high - at_low) / self.widths[species]

    def _ends(self, reaction: Function, u: Array, species: int) -> tuple[Array, Array, Array]:
        """The multiple of the width below one species, and all reactions there and at the next multiple."""
        width = self.widths[species]
        low = np.floor(u[species] / width) * width
        return low, reaction(with_species(u, species, low)), reaction(with_species(u, species, low + width))


def _jumps(reaction: Function, start: Array, stop: Array, comm: MPI.Comm) -> bool:
    """Halving an interval quarters its departure from a straight line, but a jump keeps its size.

    Each point goes on with the half in which its reaction changes more.
    """
    at_start, at_stop = reaction(start), reaction(stop)
    rounding, before = _ROUNDING * _greatest(at_start, comm), 0.0
    for _ in range(_HALVINGS):
        middle = (start + stop) / 2
        at_middle = reaction(middle)
        bend = _greatest(at_start + at_stop - 2 * at_middle, comm)
        if bend <= max(_KEPT * before, rounding):
            return False
        early = np.abs(at_middle - at_start).sum(axis=0) > np.abs(at_stop - at_middle).sum(axis=0)
        start, at_start = np.where(early, start, middle), np.where(early, at_start, at_middle)
        stop, at_stop = np.where(early, middle, stop), np.where(early, at_middle, at_stop)
        before = bend
    return True


def _greatest(values: Array, comm: MPI.Comm) -> float:
    """The greatest finite magnitude."""
    return float(sizes(np.where(np.isfinite(values), values, 0), comm).max())
