"""Random linear systems to train and to judge on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from petsc4py import PETSc

from ..numerics.grid import Grid
from ..numerics.stiffness import Stiffness
from ..plugin.creation import create_operator

_SIZES = {1: (1100, 4000), 2: (33, 72), 3: (11, 22)}  # small, but with at least two Galerkin levels


@dataclass(frozen=True)
class Family:
    """The ranges from which problems are drawn."""

    axes: tuple[int, ...] = (1, 2, 2, 2, 3, 3)  # a count listed twice is drawn twice as often
    orders: tuple[float, float] = (0.6, 2.0)
    anisotropy: float = 12.0  # the largest ratio of two axes' diagonal entries
    growth: float = 1.0  # a factor on the number of points along each axis

    def draw(self, random: np.random.Generator) -> tuple[PETSc.Mat, PETSc.Vec]:
        """A serial operator and a smooth right-hand side, for the caller to destroy."""
        ndim = int(random.choice(self.axes))
        grid = Grid([int(self.growth * n) for n in random.integers(*_SIZES[ndim], ndim)])
        orders = random.uniform(*self.orders, ndim)
        scheme = str(random.choice(["centered", "centered4", "grunwald"][: 2 + (orders.min() > 1.05)]))
        diagonals = [Stiffness.on(grid, orders, 1, scheme).kernel(axis).centre for axis in range(ndim)]
        shares = self.anisotropy ** (random.random(ndim) * random.random())
        waves = random.uniform(0, 3, (2, ndim))
        bump, ripple = (sum(k * x for k, x in zip(row, grid.coordinates())) for row in waves)
        # Half of the problems have a shift that matters on the finest level.
        exponents = ((-6, -2), (-2, 0.5))[random.integers(2)]
        shift = shares.sum() * 10 ** random.uniform(*exponents) * np.exp(bump / 3)
        mat = create_operator(grid, orders, shares / diagonals, shift, scheme, comm=PETSc.COMM_SELF)
        b = mat.createVecLeft()
        b.array_w[:] = np.ravel(0.5 + np.cos(ripple))
        return mat, b
