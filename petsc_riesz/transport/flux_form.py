"""The flux form ∂x(K F u), where the derivative is ∂x F. At order 2 that is ordinary conduction."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..numerics.grid import Array
from ..numerics.mean_flux import MeanFlux
from ..parallel.agree import on_any_rank
from .bridges import conduction, step_between
from .coefficients import Coefficient
from .jumps import Jumps
from .part import Outside, Part, Traits
from .strands import FluxStrand, Strand


class FluxJumps(Jumps):
    """The difference of the fluxes through a point's two faces, each times the K of its link.

    That is (the mean of the two K) · derivative + (their difference) · (the mean of the two fluxes). It keeps the mass,
    since each flux counts for two points. It keeps a constant wherever the derivative does, since that has no flux.
    """

    def _sample(self, coefficient: Coefficient) -> Any:
        """For a point by an absorbing edge it is the K of the link to the edge, through which the fit acts."""
        (self._axis,) = self.law.axes
        self._sides = low, high = self.domain.sides(self._axis)
        below, above = coefficient.on_links(self.domain, self._axis)
        self._links = below, above
        return np.where(low.exits == high.exits, (below + above) / 2, np.where(low.exits, below, above))

    def _assemble(self) -> None:
        below, above = self._links
        ((kernel, _),), comm = self.law.mixture, self.domain.partition.comm
        self.terms = [self._plans.term(self._axis, kernel, 1.0, (below + above) / 2, self._weight)]
        if on_any_rank(below != above, comm):
            self.terms.append(self._plans.term(self._axis, MeanFlux.of(kernel), 1.0, above - below, self._weight))
        self._bridge(self._links, step_between(above, below))
        self.gain = self.diffusivity * self._fit_gain
        self.traits = self._traits().common(Traits(symmetric=False, balanced=False, mild=False))

    def strands(self, divisor: Array | None) -> list[Strand]:
        kernel = self.law.mixture[0].kernel
        return FluxStrand.with_links(
            self._axis, kernel, list(map(self.domain.filled, self._links)), self.domain.partition
        )


class Conduction(FluxJumps):
    """At order 2 the flux along a link is its K times the fall of u over its length, and the matrix is a stencil."""

    def _fit(self) -> None:
        excess = sum(1 / side.to_edge(1.0) - 1 for side in self._sides)
        self._fit_gain = excess / self.domain.grid.spacing[self._axis] ** 2

    def _assemble(self) -> None:
        rates = [link / self.domain.grid.spacing[self._axis] ** 2 for link in self._links]
        self.stencils = [conduction(self.domain, self._axis, rates)]
        self.traits = Traits()

    def load(self, outside: Outside) -> Any:
        return Part.load(self, outside)
