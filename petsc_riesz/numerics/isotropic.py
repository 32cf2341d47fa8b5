"""The isotropic fractional Laplacian on a lattice, as a mixture of heat kernels.

λ^s is the integral of (1 - exp(-λt)) t^(-1-s)/|Γ(-s)| over t > 0, and the lattice's heat kernel is a
product over the axes. So the trapezoidal rule in log t, which is good to 1e-12, gives every entry and
every eigenvalue as a short sum of products, and each rank can build its own part.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gamma, ive, pbdv

from .grid import Array, Grid
from .kernels import Kernel

_STEP = 0.35
_DECADES = 30  # powers of e by which the integrand has fallen at the ends of the rule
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


@dataclass(frozen=True)
class IsotropicKernel:
    """(-Δ)^(order/2) for an order below 2, with Δ the lattice's Laplacian. It is symmetric."""

    grid: Grid
    order: float
    tempering: float = 0.0
    symmetric = True

    @cached_property
    def laplacians(self) -> list[Kernel]:
        return [Kernel(*axis, 2.0) for axis in zip(self.grid.shape, self.grid.spacing, self.grid.ends)]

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

    def _loss_by_lag(self, axis: int, times: Array) -> Array:
        """The unit impulse less the heat kernel, between absorbing edges: [time, lag]."""
        t, lags = (times / self.grid.spacing[axis] ** 2)[:, None], np.arange(self.grid.shape[axis])
        loss, bessel = -np.exp(-(lags**2) / (4 * t)) / np.sqrt(4 * np.pi * t), t[:, 0] < _GAUSSIAN
        reach = lags <= 8 + 20 * np.sqrt(t)  # beyond it the kernel is below exp(-100)
        chosen = reach & bessel[:, None]
        loss[bessel] = 0
        loss[chosen] = -ive(*(np.broadcast_to(values, loss.shape)[chosen] for values in (lags, 2 * t)))
        t = t[:, 0]
        small = np.minimum(t, 1e-3)
        series = -np.expm1(-2 * small) - np.exp(-2 * small) * small**2 * (1 + small**2 / 4)
        loss[:, 0] = np.where(t < 1e-3, series, 1 + loss[:, 0])
        return loss

    def _loss_by_wave(self, axis: int, length: int) -> Array:
        """The eigenvalues of that, in a circulant matrix of this size: [time, frequency up to length/2]."""
        times, n = self._rule[0], self.grid.shape[axis]
        theta = 2 * np.pi * np.arange(length // 2 + 1) / length
        loss = -np.expm1(-np.outer(times, self.laplacians[axis].symbol(theta)))
        if self.grid.ends[axis].absorbs:  # a kernel that would wrap around has to be cut off
            wide = 8 + 13 * np.sqrt(times) / self.grid.spacing[axis] > length - n
            cut = self._loss_by_lag(axis, times[wide])
            column = np.zeros((len(cut), length))
            column[:, length - n + 1 :], column[:, :n] = cut[:, :0:-1], cut
            loss[wide] = np.fft.rfft(column).real
        return loss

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
        known: dict[tuple[Kernel, int], Array] = {}
        for axis, key in enumerate(zip(self.laplacians, lengths)):
            if key not in known:
                known[key] = self._loss_by_wave(axis, key[1])
        # It is even along each axis, so the frequencies above half need no sums of their own.
        *across, last = (np.minimum(chosen, length - chosen) for chosen, length in zip(frequencies, lengths))
        losses = [known[key] for key in zip(self.laplacians, lengths)]
        return self._mixed([*(loss[:, chosen] for loss, chosen in zip(losses, across)), losses[-1]])[last]

    def entries(self) -> Array:
        """Those of the lags from 0 on, between absorbing edges: [z, y, x]."""
        rule, impulses = self._rule, [np.arange(n) == 0 for n in self.grid.shape]
        heat = [impulse - self._loss_by_lag(axis, rule[0]) for axis, impulse in enumerate(impulses)]
        entries = -np.einsum(
            "t," + ",".join("t" + name for name in "xyz"[: len(heat)]) + "->" + "xyz"[: len(heat)][::-1], rule[1], *heat
        )
        entries.flat[0] = self.diagonal([range(1)] * len(heat)).item()
        return entries

    def diagonal(self, box: Sequence[range]) -> Array:
        """At these points, shaped to broadcast against them."""
        losses = []
        for axis, (laplacian, points) in enumerate(zip(self.laplacians, box)):
            if laplacian.ends.absorbs:
                single = IsotropicKernel(Grid(1, (0, 2 * laplacian.spacing)), self.order)
                losses.append(single._loss_by_lag(0, self._rule[0]))
                continue
            wrapped = np.fft.irfft(self._loss_by_wave(axis, laplacian.period), laplacian.period)
            folded = wrapped[:, 2 * points.start + 1 : 2 * points.stop : 2] if laplacian.ends.walled else 0
            losses.append(wrapped[:, :1] + folded)
        return self._mixed(losses)
