"""A function of time as cubic pieces, whose convolutions with exponentials are known in closed form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..loops.convolution import DEGREE, convolve
from .grid import Array

MOST_PIECES = 200_000
# Gauss's points, which lie inside a piece, and so on its own side of a jump.
_NODES = (1 + np.outer([-1, 1], np.sqrt(3 / 7 + np.array([2, -2]) / 7 * np.sqrt(6 / 5))).ravel()) / 2
_FIT = np.linalg.inv(np.vander(_NODES, DEGREE + 1, increasing=True)).T
_TRIALS = np.array([1e-3, 0.2, 0.5, 0.8, 1 - 1e-3])  # where a cubic through those points errs the most
_AT_TRIALS = np.vander(_TRIALS, DEGREE + 1, increasing=True).T
_SHORTEST = 1e-11  # of its time: a piece that does not fit even then holds a jump that nobody announced
_DEPTH = 45  # halvings, which is where a root at t = 0 ends them
_POLE_DEPTH = 250  # the same for a pole there: enough for t^-0.9, and too few for an overflow
_NOISE = 1e-14  # of the greatest value


@dataclass(frozen=True)
class Signal:
    """Between two `knots` it is a polynomial, in a variable that runs from 0 to 1 there."""

    knots: Array
    coefficients: Array  # indexed [piece, power]
    blur: float = 0.0  # its error where the function is too far below its greatest value to be fitted in proportion

    @classmethod
    def constant(cls, end: float) -> Signal:
        return cls(np.array([0.0, end]), np.eye(1, DEGREE + 1))

    @classmethod
    def fitted(cls, function: Callable[[Array], Array], knots: Array, scan: Array, accuracy: float) -> Signal | None:
        """Pieces are halved until they fit, also at the times of the `scan`.

        None if it is not finite, or too wild, or if pieces that never fit hold much of its integral, as at a pole.
        """
        scanned = function(scan)
        noise = _NOISE * np.abs(scanned).max()
        for depth in range(_POLE_DEPTH + 1):
            starts, lengths = knots[:-1, None], np.diff(knots)[:, None]
            at_nodes, at_trials = (function(starts + shares * lengths) for shares in (_NODES, _TRIALS))
            if len(knots) > MOST_PIECES or not np.isfinite(at_nodes.sum() + at_trials.sum() + noise):
                return None
            signal = cls(knots, at_nodes @ _FIT)
            heights = np.abs(at_nodes).max(axis=1)
            misfits = np.abs(signal.coefficients @ _AT_TRIALS - at_trials).max(axis=1)
            allowed = accuracy * heights + noise
            poor = misfits > allowed
            pieces = signal._pieces(scan)
            inside = np.minimum(scan - knots[pieces], knots[pieces + 1] - scan) > _SHORTEST * scan
            poor[pieces[inside & (np.abs(signal(scan) - scanned) > allowed[pieces])]] = True
            halved = poor & (lengths[:, 0] > _SHORTEST * knots[1:])
            areas = lengths[:, 0] * heights
            settled = areas[poor].sum() <= accuracy * areas.sum()
            if (settled and depth >= _DEPTH) or not halved.any():
                break
            knots = np.union1d(knots, (starts + lengths / 2)[halved])
        if not settled:
            return None
        return replace(signal, blur=misfits[~poor & (misfits > accuracy * heights)].max(initial=0))

    def _pieces(self, times: Array) -> NDArray[np.intp]:
        """A knot belongs to the piece that ends there."""
        return np.searchsorted(self.knots[1:-1], times)

    def __call__(self, times: Array) -> Array:
        return self._on(self._pieces(times), times)

    def _on(self, pieces: NDArray[np.intp], times: Array) -> Array:
        shares = (times - self.knots[pieces]) / np.diff(self.knots)[pieces]
        values = self.coefficients[pieces, DEGREE]
        for power in range(DEGREE - 1, -1, -1):
            values = values * shares + self.coefficients[pieces, power]
        return values

    @property
    def nodes(self) -> Array:
        """Times that tell it from any other signal on the same knots."""
        return (self.knots[:-1, None] + _NODES * np.diff(self.knots)[:, None]).ravel()

    def convolver(self, start: float, times: Sequence[float] | Array) -> Callable[[NDArray], NDArray]:
        """From exponents s to ∫ exp(s (t - τ)) g(τ) dτ from the start on, indexed [t, s]. The times must rise."""
        knots = np.union1d(self.knots[(start < self.knots) & (self.knots < times[-1])], [start, *times])
        lengths = np.diff(knots)
        pieces = self._pieces(knots[:-1] + lengths / 2)
        coefficients = self._on(pieces[:, None], knots[:-1, None] + _NODES * lengths[:, None]) @ _FIT
        rows = np.full(len(lengths), -1)
        rows[np.searchsorted(knots, times) - 1] = range(len(times))

        def convolved(exponents: NDArray) -> NDArray:
            out = np.empty((len(times), len(exponents)), complex)
            convolve(np.array(exponents, complex), lengths, coefficients, rows, out)
            return out

        return convolved
