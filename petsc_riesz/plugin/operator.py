"""The value of a RieszMat: scale K + diag(shift), on a mask."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..numerics.grid import Array
from ..numerics.stiffness import Stiffness
from ..numerics.toeplitz import add_diagonal
from ..parallel.product import KroneckerSum
from ..parallel.slabs import Slabs


@dataclass(frozen=True, eq=False)
class Operator:
    """Arrays are flat, hold this rank's slab and never change; so Mats and PCs can share them.

    A point outside the mask keeps its diagonal entry and is coupled to no other.
    """

    stiffness: Stiffness
    slabs: Slabs
    product: KroneckerSum
    scale: float = 1.0
    shift: Array = field(default_factory=lambda: np.zeros(1))  # one entry if constant
    outside: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, stiffness: Stiffness, comm: MPI.Comm, outside: NDArray[np.bool_] | None = None) -> Operator:
        """Collective. K alone, with its FFTs and transposes planned."""
        slabs = Slabs.even(comm, stiffness.grid.shape)
        product = KroneckerSum(slabs, [axis.column for axis in stiffness.axes])
        return cls(stiffness, slabs, product, outside=None if outside is None else outside.ravel())

    @property
    def diagonal(self) -> Array:
        return np.broadcast_to(self.scale * self.stiffness.diagonal + self.shift, self.slabs.sizes[0])

    def apply(self, x: Array, y: Array) -> None:
        """Collective."""
        self.product.apply(x if self.outside is None else np.where(self.outside, 0, x), y)
        if self.outside is not None:
            np.multiply(x, self.stiffness.diagonal, out=y, where=self.outside)
        add_diagonal(self.scale, self.shift, x, y)

    @cached_property
    def shift_range(self) -> tuple[float, float]:
        """Collective on first use. The least and the greatest shift; infinite if any is NaN."""
        ends = np.array([-self.shift.min(initial=math.inf), self.shift.max(initial=-math.inf)])
        self.slabs.comm.Allreduce(MPI.IN_PLACE, ends := np.where(np.isnan(ends), math.inf, ends), MPI.MAX)
        return -float(ends[0]), float(ends[1])

    def shares_stiffness(self, other: Operator | None) -> bool:
        return other is not None and (self.stiffness, self.slabs) == (other.stiffness, other.slabs)

    def equals(self, other: Operator | None) -> bool:
        """Collective."""
        if other is None or not self.shares_stiffness(other):
            return False
        same = self.scale == other.scale and self.outside is other.outside
        same = same and (self.shift is other.shift or bool(np.all(self.shift == other.shift)))
        return self.slabs.comm.allreduce(same, MPI.LAND)

    def power_sums(self, power: int) -> Array:
        """Collective. The sum of |entry|^power over each of this rank's rows."""

        def off_diagonal(rows: range, axis: int) -> Array:
            entries = np.abs(self.scale * self.stiffness.axes[axis].column(rows)) ** power
            return entries * (np.arange(rows.start, rows.stop) > 0)

        axes = range(self.stiffness.grid.ndim)
        inside = np.ones(self.slabs.sizes[0]) if self.outside is None else np.where(self.outside, 0.0, 1.0)
        sums = np.empty_like(inside)
        KroneckerSum(self.slabs, [partial(off_diagonal, axis=axis) for axis in axes]).apply(inside, sums)
        return inside * sums + np.abs(self.diagonal) ** power
