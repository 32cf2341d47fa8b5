"""The algebraic system of an implicit stage, or of a steady problem, and its Jacobian."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..numerics.grid import Array
from ..plugin.matrix import new_mat
from .equation import Equation

_STALE = 0.25  # the PC keeps its set-up until its shift is off by this share of the lowest eigenvalue


class Tangent(NamedTuple):
    """The reaction, linearised."""

    value: Array
    slopes: Array


class System:
    """F(u) = inertia + K u - source - reaction(u), where the inertia is capacity u'.

    Each solver has a system of its own, so that its preconditioner stays set up. All methods are collective.
    """

    def __init__(self, equation: Equation) -> None:
        self.equation, self.linear = equation, not equation.reaction
        self.jacobian = new_mat(equation.operators(0.0)[0], equation.partition.sizes, equation.partition)
        # A reaction can make the Jacobian indefinite. The PC gets one that never is.
        self.definite = self.jacobian if self.linear else self.jacobian.duplicate(copy=True)
        self.zero = equation.vector()  # F of this Vec takes no product, and leaves the reaction out
        self.time = 0.0  # of the latest residual
        self.damping = equation.lowest  # how F less the reaction responds to a smooth change of u
        self.tangent: Tangent
        self._reacted: tuple[tuple[int, int, float], Array] | None = None
        self._shift: Array | None = None  # of the PC's Mat

    @np.errstate(all="ignore")
    def residual(self, t: float, u: PETSc.Vec, inertia: Array | float, out: PETSc.Vec) -> None:
        equation, self.time = self.equation, t
        values = out.array_w.reshape(equation.shape)
        if u == self.zero:
            np.subtract(inertia, equation.supply(t), out=values)
            return
        equation.diffuse(t, equation.read(u), values)
        values += inertia
        values -= equation.supply(t)
        if not self.linear:
            values -= self._reaction(t, u)

    def _reaction(self, t: float, u: PETSc.Vec) -> Array:
        key = u.id, u.stateGet(), t
        if self._reacted is None or self._reacted[0] != key:
            self._reacted = key, self.equation.reaction(t, self.equation.read(u))
        return self._reacted[1]

    @np.errstate(over="ignore", invalid="ignore")  # the solvers report what is not finite
    def linearize(self, t: float, u: PETSc.Vec, shift: Array) -> None:
        """`shift` is the derivative of the inertia. If nothing has changed, the PC keeps its set-up."""
        equation = self.equation
        for mat in (self.jacobian, self.definite):
            if (context := mat.getPythonContext()).operator.transport is not (
                now := equation.operators(t)[0].transport
            ):
                context.change(mat, transport=now)
        if self.linear:
            if shift is not self._shift:
                self._set_shift(self.jacobian, shift)
                self._shift, self.damping = shift, shift + equation.lowest
            return
        value, self._reacted = self._reaction(t, u), None
        self.tangent = Tangent(value, equation.reaction.slopes(t, equation.read(u), value))
        self.damping = shift + equation.lowest
        self._set_shift(self.jacobian, shift := shift - self.tangent.slopes[0])
        if self._is_stale(shift := np.maximum(shift, 0)):
            self._set_shift(self.definite, shift)
            self._shift = shift

    def _is_stale(self, shift: Array) -> bool:
        if self._shift is None:
            return True
        ratio = (shift + self.equation.lowest) / (self._shift + self.equation.lowest)
        close = ratio.min(initial=1) > 1 - _STALE and ratio.max(initial=1) < 1 / (1 - _STALE)
        return not self.equation.comm.allreduce(bool(close), MPI.LAND)

    def _set_shift(self, mat: PETSc.Mat, values: Array) -> None:
        constant = values.size == 1 and math.prod(self.equation.shape) != 1
        block = values if constant else np.broadcast_to(values, self.equation.shape)
        mat.getPythonContext().set_shift(mat, np.ascontiguousarray(block))

    def destroy(self) -> None:
        for owned in (self.jacobian, self.definite, self.zero):
            owned.destroy()
