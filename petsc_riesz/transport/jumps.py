"""Jumps by a law, at a rate that a diffusivity K scales: the pointwise form, on which the other forms build."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..numerics.edge_fit import EdgeFit, without_growth
from ..numerics.factors import multiplied
from ..numerics.grid import Array
from ..parallel.agree import extremes
from .bridges import bridges, greatest_step
from .coefficients import Coefficient
from .domain import Side
from .laws import Law
from .part import Outside, Part, Profile, Traits
from .stencil import Stencil
from .strands import Strand
from .terms import Plans

DRIFT_LIKE_ORDER = 1.25  # below it, a skewed derivative is mostly a drift
_NEARNESS = 8.0  # the power of the distance by which the nearest edge's data outweighs that of the others


class Jumps(Part):
    """K(x) times the derivative. For a constant K, that is every form.

    With T the law's kernels and w the weights of the fit, the matrix is diag(K) (T diag(w) + diag(the fit's gain)).
    """

    strand_kind: ClassVar[type[Strand]] = Strand

    # The mean of K^power over a cell that a jump cuts stands for the cell. Here the equation is linear in 1/K.
    power: ClassVar[float] = -1.0

    def __init__(self, law: Law, diffusivity: Coefficient, plans: Plans) -> None:
        self.law, self.domain, self._plans = law, law.domain, plans
        self.diffusivity = self._sample(diffusivity)
        self._varies = isinstance(self.diffusivity, np.ndarray)
        self._scale: float = 1.0 if self._varies else self.diffusivity  # a number goes into the planned products
        self._weight: Array | None = None
        self._fit_gain: Any = 0.0  # for K = 1
        self._bridges: list[Stencil] = []  # without the weights
        if law.fitted:
            self._fit()
        self._assemble()

    def _sample(self, coefficient: Coefficient) -> Any:
        """K at each point."""
        return coefficient.in_cells(self.domain, self.power) if self.law.stiffness.scheme.fitted else coefficient.values

    def _fit(self) -> None:
        law, live = self.law, self.domain.live
        shares = law.shares([self.domain.distances(axis) for axis in law.axes])
        self._weight = multiplied(sum((share.excess for share in shares), np.array(1.0)), live)
        self._fit_gain = sum((share.gain for share in shares), np.array(0.0))
        if not law.skewed and (live is not None or law.mixture[0].kernel.tempering):
            self._fit_gain = multiplied(without_growth(self._fit_gain, self._spread(self._weight)), live)

    def _assemble(self) -> None:
        """Set the terms, the stencils, the gain and the traits."""
        left = self.diffusivity if self._varies else None
        self.terms = [
            self._plans.term(self.law.axis, kernel, self._scale, multiplied(left, share), self._weight)
            for kernel, share in self.law.mixture
        ]
        self._bridge([self.diffusivity] * 2, self._harmful_change())
        self.gain = self.diffusivity * self._fit_gain
        self.row_factor = self.diffusivity
        uniform = all(term.left is None for term in self.terms)
        self.traits = self._traits().common(Traits(symmetric=uniform, balanced=uniform, keeps_mass=uniform))

    def _harmful_change(self) -> Any:
        """A factor on each row does the sawtooth no harm, unless a drift that lacks it is added."""
        axis = self.law.axes[0]
        if not (self._varies and self.law.skewed) or self.law.stiffness.velocity[axis] == 0:
            return 0.0
        return greatest_step(self.domain, axis, self.diffusivity)

    def _bridge(self, links: Sequence[Any], change: Any) -> None:
        """Add the bridges that a skew needs; see `bridges` for the arguments. The fit must not undo them."""
        (axis, *_), law = self.law.axes, self.law
        for kernel, share in law.mixture if law.skewed else ():
            self._bridges += bridges(self.domain, axis, kernel, [multiplied(link, share) for link in links], change)
        self.stencils = [stencil.weighted(self._weight) for stencil in self._bridges]
        for stencil in self._bridges:
            self._fit_gain = np.where(stencil.diagonal > 0, np.maximum(self._fit_gain, 0), self._fit_gain)

    def _traits(self) -> Traits:
        """Those that the law, its ends and the fit leave to any form."""
        law = self.law
        curved = law.weighted and self.domain.live is not None
        open_ended = any(ends.open for ends in law.ends)
        piles_up = law.skewed and any(ends.walled for ends in law.ends)
        balanced = not (law.skewed or curved or open_ended)
        return Traits(
            symmetric=balanced and (law.order == 2 or not law.weighted),  # at order 2 all weights are 1
            balanced=balanced,
            mild=not law.skewed or law.order >= DRIFT_LIKE_ORDER,
            keeps_constants=not piles_up,
            keeps_mass=not open_ended,
            has_symbol=not piles_up,
        )

    def _whole(self, values: Any) -> Array:
        return np.broadcast_to(values, self.domain.partition.local_shape)

    def _spread(self, values: Any) -> Array:
        """The kernels alone, for K = 1, on a field."""
        terms = [self._plans.term(self.law.axis, kernel, self._scale, share) for kernel, share in self.law.mixture]
        return reduce(np.add, (term.image(self._whole(values)) for term in terms)) / self._scale

    def _unfitted(self, values: Array) -> Array:
        """The part without the fit, on a field that is 0 outside."""
        return reduce(np.add, (replace(term, right=None).image(self._whole(values)) for term in self.terms))

    def strands(self, divisor: Array | None) -> list[Strand]:
        weight = self.domain.filled(self.diffusivity if divisor is None else self.diffusivity / divisor)
        return [
            strand
            for axis in self.law.axes
            for kernel, share in self.law.lines(axis)
            for strand in self.strand_kind.of(axis, kernel, multiplied(weight, share), self.domain.partition)
        ]

    @property
    def edge_gain(self) -> Any:
        return self.diffusivity * np.maximum(self._fit_gain, 0)

    def symbol(self, lengths: Sequence[int], frequencies: Sequence[NDArray]) -> NDArray:
        return self.diffusivity * self.law.symbol(lengths, frequencies)

    def bounds(self) -> tuple[float, float]:
        low, high = extremes(self.diffusivity, self.domain.partition.comm, self.domain.live)
        kernels = list(map(self.law.stiffness.kernel, self.law.axes))
        longest = [kernel.slowest for kernel in kernels]
        shortest = [float(kernel.symbol(np.pi)) for kernel in kernels]
        return low * sum(longest) / len(kernels), high * self.law.together(shortest)

    def rate(self, axis: int, side: Side) -> Any:
        """The fit counts what reaches a point without weight as having left, so a drift must not draw on that."""
        return multiplied(super().rate(axis, side), None if self._weight is None else self._weight != 0)

    def wall_conductance(self, axis: int) -> Any:
        """It follows from the response to a source on the wall, on the lattice and in the continuum.

        The two differ by a finite part of ∫ (1 + cos θ)/symbol, which is a sum of two middle entries of centred
        differences. Up to order 1 u has no value on such a wall, and that of the cell stands in.
        """
        order, h = self.law.order, self.domain.grid.spacing[axis]
        if axis not in self.law.axes:
            return 0.0
        if order <= 1:
            return np.where(self.diffusivity > 0, np.inf, 0.0)
        resistance = 0.5 if order == 2 else _middle_entry(2 - order) / 2 - 2 * _middle_entry(-order)
        return self.diffusivity / (resistance * h ** (order - 1))

    def edge_profile(self, axis: int, direction: int, adjoint: bool) -> Profile | None:
        if axis not in self.law.axes or not self.law.stiffness.scheme.fitted:
            return None
        (kernel, _), *others = self.law.lines(axis)
        kernel = replace(kernel, skew=0.0) if others else kernel  # a skew that varies is taken for none
        fit = EdgeFit.of(kernel.reversed if adjoint else kernel, direction > 0)
        fit = replace(fit, strength=self.law.strength(direction))
        return Profile(fit.own, fit if self._weight is not None and self.law.weighted else None)

    def load(self, outside: Outside) -> Any:
        total = super().load(outside) + self._arrivals(outside)
        return total + self._load_of_fit(outside) if self.law.fitted else total

    def _arrivals(self, outside: Outside) -> Any:
        return sum(multiplied(outside.arrivals(term.axis, term.kernel), term.scale, term.left) for term in self.terms)

    def _load_of_fit(self, outside: Outside) -> Array:
        """The fit applies to u less the data, continued inward from each edge along a straight line."""
        distances = [outside.distances(axis) for axis in self.law.axes]
        lines = [edge.continued for axis in self.law.axes for edge in outside.edges[axis]]
        shares = self.law.shares(distances)
        nearness = [distance**-_NEARNESS for pair in distances for distance in pair]
        nearest = sum(map(np.multiply, nearness, lines)) / np.maximum(sum(nearness), np.finfo(float).tiny)
        # What the gain has beyond the ends' shares, it has from the nearest one.
        gained = self._fit_gain * nearest + sum(share.gain * (line - nearest) for share, line in zip(shares, lines))
        weighted = sum((share.excess * line for share, line in zip(shares, lines)), np.zeros(()))
        total = self._unfitted(weighted) + self.diffusivity * gained
        for stencil in self._bridges:
            stencil.add(self._whole(weighted), total)
        return total


def _middle_entry(order: float) -> float:
    """Of the centred differences of this order, continued to negative ones."""
    return math.gamma(order + 1) / math.gamma(order / 2 + 1) ** 2
