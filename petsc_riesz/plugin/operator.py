"""The value of a RieszMat."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..loops.pointwise import add_diagonal
from ..numerics.factors import multiplied
from ..numerics.grid import Array
from ..parallel.agree import extremes
from ..parallel.partition import Partition
from ..transport.assembly import Transport, flat

_ALL_INSIDE = np.zeros(0, bool)


@dataclass(frozen=True, eq=False)
class Operator:
    """scale diag(left) K diag(right) + diag(shift), where None stands for 1.

    Arrays are flat, hold this rank's block and never change; so Mats and PCs can share them. A point
    outside the domain keeps its diagonal entry and is coupled to no other.
    """

    transport: Transport
    scale: float = 1.0
    shift: Array = field(default_factory=lambda: np.zeros(1))  # one entry if constant
    left: Array | None = None
    right: Array | None = None

    @property
    def partition(self) -> Partition:
        return self.transport.partition

    @cached_property
    def outside(self) -> NDArray[np.bool_] | None:
        outside = self.transport.domain.outside
        return None if outside is None else outside.reshape(-1)

    @property
    def own_diagonal(self) -> Array:
        """Without the shift."""
        return multiplied(self.scale * self.transport.diagonal, self.left, self.right)

    @property
    def diagonal(self) -> Array:
        return np.broadcast_to(self.own_diagonal + self.shift, self.partition.sizes[0])

    @cached_property
    def _added(self) -> Array:
        """The part of the diagonal that the terms leave out."""
        gain, outside = self.transport.gain, self.outside
        if outside is not None:
            gain = np.where(outside, self.transport.diagonal, flat(gain, self.partition.local_shape))
        elif np.ndim(gain):
            gain = flat(gain, self.partition.local_shape)
        else:
            return self.shift
        return multiplied(self.scale * gain, self.left, self.right) + self.shift

    @cached_property
    def _is_bare(self) -> bool:
        """Whether the terms of the transport are all of it."""
        unscaled = self.scale == 1 and self.left is None and self.right is None
        return unscaled and self.outside is None and not self._added.any()

    def apply(self, x: Array, y: Array, transposed: bool = False) -> None:
        """Collective."""
        if self._is_bare:
            self.transport.apply(x, y, transposed)
            return
        left, right = (self.right, self.left) if transposed else (self.left, self.right)
        self.transport.apply(x if right is None else x * right, y, transposed)
        if left is not None:
            y *= left
        add_diagonal(self.scale, self._added, _ALL_INSIDE if self.outside is None else self.outside, x, y)

    @cached_property
    def shift_range(self) -> tuple[float, float]:
        """Collective on first use."""
        return extremes(self.shift, self.partition.comm)

    @cached_property
    def diagonal_range(self) -> tuple[float, float]:
        """Collective on first use. Roughly: the fit's changes to a few rows are left out."""
        if (
            self.left is None
            and self.right is None
            and not any(s.varies for s in self.transport.strands)
            and self.transport.rows is None
        ):
            centre = self.scale * sum(strand.mean * strand.kernel.centre for strand in self.transport.strands)
            return centre + self.shift_range[0], centre + self.shift_range[1]
        return extremes(self.diagonal, self.partition.comm)

    @property
    def singular(self) -> bool:
        """Collective on first use. Whether nothing leaves the domain, and nothing decays."""
        return self.transport.singular and self.shift_range == (0, 0)

    def equals(self, other: Operator | None) -> bool:
        """Collective."""
        if other is None or other.transport is not self.transport:
            return False
        same = self.scale == other.scale and all(
            _same(getattr(self, name), getattr(other, name)) for name in ("shift", "left", "right")
        )
        return self.partition.comm.allreduce(same, MPI.LAND)


def _same(first: Any, second: Any) -> bool:
    return first is second or (first is not None and second is not None and bool(np.all(first == second)))
