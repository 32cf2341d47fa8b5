"""The times that a step must not pass."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from ..problems.history import SAMPLES, History
from .timing import SAME, Timing

_PULSES = 8


class Stop(NamedTuple):
    time: float
    recorded: bool = False  # observers see the state
    checked: bool = False  # the tolerance must hold
    switch: bool = False  # a field jumps or bends, so a stepper must forget its history


class Schedule:
    def __init__(self, timing: Timing, history: History) -> None:
        self._timing = timing
        self._checks = [*timing.times, timing.end]
        self._switches = sorted(history.switches)
        self._spans = _overlaps(history.peaks, self._switches)
        self.peaks = [(start + stop) / 2 for start, stop in self._spans]

    def after(self, time: float, switches: bool = True) -> Stop:
        """The next time that the user named or, with `switches`, at which a field switches."""
        timing, check = self._timing, self.next_check(time)
        equal = timing.equal_time(timing.equal_number(time) + 1) if timing.interval else check
        switch = self.next_switch(time) if switches else timing.end
        there = [moment for moment in (check, equal, switch) if moment <= min(check, equal, switch) * (1 + SAME)]
        return Stop(there[0], check in there or equal in there, check in there, switch in there and switch < timing.end)

    def next_check(self, time: float) -> float:
        return self._next(self._checks, time)

    def next_switch(self, time: float) -> float:
        """Or else the end."""
        return self._next(self._switches, time)

    def _next(self, times: list[float], time: float) -> float:
        index = bisect_right(times, time * (1 + SAME))
        return times[index] if index < len(times) else self._timing.end

    def pulses(self, start: float, stop: float) -> list[tuple[float, float]]:
        """A few of the peaks between two times, each with its width."""
        spans = self._spans[bisect_right(self.peaks, start) : bisect_right(self.peaks, stop)]
        chosen = spans[:: 1 + len(spans) // _PULSES]
        return [((low + high) / 2, max(high - low, self._timing.end / SAMPLES)) for low, high in chosen]

    def peak_within(self, time: float, step: float) -> float | None:
        """The first peak of a field that this step could pass unseen. A step that ends on it sees it."""
        for index in range(bisect_right(self.peaks, time * (1 + SAME)), bisect_right(self.peaks, time + step)):
            start, stop = self._spans[index]
            if stop - start < step / 2:
                return self.peaks[index]
        return None


def _overlaps(peaks: Iterable[tuple[float, float]], switches: list[float]) -> list[tuple[float, float]]:
    """Few spans, of which each peak holds one, unless it holds a switch."""
    spans: list[tuple[float, float]] = []
    for start, stop in sorted(peaks):
        index = bisect_right(switches, start)
        if index < len(switches) and switches[index] < stop:
            continue
        if spans and start <= spans[-1][1]:
            spans[-1] = start, min(stop, spans[-1][1])
        else:
            spans.append((start, stop))
    return spans
