"""A run without time."""

from __future__ import annotations

from typing import Any

from petsc4py import PETSc

from ..config.settings import Settings
from ..equation.equation import Equation
from ..errors import InputError
from ..implicit.solver import Solver
from ..implicit.steady import SteadyProblem
from ..stepping.stepper import State
from .integrator import Integrator


class Steady(Integrator):
    """Its one step solves the problem."""

    def __init__(self, equation: Equation, u: PETSc.Vec, settings: Settings, iterations: list[int]) -> None:
        self._problem = SteadyProblem(equation, u, settings, iterations)

    @property
    def solver(self) -> Solver:
        return self._problem.solver

    def advance(self) -> None:
        self._problem.solve()
        self.finished = self.recorded = True

    def figures(self) -> dict[str, Any]:
        return {"pseudo_steps": self._problem.pseudo_steps}

    def state(self) -> State:
        raise InputError("the problem is steady, so there is nothing to checkpoint")

    def restore(self, state: State) -> None:
        self.state()

    def destroy(self) -> None:
        self._problem.destroy()
