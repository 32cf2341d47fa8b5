"""Keeping an eye on how fast the reaction acts, which takes about as long as an explicit step."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..equation.instability import Instability

_STEADY = 0.2  # rates that have changed by less than this share since the last look are taken to hold
_LONG_GROWTH = 50  # powers of e. A front that runs for fewer does not feel that rounding cuts off its tail
_LONGEST_PAUSE = 4  # pairs of steps. An explicit step that this misjudges is rejected for its error


@dataclass
class Lookout:
    """What the latest look has found. The pause between looks grows while nothing changes.

    Attributes:
        rate: A bound of all rates of the reaction.
        growth: The greatest rate at which it makes anything grow.
        folds: The powers of e by which something could grow before the end.
        most_folds: The most that they have been.
        is_front: Whether a region lies on an unstable state, as that ahead of a front with an exponential tail does.
        rest: That state, as it was first seen.
        pause, waited: In pairs of steps.
    """

    rate: float = 0.0
    growth: float = 0.0
    folds: float = 0.0
    most_folds: float = 0.0
    is_front: bool = False
    rest: list[float] | None = None
    pause: int = 0
    waited: int = 0

    def is_due(self) -> bool:
        """Before each pair of steps."""
        self.waited += 1
        return self.waited > self.pause

    def look(self, instability: Instability, remaining: float) -> None:
        """Collective."""
        pairs = (self.rate, instability.rate), (self.growth, instability.fastest)
        steady = all(math.isclose(old, new, rel_tol=_STEADY) for old, new in pairs)
        self.pause, self.waited = min(2 * self.pause + 1, _LONGEST_PAUSE) if steady else 0, 0
        self.rate, self.growth = instability.rate, instability.fastest
        self.folds, self.is_front = instability.folds(remaining)
        self.most_folds = max(self.most_folds, self.folds)
        self.rest = (self.rest or instability.resting_state()) if self.is_front else None

    @property
    def needs_tails(self) -> bool:
        return self.is_front and self.most_folds > _LONG_GROWTH
