"""An equation in the form capacity ∂_t^δ u = -K u + slopes u + Σ g_k(t) f_k, if it has that form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from ..equation.equation import Equation
from ..equation.states import sizes
from ..numerics.grid import Array
from ..numerics.signals import Signal
from ..parallel.agree import extremes, together
from ..problems.history import SAMPLES, History

MOST_SOURCES = 8  # each has a space of its own
_FIT = 1e-2  # the error of a signal, as a share of the tolerance
_DEPENDENT = 0.3  # of that error: a signal that is so near a sum of others is taken for that sum
_LARGE = 2.0**80  # a u beside which the reaction's other terms vanish, so that its slopes are exact
_GREATEST = 1e100  # a source beyond this may overflow, which steps report


class Source(NamedTuple):
    signal: Signal
    field: Array


@dataclass(frozen=True)
class Linear:
    """`slopes` is indexed [row, column, z, y, x], and broadcasts against the block. All methods are collective."""

    equation: Equation
    slopes: Array | None
    sources: list[Source]

    @cached_property
    def capacity(self) -> Array:
        return self.equation.at("capacity", 0.0)

    def decay(self, u: Array, out: Array) -> None:
        """out = -∂_t^δ u, without the sources."""
        self.equation.diffuse(0.0, u, out)
        if self.slopes is not None:
            out -= self.slopes[0] * u if len(u) == 1 else np.einsum("ij...,j...->i...", self.slopes, u)
        self.equation.per_capacity(0.0, out)

    @cached_property
    def reaction_rates(self) -> tuple[float, float]:
        """Gershgorin's bounds on how fast the reactions make anything grow, and on how fast they act."""
        if self.slopes is None:
            return 0.0, 0.0
        own, comm = np.einsum("ii...->i...", self.slopes), self.equation.comm
        bounds = []
        for total in (np.abs(self.slopes).sum(axis=1), np.abs(self.slopes).sum(axis=0)):
            rates = np.broadcast_to([total + own - np.abs(own), total], (2, *self.equation.shape)).copy()
            bounds.append([extremes(self.equation.per_capacity(0.0, each), comm)[1] for each in rates])
        growth, speed = np.min(bounds, axis=0)
        return max(growth, 0.0), speed

    @cached_property
    def fastest(self) -> float:
        return self.equation.fastest(0.0) + self.reaction_rates[1]

    @cached_property
    def balanced(self) -> bool:
        """Whether its operator is symmetric under the capacity, or nearly so."""
        symmetric = self.slopes is None or np.array_equal(self.slopes, self.slopes.swapaxes(0, 1))
        balanced = all(operator.transport.traits.balanced for operator in self.equation.operators(0.0))
        return self.equation.comm.allreduce(bool(balanced and symmetric), MPI.LAND)

    @cached_property
    def conserves(self) -> bool:
        """Whether only the sources change the sum of capacity times u."""
        closed = all(operator.transport.conserves for operator in self.equation.operators(0.0))
        exchanges = self.slopes is None or not self.slopes.sum(axis=0).any()
        return self.equation.comm.allreduce(bool(closed and exchanges), MPI.LAND)


def linear_form(equation: Equation, history: History, end: float, tolerance: float) -> Linear | None:
    """Collective. None unless the form is plain, and the capacity is positive."""
    if equation.moves or history.rough or equation.lacks_capacity(0.0):
        return None
    signals = _signals(equation, history, end, _FIT * tolerance)
    if signals is None:
        return None
    sources = _sources(equation, signals, _DEPENDENT * _FIT * tolerance)
    if sources is None:
        return None
    return Linear(equation, _slopes(equation, end) if equation.reaction else None, sources)


def _signals(equation: Equation, history: History, end: float, accuracy: float) -> list[Signal] | None:
    """Those of all fields. Each rank that has points finds the same."""
    unknowns = {name: np.ones(equation.shape[1:]) for name in equation.names} if equation.reaction else {}
    with together(equation.comm):
        found = [sampler.signals(end, **states) for own in equation.fields for sampler, states in own.terms(unknowns)]
        signals: list[Signal | None] = [None]
        if None not in found and sum(map(len, filter(None, found))) <= 2 * MOST_SOURCES:
            knots = np.unique([0.0, end, *history.switches, *(sum(peak) / 2 for peak in history.peaks)]).clip(0, end)
            scan = np.linspace(0, end, 2 * SAMPLES + 1)[1::2]
            signals = [Signal.fitted(function, knots, scan, accuracy) for some in found for function in some or ()]
    lists = equation.comm.allgather(signals)
    if any(signal is None for some in lists for signal in some):
        return None
    return [Signal.constant(end), *max(lists, key=len)]


def _sources(equation: Equation, signals: list[Signal], dependent: float) -> list[Source] | None:
    """The fields of the signals, from the supply at as many times. So they are the scheme's own, whatever it makes
    of cut cells, of walls and of the exterior."""
    signals, times = _independent(signals, dependent)
    supplies = np.array([_supply(equation, t) for t in times])
    weights = np.array([signal(times) for signal in signals]).T
    units = np.abs(weights).max(axis=0)
    fields = np.tensordot(np.linalg.inv(weights / units), supplies, 1)
    size, scale = (
        sizes(each.reshape(len(times) * len(equation.names), -1), equation.comm) for each in (fields, supplies)
    )
    size, scale = size.reshape(len(times), -1), scale.reshape(len(times), -1).max(axis=0)
    matters = (size > 1e-14 * scale).any(axis=1)
    if not scale.max() < _GREATEST or matters.sum() > MOST_SOURCES:
        return None
    return [Source(signal, field / unit) for signal, field, unit, kept in zip(signals, fields, units, matters) if kept]


def _independent(signals: list[Signal], dependent: float) -> tuple[list[Signal], Array]:
    """Those that are no sum of the ones before, each with a time at which it differs most from any such sum."""
    times = np.concatenate([signal.nodes for signal in signals])
    kept: list[Signal] = []
    pivots: list[tuple[int, Array]] = []
    for signal in signals:
        rest = values = signal(times)
        for place, earlier in pivots:
            rest = rest - rest[place] * earlier
        if abs(rest[place := int(np.abs(rest).argmax())]) > dependent * np.abs(values).max():
            kept.append(signal)
            pivots.append((place, rest / rest[place]))
    return kept, times[[place for place, _ in pivots]]


def _supply(equation: Equation, t: float) -> Array:
    supply = np.broadcast_to(equation.supply(t), equation.shape)
    return supply + equation.reaction(t, np.zeros(equation.shape)) if equation.reaction else supply


def _slopes(equation: Equation, end: float) -> Array:
    t, columns = end / np.pi, []
    for unit in np.eye(len(equation.names)):
        state = np.broadcast_to(equation.per_species(unit), equation.shape)
        columns.append((equation.reaction(t, _LARGE * state) - equation.reaction(t, 0 * state)) / _LARGE)
    return np.stack(columns, axis=1)
