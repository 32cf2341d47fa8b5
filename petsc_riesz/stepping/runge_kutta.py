"""The default stepper: Runge-Kutta steps, in which transport and reaction are each explicit or implicit."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from petsc4py import PETSc

from ..equation.departure import Departure
from ..implicit.guess import Guess
from ..implicit.newton import Goal, Stage
from ..implicit.solvers import Solvers
from ..numerics.grid import Array
from .recipe import Recipe, recipe_of
from .stepper import INSTANT, Attempt, Demand, Failure, Span, State, Stepper
from .tableaux import KENNEDY_CARPENTER, Method


class RungeKutta(Stepper):
    """Each step takes the method that is demanded of it."""

    family = "arkimex 4"  # PETSc's name for its implicit method, which can resume its checkpoints
    order = KENNEDY_CARPENTER.order

    def __init__(self, solvers: Solvers) -> None:
        super().__init__(solvers)
        self._used: dict[str, None] = {}  # in order, the descriptions of the methods that have taken steps
        self._rows = self._ends = np.empty((0, *self.equation.shape))
        self._guess = Guess(points=3)
        self._method: Method | None = None  # of the latest attempt
        self._has_slope = False  # whether the rows hold the slopes of the first stage
        self._fresh = True
        self._from_rest: Departure | None = None
        self._departed: Array | None = None  # u's departure from that rest, with the digits that u cannot hold
        self._weight: tuple[tuple[float, float], Array] | None = None

    @property
    def description(self) -> str:
        return " and ".join(self._used) or KENNEDY_CARPENTER.name

    @cached_property
    def _stage(self) -> PETSc.Vec:
        return self.equation.vector()

    def _recipe(self, method: Method) -> Recipe:
        recipe = recipe_of(method, bool(self.equation.reaction))
        if (count := len(recipe.is_slope)) > len(self._rows):
            self._rows, self._ends = np.empty((count, *self.equation.shape)), np.empty((2, *self.equation.shape))
            self._flat_rows = self._rows.reshape(count, self._ends[0].size)
        return recipe

    def _sum(self, weights: Array, out: Array) -> None:
        """Of the first rows."""
        flat = self._flat_rows[: weights.shape[-1]]
        weights.dot(flat, out=out.reshape(weights.shape[:-1] + flat.shape[1:]))

    @np.errstate(all="ignore")
    def attempt(self, u: Array, span: Span, demand: Demand) -> Attempt | Failure:
        method, recipe = demand.method, self._recipe(demand.method)
        rows, known, units = self._rows, self._ends[0], np.where(recipe.is_slope, span.size, 1)
        departure = self._departure(demand)
        rows[0] = departure.of(u, self._departed) if departure else u
        slope = departure.slope if departure else self.equation.slope
        if departure:
            slope(span.at(0), rows[0], out=rows[1])
        elif not (self._has_slope and method is self._method):
            self._begin(span, demand, recipe)
        self._method, self._has_slope = method, True
        for number, weights in enumerate(recipe.stages[1:] * units, start=1):
            row, t = 1 + number * recipe.width, span.at(method.tableau.c[number])
            self._sum(weights[:row], out=known)
            if not method.implicit_transport:
                slope(t, known, out=rows[row])
            elif failure := self._solve(t, recipe.diagonal * span.size, known, demand, out=rows[row]):
                self._guess.forget()
                return failure
            if recipe.width == 2:
                self.equation.reaction_slope(t, rows[row], out=rows[row + 1])
        self._sum(recipe.ends * units, out=self._ends)
        new, error = self._ends
        if method.implicit_transport and recipe.last_slope is not None:  # which is right where there is no capacity
            new = rows[len(units) - 1]
        if departure:
            new = departure.rest + new
        if (excess := demand.excess(error, new, self.equation)) > 1:
            self._guess.forget()  # its stages may have exploded
        return Attempt(span, new, excess, power=method.tableau.order)

    def _departure(self, demand: Demand) -> Departure | None:
        if demand.rest is None:
            self._from_rest = self._departed = None
        elif self._from_rest is None or self._from_rest.level != demand.rest:
            self._from_rest = Departure(self.equation, demand.rest)
        return self._from_rest

    def _begin(self, span: Span, demand: Demand, recipe: Recipe) -> None:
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

    def _solve(self, t: float, length: float, known: Array, demand: Demand, out: Array) -> Failure | None:
        """For U in capacity (U - known)/length = the implicit terms at U. It may overwrite `known`."""
        equation, solver = self.equation, self.solvers.of(demand.method.implicit_reaction)
        key = length, equation.moment("capacity", t)
        if self._weight is None or self._weight[0] != key:  # the same array spares the solver its set-up
            self._weight = key, equation.at("capacity", t) / length
        weight = self._weight[1]
        if solver.is_direct(t, weight):
            known *= weight
            solver.newton.linear.solve_directly(equation.supplied(t, known), out)
            return None
        if self._guess.latest is None:
            equation.write(self._stage)[...] = self._rows[0]
        if cause := solver.solve(Stage(t, weight, known), self._stage, demand.goal, self._guess):
            return self.failure(cause, solver)
        out[...] = equation.read(self._stage)
        return None

    def accept(self, before: Array, attempt: Attempt) -> None:
        assert self._method
        recipe, size = self._recipe(self._method), attempt.span.size
        self._has_slope, self._fresh = recipe.last_slope is not None, False
        if recipe.last_slope is not None and recipe.diagonal:
            self._sum(recipe.last_slope * np.where(recipe.is_slope, 1, 1 / size), out=self._ends[1])
            self._rows[1] = self._ends[1]
        elif recipe.last_slope is not None:
            self._rows[1] = self._rows[len(recipe.is_slope) - 1]
        self._departed = self._ends[0].copy() if self._from_rest else None
        how = "explicit " * (not self._method.implicit_transport), " with the reaction explicit" * (recipe.width - 1)
        self._used[self._method.tableau.name.join(how)] = None

    def disturb(self) -> None:
        self._has_slope = False

    def restart(self, time: float, u: Array) -> None:
        self._has_slope, self._fresh = False, True
        self._guess.forget()

    def state(self, present: State) -> State:
        return super().state(present) | {"departure": self._departed}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._departed = state.get("departure")

    def destroy(self) -> None:
        self._guess.destroy()
        if "_stage" in vars(self):
            self._stage.destroy()
