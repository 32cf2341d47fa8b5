"""Random linear systems to train and to judge on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from petsc4py import PETSc

from ..numerics.grid import Array, Grid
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
    general: bool = False  # whether they have more than plain Riesz derivatives on a box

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
        keys = {
            "grid": grid,
            "orders": orders,
            "diffusivity": list(shares / diagonals),
            "shift": shift,
            "scheme": scheme,
        }
        if self.general:
            keys |= _particulars(random, keys, ripple)
        mat = create_operator(**keys, comm=PETSc.COMM_SELF)
        b = mat.createVecLeft()
        b.array_w[:] = np.ravel((0.5 + np.cos(ripple)) * keys.get("inside", 1))
        return mat, b


def _particulars(random: np.random.Generator, plain: dict[str, Any], ripple: Array) -> dict[str, Any]:
    """Each of the other keys, with some chance."""
    grid, orders, diffusivity = plain["grid"], plain["orders"], plain["diffusivity"]
    edges = random.choice(["absorbing", "periodic", "reflecting"], grid.ndim, p=(0.8, 0.1, 0.1)).tolist()
    keys: dict[str, Any] = {"grid": Grid(grid.shape, edges=edges), "scheme": str(random.choice(["fitted", "centered"]))}
    kind = random.choice(["symmetric", "isotropic", "skewed", "drifting"], p=(0.45, 0.1, 0.3, 0.15))
    if kind == "isotropic":
        keys |= {"isotropic": True, "orders": orders[0], "diffusivity": (diffusivity := diffusivity[:1])}
    elif kind == "skewed":  # near order 1 a skewed derivative is all drift
        allowed = (np.array(edges) != "reflecting") & (np.abs(orders - 1) > 0.15)
        keys["skew"] = list(random.uniform(-1.3, 1.3, grid.ndim).clip(-1, 1) * allowed)
    elif kind == "drifting":  # at Péclet numbers of a cell from 0.03 to 10
        keys["velocity"] = list(10 ** random.uniform(-1.5, 1) * random.normal(size=grid.ndim) * grid.spacing)
    if kind in ("skewed", "drifting") and random.random() < 0.3:
        keys["scheme"] = "grunwald" if any(keys.get("skew", [1])) else "centered"
    if random.random() < 0.1:
        keys["tempering"] = 10 ** random.uniform(0, 2)
    if random.random() < 0.3:
        pattern = np.sin(random.uniform(2, 10) * ripple)
        field = 10 ** (random.uniform(0, 1.7) * (np.sign(pattern) if random.random() < 0.7 else pattern))
        keys["diffusivity"] = [k * field for k in diffusivity]
    if random.random() < 0.2:
        keys["inside"] = sum((x - 0.5) ** 2 for x in grid.coordinates()) < random.uniform(0.12, 0.3)
    return keys


# Galerkin levels take only the plain operator.
FAMILIES = {"galerkin": Family(), "banded": Family(orders=(0.3, 2.0), growth=1.6, general=True)}
