"""The isotropic fractional Laplacian on a lattice, as a mixture of heat kernels.

λ^s is the integral of (1 - exp(-λt)) t^(-1-s)/|Γ(-s)| over t > 0, and the lattice's heat kernel is a
product over the axes. So the trapezoidal rule in log t, which is good to 1e-12, gives every entry and
every eigenvalue as a short sum of products, and each rank can build its own part.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gamma, ive, pbdv

from .ends import Ends
from .grid import Array, Grid
from .line import Line

_STEP = 0.35
_DECADES = 30  # powers of e by which the integrand has fallen at the ends of the rule
_SHORT_TIME = 1e-3  # below it, 1 less the kernel's middle entry is taken from its series
_GAUSSIAN = 1e8  # from this time on, in squared spacings, the lattice's kernel is the continuous one


def density(times: Array, order: float, tempering: float, ndim: int) -> Array:
    """The weight of the heat kernel of each time, for each unit of log t.

    The parabolic cylinder function makes the mixture of Gaussians rarer by exp(-tempering r).
    """
    weights = times ** (-order / 2) / -gamma(-order / 2)
    if not tempering:
        return weights
    x, degree = np.minimum(tempering * np.sqrt(times), 25), 1 - ndim - order
    return weights * np.exp(-(x**2) / 2) * pbdv(degree, math.sqrt(2) * x)[0] / pbdv(degree, 0)[0]


@dataclass(frozen=True, eq=False)
class HeatLoss(Line):
    """The identity less the lattice's heat kernel along one axis. Arrays are indexed [time, ...]."""

    n: int
    ends: Ends
    times: Array  # in squared spacings
    mirrors_values = symmetric = True

    def entries(self, lags: range) -> Array:
        distances = np.abs(np.arange(lags.start, lags.stop))
        return self._from_zero(int(distances.max(initial=0)) + 1)[:, distances]

    def _from_zero(self, count: int) -> Array:
        t, lags = self.times[:, None], np.arange(count)
        loss, bessel = -np.exp(-(lags**2) / (4 * t)) / np.sqrt(4 * np.pi * t), self.times < _GAUSSIAN
        reach = lags <= 8 + 20 * np.sqrt(t)  # beyond it the kernel is below exp(-100)
        chosen = reach & bessel[:, None]
        loss[bessel] = 0
        loss[chosen] = -ive(*(np.broadcast_to(values, loss.shape)[chosen] for values in (lags, 2 * t)))
        small = np.minimum(self.times, _SHORT_TIME)
        series = -np.expm1(-2 * small) - np.exp(-2 * small) * small**2 * (1 + small**2 / 4)
        loss[:, 0] = np.where(self.times < _SHORT_TIME, series, 1 + loss[:, 0])
        return loss

    def symbol(self, theta: ArrayLike) -> NDArray:
        return -np.expm1(-np.outer(self.times, 4 * np.sin(np.divide(theta, 2)) ** 2))

    def tails(self, side: int, lags: range) -> Array:
        """Its entries sum to 0, so each half of them does."""
        entries = self._from_zero(lags.stop)
        return (entries[:, :1] / 2 - np.cumsum(entries, axis=1))[:, lags.start - 1 : lags.stop - 1]

    def by_wave(self, length: int) -> Array:
        """The eigenvalues in an even circulant matrix of this size, for the frequencies up to length/2."""
        loss, reach = self.symbol(2 * np.pi * np.arange(length // 2 + 1) / length), self.ends.reach(self.n)
        if not self.ends.closed:  # a kernel that would wrap around has to be cut off
            wide = 8 + 13 * np.sqrt(self.times) > length - reach
            cut = replace(self, times=self.times[wide])._from_zero(reach)
            column = np.zeros((len(cut), length))
            column[:, length - reach + 1 :], column[:, :reach] = cut[:, :0:-1], cut
            loss[wide] = np.fft.rfft(column).real
        return loss


@dataclass(frozen=True)
class IsotropicKernel:
    """(-Δ)^(order/2) for an order below 2, with Δ the lattice's Laplacian. It is symmetric."""

    grid: Grid
    order: float
    tempering: float = 0.0
    symmetric = True

    @property
    def reversed(self) -> IsotropicKernel:
        return self

    @property
    def self_adjoint(self) -> bool:
        return not any(ends.open for ends in self.grid.ends)

    @property
    def weights(self) -> Array:
        """Those of the heat kernels."""
        return self._rule[1]

    @cached_property
    def losses(self) -> list[HeatLoss]:
        """For each axis. Axes that are alike share one."""
        axes = list(zip(self.grid.shape, self.grid.ends, self.grid.spacing))
        distinct = {(n, ends, h): HeatLoss(n, ends, self._rule[0] / h**2) for n, ends, h in axes}
        return [distinct[axis] for axis in axes]

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        """Times and weights. The first and the last also stand for all those beyond them."""
        s, length = self.order / 2, max(high - low for low, high in self.grid.bounds)
        shortest = min(*self.grid.spacing, 1 / (self.tempering or 1e-300))
        first = 2 * math.log(shortest) - _DECADES / ((1.5 if self.tempering else 2) - s)
        last = 2 * math.log(length) + _DECADES / (s + 0.5)
        if self.tempering:  # then the weights end by themselves
            last = 2 * math.log(7 / self.tempering)
        times = np.exp(np.arange(first, last, _STEP))
        weights = _STEP * density(times, self.order, self.tempering, self.grid.ndim)
        weights[0] /= -math.expm1((s - 1) * _STEP)
        weights[-1] /= -math.expm1(-s * _STEP)
        return times, weights

    def _mixed(self, losses: Sequence[Array]) -> Array:
        """Σ weight (1 - Π (1 - loss)) without cancellation, for each combination of columns: [z, y, x]."""
        weights, (first, *others) = self._rule[1], losses
        last = others.pop()
        for loss in others:
            first = (loss[:, :, None] + (1 - loss)[:, :, None] * first[:, None, :]).reshape(
                len(weights), loss.shape[1] * first.shape[1]
            )
        total = (weights @ last)[:, None] + ((1 - last).T * weights) @ first
        return total.reshape([loss.shape[1] for loss in losses][::-1])

    def eigenvalues(self, lengths: Sequence[int], frequencies: Sequence[Array]) -> Array:
        """Those of a circulant embedding of these lengths, at these frequencies: [z, y, x]."""
        known = {(loss, length): loss.by_wave(length) for loss, length in set(zip(self.losses, lengths))}
        # It is even along each axis, so the frequencies above half need no sums of their own.
        *across, last = (np.minimum(chosen, length - chosen) for chosen, length in zip(frequencies, lengths))
        losses = [known[key] for key in zip(self.losses, lengths)]
        return self._mixed([*(loss[:, chosen] for loss, chosen in zip(losses, across)), losses[-1]])[last]

    def entries(self) -> Array:
        """Those of the lags from 0 on, between absorbing edges: [z, y, x]."""
        rule, heat = self._rule, [(np.arange(loss.n) == 0) - loss.entries(range(loss.n)) for loss in self.losses]
        entries = -np.einsum(
            "t," + ",".join("t" + name for name in "xyz"[: len(heat)]) + "->" + "xyz"[: len(heat)][::-1], rule[1], *heat
        )
        entries.flat[0] = self.diagonal([range(1)] * len(heat)).item()
        return entries

    def dense(self) -> Array:
        """The matrix on all points. Along each further axis, the heat kernel loses its share of what is left."""
        *inner, last = (loss.dense() for loss in self.losses)
        lost = inner[0]
        for loss in inner[1:]:
            kept = np.eye(lost.shape[1]) - lost
            lost = np.array([np.kron(np.eye(len(a)), b) + np.kron(a, c) for a, b, c in zip(loss, lost, kept)])
        kept = np.eye(lost.shape[1]) - lost
        matrix = np.tensordot(self.weights[:, None, None] * last, kept, (0, 0)).swapaxes(1, 2)
        np.einsum("iaib->iab", matrix)[...] += np.tensordot(self.weights, lost, 1)
        return matrix.reshape(self.grid.size, -1)

    def adjacent(self, axis: int, direction: int) -> float:
        """The entry by which a neighbour along an axis acts on a point."""
        heat = [
            (lag == 0) - loss.entries(range(lag, lag + 1))[:, 0]
            for a, loss in enumerate(self.losses)
            for lag in [int(a == axis)]
        ]
        return -float(self.weights @ np.prod(heat, axis=0))

    def diagonal(self, box: Sequence[range]) -> Array:
        """At these points, shaped to broadcast against them."""
        return self._mixed([loss.diagonal(points) for loss, points in zip(self.losses, box)])
