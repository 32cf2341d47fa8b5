"""u as a sum of responses, each in the Krylov space of the field that causes it, with an estimate of its error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..numerics.grid import Array
from ..numerics.responses import Push, Responses
from ..numerics.signals import Signal
from .generators import ROUNDING
from .linear import Linear
from .space import Space

_CONTOUR = 1e-5  # the error of a Mittag-Leffler function as a share of the tolerance, since its tail is far below 1


class Cause(NamedTuple):
    space: Space
    push: Push


class Estimate(NamedTuple):
    """For one cause. All arrays are indexed by the time first.

    Attributes:
        truncation: For each species, the error from the size of the space: by its residual, or else by a smaller one.
        noise: For each species, what inexact solves, rounding and the blur of a signal add.
        growth: The greatest response of any mode.
    """

    truncation: Array
    noise: Array
    growth: Array


class _Response(NamedTuple):
    """All arrays are indexed by the time first.

    Attributes:
        coefficients: In the basis.
        growth: The greatest response of any mode.
        terms: The sum of the sizes of the modes, of which rounding leaves a share.
        driven: The response of the slowest possible mode, with the last coefficient for its source. That is
            Saad's estimate of the error (SIAM J. Numer. Anal. 29, 1992), but for a factor.
    """

    coefficients: Array
    growth: Array
    terms: Array
    driven: Array


def smaller(size: int) -> int:
    """The size to compare with. The gap is in proportion, so that slow convergence shows too."""
    return size - max(size // 6, 2)


def larger(size: int) -> int:
    """The next size that compares with this one."""
    return next(following for following in range(size + 2, 2 * size + 3) if smaller(following) >= size)


class Superposition:
    """At some rising times. All methods are collective."""

    def __init__(self, linear: Linear, causes: Sequence[Cause], times: Array, tolerance: float) -> None:
        self._linear, self._causes, self._times, self._tolerance = linear, causes, times, tolerance
        self._order = order = linear.equation.problem.order
        self._accuracy = max(_CONTOUR * tolerance, ROUNDING)
        self._responses = [Responses(cause.push, times, order, self._accuracy) for cause in causes]
        self._known: dict[tuple[int, int], _Response] = {}

    @np.errstate(all="ignore")
    def _response(self, number: int, size: int) -> _Response:
        """Of one cause, in its first so many vectors."""
        if (number, size) not in self._known:
            space = self._causes[number].space
            rates, vectors = space.modes(size)
            slowest = -self._linear.reaction_rates[0]
            responses = self._responses[number](np.append(rates, [0, slowest]))
            of_modes, of_mass, of_slowest = responses[:, :-2], responses[:, -2].real, responses[:, -1:]
            coefficients, magnitudes = (of_modes @ vectors.T).real, np.abs(of_modes)
            if self._linear.conserves:
                self._keep_mass(coefficients, space.masses[:size], of_mass * space.length * space.masses[0])
            gaps = rates - slowest
            driven = (of_slowest - of_modes) @ np.divide(vectors[-1], gaps, out=np.zeros_like(gaps), where=gaps != 0)
            terms = magnitudes @ np.linalg.norm(vectors, axis=0)
            self._known[number, size] = _Response(coefficients, magnitudes.max(axis=1), terms, np.abs(driven))
        return self._known[number, size]

    def _keep_mass(self, coefficients: Array, masses: Array, true_mass: Array) -> None:
        """By the least change that does it. If that is not small, the basis holds no mass but for rounding."""
        weight = np.linalg.norm(masses)
        change = (true_mass - coefficients @ masses) / weight
        small = np.abs(change) <= self._tolerance * np.linalg.norm(coefficients, axis=1)
        coefficients[small] += np.outer(change[small], masses / weight)

    def coefficients(self, number: int) -> Array:
        return self._response(number, self._causes[number].space.size).coefficients

    @np.errstate(all="ignore")
    def estimate(self, number: int) -> Estimate:
        space, push = self._causes[number]
        response, peaks = self._response(number, space.size), space.peaks[: space.size]
        if space.exhausted:
            truncation = np.zeros((len(self._times), peaks.shape[1]))
        elif space.generator.bounded:
            truncation = np.outer(
                space.remainder * response.driven, space.peaks[space.size - 1 : space.size + 1].max(0)
            )
        else:
            change = response.coefficients.copy()
            change[:, : smaller(space.size)] -= self._response(number, smaller(space.size)).coefficients
            truncation = np.abs(change) @ peaks
        duration = max(self._times[-1] - push.time, 0) ** self._order
        noise = np.outer(space.noise(duration) * response.growth + ROUNDING * response.terms, peaks.mean(axis=0))
        if push.signal and push.signal.blur:
            noise += push.signal.blur * self._steadily_fed(number)
        return Estimate(np.fmin(truncation, math.inf), np.fmin(noise, math.inf), response.growth)

    def _steadily_fed(self, number: int) -> Array:
        """Indexed [time, species]: the size that a source would reach with a signal of 1, in its slowest mode."""
        space, push = self._causes[number]
        steady = Responses(Push(push.time, Signal.constant(self._times[-1])), self._times, self._order, self._accuracy)
        slowest = space.modes(space.size).rates.real.min(keepdims=True)
        return np.abs(steady(slowest)) * space.length * space.peaks[0]

    @np.errstate(all="ignore")
    def sizes(self) -> Array:
        """Indexed [time, species]: the greatest size of u at the witnesses, which is not above the true one."""
        equation = self._linear.equation
        points = sorted(set().union(*(cause.space.witnesses for cause in self._causes)))
        values = np.zeros((len(self._times), len(equation.names), len(points)))
        for number, (space, _) in enumerate(self._causes):
            basis = space.basis[: space.size].reshape(space.size, len(equation.names), -1)[:, :, points]
            values += np.tensordot(self.coefficients(number), basis, 1)
        sizes = np.nan_to_num(np.abs(values).max(axis=2, initial=0), posinf=0)
        equation.comm.Allreduce(MPI.IN_PLACE, sizes, MPI.MAX)
        return sizes

    def states(self, chosen: NDArray[np.intp]) -> Array:
        """u at some of the times."""
        shape = self._linear.equation.shape
        parts = (
            self.coefficients(number)[chosen] @ space.basis[: space.size]
            for number, (space, _) in enumerate(self._causes)
        )
        total = next(parts, None)
        if total is None:
            return np.zeros((len(self._times[chosen]), *shape))
        for part in parts:
            total += part
        return total.reshape(len(total), *shape)
