"""A stretch of time that one set of spaces covers. They grow until u is within the tolerance there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..implicit.system import NEGLIGIBLE
from ..numerics.grid import Array
from .linear import Linear
from .superposition import Cause, Estimate, Superposition, larger

_TRUSTED = 0.1  # a size is known if its error is below this share of it
_RELAXED = 0.1  # a late vector's solve may err by the first one's accuracy, times this, over what is still missing
_LOOSEST = 1e-2


class Test(NamedTuple):
    """The rising times at which u must be right. At those that are `checked`, its own size is the measure."""

    times: Array
    checked: NDArray[np.bool_]
    tolerance: float


class Window:
    """All methods are collective.

    Attributes:
        passed: How many of the test's times are within its tolerance, counted from the first.
        errors, sizes: Of u, indexed [time, species].
        growth: For each time, the most by which an error in the first state can have grown.
        noisiness: If inexact solves are what keeps it from passing, the factor by which they miss; or else 0.
    """

    def __init__(self, linear: Linear, causes: Sequence[Cause], test: Test, first: int, accuracy: float) -> None:
        """Each space begins with `first` vectors, from solves of this `accuracy`."""
        self.linear, self.causes, self.test, self._accuracy = linear, causes, test, accuracy
        self.superposition = Superposition(linear, causes, test.times, test.tolerance)
        self.passed, self.noisiness = 0, 0.0
        if all(self._extend(cause, first, accuracy) for cause in causes):
            self._grow()

    @staticmethod
    def _extend(cause: Cause, size: int, accuracy: float) -> bool:
        space = cause.space
        while space.size < min(size, space.most) and not space.exhausted:
            if not space.extend(accuracy):
                return False
        return True

    @np.errstate(all="ignore")
    def _grow(self) -> None:
        """Inexact solves count as Simoncini and Szyld found (SIAM J. Sci. Comput. 25, 2003): less, the later."""
        while True:
            estimates = list(map(self.superposition.estimate, range(len(self.causes))))
            scale = self._measure(estimates)
            allowed = self.test.tolerance * scale
            right = (self.errors <= allowed).all(axis=1)
            self.passed = len(right) if right.all() else int(right.argmin())
            missing = [np.max(estimate.truncation / scale) for estimate in estimates]
            wanting = [
                (share, cause)
                for share, cause in zip(missing, self.causes)
                if share > self.test.tolerance / (2 * len(missing)) and cause.space.size < cause.space.most
            ]
            if right.all() or not wanting:
                break
            share, cause = max(wanting, key=lambda pair: pair[0])
            relaxed = min(self._accuracy * max(_RELAXED / share, 1), _LOOSEST)
            if not self._extend(cause, larger(cause.space.size), relaxed):
                self.passed = 0
                return
        if not right.all():
            noise = float(np.max(sum(each.noise[self.passed] for each in estimates) / allowed[self.passed]))
            self.noisiness = noise * (1 / 2 < noise < np.inf)

    def _measure(self, estimates: list[Estimate]) -> Array:
        """It gives the size that each error is relative to. Unless checked, that is the greatest still to come."""
        self.sizes = self.superposition.sizes()
        self.errors = sum((each.truncation + each.noise for each in estimates), np.zeros_like(self.sizes))
        jumps = [each.growth for each, cause in zip(estimates, self.causes) if cause.push.signal is None]
        self.growth = np.max([np.ones(len(self.sizes)), *jumps], axis=0)
        known = np.where(self.errors <= _TRUSTED * self.sizes, self.sizes, 0)
        coming = np.maximum.accumulate(known[::-1])[::-1]
        return np.maximum(np.maximum(self.sizes, np.where(self.test.checked[:, None], 0, coming)), NEGLIGIBLE)
