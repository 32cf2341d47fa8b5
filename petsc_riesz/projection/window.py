"""A stretch of time that one set of spaces covers. They grow until u is within the tolerance there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..implicit.system import NEGLIGIBLE
from ..numerics.grid import Array
from .linear import Linear
from .space import Space
from .superposition import Cause, Estimate, Superposition, larger

_TRUSTED = 0.1  # a size is known if its error is below this share of it
_RELAXED = 0.1  # a late vector's solve may err by the first one's accuracy, times this, over what is still missing
_LOOSEST = 1e-2
_FURTHEST = 1.5  # the factor by which a space may grow between two estimates


class Test(NamedTuple):
    """What a window must achieve, at some rising times.

    Attributes:
        checked: Where u's own size is the measure.
        tolerance: At any time.
        ending: At each, if the window is to end there and leave its error to the next.
    """

    times: Array
    checked: NDArray[np.bool_]
    tolerance: float
    ending: Array


class Window:
    """All methods are collective.

    Attributes:
        passed: How many of the test's times it covers.
        errors, sizes: Of u, indexed [time, species].
        growth: For each time, the most by which an error in the first state can have grown.
        noisiness: If inexact solves are what keeps it from passing, the factor by which they miss; or else 0.
    """

    def __init__(self, linear: Linear, causes: Sequence[Cause], test: Test, first: int, accuracy: float) -> None:
        """Each space begins with `first` vectors, from solves of this `accuracy`."""
        self.linear, self.causes, self.test, self._accuracy = linear, causes, test, accuracy
        self.superposition = Superposition(linear, causes, test.times, test.tolerance)
        self.passed, self.noisiness = 0, 0.0
        self._start = min((cause.push.time for cause in causes), default=0.0)
        if all(cause.space.extend(first, accuracy) for cause in causes):
            self._grow()

    @np.errstate(all="ignore")
    def _grow(self) -> None:
        """Inexact solves count as Simoncini and Szyld found (SIAM J. Sci. Comput. 25, 2003): less, the later."""
        test = self.test
        while True:
            estimates = list(map(self.superposition.estimate, range(len(self.causes))))
            scale = self._measure(estimates)
            allowed = np.append(np.full(len(scale) - 1, test.tolerance), test.ending[-1])[:, None] * scale
            right = np.logical_and.accumulate((self.errors <= allowed).all(axis=1))
            ends = right & (self.errors <= test.ending[:, None] * scale).all(axis=1)
            self.passed = int(np.flatnonzero(ends).max(initial=-1)) + 1
            # No further vector helps where the noise is greater than what is missing.
            hopeful = (noise := sum(each.noise for each in estimates)) < self.errors / 2
            missing = [
                np.max(each.truncation / allowed, where=hopeful | ~np.isfinite(noise), initial=0) for each in estimates
            ]
            wanting = [
                (share, cause)
                for share, cause in zip(missing, self.causes)
                if share > 1 / (4 * len(missing)) and cause.space.size < cause.space.most
            ]
            if not (wanting or self.passed) and self._shortened():
                continue
            if right.all() or not wanting:
                break
            share, cause = max(wanting, key=lambda pair: pair[0])
            relaxed = min(self._accuracy * max(_RELAXED / (share * test.tolerance), 1), _LOOSEST)
            if not cause.space.extend(self._next_size(cause.space, share), relaxed):
                self.passed = 0
                return
        if not right.all() and np.isfinite(shares := np.where(hopeful, 0, noise / allowed)).all():
            self.noisiness = float(shares.max()) * (shares.max() > 1 / 2)

    def _shortened(self) -> bool:
        """The modes in an oblique basis can be so nearly parallel that their rounding hides the answer."""
        shortened = [cause.space.shorten() for cause in self.causes if cause.space.generator.recalled]
        return any(shortened)

    def _next_size(self, space: Space, share: float) -> int:
        """The error of powers falls like exp(-size²), which tells about how far to go."""
        least = larger(space.size)
        if not space.generator.bounded:
            return least
        gained = max(-math.log(min(share * self.test.tolerance, 1)), 1)
        return max(least, round(space.size * math.sqrt(min(1 + math.log(max(share, 1)) / gained, _FURTHEST**2))))

    def _measure(self, estimates: list[Estimate]) -> Array:
        """It gives the size that each error is relative to. Unless checked, that is the greatest still to come."""
        self.sizes = self.superposition.sizes()
        self.errors = sum((each.truncation + each.noise for each in estimates), np.zeros_like(self.sizes))
        jumps = [each.growth for each, cause in zip(estimates, self.causes) if cause.push.signal is None]
        possible = np.exp(self.linear.reaction_rates[0] * (self.test.times - self._start))
        self.growth = np.minimum(np.max([np.ones(len(self.sizes)), *jumps], axis=0), possible)
        known = np.where(self.errors <= _TRUSTED * self.sizes, self.sizes, 0)
        coming = np.maximum.accumulate(known[::-1])[::-1]
        return np.maximum(np.maximum(self.sizes, np.where(self.test.checked[:, None], 0, coming)), NEGLIGIBLE)
