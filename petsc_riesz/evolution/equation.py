"""The residual F = d u' + K u - f - r(u) and its Jacobian, as TS and SNES ask for them."""

from __future__ import annotations

import math

import numpy as np
from petsc4py import PETSc

from ..numerics.grid import Array
from ..parallel.slabs import Slabs
from ..plugin.layout import slab_vector
from ..plugin.matrix import create_operator
from ..problems.problem import Problem
from .fields import Fields


class Equation:
    """All methods are collective. The callbacks serve a steady problem too, without u'."""

    def __init__(self, problem: Problem, slabs: Slabs, fields: Fields) -> None:
        stiffness = problem.stiffness
        self.fields, self.shape = fields, slabs.local_shape
        inside = None if fields.outside is None else ~fields.outside
        self.jacobian = create_operator(
            stiffness.grid,
            stiffness.orders,
            stiffness.diffusivity,
            scheme=stiffness.scheme,
            comm=slabs.comm,
            inside=inside,
        )
        self._stiffness = self.jacobian.getPythonContext().operator
        self.linear = "reaction" not in fields
        # A reaction can make the Jacobian indefinite. The PC gets one that never is.
        self.definite = self.jacobian if self.linear else self.jacobian.duplicate(copy=True)
        self.zero = slab_vector(slabs)  # F of this Vec takes no product
        self.time = 0.0  # of the latest residual
        self.end = math.inf  # which rounding must not carry the fields past
        self._lowest = stiffness.lowest
        self.damping: Array | float = self._lowest  # the linear terms' response to a smooth change of u
        self._held = math.nan, math.nan  # the weight and the capacity's time in a linear Jacobian

    def residual(
        self, u: PETSc.Vec, out: PETSc.Vec, rate: PETSc.Vec | None = None, t: float = 0, t_capacity: float = 0
    ) -> None:
        self.time = t = min(t, self.end)
        source = self.fields.at("source", t)
        capacity = 0.0 if rate is None else self.fields.at("capacity", min(t_capacity, self.end))
        reaction = None if self.linear else self.fields.reaction(t, self._slab(u))
        values = out.array_w.reshape(self.shape)
        with np.errstate(all="ignore"):
            if u == self.zero:
                np.multiply(capacity, 0.0 if rate is None else self._slab(rate), out=values)
            else:
                self._stiffness.apply(u.array_r, values.reshape(-1))
                if rate is not None:
                    values += capacity * self._slab(rate)
            values -= source
            if reaction is not None:
                values -= reaction

    @np.errstate(over="ignore", invalid="ignore")  # the solvers report what is not finite
    def linearize(self, u: PETSc.Vec, weight: float = 0, t: float = 0, t_capacity: float = 0) -> None:
        """Make the Jacobian ∂F/∂u + weight ∂F/∂u'. If that is no change, the PC keeps its set-up."""
        moment = self.fields.moment("capacity", min(t_capacity, self.end))
        capacity = self.fields.at("capacity", moment) if weight else np.zeros(())
        if not self.linear:
            self.damping = weight * capacity + self._lowest
            shift = weight * capacity - self.fields.reaction_slope(min(t, self.end), self._slab(u))
            self._set_shift(self.jacobian, shift)
            self._set_shift(self.definite, np.maximum(shift, 0))
        # BDF takes its weight from differences of times, so equal steps differ by rounding.
        elif moment != self._held[1] or not math.isclose(weight, self._held[0], rel_tol=1e-11):
            self._set_shift(self.jacobian, weight * capacity)
            self._held = weight, moment

    def _set_shift(self, mat: PETSc.Mat, values: Array) -> None:
        slab = np.broadcast_to(values, self.shape) if np.ndim(values) else values
        mat.getPythonContext().set_shift(mat, np.ascontiguousarray(slab))

    def _slab(self, vec: PETSc.Vec) -> Array:
        return vec.array_r.reshape(self.shape)

    def destroy(self) -> None:
        for owned in (self.jacobian, self.definite, self.zero):
            owned.destroy()
