"""What the controller asks of a method that takes steps."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ..equation.equation import Equation
from ..equation.states import sizes
from ..implicit.newton import Goal
from ..implicit.solver import Solver
from ..implicit.solvers import Solvers
from ..numerics.grid import Array
from .tableaux import IMPLICIT, Method

# Plain values that JSON can hold, and arrays of the shape of u, in dictionaries and lists.
State = dict[str, Any]

MOST_TRIES = 30  # of one step. Each is at most nine tenths as long as the one before, and mostly a fifth
INSTANT = 1e-9  # of a step: so short that only the points without capacity move
_NUDGE = 1e-13  # the share of t by which a step keeps inside its ends: well above the rounding of a switch


class Span(NamedTuple):
    """The time of one step. Equal steps have the very same `size`, whatever the rounding of their ends."""

    start: float
    end: float
    size: float
    nudge: float  # fields are taken so far inside the ends, and so on this step's side of a switch

    @classmethod
    def inside(cls, start: float, end: float, size: float, one_sided: bool) -> Span:
        return cls(start, end, size, one_sided * min(_NUDGE * end, size / 10))

    def at(self, share: float) -> float:
        if share == 1:
            return self.end - self.nudge
        return self.start + max(share * self.size, self.nudge)


class Demand(NamedTuple):
    """How well a step is to be taken. Its error may be (rtol · size + atol) · slack.

    Attributes:
        goal: For its solves.
        rtol: Infinite if the error is not controlled.
        floor: For each species, the least size that counts.
        slack: A field, which is above 1 where errors soon die away.
        horizon: The time at which the answer is checked next.
        method: For a stepper that has several.
        rest: A uniform state, from which an explicit method is to follow the departure of u.
    """

    goal: Goal
    rtol: float = math.inf
    floor: Array | float = 0.0
    atol: float = 0.0
    slack: Array | float = 1.0
    horizon: float = math.inf
    method: Method = IMPLICIT
    rest: list[float] | None = None

    @np.errstate(all="ignore")
    def excess(self, error: Array, u: Array, equation: Equation) -> float:
        """Collective. The error of a step that ends on u, over what it may be."""
        size = sizes(u, equation.comm)
        if not math.isfinite(size.max()):
            return math.inf
        if self.rtol == math.inf:
            return 0.0
        errors = sizes(error, equation.comm, unit=np.asarray(self.slack))
        excess = np.max(errors / (self.rtol * np.maximum(size, self.floor) + self.atol))
        return math.inf if math.isnan(excess) else float(excess)


class Attempt(NamedTuple):
    """A step that has been tried.

    Attributes:
        span: The time that it covers.
        u: The state at its end, which is valid until the next attempt.
        excess: Its error over what was allowed.
        power: That of the size with which this error grows.
        proposal: The size of the next step, if the stepper has a controller of its own.
    """

    span: Span
    u: Array
    excess: float = 0.0
    power: int = 1
    proposal: float | None = None


class Failure(NamedTuple):
    cause: str
    final: bool = False  # whether a shorter step is no remedy


class Stepper(ABC):
    """A method, with what it keeps of the steps of one solution. All methods are collective."""

    family: str  # what a checkpoint must agree with
    order: int
    staged = True  # whether it is a Runge-Kutta method, which needs no earlier steps
    takes_zero_capacity = True
    greatest_growth = 5.0  # of a step over the one before, since the estimate of the error holds only nearby

    def __init__(self, solvers: Solvers) -> None:
        self.equation, self.solvers = solvers.equation, solvers

    @property
    def description(self) -> str:
        return self.family

    @property
    def solver(self) -> Solver:
        return self.solvers.latest

    @abstractmethod
    def attempt(self, u: Array, span: Span, demand: Demand) -> Attempt | Failure:
        """Step from u, which stays as it is."""

    def accept(self, before: Array, attempt: Attempt) -> None:
        """The next step is to go on from this attempt, which was the latest, and began at the state `before`."""

    def disturb(self) -> None:
        """u is no longer exactly that of the accepted attempt."""

    @abstractmethod
    def restart(self, time: float, u: Array) -> None:
        """Let the next steps lean on none before: the equation switches, or u is about to jump."""

    def failure(self, cause: str, solver: Solver) -> Failure:
        """A shorter step is easier to solve, but should not hide that a solver which the user chose is failing."""
        requests = self.solvers.settings.requests
        return Failure(cause, final=solver.system.linear and (requests.ksp or requests.linear_solver))

    def state(self, present: State) -> State:
        """Its "states" are the latest of u, as many as the next step depends on. The last is the `present` one."""
        return {"states": [present]}

    def restore(self, state: State) -> None:
        """Continue as if the run had never stopped."""
        present = state["states"][-1]
        self.restart(present["time"], present["u"])

    def destroy(self) -> None:
        """Release what it has made. The solvers are not its own."""
