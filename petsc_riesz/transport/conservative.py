"""The conservative form: the rate of jumps from x to y is scaled by √(K(x) K(y)), and that of leaving by K(x)."""

from __future__ import annotations

import numpy as np

from ..loops.stencil import REACH
from ..numerics.bands import negative_rates, springs
from ..numerics.factors import multiplied
from ..numerics.grid import Array
from ..parallel.agree import on_any_rank
from .bridges import greatest_step
from .jumps import Jumps
from .part import Outside, Traits
from .stencil import Stencil
from .strands import ConservativeStrand

_MILD_STEP = 5.0  # the ratio of two neighbours' diffusivities, up to which a symmetric scheme is stable as it is


class ConservativeJumps(Jumps):
    """diag(√K) T diag(√K), and the diagonal by which each point loses what the others gain from it."""

    strand_kind = ConservativeStrand
    power = 0.5

    def _assemble(self) -> None:
        ((kernel, _),), live = self.law.mixture, self.domain.live
        self._root = root = np.sqrt(self.diffusivity)
        backward = self._plans.term(self.law.axis, kernel.reversed, 1.0)
        escape = backward.image(self._whole(multiplied(live, 1.0))) if self.law.absorbs else 0.0
        self._balance = self.diffusivity * escape - root * backward.image(self._whole(root))
        self.terms = [self._plans.term(self.law.axis, kernel, 1.0, root, multiplied(root, self._weight))]
        if self.law.skewed:
            self._bridge_neighbours()
        elif self.law.axis is not None:
            self.stencils = self._long_bridges(self.law.axis)
        self.gain = self.diffusivity * self._fit_gain + multiplied(self._balance, self._weight)
        unskewed = not self.law.skewed
        self.traits = self._traits().common(Traits(mild=unskewed, keeps_constants=unskewed))

    def _bridge_neighbours(self) -> None:
        (axis,), root = self.law.axes, self._root
        neighbours = [self.domain.beside(root, axis, side, root) for side in self.domain.sides(axis)]
        self._bridge([root * other for other in neighbours], greatest_step(self.domain, axis, self.diffusivity))

    def _long_bridges(self, axis: int) -> list[Stencil]:
        """Diffusion across a sharp step in K, just enough to make all rates there positive.

        A scheme of fourth order has a negative rate at a short lag. Scaled by the greater diffusivity beyond the
        step, that rate would outweigh all others of a point, and u would blow up there.
        """
        domain, row = self.domain, self.law.mixture[0].kernel.entries(range(-REACH, REACH + 1))
        if not negative_rates(row).any():
            return []
        roots = list(domain.around(self._root, axis, REACH))
        rates = springs(row, roots, _MILD_STEP)
        leaving = [rate * leaves for rate, leaves in zip(rates, domain.exits(axis, REACH))]
        bands = [-rate * (there > 0) for rate, there in zip(rates, roots)]
        bands[REACH] = sum(leaving) - sum(bands)
        if not on_any_rank(bands[REACH], domain.partition.comm):
            return []
        return [Stencil(domain, axis, bands, (sum(leaving[:REACH]), sum(leaving[REACH:]))).weighted(self._weight)]

    def _arrivals(self, outside: Outside) -> Array:
        return self.diffusivity * outside.arrivals(self.law.axis, self.terms[0].kernel)

    def _unfitted(self, values: Array) -> Array:
        return self._root * self._spread(self._root * values) + self._balance * values
