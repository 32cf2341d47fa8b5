"""A problem's fields on this rank's slab."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..errors import InputError
from ..numerics.grid import AXIS_NAMES, Array
from ..parallel.agree import together
from ..parallel.slabs import Slabs
from ..problems.fields import Sampler
from ..problems.problem import Problem

_ROOT_EPSILON = 1.5e-8


class Fields:
    """All methods are collective. Arrays broadcast against the slab, and must not be modified."""

    def __init__(self, problem: Problem, slabs: Slabs) -> None:
        stiffness = problem.stiffness
        self.comm = slabs.comm
        self.outside: NDArray[np.bool_] | None = None
        self.needs_capacity = ""  # a stepper that fails where the capacity is 0
        self._deferred: list[Exception] | None = None
        self._latest: dict[str, tuple[float, Array]] = {}
        orders = {f"order_{axis}": order for axis, order in zip(AXIS_NAMES, stiffness.orders)}

        def sampler(key: str, *unknowns: str) -> Sampler:
            label, field = f"{problem.name}: {key}", getattr(problem, key)
            return Sampler(label, field, stiffness.grid, slabs.box, orders, unknowns, self.outside)

        if problem.inside is not None:
            with together(self.comm):
                self.outside = np.broadcast_to(sampler("inside").finite() == 0, slabs.local_shape)
            if self.comm.allreduce(bool(self.outside.all()), MPI.LAND):
                raise InputError(
                    f"{problem.name}: inside: the domain is empty: it holds no point of the grid"
                )
        time = () if problem.end is None else ("t",)
        unknowns = {"initial": ("t",), "capacity": ("t",), "source": time, "exact": time}
        with together(self.comm):
            self._samplers = {
                key: sampler(key, *names)
                for key, names in (unknowns | {"reaction": ("u", *time)}).items()
                if getattr(problem, key) is not None
            }
        # A rank that owns nothing knows as much as the others, since this depends on names alone.
        self._timed = {key for key, sampler in self._samplers.items() if sampler.timed}

    def __contains__(self, key: str) -> bool:
        return key in self._samplers

    def moment(self, key: str, t: float) -> float:
        """Equal at two times if the field is sure to be."""
        return t if key in self._timed else 0.0

    def at(self, key: str, t: float) -> Array:
        """The capacity, the source or the exact solution, evaluated only if it may have changed."""
        moment = self.moment(key, t)
        if key not in self._latest or self._latest[key][0] != moment:
            self._latest[key] = moment, self._agreed(lambda: self._checked(key, t))
        return self._latest[key][1]

    def _checked(self, key: str, t: float) -> Array:
        sampler = self._samplers[key]
        values = sampler.finite(t)
        if key == "capacity":
            sampler.require(values >= 0, "it must not be negative", values, t)
        if key == "capacity" and self.needs_capacity:
            rule = f"the stepper {self.needs_capacity} needs a positive capacity; use beuler or bdf"
            sampler.require(values > 0, rule, values, t)
        return values

    @contextmanager
    def deferring_errors(self) -> Iterator[None]:
        """In the block, a field that raises gives NaN, and its exception is raised afterwards.

        So the solver stops in good order. An exception that passes through PETSc can be lost.
        """
        failures: list[Exception] = []
        self._deferred = failures
        try:
            yield
        finally:
            self._deferred = None
            if failures:
                raise failures[0] from None

    def _agreed(self, evaluate: Callable[[], Array]) -> Array:
        try:
            if not self._deferred:
                with together(self.comm):
                    return evaluate()
        except Exception as error:
            if self._deferred is None:
                raise
            self._deferred.append(error)
        return np.array(np.nan)

    def take_initial(self, u: Array) -> None:
        """Fill u. This works once, because an initial array is as large as u and is not kept."""
        with together(self.comm):
            u[...] = self._samplers.pop("initial").finite()

    def check_reaction(self, t: float, u: Array) -> None:
        with together(self.comm):
            self._samplers["reaction"].finite(t, u)

    def reaction(self, t: float, u: Array) -> Array:
        """It may be NaN at a trial point of Newton's method, which then steps back."""
        return self._agreed(lambda: self._samplers["reaction"](t, u))

    def reaction_slope(self, t: float, u: Array) -> Array:
        """∂r/∂u by a difference that points away from 0, where roots and logarithms end."""
        value, step = self.reaction(t, u), np.abs(u)
        step += 1e-3 * (self.comm.allreduce(step.max(initial=0), MPI.MAX) or 1.0)
        step = np.copysign(_ROOT_EPSILON * step, u + 0.0)
        with np.errstate(all="ignore"):
            slope = (self.reaction(t, u + step) - value) / step
        slope[~np.isfinite(slope)] = 0
        return slope
