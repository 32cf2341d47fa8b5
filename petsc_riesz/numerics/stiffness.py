"""The description of the operator in space, checked: what is the same on every rank."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ..errors import InputError, suggestion
from .ends import OPEN, REFLECTING
from .grid import AXIS_NAMES, Grid, per_axis
from .kernels import Kernel
from .schemes import SCHEMES, Scheme

FORMS = ("conservative", "flux", "pointwise")
COEFFICIENTS = ("diffusivity", "skew", "velocity")  # those that may be fields
Coefficient = tuple[float | None, ...]  # for each axis; None where it is a field


@dataclass(frozen=True)
class Stiffness:
    """K u = -Σ diffusivity_i A_i u + div(velocity u). Build it with `Stiffness.on`, which checks the input."""

    grid: Grid
    orders: tuple[float, ...]
    diffusivity: Coefficient
    scheme: Scheme
    skew: Coefficient
    tempering: tuple[float, ...]
    velocity: Coefficient
    isotropic: bool
    form: str | None  # None leaves the choice to each axis

    @classmethod
    def on(
        cls,
        grid: Grid,
        orders: Any,
        diffusivity: Any = 1.0,
        scheme: str = "centered",
        *,
        skew: Any = 0.0,
        tempering: Any = 0.0,
        velocity: Any = 0.0,
        isotropic: bool = False,
        form: str | None = None,
    ) -> Stiffness:
        """A single value serves every axis. A coefficient that is not a number is taken to be a field."""
        for name, value, known in (("scheme", scheme, SCHEMES), ("form", FORMS[0] if form is None else form, FORMS)):
            if not isinstance(value, str) or value not in known:
                raise InputError(f"unknown {name} {value!r}: {suggestion(str(value), known)}")
        if isotropic not in (True, False):
            raise InputError(f"isotropic is {isotropic!r}: it must be true or false")
        stiffness = cls(
            grid=grid,
            orders=_numbers("orders", orders, grid),
            diffusivity=_coefficient("diffusivity", diffusivity, grid),
            scheme=SCHEMES[scheme],
            skew=_coefficient("skew", skew, grid),
            tempering=_numbers("tempering", tempering, grid),
            velocity=_coefficient("velocity", velocity, grid),
            isotropic=bool(isotropic),
            form=form,
        )
        for axis in range(grid.ndim):
            for fault in stiffness._faults(axis):
                raise InputError(fault)
        return stiffness

    def _faults(self, axis: int) -> Iterator[str]:
        order, k, skew, rate = self.orders[axis], self.diffusivity[axis], self.skew[axis], self.tempering[axis]
        on, h, speed = f"on axis {AXIS_NAMES[axis]}", self.grid.spacing[axis], self.velocity[axis]
        scheme, lowest = self.scheme, self.scheme.lowest_order(self.one_sided)
        if not lowest < order <= 2:
            remedy = '; use scheme "centered"' if 0 < order <= lowest else ""
            yield f"order {order:g} {on}: the {scheme.name} scheme needs {lowest} < order <= 2{remedy}"
        if k is not None and not 0 <= k < math.inf:
            yield f"diffusivity {k:g} {on}: it must be finite, and not negative"
        if k != 0 and abs(math.log10(k or 1) - order * math.log10(h)) > 100:
            yield (
                f"diffusivity {k or 1:g} and spacing {h:g} {on}: "
                "K/h^order must lie between 1e-100 and 1e100; choose other units"
            )
        if not abs(speed or 0) / h <= 1e100:
            yield f"velocity {speed:g} {on}: it must be finite, and at most 1e100 spacings in a unit of time"
        if not (rate == 0 or 1e-30 <= rate * h <= 1e6):
            yield f"tempering {rate:g} {on}: it must be 0, or from 1e-30 to 1e6 over the spacing"
        if not abs(skew or 0) <= 1:
            yield f"skew {skew:g} {on}: it must lie between -1 and 1"
        if skew != 0 and order == 1:
            yield f"skew {on}: there is no skewed derivative of order 1; use a velocity, or another order"
        if self.form == "flux" and order <= 1 and k != 0:
            yield f'order {order:g} {on}: the flux form needs an order above 1; use form "conservative"'
        if skew is None and self.form != "pointwise":
            yield f'skew {on} varies, which needs form "pointwise"'
        if not scheme.general and (skew != 0 or rate):
            yield f'the {scheme.name} scheme takes no skew or tempering {on}: use scheme "centered" or "fitted"'
        if self.isotropic:
            yield from self._isotropic_faults(axis)

    def _isotropic_faults(self, axis: int) -> Iterator[str]:
        if self.skew[axis] != 0:
            yield f"skew on axis {AXIS_NAMES[axis]}: an isotropic operator has no favoured direction"
        for name in ("orders", "diffusivity", "tempering"):
            if len(set(getattr(self, name))) > 1:
                yield f"{name} differs between the axes: an isotropic operator takes one value"
        if self.form == "flux" and self.couples_axes:
            yield 'the flux form is one of derivatives along the axes: with isotropic, use form "conservative"'
        if not self.scheme.isotropic:
            yield f'the {self.scheme.name} scheme has no isotropic form: use scheme "centered" or "fitted"'

    @property
    def one_sided(self) -> bool:
        """Whether it has skew or drift."""
        return any(value != 0 for value in self.skew + self.velocity)

    @property
    def couples_axes(self) -> bool:
        """Whether it is more than a sum of derivatives along the axes."""
        return self.isotropic and self.grid.ndim > 1 and self.orders[0] < 2

    def kernel(self, axis: int, skew: float = 0.0) -> Kernel:
        return self._new_kernel(axis, skew) if skew else self._unskewed[axis]

    @cached_property
    def _unskewed(self) -> list[Kernel]:
        """For each axis. Those that are equal are one object, so that it computes its entries once."""
        kernels = [self._new_kernel(axis, 0.0) for axis in range(self.grid.ndim)]
        return [kernels[kernels.index(kernel)] for kernel in kernels]

    def _new_kernel(self, axis: int, skew: float) -> Kernel:
        grid, order = self.grid, self.orders[axis]
        n, h, ends = grid.shape[axis], grid.spacing[axis], grid.ends[axis]
        if order == 2:  # no skew is left, and an open end has the gradient 0 as a wall has
            return Kernel(n, h, ends.replaced(OPEN, REFLECTING), order, self.scheme)
        return Kernel(n, h, ends, order, self.scheme, skew, self.tempering[axis])

    def particulars(self) -> dict[str, Any]:
        """What sets it apart from a plain sum of Riesz derivatives between absorbing edges."""
        lists = {name: list(getattr(self, name)) for name in ("skew", "tempering", "velocity")}
        found: dict[str, Any] = {name: values for name, values in lists.items() if any(v != 0 for v in values)}
        if not self.grid.absorbing:
            found["edges"] = [name if isinstance(name, str) else list(name) for name in self.grid.edges]
        if self.isotropic:
            found["isotropic"] = True
        if self.form and None in self.diffusivity + self.skew:
            found["form"] = self.form
        return found

    def __str__(self) -> str:
        shown = {
            "orders": self.orders,
            "diffusivity": self.diffusivity,
            **self.particulars(),
            "scheme": self.scheme.name,
        }
        return ", ".join([f"{self.grid} points", *(f"{name} {_words(value)}".strip() for name, value in shown.items())])


def _words(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(" to ".join(item) if isinstance(item, list) else _words(item) for item in value)
    return "varying" if value is None else "" if value is True else value if isinstance(value, str) else f"{value:g}"


def _coefficient(name: str, values: Any, grid: Grid) -> Coefficient:
    def number(value: Any) -> float | None:
        if value is None or isinstance(value, list | tuple | complex):
            raise InputError(f"{name} {values!r}: give a number or a field, or one for each axis")
        plain = isinstance(value, Real) or (isinstance(value, np.ndarray) and not value.ndim and np.isrealobj(value))
        return float(value) if plain else None

    return tuple(map(number, per_axis(name, values, grid.ndim)))


def _numbers(name: str, values: Any, grid: Grid) -> tuple[float, ...]:
    try:
        numbers = np.array(values, dtype=float).ravel().tolist()
    except (TypeError, ValueError):
        raise InputError(f"{name} {values!r}: give a number, or one for each axis") from None
    return per_axis(name, numbers, grid.ndim)
