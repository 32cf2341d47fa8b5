"""The exact factors of P^T A P along one axis, for linear interpolation P.

For an even n the last hat of P is cut short. The coarse stiffness matrix is then Toeplitz but for
its last row and column. Everything comes by ranges of rows, so that no rank needs a whole long axis.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import toeplitz

from .grid import Array
from .kernels import Kernel

_HAT = np.array([0.5, 1, 0.5])
_CHUNK = 1 << 16  # bounds the memory of the recursions, whose ranges double with each finer level


def interpolation(n: int, rows: range, halve: bool) -> sparse.csr_array:
    """These rows of P, which is n by n // 2; or of the identity."""
    points = np.arange(rows.start, rows.stop)
    columns = np.r_[(points - halve) >> halve, points >> halve]
    inside = (columns >= 0) & (columns < n >> halve)
    where = np.tile(points - rows.start, 2)[inside], columns[inside]
    return sparse.csr_array((np.full(inside.sum(), 0.5), where), shape=(len(rows), n >> halve))


@dataclass(frozen=True)
class GalerkinAxis:
    """The stiffness is toeplitz(column) + border e^T + e border^T, where e is the last unit vector."""

    fine: Kernel
    weight: float
    halvings: int

    @property
    def n(self) -> int:
        return self.fine.n >> self.halvings

    @cached_property
    def _finer(self) -> GalerkinAxis:
        return GalerkinAxis(self.fine, self.weight, self.halvings - 1)

    def column(self, rows: range) -> Array:
        """The entries of these lags, of either sign."""
        if not self.halvings or not rows:
            return self.weight * self.fine.entries(rows)
        if len(rows) > _CHUNK:
            return np.r_[self.column(rows[: len(rows) // 2]), self.column(rows[len(rows) // 2 :])]
        entries = self._finer.column(range(2 * rows.start - 2, 2 * rows.stop + 1))
        return np.convolve(entries, np.convolve(_HAT, _HAT), "valid")[::2]

    def border(self, rows: range) -> Array:
        if not self.halvings or not rows:
            return np.zeros(len(rows))
        if len(rows) > _CHUNK:
            return np.r_[self.border(rows[: len(rows) // 2]), self.border(rows[len(rows) // 2 :])]
        finer, start, stop = self._finer, 2 * rows.start, 2 * rows.stop + 1
        values = np.zeros(stop - start)
        values[: finer.n - start] = finer.border(range(start, min(stop, finer.n)))
        if finer.n % 2:
            values /= 2
        else:  # take away the half of the last hat that lies on the point beyond the axis
            cut = finer.column(range(finer.n - stop + 1, finer.n - start + 1))[::-1] / 2
            cut[finer.n - start :] /= 2
            values -= cut
        return np.convolve(values, _HAT, "valid")[::2]

    def diagonal(self, rows: range) -> Array:
        values = np.full(len(rows), self.column(range(1))[0])
        if self.n - 1 in rows:
            values[-1] += 2 * self.border(range(self.n - 1, self.n))[0]
        return values

    def dense(self) -> Array:
        matrix, border = toeplitz(self.column(range(self.n))), self.border(range(self.n))
        matrix[-1] += border
        matrix[:, -1] += border
        return matrix

    @cached_property
    def mass(self) -> sparse.csr_array:
        """P^T P, which is tridiagonal. Only grids of several axes need it."""
        if not self.halvings:
            return sparse.eye_array(self.n, format="csr")
        p = interpolation(self._finer.n, range(self._finer.n), True)
        return (p.T @ self._finer.mass @ p).tocsr()

    def symbols(self, theta: Array) -> tuple[Array, Array]:
        """Those of the stiffness and of the mass, away from the boundary."""
        head = self.column(range(32))
        stiffness = 2 * np.cos(np.outer(theta, np.arange(len(head)))) @ head - head[0]
        width = 2.0**self.halvings
        return stiffness, (2 * width**2 + 1 + (width**2 - 1) * np.cos(theta)) / (3 * width)
