"""A scheme whose jumps of k points are rarer by exp(-μ k).

Damping the entries alone leaves an error of order 3 - γ. So the three in the middle are corrected, to
give the row sum, the mean and the variance of the continuous process. The infinite sums come from
the beta integral of the entries, by the trapezoidal rule in log s, which is exact to rounding.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .grid import Array
from .schemes import FIRST_TAIL_LAG, Binomial

_HEAD = FIRST_TAIL_LAG
_STEP = 0.3  # the rule's error is exp(-π²/step)
_BATCH = 2**16  # pairs of a wave and a node that are summed at once
_NO_VARIANCE = 1e-6  # below this μ the variance needs no correction, and its sum would drown in rounding


class Tempered:
    def __init__(self, pieces: Sequence[Binomial], order: float, skew: float, rate: float, monotone: bool) -> None:
        """A `monotone` scheme is of first order, and gets only the mean, from the side that keeps its signs."""
        self._pieces, self._rate = pieces, rate
        self._nodes = s = np.exp(np.arange(math.log(min(rate, 1)) - 40, 4, _STEP))
        self._tails = [
            _STEP * s * sum(piece.tail_density(s) for piece in side)
            for side in (pieces, [piece.mirrored() for piece in pieces])
        ]
        self._lags = lags = np.arange(1 - _HEAD, _HEAD)
        self._head = self._damped(range(1 - _HEAD, _HEAD))
        mean, variance = _continuous_moments(order, skew, rate)
        mean -= self._moment(1)
        variance -= self._moment(2)
        if monotone:
            variance = -abs(mean)
        elif rate < _NO_VARIANCE:
            variance = 0
        self._head += (variance + lags * mean) / 2 * (np.abs(lags) == 1)
        self._head[_HEAD - 1] -= self._moment(0)

    def _damped(self, lags: range) -> Array:
        return sum(piece.entries(lags) for piece in self._pieces) * np.exp(-self._rate * np.abs(np.array(lags)))

    def _moment(self, power: int) -> float:
        """Σ k^power t_k."""
        q, rest = np.exp(-self._nodes - self._rate), -np.expm1(-self._nodes - self._rate)
        sums = [
            1 / rest,
            _HEAD / rest + q / rest**2,
            _HEAD**2 / rest + (2 * _HEAD + 1) * q / rest**2 + 2 * q**2 / rest**3,
        ]
        ahead, behind = (tail @ (q**_HEAD * sums[power]) for tail in self._tails)
        return float(self._head @ self._lags**power + ahead + (-1) ** power * behind)

    def entries(self, lags: range) -> Array:
        values, numbers = self._damped(lags), np.arange(lags.start, lags.stop)
        near = np.abs(numbers) < _HEAD
        values[near] = self._head[numbers[near] + _HEAD - 1]
        return values

    def tail(self, side: int, lag: int, sums: int) -> float:
        """As `Binomial.tail`. Each exponential of the beta integral sums to a geometric series."""
        decay = self._nodes + self._rate
        return float(self._tails[side < 0] @ (np.exp(-lag * decay) / (-np.expm1(-decay)) ** sums))

    def symbol(self, theta: Array) -> NDArray:
        total = np.exp(-1j * np.multiply.outer(theta, self._lags)) @ self._head
        # 1 - exp(-decay - iθ) is the sum of `rest` and `kept` · `turn`, in which nothing cancels.
        decay, turn = self._nodes + self._rate, -np.expm1(-1j * theta)
        rest, kept, phase = -np.expm1(-decay), np.exp(-decay), np.exp(-1j * _HEAD * theta)
        weights = np.transpose(self._tails) * kept[:, None] ** _HEAD
        step = max(_BATCH // max(theta.size, 1), 1)
        for start in range(0, len(decay), step):
            nodes = slice(start, start + step)
            ahead, behind = np.moveaxis(1 / (rest[nodes] + kept[nodes] * turn[..., None]) @ weights[nodes], -1, 0)
            total = total + phase * ahead + np.conj(phase * behind)
        return np.where(theta == 0, 0, total)


def _continuous_moments(order: float, skew: float, rate: float) -> tuple[float, float]:
    """Σ k t_k and Σ k² t_k, from the symbol's first two derivatives at 0."""
    mean = -skew * order * rate ** (order - 1) / math.cos(math.pi * order / 2) if order < 1 else 0.0
    # (1 - order)/cos(π order/2), in a form that holds at order 1.
    return mean, -order * rate ** (order - 2) * 2 / math.pi / float(np.sinc((1 - order) / 2))
