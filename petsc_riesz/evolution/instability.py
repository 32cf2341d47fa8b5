"""Where a reaction makes small things grow, which an error estimate cannot see while they are small."""

from __future__ import annotations

import math

import numpy as np
from mpi4py import MPI

from ..numerics.grid import Array
from .equation import Equation
from .reaction import sizes

_NOISE = 2e-15  # what a transform leaves everywhere, relative to the largest value
_DECADES = 16


class Instability:
    """The reaction's growth at one state. All methods are collective."""

    @np.errstate(all="ignore")
    def __init__(self, equation: Equation, t: float, u: Array) -> None:
        self._equation, self._time, self.state = equation, t, u.copy()
        value = equation.reaction(t, u)
        self._slope = np.einsum("ii...->i...", equation.reaction.slopes(t, u, value))
        if equation.reaction.cell is not None:  # the ramp of a jump is passed in no time
            self._slope = np.where(
                self._slope * equation.per_species(equation.reaction.cell) > 1e-6 * np.abs(value),
                0,
                self._slope,
            )
        self._capacity = equation.at("capacity", t)
        self._push = value + equation.supply(t)
        self.statenstable = (self._slope > equation.lowest) & (self._capacity > 0)
        self._size = equation.per_species(sizes(u, equation.comm))
        rate = np.where(self.statenstable, self._slope / self._capacity, 0)
        self._fastest = float(max(sizes(rate, equation.comm)))

    def longest_step(self, size: float) -> float:
        """At most `size`, and at most the time in which some pattern grows by the factor e.

        A longer implicit step would damp that pattern. The Rayleigh quotient lets diffusion steady
        a thin unstable layer, such as the wall between two wells.
        """
        if self._fastest * size <= 1:
            return size
        equation = self._equation
        pattern = np.maximum(self._slope - equation.lowest - self._capacity / size, 0) * self.statenstable
        pattern /= max(sizes(pattern, equation.comm)) or 1
        equation.diffuse(self._time, pattern, spread := np.empty_like(pattern))
        sums = [np.vdot(pattern, self._slope * pattern - spread), np.vdot(pattern, self._capacity * pattern)]
        growth, inertia = equation.comm.allreduce(np.array(sums))
        return min(size, inertia / growth) if growth > 0 else size

    @np.errstate(all="ignore")
    def smallest_seed(self, remaining: float) -> float:
        """The least share of the size of u that can grow to matter in the remaining time.

        That is how close a whole region lies to an unstable state, as the one ahead of a front does.
        A line on which u merely crosses such a state has few points so close.
        """
        reach = math.exp(-min(self._fastest * remaining, 40))
        if reach > 0.1:
            return 1.0
        distance = np.abs(self._push / (self._slope * self._size))[self.statenstable]
        decades = np.nan_to_num(-np.log10(distance), nan=0).clip(0, _DECADES).astype(int)
        counts = self._equation.comm.allreduce(np.bincount(decades, minlength=_DECADES + 1))
        closer = np.cumsum(counts[::-1])[::-1]
        crowded = np.flatnonzero(closer > 2 + 30 * closer[0] * 0.1 ** np.arange(_DECADES + 1))
        return max(0.1 ** crowded.max(initial=0), reach)

    @np.errstate(all="ignore")
    def silence(self, u: Array, step: float, coarseness: float) -> None:
        """Take rounding noise out of the state one step later: where it is all that came, only the reaction acts."""
        equation = self._equation
        stiffness = equation.highest / (self._capacity / step + equation.lowest)
        noise = coarseness * _NOISE * self._size * (4 + stiffness)
        own = self._push / self._slope * np.expm1(self._slope * step / self._capacity)
        quiet = self.statenstable & (np.abs(u - self.state) < noise) & (np.abs(own) < noise)
        if equation.comm.allreduce(bool(quiet.any()), MPI.LOR):
            np.copyto(u, self.state + own, where=quiet)
