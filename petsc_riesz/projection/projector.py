"""Choosing the kind of space that covers a stretch of time at the least cost, and building its window."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ..implicit.prices import stage_price
from ..implicit.solvers import Solvers
from ..numerics.grid import Array
from ..numerics.responses import Push
from ..parallel.agree import on_any_rank
from .generators import Generator, Inverses, Powers
from .linear import Linear
from .space import Space
from .superposition import Cause
from .window import Test, Window

# Vectors in one space. Finding its modes costs the cube of their number, so on N points about sqrt(N) products pay.
# Under a drift a longer space covers no more time for each vector, and its modes grow ill-conditioned.
_MOST_SOLVES, _MOST_POWERS = 60, {True: (40, 120), False: (40, 40)}
MOST_FIELDS, _SMALL = 48, 2**23  # all spaces together hold so many fields or, if that is more, so many numbers
_FEWEST = 12  # vectors that a space must have room for
# Lanczos's method needs about 2.6 sqrt(z) vectors for exp(-z), to three digits (Hochbruck and Lubich, 1997).
_PER_ROOT, _SPARE = 1.9, 3
_PER_RATE = 0.3  # vectors for each unit of z under a drift, which moves u by at most a point in a product
_SOLVES = {True: 14, False: 32}  # that a space needs as a rule, by whether the operator is balanced
_RECURRENCE, _ORTHOGONAL = 0.5, 1.5  # the cost of making a vector orthogonal to two others and to all, in products
_DEAR, _SMOOTH = 5000, 0.6  # points from which on that pays, and the share of the worst case that is tried first
_ESTIMATE = 8  # products on fewer points that cost as much as one more estimate
_FIRST_SOLVES = 6
_POLE, _WIDEST = 5.0, 100  # the best pole is about this over the geometric mean of the times, within such a range
_SAME_POLE = 3.0  # a pole that is off by less than this factor serves as well
_NOISE_SHARE = 0.1  # of the tolerance, for the errors of the solves
_BEST_SOLVE = 1e-13
_CANDIDATES: Array = np.geomspace(0.02, 0.85, 24)  # shares of a stretch at which powers may have to end it
_SHORTENINGS, _SHORTER = 4, 8  # a stretch on which no window can begin is cut so often, and by this factor


class Projector:
    """It keeps the spaces of the sources from one window to the next. All methods are collective."""

    def __init__(self, linear: Linear, solvers: Solvers) -> None:
        self._linear, self._solvers, self._order = linear, solvers, linear.equation.problem.order
        self._generator: Generator | None = None
        self._of_sources: list[Space] = []
        self._accuracy = math.inf  # of their solves
        self._reach = math.inf  # the length of the latest window that had to end early

    def window(
        self, start: float, stop: float, jumps: Sequence[tuple[float, Array]], test: Callable[[float, Array], Test]
    ) -> Window | None:
        """From the start, as far toward the stop as pays. At order 1 it may end earlier; None if it cannot begin.

        u jumps by these fields at these times. `test` gives that up to a time, with some further times in it.
        """
        comm = self._linear.equation.comm
        jumps = [(time, field) for time, field in jumps if on_any_rank(field, comm)]
        most = self._room(len(jumps) + len(self._linear.sources))
        if most < _FEWEST:
            return None
        length = min(stop - start, 2 * self._reach)
        for _ in range(_SHORTENINGS if self._order == 1 else 1):
            end = stop if length == stop - start else start + length
            for by_powers in self._kinds(length, most):
                window = self._attempt(start, end, jumps, test, most, by_powers)
                if window.passed == len(window.test.times) or (window.passed and self._order == 1):
                    reached = window.test.times[window.passed - 1]
                    self._reach = reached - start if reached < stop else self._reach * 2
                    return window
                if window.noisiness and not by_powers:  # then u has decayed below what the best solves leave
                    return None
            length /= _SHORTER
        return None

    def _room(self, spaces: int) -> int:
        """For each of so many."""
        equation = self._linear.equation
        fields = max(MOST_FIELDS, _SMALL // (equation.domain.grid.size * len(equation.names)))
        return fields // max(spaces, 1) - 1

    @cached_property
    def _most_powers(self) -> int:
        points = self._linear.equation.domain.grid.size * len(self._linear.equation.names)
        return int(np.clip(math.sqrt(points), *_MOST_POWERS[self._linear.balanced]))

    def _powers_needed(self, length: float) -> float:
        stiffness = self._linear.fastest * length**self._order
        return _PER_ROOT * math.sqrt(stiffness) + _SPARE + len(self._linear.equation.names) - 1

    def _first_powers(self, length: float, most: int) -> int:
        """Smooth data needs fewer than the worst case, which is worth an estimate where a product costs as much."""
        needed = self._products_needed(length, most)
        needed = needed * _SMOOTH if self._linear.equation.domain.grid.size > _DEAR else needed + _ESTIMATE
        return max(math.ceil(needed), _SPARE + len(self._linear.equation.names))

    def _products_needed(self, length: float, most: int) -> float:
        """In all windows. One of `most` vectors covers the square of its share of those that are needed."""
        needed = self._powers_needed(length)
        products = needed * max(needed / most, 1)
        if self._linear.balanced:
            return products
        return max(products, _PER_RATE * self._linear.fastest * length**self._order)

    def _kinds(self, length: float, most: int) -> list[bool]:
        """Whether to build the space by powers or by solves, in the order in which to try them."""
        linear, settings = self._linear, self._solvers.settings
        needed, most = self._powers_needed(length), min(most, self._most_powers)
        if settings.requests.linear_solver or settings.wants_multigrid or (needed > most and self._order < 1):
            return [False]
        by_powers = self._products_needed(length, most) * (1 + _RECURRENCE)
        if by_powers < _SOLVES[linear.balanced] * 2:  # no solve costs less than a product
            return [True, False]
        return [True, False] if by_powers < self._cost_of_solves else [False]

    @cached_property
    def _cost_of_solves(self) -> float:
        price = stage_price(self._linear.equation, self._solvers.settings)
        return price.set_up + _SOLVES[self._linear.balanced] * (price.each + _ORTHOGONAL)

    def _attempt(
        self,
        start: float,
        end: float,
        jumps: Sequence[tuple[float, Array]],
        test: Callable[[float, Array], Test],
        most: int,
        by_powers: bool,
    ) -> Window:
        if by_powers:
            needed, most = self._powers_needed(end - start), min(most, self._most_powers)
            if needed > 4 * most:  # so that the earliest candidate is within reach
                end = start + (end - start) * (4 * most / needed) ** 2
            asked = test(end, start + _CANDIDATES * (end - start) if needed > most / 3 else np.empty(0))
            if not isinstance(self._generator, Powers):
                self._use(Powers(self._linear), 0.0)
            return self._built(start, jumps, asked, most, self._first_powers(end - start, most))
        asked, most = test(end, np.empty(0)), min(most, _MOST_SOLVES)
        first = _FIRST_SOLVES + len(self._linear.equation.names) - 1
        pole = self._pole(asked.times[0] - start, end - start)
        accuracy = _NOISE_SHARE * asked.ending[-1] / max(pole * (end - start) ** self._order, 1)
        held = self._generator
        if not (isinstance(held, Inverses) and 1 / _SAME_POLE < held.pole / pole < _SAME_POLE):
            self._use(Inverses(self._linear, self._solvers, pole), accuracy)
        window = self._built(start, jumps, asked, most, first)
        if window.noisiness and self._accuracy > _BEST_SOLVE:
            assert self._generator
            self._use(self._generator, max(_NOISE_SHARE * self._accuracy / window.noisiness, _BEST_SOLVE))
            del window  # its spaces, before others are made
            return self._built(start, jumps, asked, most, first)
        return window

    def _pole(self, earliest: float, latest: float) -> float:
        """For responses of these ages. It outweighs any growth, so that each solve is of a definite matrix."""
        mean = math.sqrt(max(earliest, latest / _WIDEST) * latest)
        return (_POLE / mean) ** self._order + self._linear.reaction_rates[0]

    def _use(self, generator: Generator, accuracy: float) -> None:
        self._generator, self._accuracy, self._of_sources = generator, accuracy, []

    def _built(self, start: float, jumps: Sequence[tuple[float, Array]], test: Test, most: int, first: int) -> Window:
        linear, generator = self._linear, self._generator
        assert generator
        if not self._of_sources:
            rates = (linear.equation.per_capacity(0.0, source.field.copy()) for source in linear.sources)
            self._of_sources = [Space(linear, generator, rate, most) for rate in rates]
        causes = [Cause(space, Push(start, source.signal)) for space, source in zip(self._of_sources, linear.sources)]
        causes += [Cause(Space(linear, generator, field, most), Push(time)) for time, field in jumps]
        return Window(linear, [cause for cause in causes if cause.space.length], test, first, self._accuracy)
