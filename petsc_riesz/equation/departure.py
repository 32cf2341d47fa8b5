"""The equation for the departure of u from a uniform state at rest.

Beside a state other than 0, the tail of a front ends where u rounds to that state, and that holds the front back
(Brunet and Derrida, Phys. Rev. E 56, 1997). The departure itself keeps its tail.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..numerics.grid import Array
from .equation import Equation

_LINEAR = 1e-7  # of the state: a smaller departure loses more to rounding than to the reaction's curvature
_ROUNDING = 1e-13  # of the terms that balance at rest


class Departure:
    """For an equation that does not change in time. All methods are collective."""

    def __init__(self, equation: Equation, level: Sequence[float]) -> None:
        self._equation, self.level, self._near = equation, level, _LINEAR * max(map(abs, level))
        self.rest = rest = np.full(equation.shape, equation.per_species(level))
        if equation.outside is not None:
            rest[:, equation.outside] = 0
        self._at_rest = equation.reaction(0.0, rest)
        self._slopes = equation.reaction.slopes(0.0, rest, self._at_rest)
        equation.diffuse(0.0, rest, spread := np.empty(equation.shape))
        self._push = equation.supply(0.0) + self._at_rest - spread
        terms = (equation.highest + np.abs(self._slopes).sum(axis=1)) * np.abs(rest).max(axis=0)
        self._push[np.abs(self._push) <= _ROUNDING * terms] = 0

    def of(self, u: Array, known: Array | None) -> Array:
        """That of u. One that is `known` has more digits, wherever u has not changed since."""
        return u - self.rest if known is None else np.where(self.rest + known == u, known, u - self.rest)

    def slope(self, t: float, departure: Array, out: Array) -> Array:
        equation = self._equation
        force = equation.reaction(t, self.rest + departure) - self._at_rest
        linear = np.einsum("ij...,j...->i...", self._slopes, departure)
        np.copyto(force, linear, where=np.abs(departure).max(axis=0) < self._near)
        equation.diffuse(t, departure, out)
        np.subtract(force + self._push, out, out=out)
        return equation.per_capacity(t, out)
