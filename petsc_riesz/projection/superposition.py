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
        truncation: For each species, a bound of the distance from the response in a smaller space.
        noise: For each species, what inexact solves and rounding add.
        growth: The greatest response of any mode.
    """

    truncation: Array
    noise: Array
    growth: Array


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
        accuracy = max(_CONTOUR * tolerance, ROUNDING)
        self._responses = [Responses(cause.push, times, order, accuracy) for cause in causes]
        self._known: dict[tuple[int, int], tuple[Array, Array, Array]] = {}

    @np.errstate(all="ignore")
    def _response(self, number: int, size: int) -> tuple[Array, Array, Array]:
        """Of one cause, in its first so many vectors: the coefficients, the growth, and the size of the terms."""
        if (number, size) not in self._known:
            space = self._causes[number].space
            rates, vectors = space.modes(size)
            responses = self._responses[number](np.append(rates, 0))
            of_modes, of_mass = responses[:, :-1], responses[:, -1].real
            coefficients, magnitudes = (of_modes @ vectors.T).real, np.abs(of_modes)
            if self._linear.conserves:
                self._keep_mass(coefficients, space.masses[:size], of_mass * space.length * space.masses[0])
            terms = magnitudes @ np.linalg.norm(vectors, axis=0)
            self._known[number, size] = coefficients, magnitudes.max(axis=1), terms
        return self._known[number, size]

    def _keep_mass(self, coefficients: Array, masses: Array, true_mass: Array) -> None:
        """By the least change that does it. If that is not small, the basis holds no mass but for rounding."""
        weight = np.linalg.norm(masses)
        change = (true_mass - coefficients @ masses) / weight
        small = np.abs(change) <= self._tolerance * np.linalg.norm(coefficients, axis=1)
        coefficients[small] += np.outer(change[small], masses / weight)

    def coefficients(self, number: int) -> Array:
        return self._response(number, self._causes[number].space.size)[0]

    @np.errstate(all="ignore")
    def estimate(self, number: int) -> Estimate:
        space, push = self._causes[number]
        coefficients, growth, terms = self._response(number, space.size)
        peaks = space.peaks[: space.size]
        change = np.zeros_like(coefficients) if space.exhausted else coefficients.copy()
        if not space.exhausted:
            change[:, : smaller(space.size)] -= self._response(number, smaller(space.size))[0]
        duration = max(self._times[-1] - push.time, 0) ** self._order
        noise = np.outer(space.noise(duration) * growth + ROUNDING * terms, np.median(peaks, axis=0))
        return Estimate(np.fmin(np.abs(change) @ peaks, math.inf), np.fmin(noise, math.inf), growth)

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
