"""What Jacobi sees on a level, in numbers that do not depend on the size of the grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ..numerics.coarsening import LevelGrid, LevelKernel, samples


@dataclass(frozen=True)
class Spectrum:
    """The features from which the Gaussian process predicts the smoother."""

    low: float  # the least real part of an eigenvalue of D⁻¹A, on the waves that the next level cannot hold
    high: float  # the greatest
    order: float  # the mean, weighted by the axes' shares of the diagonal
    load: float  # shift / (shift + diagonal of K)
    halved: int  # the axes that the next level halves
    n: int  # the longest axis, which only the paper's recipe uses
    odd: float = 0.0  # the greatest imaginary part

    @classmethod
    def of(cls, grid: LevelGrid, parts: Sequence[tuple[int, LevelKernel, float, float]], shift: float) -> Spectrum:
        """From each part's axis, kernel, weight and diagonal entry, and the level's least shift."""
        ends, diagonals, order = np.zeros((len(grid.shape), 4)), 0.0, 0.0
        for axis, kernel, weight, centre in parts:
            # An absorbing axis of one point has no waves: it only adds its diagonal entry.
            ends[axis] += weight * np.array(samples(kernel) if kernel.n > 1 else [centre] * 3 + [0])
            diagonals, order = diagonals + weight * centre, order + weight * centre * kernel.fine.order
        longest, half, shortest, odd = ends.T.tolist()
        rise = min(compress(np.subtract(half, longest).tolist(), grid.halve), default=0)
        diagonal = float(shift + diagonals) or 1.0
        return cls(
            low=(shift + sum(longest) + rise) / diagonal,
            high=(shift + sum(shortest)) / diagonal or 1.0,
            order=order / (diagonals or 1.0),
            load=shift / diagonal,
            halved=sum(grid.halve),
            n=max(grid.shape),
            odd=sum(odd) / diagonal,
        )

    @property
    def omega(self) -> float:
        """The weight that damps both ends equally."""
        return 2 / (self.low + self.high)
