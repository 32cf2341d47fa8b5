"""The algebraic system of an implicit stage, or of a steady problem, and its Jacobian."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..equation.equation import Equation
from ..equation.reaction import sizes
from ..numerics.grid import Array
from .jacobian import Blocks, pivots

NEGLIGIBLE = 1e-100  # values of u that count as 0
_STALE = 0.25  # the PC keeps its set-up until its shift is off by this share of the lowest eigenvalue


class Tangent(NamedTuple):
    """The reaction, linearised."""

    value: Array
    slopes: Array


class System:
    """F(u) = inertia + K u - source - reaction(u), where the inertia is capacity u'.

    Each solver has a system of its own, so that its preconditioner stays set up. All methods are collective.
    """

    def __init__(self, equation: Equation, reacting: bool = True) -> None:
        """Unless it is `reacting`, the reaction is left to an explicit step."""
        self.equation, self.linear = equation, not (reacting and equation.reaction)
        self._true = Blocks(equation, coupled=not self.linear)
        # A reaction can make the Jacobian indefinite. The PC gets one that never is.
        self._definite = self._true if self.linear else Blocks(equation, coupled=True)
        self.jacobian, self.definite = self._true.mat, self._definite.mat
        self.zero = equation.vector()  # F of this Vec takes no product, and leaves the reaction out
        self.time = 0.0  # of the latest residual
        self.damping = equation.lowest  # how F less the reaction responds to a smooth change of u
        self.weights = [1.0] * len(equation.names)  # of the Jacobian's rows
        self.losses: Array | None = None  # its column sums, if K keeps the mass
        self.tangent: Tangent
        self._reacted: tuple[tuple[int, int, float], Array] | None = None
        self._held: tuple[list, Array] | None = None  # the PC's operators and weights, and its shift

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

    @np.errstate(all="ignore")
    def balance(self, scale: Array) -> None:
        """From now on, weight the rows so that a Krylov method sees species of these sizes alike."""
        typical = np.where(scale > NEGLIGIBLE, scale, scale.max() or 1.0) * sizes(self.damping, self.equation.comm)
        powers = np.nan_to_num(np.round(np.log2(typical / typical.max()) / 5), nan=0, neginf=0).clip(-60)
        self.weights = (32.0**-powers).tolist()

    def weigh(self, residual: PETSc.Vec, factor: float = 1.0) -> None:
        if factor != 1 or set(self.weights) != {1}:
            self.equation.write(residual)[...] *= factor * self.equation.per_species(self.weights)

    @np.errstate(over="ignore", invalid="ignore")  # the solvers report what is not finite
    def linearize(self, t: float, u: PETSc.Vec, shift: Array) -> None:
        """`shift` is the derivative of the inertia. If nothing has changed, the PC keeps its set-up."""
        equation = self.equation
        key = [*equation.operators(t), *self.weights]
        conserves = all(operator.transport.conserves for operator in equation.operators(t))
        if self.linear:
            if not (self._held and self._held[0] == key and self._held[1] is shift):
                self._true.set(t, self.weights, shift)
                self._held, self.damping = (key, shift), shift + equation.lowest
                self.losses = shift if conserves else None
            return
        value, self._reacted = self._reaction(t, u), None
        self.tangent = Tangent(value, slopes := equation.reaction.slopes(t, equation.read(u), value))
        own, self.damping = np.einsum("ii...->i...", slopes), shift + equation.lowest
        if not equation.lowest.all():  # a species without diffusion or capacity is held by its reaction alone
            self.damping = np.where(self.damping > 0, self.damping, np.abs(own) + 1e-100)
        self._true.set(t, self.weights, shift - own, slopes)
        self.losses = shift - slopes.sum(axis=0) if conserves else None
        shifts, couplings = pivots(equation, t, shift, slopes)
        if len(slopes) > 1 or self._is_stale(key, shifts):
            self._definite.set(t, self.weights, shifts, couplings)
            self._held = key, shifts

    def _is_stale(self, key: list, shifts: Array) -> bool:
        if self._held is None or self._held[0] != key:
            return True
        ratio = (shifts + self.equation.lowest) / (self._held[1] + self.equation.lowest)
        close = ratio.min(initial=1) > 1 - _STALE and ratio.max(initial=1) < 1 / (1 - _STALE)
        return not self.equation.comm.allreduce(bool(close), MPI.LAND)

    def destroy(self) -> None:
        for owned in (self._true, self._definite, self.zero):
            owned.destroy()
