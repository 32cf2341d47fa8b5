"""The description of a problem."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, suggestion
from ..numerics.grid import Grid
from ..numerics.stiffness import Stiffness
from .fields import Field
from .labels import labelled

FIELDS = ("capacity", "initial", "source", "reaction", "inside", "exact")
METHODS = ("beuler", "bdf", "cn", "theta", "arkimex", "dirk")  # types of TS
MAX_STEPS = 10**9


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """capacity u_t = Σ K_i ∂^γ_i u/∂|x_i|^γ_i + source + reaction, with u = 0 where not `inside`.

    γ are the `orders` and K is the `diffusivity`. Time runs from 0 to `end`; without `end` the
    problem is steady. A field is a number, a formula, the Path of a .npy file, an array indexed
    [x, y, z], or a function whose parameters are named among x, y, z, t and, for a reaction, u.
    """

    orders: ArrayLike
    diffusivity: ArrayLike = 1.0
    scheme: str = "centered"
    shape: int | Sequence[int] | None = None
    bounds: ArrayLike | None = None
    capacity: Field = 1.0
    initial: Field = 0.0
    source: Field = 0.0
    reaction: Field | None = None
    inside: Field | None = None
    exact: Field | None = None
    end: float | None = None
    steps: int = 100
    method: str = "beuler"
    name: str = "problem"

    def __post_init__(self) -> None:
        with labelled(self.name):
            if self.end is not None and not (isinstance(self.end, Real) and 1e-100 <= self.end <= 1e100):
                raise InputError(f"end is {self.end!r}: it must be a time between 1e-100 and 1e100")
            if not (isinstance(self.steps, Integral) and 1 <= self.steps <= MAX_STEPS):
                raise InputError(f"steps is {self.steps!r}: it must be a whole number from 1 to {MAX_STEPS}")
            if self.method not in METHODS:
                raise InputError(f"unknown method {self.method!r}: {suggestion(str(self.method), METHODS)}")

    @property
    def stiffness(self) -> Stiffness:
        """The grid and the derivatives on it. A single size serves as many axes as the other keys have."""
        with labelled(self.name):
            if self.shape is None:
                raise InputError("no shape is given: state the number of points on each axis")
            shape = self.shape
            if isinstance(shape, Integral):
                axes = max(_count(self.orders), _count(self.diffusivity), _count(self.bounds) // 2, 1)
                shape = [shape] * axes  # type: ignore[list-item]
            grid = Grid(shape, self.bounds)
            if grid.size >= 2**63:
                raise InputError("shape: the grid has 2^63 points or more, which no machine can hold")
            if not all(0 < h < math.inf for h in grid.spacing):
                raise InputError(
                    f"bounds {self.bounds}: the spacing is not representable; choose other units"
                )
            return Stiffness.on(grid, self.orders, self.diffusivity, self.scheme)


def _count(values: object) -> int:
    return np.asarray(values, dtype=object).size
