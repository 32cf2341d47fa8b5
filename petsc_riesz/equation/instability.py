"""Where a reaction makes small things grow, which an error estimate cannot see while they are small."""

from __future__ import annotations

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..numerics.grid import Array
from ..parallel.agree import on_any_rank
from .equation import Equation
from .states import sizes

_NOISE = 2e-15  # what a transform leaves everywhere, relative to the largest value
_DECADES = 16  # of double precision
_HARMLESS = math.log(10)  # powers of e: growth by less than a decade is within the margins of the control
_CROWDED = 30  # times as many points near a state as a u that crosses it evenly would have
_FOLDS = 40  # powers of e from rounding noise to the size of u


class Noise(NamedTuple):
    """The rounding that a step leaves."""

    spreads: bool = True  # whether that of the largest values reaches all points, as it does through a transform
    coarseness: float = 1.0


class Instability:
    """The reaction's growth at one state. All methods are collective.

    Attributes:
        rate: A bound of all its rates.
        unstable: Where a species grows faster than the transport can take it away.
        fastest: The greatest rate of growth there.
    """

    @np.errstate(all="ignore")
    def __init__(self, equation: Equation, t: float, u: Array) -> None:
        self._equation, self._time, self.state = equation, t, u
        value = equation.reaction(t, u)
        self._capacity, self._order = equation.at("capacity", t), equation.problem.order
        self._slope, self.rate = self._growth(equation.reaction.slopes(t, u, value))
        if equation.reaction.jumps:  # the ramp of a jump is passed in no time
            self._slope = np.where(
                self._slope * equation.per_species(equation.reaction.ramp_widths) > 1e-6 * np.abs(value), 0, self._slope
            )
        self._push = value + equation.supply(t)
        self.unstable = (self._slope > equation.lowest) & (self._capacity > 0)
        self._size = equation.per_species(sizes(u, equation.comm))
        rate = np.where(self.unstable, self._slope / self._capacity, 0)
        self.fastest = min(float(max(sizes(rate, equation.comm))), 1e100**self._order) ** (1 / self._order)

    def _growth(self, slopes: Array) -> tuple[Array, float]:
        """For each species, its own slope or the greater one that a partner gives it; and a bound of all rates.

        Two species together have the eigenvalues mean ± sqrt(half difference² + product of the couplings).
        The bound is the lesser of Gershgorin's and Schur's, with each two couplings taken as their geometric mean.
        """
        capacity = np.where(self._capacity > 0, self._capacity, math.inf)
        growth = np.einsum("ii...->i...", slopes)
        own = growth / capacity
        bound, squares = np.abs(own), np.einsum("i...,i...->...", own, own)
        for i, j in combinations(range(len(slopes)), 2):
            product = slopes[i, j] * slopes[j, i] / (capacity[i] * capacity[j])
            if product.any():
                bound[[i, j]] += np.sqrt(np.abs(product))
                squares += 2 * np.abs(product)
                mean, square = (own[i] + own[j]) / 2, (own[i] - own[j]) ** 2 / 4 + product
                pair = mean + np.sqrt(np.abs(square)) * ((square > 0) | (mean > 0)) - 1e-6 * np.abs(mean)
                for k, other in ((i, j), (j, i)):
                    np.fmax(
                        growth[k],
                        pair * capacity[k],
                        out=growth[k],
                        where=(own[k] >= own[other]) & (capacity[k] < math.inf),
                    )
        return growth, float(max(sizes(np.fmin(bound, np.sqrt(squares)), self._equation.comm)))

    def longest_step(self, size: float) -> float:
        """At most `size`, and at most the time in which some pattern grows by the factor e.

        A longer implicit step would damp that pattern. The Rayleigh quotient lets diffusion steady
        a thin unstable layer, such as the wall between two wells.
        """
        if self.fastest * size <= 1:
            return size
        equation = self._equation
        pattern = np.maximum(self._slope - equation.lowest - self._capacity / size**self._order, 0) * self.unstable
        pattern /= max(sizes(pattern, equation.comm)) or 1
        equation.diffuse(self._time, pattern, spread := np.empty_like(pattern))
        sums = [np.vdot(pattern, self._slope * pattern - spread), np.vdot(pattern, self._capacity * pattern)]
        growth, inertia = equation.comm.allreduce(np.array(sums))
        # Another species may hold the pattern down, and at a low order its time is absurdly short. But if it has
        # grown since the start and is still small, it grows by less than e in a small share of the time so far.
        least = self._time / _FOLDS if self._order < 1 and len(pattern) > 1 else 0
        return min(size, max((inertia / growth) ** (1 / self._order), least)) if growth > 0 else size

    def folds(self, duration: float) -> tuple[float, bool]:
        """The powers of e by which something grows in this time, and whether its tail lies below the precision."""
        depth = self._depth(duration)
        return min(depth, self.fastest * duration), depth == math.inf

    @np.errstate(all="ignore")
    def _depth(self, duration: float) -> float:
        """The powers of e by which something can grow before it is as large as u; infinite beyond the precision.

        It is 0 if nothing can grow much in this time.

        That follows from how close a whole region lies to an unstable state, as the one ahead of a front does.
        A line on which u merely crosses such a state has few points so close.
        """
        if self.fastest * duration < _HARMLESS:
            return 0.0
        distance = np.abs(self._push[self.unstable] / (self._slope * self._size)[self.unstable])
        decades = np.fmin(np.fmax(-np.log10(distance), 0), _DECADES).astype(int)
        counts = self._equation.comm.allreduce(np.bincount(decades, minlength=_DECADES + 1))
        closer = np.cumsum(counts[::-1])[::-1]
        on_a_line = 2 + _CROWDED * closer[0] * 0.1 ** np.arange(_DECADES + 1)
        deepest = np.flatnonzero(closer > on_a_line).max(initial=0)
        return math.inf if deepest == _DECADES else deepest * math.log(10)

    @np.errstate(all="ignore")
    def resting_state(self) -> list[float]:
        """The values of all species at the unstable point that is the nearest to rest."""
        distance = np.where(self.unstable, np.abs(self._push / self._slope), math.inf).min(axis=0).ravel()
        nearest = [
            (distance[point], self.state.reshape(len(self.state), -1)[:, point].tolist())
            for point in np.argsort(distance)[:1]
        ]
        return min(found for some in self._equation.comm.allgather(nearest) for found in some)[1]

    @np.errstate(all="ignore")
    def silence(self, u: Array, step: float, rounding: Noise) -> bool:
        """Take rounding noise out of the state one step later: where it is all that came, only the reaction acts.

        True if u has changed.
        """
        equation = self._equation
        stiffness = equation.highest / (self._capacity / step**self._order + equation.lowest)
        noise = rounding.coarseness * _NOISE * (4 + stiffness) * (self._size if rounding.spreads else np.abs(u))
        own = self._push / self._slope * np.expm1(self._slope * step**self._order / self._capacity)
        quiet = self.unstable & (np.abs(u - self.state) < noise) & (np.abs(own) < noise)
        np.copyto(u, self.state + own, where=quiet)
        return on_any_rank(quiet, equation.comm)
