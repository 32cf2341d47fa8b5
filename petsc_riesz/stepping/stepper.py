"""What a run in time asks of the thing that takes its steps."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

from petsc4py import PETSc

from ..equation.equation import Equation
from ..implicit.integrator import State
from ..implicit.solver import Solver
from ..numerics.grid import Array

_NUDGE = 1e-13  # the share of t by which a step keeps inside its ends


class Stepper(ABC):
    """One solution in time, advanced a step at a time. `restore` gives it its start. All methods are collective."""

    solver: Solver
    description: str
    order: int
    staged: bool  # whether it is a Runge-Kutta method, which needs no earlier steps
    takes_zero_capacity: bool
    explicit = False  # whether it takes the reaction explicitly

    def __init__(self, equation: Equation, u: PETSc.Vec, adaptive: bool) -> None:
        self.equation, self.u, self.adaptive = equation, u, adaptive
        self.one_sided = True  # whether fields are taken just inside a step, and so on its side of a switch
        self.proposal = math.inf  # the longest that the next step should be
        self.fresh = True  # whether it has taken no step since the latest restart

    @property
    @abstractmethod
    def time(self) -> float: ...

    @property
    @abstractmethod
    def count(self) -> int:
        """Of the steps so far."""

    @abstractmethod
    def step(self, target: float, size: float) -> bool:
        """Take a step of this size, which ends at `target` but for rounding, or a shorter one if that fails."""

    @abstractmethod
    def set_tolerances(self, rtol: float, atol: Array, horizon: float) -> None:
        """Those of the next step. The error of the answer is next checked at the `horizon`."""

    def restart(self) -> None:
        """Let the next steps lean on none before: the equation switches."""
        self.fresh = True
        if self.solver.newton.guess:
            self.solver.newton.guess.forget()

    def _nudge(self, target: float, size: float) -> float:
        return self.one_sided * min(_NUDGE * target, 0.1 * size)

    def set_explicit(self, explicit: bool) -> None:
        """Take the reaction explicitly from now on, or implicitly, if the method has that choice."""

    def monitor(self) -> None:
        """Call PETSc's monitors."""

    def view(self) -> None:
        """Serve the options that ask for a view at the end."""

    @abstractmethod
    def state(self) -> State:
        """Its "states" are the latest of u, as many as the next step and its error estimate depend on."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Continue as if the run had never stopped."""

    def destroy(self) -> None:
        self.solver.destroy()
