"""Caputo's derivative of a piecewise quadratic u, with its past in a few dozen fields.

The kernel t^-δ/Γ(1-δ) is the integral of exp(-s t) s^δ sin(πδ)/π over log s, and the trapezoidal rule makes
that a sum of exponentials. For each rate s, a mode holds the integral of exp(-s (now - τ)) u'(τ) so far.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, hyp1f1

from ..loops.jit import array, kernel
from .grid import Array

REACH = 30  # times the span that it was made for, the sum still holds


class Piece(NamedTuple):
    """u over a step: u' = slope + bend (2τ - start - end). The fields are flat."""

    length: float
    slope: Array
    bend: Array


class Memory:
    """A mode that forgets all but the latest piece is not stored: that piece gives it, should a short step need it."""

    def __init__(self, order: float, span: float, accuracy: float, size: int) -> None:
        self.order, self.span, self.accuracy = order, span, accuracy
        self._step, self._slowest = math.pi**2 / math.log(8 / accuracy), math.sqrt(accuracy) / (REACH * span)
        self.modes = np.zeros((0, size))
        self.latest: Piece | None = None

    def _rule(self, length: float) -> tuple[Array, Array]:
        """The rates and the weights of the modes that outlast a step. The first stands for all slower ones too."""
        count = math.ceil(math.log(math.log(1 / self.accuracy) / length / self._slowest) / self._step) + 1
        rates = self._slowest * np.exp(self._step * np.arange(max(count, 1)))
        weights = self._step * math.sin(math.pi * self.order) / math.pi * rates**self.order
        total, moment = (-1 / math.expm1(-power * self._step) for power in (self.order, 1 + self.order))
        weights[0], rates[0] = weights[0] * total, rates[0] * moment / total
        return rates, weights

    def local(self, length: float) -> tuple[float, float]:
        """What the slope and the bend of a new piece give to the derivative at its end."""
        of_slope = length ** (1 - self.order) / math.gamma(2 - self.order)
        return of_slope, of_slope * length * self.order / (2 - self.order)

    def past(self, length: float) -> Array | float:
        """What all the earlier pieces give to it."""
        if self.latest is None:
            return 0.0
        rates, weights = self._rule(length)
        weights, held = weights * np.exp(-rates * length), min(len(self.modes), len(rates))
        of_slope, of_bend = weights[held:] @ _gains(rates[held:], self.latest.length)
        return weights[:held] @ self.modes[:held] + of_slope * self.latest.slope + of_bend * self.latest.bend

    def add(self, piece: Piece) -> None:
        rates = self._rule(piece.length)[0]
        if len(rates) > len(self.modes):
            self.modes = np.concatenate([self.modes, self._recalled(rates[len(self.modes) :])])
        self.modes = self.modes[: len(rates)]
        _advance(self.modes, np.exp(-rates * piece.length), _gains(rates, piece.length), piece.slope, piece.bend)
        self.latest = piece

    def _recalled(self, rates: Array) -> Array:
        if self.latest is None:
            return np.zeros((len(rates), self.modes.shape[1]))
        return _gains(rates, self.latest.length) @ np.array([self.latest.slope, self.latest.bend])


def _gains(rates: Array, length: float) -> Array:
    """What the slope and the bend of a piece add to each mode: [mode, 2]."""
    z = rates * length
    return np.stack([length * exprel(-z), length**2 * z / 6 * hyp1f1(2, 4, -z)], axis=1)


@kernel((array(2), array(1), array(2), array(1), array(1)))
def _advance(modes: Array, decays: Array, gains: Array, slope: Array, bend: Array) -> None:
    for m in range(len(modes)):
        mode, decay, of_slope, of_bend = modes[m], decays[m], gains[m, 0], gains[m, 1]
        for i in range(len(mode)):
            mode[i] = decay * mode[i] + of_slope * slope[i] + of_bend * bend[i]
