"""What Jacobi sees on a level, in numbers that do not depend on the size of the grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from operator import sub

from ..numerics.coarsening import LevelGrid, LevelKernel, samples

_SLOW = 0.6  # two sweeps at this rate leave more of the short waves than the coarse levels do of the long ones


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
    jump: float = 0.0  # the greatest ratio of two neighbours' diagonal entries, in decades

    @classmethod
    def of(
        cls, grid: LevelGrid, parts: Sequence[tuple[int, LevelKernel, float, float]], shift: float, jump: float = 0.0
    ) -> Spectrum:
        """From each part's axis, kernel, weight and diagonal entry, and the level's least shift."""
        by_axis, diagonals, order = [[0.0] * 4 for _ in grid.shape], 0.0, 0.0
        for axis, kernel, weight, centre in parts:
            # An absorbing axis of one point has no waves: it only adds its diagonal entry.
            own = samples(kernel) if kernel.n > 1 else [centre] * 3 + [0]
            by_axis[axis] = [total + weight * value for total, value in zip(by_axis[axis], own)]
            diagonals, order = diagonals + weight * centre, order + weight * centre * kernel.fine.order
        longest, half, shortest, odd = zip(*by_axis)
        rise = min(compress(map(sub, half, longest), grid.halve), default=0)
        diagonal = float(shift + diagonals) or 1.0
        return cls(
            low=(shift + sum(longest) + rise) / diagonal,
            high=(shift + sum(shortest)) / diagonal or 1.0,
            order=order / (diagonals or 1.0),
            load=shift / diagonal,
            halved=sum(grid.halve),
            n=max(grid.shape),
            odd=sum(odd) / diagonal,
            jump=jump,
        )

    @property
    def omega(self) -> float:
        """The weight that damps both ends equally."""
        return 2 / (self.low + self.high)

    @property
    def sweeps(self) -> int:
        """Two will do unless the waves travel much faster than they decay, or short jumps cross a sharp contrast.

        Travelling waves come in conjugate pairs, which an odd count cannot damp alike.
        """
        centre, real = (self.high + self.low) / 2, (self.high - self.low) / 2
        rate = (real + self.odd) / (
            centre + math.sqrt(self.low * self.high + self.odd**2)
        )  # Chebyshev's, on an ellipse
        return 4 if rate > _SLOW or (self.jump > 1.5 and self.order > 1.6) else 2
