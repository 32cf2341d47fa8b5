"""An equation in the form capacity ∂_t^δ u = -K u + slopes u + Σ g_k(t) f_k, if it has that form."""

from __future__ import annotations

from collections.abc import Callable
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
_DEPENDENT = 1e-13  # what is left of a signal or a field below this share is rounding
_GREATEST = 1e100  # a source beyond this may overflow, which steps report
_LARGE = 2.0**600  # a u beside which even such a source vanishes, so that the reaction's slopes are exact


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

    @cached_property
    def is_uniform(self) -> bool:
        """Whether all points lie in the domain and have the same capacity."""
        least, greatest = extremes(self.capacity, self.equation.comm)
        return self.equation.comm.allreduce(least == greatest and self.equation.outside is None, MPI.LAND)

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
        return self.equation.comm.allreduce(bool(not self.equation.drifts and symmetric), MPI.LAND)

    @cached_property
    def conserves(self) -> bool:
        """Whether only the sources change the sum of capacity times u."""
        closed = all(operator.transport.conserves for operator in self.equation.operators(0.0))
        exchanges = self.slopes is None or not self.slopes.sum(axis=0).any()
        return self.equation.comm.allreduce(bool(closed and exchanges), MPI.LAND)


def linear_form(equation: Equation, history: History, end: float, tolerance: float) -> Linear | None:
    """Collective. None unless the form is plain, and the capacity is positive."""
    if equation.moves or equation.lacks_capacity(0.0):
        return None
    forcing = _forcing(equation, history, end, _FIT * tolerance)
    sources = forcing and _sources(equation, forcing)
    if sources is None:
        return None
    return Linear(equation, _slopes(equation, end) if equation.reaction else None, sources)


class _Forcing(NamedTuple):
    """Independent signals, as many times that tell them apart, and their true values there as [time, signal]."""

    signals: list[Signal]
    times: Array
    values: Array


def _forcing(equation: Equation, history: History, end: float, accuracy: float) -> _Forcing | None:
    """That of all fields. Each rank that has points finds the same."""
    unknowns = {name: np.ones(equation.shape[1:]) for name in equation.names} if equation.reaction else {}
    forcing = None
    with together(equation.comm):
        found = [sampler.signals(end, **states) for own in equation.fields for sampler, states in own.terms(unknowns)]
        functions = [function for some in found for function in some or ()]
        if None not in found and len(functions) <= 2 * MOST_SOURCES:
            forcing = _fitted(functions, history, end, accuracy)
    forcings = equation.comm.allgather(forcing)
    if any(forcing is None for forcing in forcings):
        return None
    return max(forcings, key=lambda forcing: len(forcing.times))


def _fitted(
    functions: list[Callable[[Array], Array]], history: History, end: float, accuracy: float
) -> _Forcing | None:
    """Gauss's elimination on their values leaves out those that are sums of the ones before."""
    signals = [Signal.constant(end)]
    if functions:
        knots = np.unique([0.0, end, *history.switches, *(sum(peak) / 2 for peak in history.peaks)]).clip(0, end)
        scan = np.linspace(0, end, 2 * SAMPLES + 1)[1::2]
    for function in functions:
        if (signal := Signal.fitted(function, knots, scan, accuracy)) is None:
            return None
        signals.append(signal)
    times = np.concatenate([signal.nodes for signal in signals])
    values = np.array([np.ones_like(times), *(function(times) for function in functions)])
    rests, kept, places = values.copy(), [], []
    quietest = _loudness(values[1:]).argmin()  # where the other signals hide the least of the constant one's field
    for number, rest in enumerate(rests):
        place = np.abs(rest).argmax() if number else quietest
        if abs(rest[place]) > _DEPENDENT * np.abs(values[number]).max():
            rests[number + 1 :] -= np.outer(rests[number + 1 :, place], rest / rest[place])
            kept.append(number)
            places.append(place)
    return _Forcing([signals[number] for number in kept], times[places], values[np.ix_(kept, places)].T)


def _loudness(values: Array) -> Array:
    """At each time, the sum of the signals, each over its greatest value."""
    greatest = np.abs(values).max(axis=1, keepdims=True)
    return (np.abs(values) / np.where(greatest, greatest, 1)).sum(axis=0)


def _sources(equation: Equation, forcing: _Forcing) -> list[Source] | None:
    """The fields of the signals come from the supply itself, so cut cells, walls and the exterior need no care."""
    supplies = np.array([_supply(equation, t) for t in forcing.times])
    units = np.abs(forcing.values).max(axis=0)
    weights = np.linalg.inv(forcing.values / units)
    supplied = np.array([sizes(supply, equation.comm) for supply in supplies])
    if not supplied.max() < _GREATEST:
        return None
    fields, roundings = np.tensordot(weights, supplies, 1), _DEPENDENT * np.abs(weights) @ supplied
    sources = [
        Source(signal, field / unit)
        for signal, field, unit, rounding in zip(forcing.signals, fields, units, roundings)
        if (sizes(field, equation.comm) > rounding).any()
    ]
    return sources if len(sources) <= MOST_SOURCES else None


def _supply(equation: Equation, t: float) -> Array:
    supply = np.broadcast_to(equation.supply(t), equation.shape)
    return supply + equation.reaction(t, np.zeros(equation.shape)) if equation.reaction else supply


def _slopes(equation: Equation, end: float) -> Array:
    t, columns = end / np.pi, []
    for unit in np.eye(len(equation.names)):
        state = np.broadcast_to(equation.per_species(unit), equation.shape)
        columns.append((equation.reaction(t, _LARGE * state) - equation.reaction(t, 0 * state)) / _LARGE)
    return np.stack(columns, axis=1)
