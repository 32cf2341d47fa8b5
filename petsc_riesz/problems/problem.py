"""The description of a problem."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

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
    steps: int | None = None
    method: str | None = None
    tolerance: float = 1e-3
    times: Sequence[float] = ()
    name: str = "problem"
    file: Path | None = None  # that it was read from

    def __post_init__(self) -> None:
        with labelled(self.name):
            if self.end is not None and not (isinstance(self.end, Real) and 1e-100 <= self.end <= 1e100):
                raise InputError(f"end is {self.end!r}: it must be a time between 1e-100 and 1e100")
            if self.steps is not None and not (isinstance(self.steps, Integral) and 1 <= self.steps <= MAX_STEPS):
                raise InputError(f"steps is {self.steps!r}: it must be a whole number from 1 to {MAX_STEPS}")
            if self.method not in (None, *METHODS):
                raise InputError(f"unknown method {self.method!r}: {suggestion(str(self.method), METHODS)}")
            if not (isinstance(self.tolerance, Real) and 1e-10 <= self.tolerance <= 0.5):
                raise InputError(f"tolerance is {self.tolerance!r}: it must be a number from 1e-10 to 0.5")
            object.__setattr__(self, "times", tuple(np.ravel(np.asarray(self.times, dtype=object))))
            for time in self.times:
                if not (isinstance(time, Real) and 0 <= time <= (self.end or -1)):
                    raise InputError(f"times has {time!r}: each must lie between 0 and end, which is {self.end}")

    def described(self) -> dict[str, Any]:
        """The keys that have a value, as JSON can hold them. An array or a function is only called such."""
        return {key: _plain(value) for key, value in vars(self).items() if value is not None}

    def files(self) -> dict[Path, str]:
        """Those that it reads, each with what it is."""
        arrays = {field: f"the {key}" for key in FIELDS if isinstance(field := getattr(self, key), Path)}
        return arrays | ({self.file: "the problem file"} if self.file else {})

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
                raise InputError(f"bounds {self.bounds}: the spacing is not representable; choose other units")
            return Stiffness.on(grid, self.orders, self.diffusivity, self.scheme)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.size <= 6 else "an array"
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if callable(value):
        return "a function"
    return value if isinstance(value, str | int | float) else str(value)


def _count(values: object) -> int:
    return np.asarray(values, dtype=object).size
