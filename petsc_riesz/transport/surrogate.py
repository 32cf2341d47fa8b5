"""What a preconditioner inverts in place of the operator: processes along the axes, and a shift."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..numerics.grid import Array
from ..numerics.stiffness import Stiffness
from ..parallel.partition import Partition
from ..parallel.window import Window, same_points
from .assembly import Transport
from .strands import Strand


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The sum of the strands plus diag(shift), on the points that are not `outside`. Arrays are flat."""

    stiffness: Stiffness
    partition: Partition
    strands: Sequence[Strand]
    shift: Array  # not negative; one entry if it is constant
    shift_range: tuple[float, float]  # over all ranks
    outside: NDArray[np.bool_] | None
    edge_gain: Array | None  # what the fit adds to the diagonal, unless the domain is a box
    floating: bool  # whether the strands alone are singular
    plain: bool  # whether the operator is just the stiffness, with numbers for coefficients, plus the shift
    symbol: Callable[[Sequence[int], Sequence[NDArray]], NDArray] | None  # the operator's, if waves diagonalise it
    transport: Transport | None  # that for which the strands stand, unless a host has added to it
    transposed: bool = False

    @property
    def singular(self) -> bool:
        return self.floating and self.shift_range[1] == 0

    @property
    def symmetric(self) -> bool:
        return all(strand.symmetric for strand in self.strands)

    @property
    def diagonal(self) -> float:
        """That of the strands, for their mean weights."""
        return sum(strand.mean * strand.kernel.centre for strand in self.strands)

    @property
    def lowest(self) -> float:
        """An estimate of the strands' least eigenvalue, for their mean weights."""
        absorbing = [strand for strand in self.strands if strand.kernel.ends.absorbs]
        return math.fsum(s.mean * s.kernel.slowest for s in absorbing)


class Move:
    """Takes surrogates and fields from one partition to another. All methods are collective."""

    def __init__(self, surrogate: Surrogate, target: Partition) -> None:
        self.there, self.back = (
            Window(surrogate.partition, same_points, target),
            Window(target, same_points, surrogate.partition),
        )
        self._source, self._target = surrogate.partition, target
        self._strands = [strand.moved(self.there.gather) for strand in surrogate.strands]

    def __call__(self, surrogate: Surrogate) -> Surrogate:
        def moved(values: Any) -> Any:
            whole = None if values is None else np.ascontiguousarray(np.broadcast_to(values, self._source.sizes[0]))
            return None if whole is None else self.there.gather(whole).ravel()

        fields = {name: moved(getattr(surrogate, name)) for name in ("shift", "outside", "edge_gain")}
        return replace(surrogate, partition=self._target, strands=self._strands, **fields)
