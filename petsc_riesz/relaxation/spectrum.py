"""What Jacobi sees on a level, in numbers that do not depend on the size of the grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from ..numerics.coarsening import LevelGrid, Samples


@dataclass(frozen=True)
class Spectrum:
    """The features from which the Gaussian process predicts ω."""

    low: float  # the least eigenvalue of D^-1 A on the waves that the next level cannot hold
    high: float  # the greatest
    order: float  # the mean, weighted by the axes' shares of the diagonal
    load: float  # shift / (shift + diagonal of K)
    halved: int  # the axes that the next level halves
    n: int  # the longest axis, which only the paper's recipe uses

    @classmethod
    def of(cls, grid: LevelGrid, diagonals: Sequence[float], shift: float) -> Spectrum:
        """From each axis's diagonal entry and the level's least shift, both per unit volume."""
        # An axis of one point has no waves: it only adds its diagonal entry.
        ends = [axis.samples if axis.n > 1 else Samples(*[d] * 4) for axis, d in zip(grid.axes, diagonals)]
        rise = min((end.half - end.longest for end in compress(ends, grid.halve)), default=0)
        diagonal = shift + sum(diagonals)
        return cls(
            low=(shift + sum(end.longest for end in ends) + rise) / diagonal,
            high=(shift + sum(end.shortest for end in ends)) / diagonal,
            order=sum(axis.fine.order * d for axis, d in zip(grid.axes, diagonals)) / sum(diagonals),
            load=shift / diagonal,
            halved=sum(grid.halve),
            n=max(grid.shape),
        )

    @property
    def omega(self) -> float:
        """The weight that damps both ends equally."""
        return 2 / (self.low + self.high)
