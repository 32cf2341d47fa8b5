"""The algebraic system of an implicit stage, or of a steady problem, and its Jacobian."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..equation.equation import Equation
from ..equation.reaction import own_slopes
from ..equation.states import sizes
from ..numerics.grid import Array
from ..plugin.operator import Operator
from .jacobian import Blocks, pivots

NEGLIGIBLE = 1e-100  # values of u that count as 0
_STALE = 0.25  # the PC keeps its set-up until its shift is off by this share of the lowest eigenvalue
# The weights of rows are powers of two, which scale exactly, and so far apart that they seldom change.
_WEIGHT_BITS = 5
_GREATEST_WEIGHT = 2.0**300  # its square is still finite


class Tangent(NamedTuple):
    """The reaction, linearised."""

    value: Array
    slopes: Array


class _SetUp(NamedTuple):
    """What the preconditioner's matrix was made of."""

    operators: list[Operator]
    weights: list[float]
    shift: Array


class System:
    """F(u) = inertia + K u - source - reaction(u), where the inertia is capacity u'.

    Each solver has a system of its own, so that its preconditioner stays set up. All methods are collective.

    Attributes:
        jacobian: The Mat of F'(u), with its rows times the `weights`.
        definite: A Mat near it for the preconditioner. A reaction can make the Jacobian indefinite, but not this.
        weights: One for each species.
        zero: F of this Vec takes no product, and leaves the reaction out.
        time: That of the latest residual.
        tangent: That of the latest Jacobian.
        damping: How F less the reaction responds to a smooth change of u.
        set_up: What the preconditioner's Mat was made of. It stays the same object while that Mat does not change.
        losses: The column sums of F'(u), if K keeps the mass.
    """

    def __init__(self, equation: Equation, reacting: bool = True) -> None:
        """Unless it is `reacting`, the reaction is left to an explicit step."""
        self.equation, self.linear = equation, not (reacting and equation.reaction)
        self._true = self._definite = Blocks(equation, coupled=not self.linear)
        if not self.linear:
            self._definite = Blocks(equation, coupled=True)
        self.jacobian, self.definite = self._true.mat, self._definite.mat
        self.weights = [1.0] * len(equation.names)
        self.zero, self.time = equation.vector(), 0.0
        self.tangent: Tangent
        self.damping = equation.lowest
        self.losses: Array | None = None
        self._reacted: tuple[tuple[int, int, float], Array] | None = None
        self.set_up: _SetUp | None = None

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
        """It is kept from the residual for the Jacobian."""
        key = u.id, u.stateGet(), t
        if self._reacted is None or self._reacted[0] != key:
            self._reacted = key, self.equation.reaction(t, self.equation.read(u))
        return self._reacted[1]

    @np.errstate(all="ignore")
    def balance(self, size: Array) -> None:
        """From now on, weight the rows so that a Krylov method sees species of these sizes alike."""
        size = np.where(size > NEGLIGIBLE, size, size.max() or 1.0)
        rows = size * sizes(self.damping, self.equation.comm)
        bits = _WEIGHT_BITS * np.rint(np.log2(rows.max() / rows) / _WEIGHT_BITS)
        weights = np.minimum(np.exp2(bits), _GREATEST_WEIGHT)
        self.weights = np.where(np.isfinite(bits), weights, 1.0).tolist()

    def weigh(self, residual: PETSc.Vec) -> None:
        if set(self.weights) != {1}:
            self.equation.write(residual)[...] *= self.equation.per_species(self.weights)

    @np.errstate(all="ignore")  # the solvers report what is not finite
    def linearize(self, t: float, u: PETSc.Vec, shift: Array) -> None:
        """`shift` is the derivative of the inertia. If little has changed, the PC keeps its set-up."""
        operators = self.equation.operators(t)
        earlier = self.set_up
        if earlier and (earlier.operators, earlier.weights) != (operators, self.weights):
            earlier = None
        if not self.linear:
            self._linearize_reaction(t, u, shift, earlier)
        elif earlier is None or earlier.shift is not shift:
            self._true.set(operators, self.weights, shift)
            self.set_up = _SetUp(operators, self.weights, shift)
            self.damping = shift + self.equation.lowest
            self.losses = shift if _keep_mass(operators) else None

    def _linearize_reaction(self, t: float, u: PETSc.Vec, shift: Array, earlier: _SetUp | None) -> None:
        equation, operators = self.equation, self.equation.operators(t)
        value, self._reacted = self._reaction(t, u), None
        slopes = equation.reaction.slopes(t, equation.read(u), value)
        own = own_slopes(slopes)
        self.tangent = Tangent(value, slopes)
        self._true.set(operators, self.weights, shift - own, slopes)
        self.losses = shift - slopes.sum(axis=0) if _keep_mass(operators) else None
        self.damping = shift + equation.lowest
        if not equation.lowest.all():  # a species without diffusion or capacity is held by its reaction alone
            self.damping = np.where(self.damping > 0, self.damping, np.abs(own) + NEGLIGIBLE)

        shifts, couplings = pivots(equation, operators, shift, slopes)
        if earlier is None or len(slopes) > 1 or not self._are_close(shifts, earlier.shift):
            self._definite.set(operators, self.weights, shifts, couplings)
            self.set_up = _SetUp(operators, self.weights, shifts)

    def fix(self, shift: Array, slopes: Array | None) -> None:
        """Make the Jacobian that of a linear problem, whose reaction has these slopes."""
        operators, self.weights = self.equation.operators(0.0), [1.0] * len(self.weights)
        if self.linear:
            self.linearize(0.0, self.zero, shift if slopes is None else shift - own_slopes(slopes))
            return
        assert slopes is not None
        self._true.set(operators, self.weights, shift - own_slopes(slopes), slopes)
        self._definite.set(operators, self.weights, *pivots(self.equation, operators, shift, slopes))
        self.losses = self.set_up = None

    def _are_close(self, shifts: Array, others: Array) -> bool:
        ratio = (shifts + self.equation.lowest) / (others + self.equation.lowest)
        close = ratio.min(initial=1) > 1 - _STALE and ratio.max(initial=1) < 1 / (1 - _STALE)
        return self.equation.comm.allreduce(bool(close), MPI.LAND)

    def destroy(self) -> None:
        for owned in (self._true, self._definite, self.zero):
            owned.destroy()


def _keep_mass(operators: list[Operator]) -> bool:
    return all(operator.transport.conserves for operator in operators)
