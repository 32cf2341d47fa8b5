"""The tries of a controlled run: what one has found, and what the next makes of that."""

from __future__ import annotations

import math
from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np

_AIM = 0.4  # the share of the tolerance that a later try aims at, since the order is known only roughly
_LEAST_DIVISION = 1.3  # a smaller change would not be worth a new start
_MOST_DIVISION = {False: 4, True: 12}  # by whether the order is 1: a large error is no guide to a small one
_MOST_TIGHTENING = 1e3


@dataclass
class Try:
    """One pass from t = 0.

    Attributes:
        local: A factor on the error that each step may have.
        division: Its steps are at most those of the try before over this.
        earlier: The times of that try.
        sizes: Of u at each check, by the time as text, when a try was last there.
        peaks: The same for the greatest sizes up to there.
        failures: The times at which tries have failed.
        checks: The time and the error of each.
    """

    number: int = 1
    local: float = 1.0
    division: float = 1.0
    earlier: list[float] = field(default_factory=list)
    sizes: dict[str, list[float]] = field(default_factory=dict)
    peaks: dict[str, list[float]] = field(default_factory=dict)
    failures: list[float] = field(default_factory=list)
    times: list[float] = field(default_factory=lambda: [0.0])
    checks: list[tuple[float, float]] = field(default_factory=list)

    def longest(self, time: float) -> float:
        """Every step must shrink, also those that stability or a stop has kept shorter than the error would."""
        index = bisect_right(self.earlier, time)
        if index == len(self.earlier):
            return math.inf
        return (self.earlier[index] - self.earlier[index - 1]) / self.division

    @property
    def decay(self) -> float:
        """The least share of its peak that a try has found u to have at a check."""
        return min((max(self.sizes[time]) / (max(peak) or 1) for time, peak in self.peaks.items()), default=1.0)

    @property
    def worst(self) -> tuple[float, float]:
        return max(self.checks, key=lambda check: check[1])

    def following(self, tolerance: float, order: int, power: float) -> Try:
        """For a method of this order, with steps whose errors go as their size to this power."""
        division = (min(self.worst[1], 1) / (_AIM * tolerance)) ** (1 / order)
        division = float(np.clip(division, _LEAST_DIVISION, _MOST_DIVISION[order == 1]))
        local = self.local / min(division**power, _MOST_TIGHTENING)
        # The steps into a failure are no guide.
        earlier = [] if self.failures and self.failures[-1] == self.times[-1] else self.times
        return Try(self.number + 1, local, division, earlier, self.sizes, self.peaks, self.failures)
