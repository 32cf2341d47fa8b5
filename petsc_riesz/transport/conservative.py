"""The conservative form: the rate of jumps from x to y is scaled by √(K(x) K(y)), and that of leaving by K(x)."""

from __future__ import annotations

import numpy as np
from mpi4py import MPI

from ..numerics.bands import REACH, bridges, negative_rates
from ..numerics.factors import multiplied
from ..numerics.grid import Array
from .jumps import Jumps
from .part import Traits
from .stencil import Stencil
from .strands import ConservativeStrand

_MILD_STEP = 5.0  # the ratio of two neighbours' diffusivities, up to which the schemes are stable as they are


class ConservativeJumps(Jumps):
    """diag(√K) T diag(√K), and the diagonal by which each point loses what the others gain from it."""

    strand_kind = ConservativeStrand

    def _assemble(self) -> None:
        ((kernel, _),), live = self.law.mixture, self.domain.live
        self._root = root = np.sqrt(self.diffusivity)
        backward = self._plans.term(self.law.axis, kernel.reversed, 1.0)
        escape = backward.image(self._whole(multiplied(live, 1.0))) if self.law.absorbs else 0.0
        self._balance = self.diffusivity * escape - root * backward.image(self._whole(root))
        self.terms = [self._plans.term(self.law.axis, kernel, 1.0, root, multiplied(root, self._weight))]
        self.stencils = self._bridges() if self.law.axis is not None else []
        for stencil in self.stencils:  # the fit assumes a smooth K, and must not undo them
            self._fit_gain = np.where(stencil.bands[REACH] > 0, np.maximum(self._fit_gain, 0), self._fit_gain)
        self.gain = self.diffusivity * self._fit_gain + multiplied(self._balance, self._weight)
        unskewed = not self.law.skewed
        self.traits = self._traits().common(Traits(mild=unskewed, keeps_constants=unskewed))

    def _bridges(self) -> list[Stencil]:
        """Diffusion across a sharp step in K, just enough to make all rates there positive.

        Schemes of higher order have a negative rate at a short lag under strong skew. Scaled by the greater
        diffusivity beyond the step, that rate would outweigh all others of a point, and u would blow up there.
        """
        domain, (axis,) = self.domain, self.law.axes
        row = self.law.mixture[0].kernel.entries(range(-REACH, REACH + 1))
        if not negative_rates(row).any():
            return []
        roots = list(domain.around(self._root, axis, REACH))
        springs = bridges(row, roots, _MILD_STEP)
        leaving = [spring * leaves for spring, leaves in zip(springs, domain.exits(axis, REACH))]
        bands = [-spring * (there > 0) for spring, there in zip(springs, roots)]
        bands[REACH] = sum(leaving) - sum(bands)
        if not domain.partition.comm.allreduce(bool(bands[REACH].any()), MPI.LOR):
            return []
        if self._weight is not None:
            bands = list(map(np.multiply, bands, domain.around(self._weight, axis, REACH)))
        return [Stencil(domain, axis, bands, (sum(leaving[:REACH]), sum(leaving[REACH:])))]

    def _unfitted(self, values: Array) -> Array:
        return self._root * self._spread(self._root * values) + self._balance * values
