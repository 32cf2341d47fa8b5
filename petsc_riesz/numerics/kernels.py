"""The matrix of one derivative along one axis."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import toeplitz

from .ends import Ends
from .grid import Array
from .schemes import Binomial, Centered, Scheme
from .tempering import Tempered


@dataclass(frozen=True)
class Kernel:
    """Minus a derivative with diffusivity 1, on an axis of n points.

    Between absorbing edges it is a Toeplitz matrix. On a periodic axis the entries of all lags wrap
    around, and on a reflecting one they fold back.
    """

    n: int
    spacing: float
    ends: Ends
    order: float
    scheme: Scheme = Centered()
    skew: float = 0.0
    tempering: float = 0.0

    @property
    def symmetric(self) -> bool:
        return not self.skew

    @cached_property
    def _pieces(self) -> list[Binomial] | list[Tempered]:
        pieces = [piece for piece in self.scheme.pieces(self.order, self.skew) if piece.weight]
        if not self.tempering or self.order == 2:
            return pieces
        return [Tempered(pieces, self.order, self.skew, self.tempering * self.spacing, self.scheme.monotone)]

    def entries(self, lags: range) -> Array:
        """Those of the whole line: the entry of lag k acts from point j on point j + k."""
        return self.spacing**-self.order * sum(piece.entries(lags) for piece in self._pieces)

    def symbol(self, theta: ArrayLike) -> NDArray:
        """What it does to the wave exp(iθj), for θ in [0, 2π]. Without skew that is real."""
        theta = np.asarray(theta, dtype=float)
        values = self.spacing**-self.order * sum(piece.symbol(theta) for piece in self._pieces)
        return np.real(values) if self.symmetric else np.asarray(values, complex)

    @property
    def longest_wave(self) -> float:
        return self.ends.longest_wave(self.n)

    @cached_property
    def centre(self) -> float:
        return float(self.entries(range(1))[0])

    @property
    def period(self) -> int:
        """The size of the circulant matrix that holds it exactly, on an axis that does not absorb."""
        return self.ends.embedding(self.n).length

    def eigenvalues(self) -> NDArray:
        """Those of that matrix."""
        return self.symbol(2 * np.pi * np.arange(self.period) / self.period)

    @cached_property
    def wrapped(self) -> Array:
        """The first column of the circulant matrix of size `period`."""
        return np.fft.ifft(self.eigenvalues()).real

    def diagonal(self, points: range) -> Array:
        """At these points; a single entry if all are equal."""
        if self.ends.absorbs:
            return np.array([self.centre])
        folded = self.wrapped[2 * points.start + 1 : 2 * points.stop : 2] if self.ends.walled else 0
        return self.wrapped[:1] + folded

    def dense(self) -> Array:
        if self.ends.absorbs:
            both = self.entries(range(1 - self.n, self.n))
            return toeplitz(both[self.n - 1 :], both[self.n - 1 :: -1])
        i, j = np.ogrid[: self.n, : self.n]
        return self.wrapped[i - j] + (self.wrapped[i + j + 1] if self.ends.walled else 0)
