"""The description of -Σ K_i ∂^γ_i/∂|x_i|^γ_i on a grid: one Toeplitz matrix per axis."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, suggestion
from .grid import AXIS_NAMES, Array, Grid
from .schemes import SCHEMES, Scheme


@dataclass(frozen=True)
class Axis:
    """The symmetric positive definite Toeplitz matrix of one axis."""

    n: int
    order: float
    scale: float  # K h^-order
    scheme: Scheme

    def column(self, rows: range | None = None) -> Array:
        """The first column, or these rows of it."""
        return self.scale * self.scheme.entries(self.order, range(self.n) if rows is None else rows)

    def symbol(self, theta: ArrayLike) -> Array:
        """What the matrix does to a wave of θ radians per point; it rises from 0 on [0, π]."""
        return self.scale * self.scheme.symbol(self.order, np.asarray(theta, dtype=float))

    @cached_property
    def diagonal(self) -> float:
        return float(self.column(range(1))[0])


@dataclass(frozen=True)
class Stiffness:
    """The Kronecker sum of the axis matrices. Build it with `Stiffness.on`, which checks the input."""

    grid: Grid
    orders: tuple[float, ...]
    diffusivity: tuple[float, ...]
    scheme: str

    @classmethod
    def on(cls, grid: Grid, orders: ArrayLike, diffusivity: ArrayLike = 1.0, scheme: str = "centered") -> Stiffness:
        """A single order or diffusivity serves every axis."""
        if scheme not in SCHEMES:
            raise InputError(f"unknown scheme {scheme!r}: {suggestion(str(scheme), SCHEMES)}")
        stiffness = cls(grid, _per_axis("orders", orders, grid), _per_axis("diffusivity", diffusivity, grid), scheme)
        lowest = SCHEMES[scheme].lowest_order
        for name, order, k, h in zip(AXIS_NAMES, stiffness.orders, stiffness.diffusivity, grid.spacing):
            if not lowest < order <= 2:
                remedy = '; use scheme "centered"' if 0 < order <= lowest else ""
                raise InputError(
                    f"order {order:g} on axis {name}: the {scheme} scheme needs {lowest} < order <= 2{remedy}"
                )
            if not 0 < k < math.inf:
                raise InputError(f"diffusivity {k:g} on axis {name}: it must be positive and finite")
            if abs(math.log10(k) - order * math.log10(h)) > 100:
                raise InputError(
                    f"diffusivity {k:g} and spacing {h:g} on axis {name}: "
                    "K/h^order must lie between 1e-100 and 1e100; choose other units"
                )
        return stiffness

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(
            Axis(n, order, k * h**-order, SCHEMES[self.scheme])
            for n, h, order, k in zip(self.grid.shape, self.grid.spacing, self.orders, self.diffusivity)
        )

    @property
    def diagonal(self) -> float:
        return sum(axis.diagonal for axis in self.axes)

    @property
    def highest(self) -> float:
        """An upper bound of the eigenvalues."""
        return float(sum(axis.symbol(np.pi) for axis in self.axes))

    @property
    def lowest(self) -> float:
        """An estimate of the smallest eigenvalue: the symbol at the longest wave that fits."""
        return float(sum(axis.symbol(np.pi / (axis.n + 1)) for axis in self.axes))

    def __str__(self) -> str:
        orders, diffusivity = (", ".join(f"{v:g}" for v in row) for row in (self.orders, self.diffusivity))
        return f"{self.grid} points, orders {orders}, diffusivity {diffusivity}, scheme {self.scheme}"


def _per_axis(name: str, values: ArrayLike, grid: Grid) -> tuple[float, ...]:
    try:
        numbers = np.array(values, dtype=float).ravel().tolist()
    except (TypeError, ValueError):
        raise InputError(f"{name} {values!r}: give a number, or one for each axis") from None
    if len(numbers) not in (1, grid.ndim):
        raise InputError(f"{name} has {len(numbers)} values, but the grid {grid} has {grid.ndim} axes")
    return tuple(numbers * (grid.ndim // len(numbers)))
