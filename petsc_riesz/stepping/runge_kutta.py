"""The default stepper: Runge-Kutta steps, in which transport and reaction are each explicit or implicit."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from petsc4py import PETSc

from ..implicit.guess import Guess
from ..implicit.newton import Goal, Stage
from ..implicit.solvers import Solvers
from ..numerics.grid import Array
from .stepper import INSTANT, Attempt, Demand, Failure, Span, Stepper
from .tableaux import KENNEDY_CARPENTER, Method


class _Recipe(NamedTuple):
    """A method as weights on rows: first u, and then the slopes stage by stage, each times the size of the step.

    An additive method has two slopes for each stage, that of the transport and that of the reaction.
    """

    stages: Array  # for what is known of each stage
    ends: Array  # for the new state, and for its error
    width: int  # rows for each stage
    diagonal: float  # the weight of a stage's own implicit slope
    ends_on_a_stage: bool

    @classmethod
    def of(cls, method: Method, reacts: bool) -> _Recipe:
        tableau = method.tableau
        own = tableau.implicit if method.implicit_transport else tableau.explicit
        assert own is not None
        parts = [own, tableau.explicit] if reacts and method.implicit_transport != method.implicit_reaction else [own]
        stages = np.stack(parts, axis=-1).reshape(tableau.stages, -1)
        ends = np.repeat([tableau.b, tableau.b - tableau.embedded], len(parts), axis=1)
        last = bool(np.array_equal(stages[-1], ends[0]))
        return cls(np.insert(stages, 0, 1, axis=1), np.insert(ends, 0, [1, 0], axis=1), len(parts), own[-1, -1], last)


class RungeKutta(Stepper):
    """An implicit stage takes no product for its slope: that is its distance from what was known of it."""

    family = "arkimex 4"  # PETSc's name for its implicit method, which can resume its checkpoints
    order = KENNEDY_CARPENTER.order

    def __init__(self, solvers: Solvers) -> None:
        super().__init__(solvers)
        self._recipes: dict[Method, _Recipe] = {}
        self._used: dict[str, None] = {}  # in order, the descriptions of the methods that have taken steps
        self._rows = self._ends = np.empty((0, *self.equation.shape))
        self._guess = Guess(points=3)
        self._method: Method | None = None  # of the latest attempt
        self._has_slope = False  # whether the rows hold the slopes of the first stage
        self._fresh = True
        self._weight: tuple[tuple[float, float], Array] | None = None

    @property
    def description(self) -> str:
        return " and ".join(self._used) or KENNEDY_CARPENTER.name

    @cached_property
    def _stage(self) -> PETSc.Vec:
        return self.equation.vector()

    def _recipe(self, method: Method) -> _Recipe:
        if method not in self._recipes:
            self._recipes[method] = recipe = _Recipe.of(method, bool(self.equation.reaction))
            if (count := recipe.ends.shape[1]) > len(self._rows):
                self._rows, self._ends = np.empty((count, *self.equation.shape)), np.empty((2, *self.equation.shape))
        return self._recipes[method]

    @np.errstate(all="ignore")
    def attempt(self, u: Array, span: Span, demand: Demand) -> Attempt | Failure:
        method, recipe = demand.method, self._recipe(demand.method)
        rows, flat = self._rows, self._rows.reshape(len(self._rows), -1)
        rows[0] = u
        if not (self._has_slope and method is self._method):
            self._begin(span, demand, recipe)
        self._method, self._has_slope = method, True
        units = np.r_[1, np.full(recipe.ends.shape[1] - 1, span.size)]
        known = self._ends[0]
        for number, weights in enumerate(recipe.stages[1:] * units, start=1):
            row, t = 1 + number * recipe.width, span.at(method.tableau.c[number])
            np.dot(weights[:row], flat[:row], out=known.reshape(-1))
            if not method.implicit_transport:
                self.equation.slope(t, known, out=rows[row])
            elif failure := self._solve(t, recipe.diagonal * span.size, known, demand, rows[row : row + recipe.width]):
                self._guess.forget()
                return failure
        np.dot(recipe.ends * units, flat[: len(units)], out=self._ends.reshape(2, -1))
        new, error = self._ends
        if method.implicit_transport and recipe.ends_on_a_stage:  # which is also right where there is no capacity
            new = self.equation.read(self._stage)
        if (excess := demand.excess(error, new, self.equation)) > 1:
            self._guess.forget()  # its stages may have exploded
        return Attempt(span, new, excess, power=method.tableau.order)

    def _begin(self, span: Span, demand: Demand, recipe: _Recipe) -> None:
        """The slopes of the first stage, which is u itself."""
        equation, rows, t = self.equation, self._rows, span.at(0)
        u = self._consistent(t, rows[0], span.size, demand.goal) if self._fresh else rows[0]
        equation.slope(t, u, out=rows[1], reacting=recipe.width == 1)
        if recipe.width == 2:
            equation.reaction_slope(t, u, out=rows[2])

    def _consistent(self, t: float, u: Array, size: float, goal: Goal) -> Array:
        """Where there is no capacity, u follows its data at once."""
        equation = self.equation
        if not equation.lacks_capacity(t):
            return u
        equation.write(self._stage)[...] = u
        instant = Stage(t, equation.at("capacity", t) / (INSTANT * size), u)
        return u if self.solvers.of(reacting=True).solve(instant, self._stage, goal) else equation.read(self._stage)

    def _solve(self, t: float, length: float, known: Array, demand: Demand, slopes: Array) -> Failure | None:
        """capacity (U - known)/length = the implicit terms at U. The slopes at U are written."""
        equation, solver = self.equation, self.solvers.of(demand.method.implicit_reaction)
        key = length, equation.moment("capacity", t)
        if self._weight is None or self._weight[0] != key:  # the same array spares the solver its set-up
            self._weight = key, equation.at("capacity", t) / length
        weight, solved = self._weight[1], equation.write(self._stage)
        if solver.is_direct(t, weight):
            solver.newton.linear.solve_directly(equation.supplied(t, np.multiply(weight, known, out=slopes[0])), solved)
        else:
            if self._guess.latest is None:
                solved[...] = self._rows[0]
            if cause := solver.solve(Stage(t, weight, known), self._stage, demand.goal, self._guess):
                return self.failure(cause, solver)
        np.subtract(solved, known, out=slopes[0])
        slopes[0] *= 1 / length
        if len(slopes) == 2:
            equation.reaction_slope(t, solved, out=slopes[1])
        return None

    def accept(self, before: Array, attempt: Attempt) -> None:
        assert self._method
        recipe = self._recipes[self._method]
        self._has_slope, self._fresh = recipe.ends_on_a_stage, False
        if recipe.ends_on_a_stage:
            self._rows[1] = self._rows[recipe.ends.shape[1] - 1]
        how = "explicit " * (not self._method.implicit_transport), " with the reaction explicit" * (recipe.width - 1)
        self._used[self._method.tableau.name.join(how)] = None

    def disturb(self) -> None:
        self._has_slope = False

    def restart(self, time: float, u: Array) -> None:
        self._has_slope, self._fresh = False, True
        self._guess.forget()

    def destroy(self) -> None:
        self._guess.destroy()
        if "_stage" in vars(self):
            self._stage.destroy()
