"""The range that the maximum principle guarantees to a run in time.

A box of values is invariant if it holds the initial and the exterior data, and if on each of its faces the source
and the reaction point inward. Transport keeps a border of 0 always, and any other if it keeps constants.
Fields may be any functions, so these conditions are tested on samples.
"""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import cycle, pairwise, product

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..numerics.grid import Array
from ..parallel.agree import extremes, on_any_rank, together
from ..problems.fields import Sampler
from ..problems.history import History
from .equation import Equation
from .fields import Fields
from .instability import Instability
from .ranges import Range
from .states import sizes

_OUTWARD = np.array([[-1.0], [1.0]])  # borders are indexed [side, species], with the low side first
_TIMES = 16  # evenly spread, beside those at which a field peaks or switches
_STATES = 64  # a face has a third of them, which is enough to try most signs of two other species
_DECADES = 3  # a species without a border is tried up to so many powers of ten from its scale
_ROUNDING = 1e-12  # of the scale: what a push outward may add up to, as that of sin(pi u) at u = 2
_BEYOND = np.geomspace(1e-3, 1e3, 7)  # distances from the box, in its widths, at which the exterior is sampled
_ALONG = 17  # samples of the exterior along a side of the box


def guaranteed_range(equation: Equation, history: History, end: float) -> Range | None:
    """Collective. None if there is no border, or no need of one.

    There is no need if the scheme keeps the range by itself, or if the reaction is linear, since that
    amplifies an error no more than the solution. Nor is there if every border is stable.
    """
    may_leave = any(own.stiffness.one_sided and not own.stiffness.scheme.monotone for own in equation.fields)
    if not (may_leave and equation.reaction):
        return None
    search = _Search(equation, history, end)
    if search.reaction_is_linear():
        return None
    borders = search.invariant_borders()
    if not search.amplifies_beyond(borders):
        return None
    low, high = map(equation.per_species, borders)
    return Range(low, high, equation.per_species(search.scale), equation.comm)


class _Search:
    """It starts from the range of the data, and moves each border out until it holds. All methods are collective."""

    def __init__(self, equation: Equation, history: History, end: float) -> None:
        self._equation, self._end = equation, end
        self._initial = np.broadcast_to(equation.initial(), equation.shape)
        self._times = self._telling_times(history)
        self._data = np.transpose([self._range_of_data(*each) for each in zip(equation.fields, self._initial)])
        self.scale = self._scales()

    def _telling_times(self, history: History) -> list[float]:
        """One between any two switches, and one in each peak."""
        if not self._equation.timed:
            return [0.0]
        breaks = sorted({*np.linspace(0, self._end, _TIMES + 1), *history.switches})
        return [*((start + stop) / 2 for start, stop in pairwise(breaks)), *(sum(peak) / 2 for peak in history.peaks)]

    def _times_of(self, sampler: Sampler) -> list[float]:
        return self._times if sampler.timed else [0.0]

    def _range_of_data(self, own: Fields, initial: Array) -> tuple[float, float]:
        """That of the initial and the exterior data. What is put in at a point or through a wall has no bound."""
        equation = self._equation
        values = [initial if equation.outside is None else initial[~equation.outside]]
        inputs = [self._released(own)]
        with together(equation.comm):
            if "exterior" in own:
                values += self._exterior(own)
            elif equation.domain.absorbs:
                values.append(np.zeros(1))
            for sampler in () if own.is_robin else own.fluxes.values():
                inputs += map(sampler, self._times_of(sampler))
        low, high = extremes(np.concatenate([each.ravel() for each in values]), equation.comm)
        least, most = extremes(np.concatenate([each.ravel() for each in inputs]), equation.comm)
        if equation.moves or not own.transport(0.0).traits.keeps_constants:
            low, high = _zero_or_none(np.array([[low], [high]])).ravel()
        if least < 0:
            low = -math.inf
        if most > 0:
            high = math.inf
        return low, high

    def _released(self, own: Fields) -> Array:
        names = self._equation.names
        name = names[self._equation.fields.index(own)]
        releases = self._equation.problem.all_releases
        return np.array([0.0, *(release.mass for release in releases if (release.species or names[0]) == name)])

    def _exterior(self, own: Fields) -> list[Array]:
        """The least and the greatest of its samples, at each time. It does not communicate."""
        sampler, axes = own.samplers["exterior"], []
        for low, high in own.domain.grid.bounds:
            beyond = (high - low) * _BEYOND
            axes.append(np.concatenate([low - beyond, np.linspace(low, high, _ALONG), high + beyond]))
        points = np.meshgrid(*axes, indexing="ij", sparse=True)
        samples = (sampler.elsewhere(points, t) for t in self._times_of(sampler))
        return [np.array([values.min(), values.max()]) for values in (np.nan_to_num(each) for each in samples)]

    @np.errstate(all="ignore")
    def _scales(self) -> Array:
        """The size of the data, or of what the first push would add over the run. Lacking both, the others'."""
        equation, t = self._equation, self._times[0]
        push = equation.at("source", t) + self._reaction(t, self._initial)
        added = push / equation.inertia(t, self._end)
        scale = np.maximum(sizes(self._initial, equation.comm), sizes(_finite(added), equation.comm))
        scale = np.maximum(scale, np.abs(_finite(self._data)).max(axis=0))
        return np.where(scale > 0, scale, scale.max() or 1.0)

    def _reaction(self, t: float, state: Array) -> Array:
        """At a whole state, or at one value for each species."""
        equation = self._equation
        if state.ndim == 1:
            state = np.full(equation.shape, equation.per_species(state))
        try:
            return equation.reaction(t, state)
        except Exception:  # a function may refuse a u that no run would reach; it does so on all ranks
            return np.full(equation.shape, np.nan)

    @np.errstate(all="ignore")
    def reaction_is_linear(self) -> bool:
        comm = self._equation.comm
        for t in self._times[:: 1 + len(self._times) // _TIMES]:
            first, second = self.scale * np.random.default_rng(0).uniform(0, 1, (2, len(self.scale)))
            start, middle, stop = (self._reaction(t, state) for state in (-first, (second - first) / 2, second))
            bend, size = sizes(start - 2 * middle + stop, comm), sizes(_finite(np.abs(start) + np.abs(stop)), comm)
            if (bend > _ROUNDING * size).any():
                return False
        return True

    def invariant_borders(self) -> Array:
        """Moving one border out adds states to the faces of the others, so all are tried again."""
        borders, sources = self._data, self._extreme_sources()
        while (crossed := self._crossed(borders, sources)).any():
            further = np.where(borders == 0, _OUTWARD * math.inf, _zero_or_none(borders))
            borders = np.where(crossed, further, borders)
        return borders

    def amplifies_beyond(self, borders: Array) -> bool:
        """Whether a species is unstable at its border, for some state of the others."""
        equation = self._equation
        for t, state in self._trials(borders):
            level = np.full(equation.shape, equation.per_species(state))
            at_border = equation.per_species((state == borders).any(axis=0)) > 0
            with suppress(Exception):  # as in `_reaction`
                unstable = Instability(equation, t, level).unstable & at_border
                if on_any_rank(unstable, equation.comm):
                    return True
        return False

    def _extreme_sources(self) -> tuple[Array, Array]:
        """At each point, the least and the greatest of all times."""
        least = greatest = self._equation.at("source", self._times[0])
        for t in self._times[1:]:
            source = self._equation.at("source", t)
            least, greatest = np.minimum(least, source), np.maximum(greatest, source)
        return least, greatest

    @np.errstate(all="ignore")
    def _crossed(self, borders: Array, sources: tuple[Array, Array]) -> NDArray[np.bool_]:
        """Those on whose face u is pushed outward, at some point and time."""
        equation, crossed = self._equation, np.zeros(borders.shape, bool)
        rounding = _ROUNDING * equation.per_species(self.scale) * equation.inertia(self._times[0], self._end)
        for t, state in self._trials(borders):
            reaction = self._reaction(t, state)
            for side, source in enumerate(sources):
                held = _OUTWARD[side] * (source + reaction) <= rounding
                crossed[side] |= (state == borders[side]) & ~held.reshape(len(held), -1).all(axis=1)
        equation.comm.Allreduce(MPI.IN_PLACE, crossed, MPI.LOR)
        return crossed

    def _trials(self, borders: Array) -> list[tuple[float, Array]]:
        """Times and states on the faces: the two extreme corners at every time, and each other state at one."""
        random, shape = np.random.default_rng(0), (_STATES, len(self.scale))
        reach = self.scale * 10 ** random.uniform(-_DECADES, _DECADES, (2, *shape))
        low = np.where(np.isfinite(borders[0]), borders[0], np.minimum(borders[1], 0) - reach[0])
        high = np.where(np.isfinite(borders[1]), borders[1], np.maximum(borders[0], 0) + reach[1])
        states = np.choose(random.integers(3, size=shape), [low, high, random.uniform(low, high)])
        on_faces = np.unique(states[(states[:, None] == borders).any(axis=(1, 2))], axis=0)
        times = self._times if self._equation.reaction.timed else self._times[:1]
        return [*product(times, [low[0], high[0]]), *zip(cycle(times), on_faces)]


def _zero_or_none(borders: Array) -> Array:
    """Each border moved out to 0, or to infinity if it lies beyond 0."""
    return np.where(_OUTWARD * borders <= 0, 0.0, _OUTWARD * math.inf)


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, posinf=0, neginf=0)
