"""How a mode responds to a push: the solutions of ∂_t^δ y = -λ y + g(t), for many complex rates λ at once.

In Laplace's variable s the response is 1/(s^δ + λ). That has at most one pole, which gives an exponential. At order 1
nothing else is left. Below it, the rest is analytic off the negative axis, so the trapezoidal rule on a hyperbola
around that axis turns it into a sum of exponentials too (López-Fernández and Palencia, Appl. Numer. Math. 51, 2004).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .grid import Array
from .signals import Signal

_ANGLE = math.pi / 4  # of the asymptotes from the vertical: midway between growth and the negative axis
_STRIP = 0.9 * _ANGLE  # the half-width in which the integrand is analytic
_SCALE = 2.0  # of the hyperbola, over the longest time: the exponentials on it grow by no more than e to this
_YOUNGEST = 1e-9  # of the longest time: a signal that changed more recently is seen as its slope alone


class Push(NamedTuple):
    """From this time on: a source that follows the signal or, without one, a jump of y by 1."""

    time: float
    signal: Signal | None = None


class Responses:
    """To one push, at some rising times."""

    def __init__(self, push: Push, times: Array, order: float, accuracy: float) -> None:
        self._push, self._order, self._accuracy = push, order, accuracy
        self._count, self._times = len(times), times[times > push.time]
        self._ages = self._times - push.time

    def __call__(self, rates: NDArray) -> NDArray:
        """Indexed [time, rate]."""
        responses = np.zeros((self._count, len(rates)), complex)
        if len(self._times):
            responses[-len(self._times) :] = self._after_the_push(rates.astype(complex))
        return responses

    @np.errstate(all="ignore")
    def _after_the_push(self, rates: NDArray) -> NDArray:
        order, is_source = self._order, self._push.signal is not None
        if order == 1:
            return self._exponentials(-rates)
        has_pole = (np.abs(np.angle(-rates)) < order * math.pi) & (rates != 0)
        poles = np.where(has_pole, (-rates) ** (1 / order), 0)
        residues = has_pole * (poles ** (1 - order) if is_source else 1) / order
        if not is_source:
            residues = np.where(rates == 0, 1, residues)  # so that a kept mass is exact
        s, on_contour = self._contour
        transform = (1 if is_source else s[:, None] ** (order - 1)) / (s[:, None] ** order + rates)
        return self._exponentials(poles) * residues + on_contour @ (transform - residues / (s[:, None] - poles))

    @cached_property
    def _exponentials(self) -> Callable[[NDArray], NDArray]:
        """From exponents s to the solutions of y' = s y under the push."""
        if self._push.signal is None:
            return lambda exponents: np.exp(np.outer(self._ages, exponents))
        return self._push.signal.convolver(self._push.time, self._times)

    @cached_property
    def _contour(self) -> tuple[NDArray, NDArray]:
        """Its nodes, and for each time their weights. A source is integrated by parts, so that far nodes fade."""
        digits, longest = -math.log(self._accuracy), self._ages[-1]
        shortest = self._ages[0] if self._push.signal is None else min(self._ages[0], _YOUNGEST * longest)
        step = 2 * math.pi * _STRIP / (digits + _SCALE)
        reach = math.acosh((digits * longest / (_SCALE * shortest) + 1) / math.sin(_ANGLE))
        angles = 1j * step * (np.arange(math.ceil(reach / step)) + 0.5) - _ANGLE
        s = _SCALE / longest * (1 + np.sin(angles))
        values = self._exponentials(s)
        if self._push.signal is not None:
            values += self._push.signal(self._times)[:, None] / s
        weighted = values * (step * _SCALE / longest / (2 * math.pi) * np.cos(angles))
        return np.r_[s, s.conj()], np.hstack([weighted, weighted.conj()])
