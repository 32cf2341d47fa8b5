"""How a field changes in time: where it jumps or bends, and the peaks that a long step could pass over.

The field is reduced to a few signals, and those are scanned at even times. A formula's signals are its
parts that depend on t alone, which costs nothing on any grid. A function is traced into a formula if it
does with t only what NumPy's ufuncs can. Any other has to be evaluated at each time of the scan.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..numerics.grid import Array, as_typed
from .terms import Term
from .tracing import looked_up, traced

SAMPLES = 10_240  # intervals of the scan, so that a feature of end/10,000 holds one of its times
_POINTS = 256  # at about this many, a part is followed that mixes t and the coordinates
_MOST_JUMPS = 200  # with more, an edge is sweeping over the grid, and landing on each jump would not pay
_LINEAR = (np.add, np.subtract, np.multiply, np.negative, np.positive)

Signals = Callable[[Array], Array]  # from times to a row of values for each


@dataclass
class History:
    switches: list[float] = field(default_factory=list)
    peaks: list[tuple[float, float]] = field(default_factory=list)  # from when to when each is high
    rough: bool = False  # whether it has jumps that are not among the switches

    def __or__(self, other: History) -> History:
        return History(self.switches + other.switches, self.peaks + other.peaks, self.rough or other.rough)


def scan(term: Term, known: Mapping[str, Any], shape: tuple[int, ...], end: float) -> History:
    """`known` has all variables of the term but t, as arrays that broadcast to `shape`."""
    history, times = History(), np.linspace(0, end, SAMPLES + 1)
    times[[0, -1]] = 1e-13 * end, (1 - 1e-13) * end
    with np.errstate(all="ignore"):
        tree = traced(term, ["t"], {**known, "t": np.float64(end / math.pi)}) if term.opaque else term
        if tree is None:
            history.switches = [time for time in looked_up(term, known) if 0 < time < end]
        for part in tree.parts() if tree else ():
            if part.branch is not None and part.variables == {"t"}:
                history.switches += _switches(part, np.union1d(times, history.switches))
        for signals in _signals(tree, known, shape) if tree else [_block_means(term, known, shape)]:
            values = np.nan_to_num(signals(times))
            history.peaks += _peaks(times, values, history.switches)
            _add_jumps(history, signals, times, values)
    history.switches = _as_typed(np.array(history.switches))
    return history


def _as_typed(times: Array) -> list[float]:
    """Bisection finds a switch to a few roundings. Times of one binary exponent have the same."""
    exponents = np.frexp(times)[1]
    for exponent in np.unique(exponents):
        times[exponents == exponent] = as_typed(times[exponents == exponent], math.ldexp(12, int(exponent)))
    return times.tolist()


def _switches(part: Term, times: Array) -> list[float]:
    """Where the branch of a part in t alone changes. Between two of the `times` there may be several."""

    def branch(t: Array) -> Array:
        assert part.branch
        return np.nan_to_num(np.asarray(part.branch(*part.arguments({"t": t})), float))

    found: list[float] = []
    starts, stops = times[:-1], times[1:]
    for _ in range(3):
        changes = branch(starts) != branch(stops)
        if not changes.any():
            break
        low, stops = starts[changes], stops[changes]
        high, before = stops, branch(low)
        while (high - low > 2 * np.spacing(high)).any():
            middle = (low + high) / 2
            same = branch(middle) == before
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        found += high.tolist()
        starts = high
    return found


def _signals(term: Term, known: Mapping[str, Any], shape: tuple[int, ...]) -> Iterator[Signals]:
    if term.variables == {"t"}:
        yield lambda times: np.asarray(term({"t": times}), float)[:, None]
    elif "t" in term.variables:
        if term.function in _LINEAR or (term.function is np.divide and "t" not in term.operands[1].variables):
            for operand in term.operands:
                yield from _signals(operand, known, shape)
        else:
            yield _at_points(term, known, shape)


def _at_points(term: Term, known: Mapping[str, Any], shape: tuple[int, ...]) -> Signals:
    """On an even lattice, and on the grid lines where the parts without t are least and greatest."""
    count = round(_POINTS ** (1 / len(shape)))
    lines = [set(np.linspace(0, n - 1, min(n, count), dtype=int)) for n in shape]
    for part in term.parts():
        if "t" not in part.variables and np.ndim(values := part(known)) == len(shape):
            for place in (np.argmin(values), np.argmax(values)):
                for chosen, index in zip(lines, np.unravel_index(place, values.shape)):
                    chosen.add(index)
    lattice = np.ix_(*map(sorted, lines))

    def select(values: Any) -> Any:
        return np.broadcast_to(values, shape)[lattice].ravel() if np.ndim(values) else values

    small, points = term.sampled(select), {name: select(values) for name, values in known.items()}
    return lambda times: np.concatenate(
        [small({**points, "t": some[:, None]}) for some in np.array_split(times, 1 + len(times) // 64)], dtype=float
    )


def _block_means(call: Term, known: Mapping[str, Any], shape: tuple[int, ...]) -> Signals:
    def means(time: float) -> Array:
        values = np.asarray(call({**known, "t": time}), float).ravel()
        values = values if len(values) == math.prod(shape) else np.resize(values, math.prod(shape))
        return np.add.reduceat(values, starts)

    starts = np.arange(0, math.prod(shape), -(-math.prod(shape) // _POINTS))
    return lambda times: np.array(list(map(means, times)))


def _peaks(times: Array, values: Array, switches: list[float]) -> Iterator[tuple[float, float]]:
    """For each turning point of each signal, the times at which it is beyond half its height.

    One that is a switch needs no more, since a run lands there in any case.
    """
    beside_a_switch = np.zeros(len(times) + 1, bool)
    for side in (-1, 0):
        beside_a_switch[np.searchsorted(times, switches) + side] = True
    slopes = np.diff(values, axis=0)
    slopes[np.abs(slopes) <= 1e-13 * np.abs(values[1:]) + 1e-15 * np.abs(values).max()] = 0
    for column in np.flatnonzero((slopes.min(axis=0) < 0) & (slopes.max(axis=0) > 0)):
        signal, moving = values[:, column], np.flatnonzero(slopes[:, column])
        rises = slopes[moving, column] > 0
        turns = np.r_[0, moving[:-1][rises[:-1] != rises[1:]] + 1, len(times) - 1]
        for before, turn, after in np.c_[turns[:-2], turns[1:-1], turns[2:]][~beside_a_switch[turns[1:-1]]]:
            distance = np.abs(signal[before : after + 1] - signal[turn])
            high = before + np.flatnonzero(distance <= min(distance[0], distance[-1]) / 2)
            yield times[high[0]], times[high[-1]]


def _add_jumps(history: History, signals: Signals, times: Array, values: Array) -> None:
    """Those that no branch accounts for. A jump is a change that no neighbouring one goes on with."""
    changes = np.diff(values, axis=0)
    beside = np.pad(changes * np.sign(changes), ((2, 2), (0, 0)))
    beside = np.maximum(np.minimum(beside[:-4], beside[1:-3]), np.minimum(beside[3:-1], beside[4:]))
    sudden = np.abs(changes) * (np.abs(changes) > 8 * beside + 1e-9 * np.abs(values).max())
    cells = set(np.flatnonzero(sudden.any(axis=1))) - set(np.searchsorted(times, history.switches) - 1)
    most = _MOST_JUMPS + np.count_nonzero(sudden, axis=0).max()  # a table's jumps are all at the same points
    history.rough |= len(cells) > most
    if not 0 < len(cells) <= most:
        return
    index = np.array(sorted(cells))
    columns = sudden[index].argmax(axis=1)
    low, high, before, after = (times[index], times[index + 1], values[index, columns], values[index + 1, columns])
    while (high - low > 2 * np.spacing(high)).any():
        middle = (low + high) / 2
        between = signals(middle)[np.arange(len(index)), columns]
        early = np.abs(between - before) < np.abs(between - after)
        low, high = np.where(early, middle, low), np.where(early, high, middle)
        before, after = np.where(early, between, before), np.where(early, after, between)
    history.switches += high[np.abs(after - before) > 0.1 * sudden[index, columns]].tolist()
