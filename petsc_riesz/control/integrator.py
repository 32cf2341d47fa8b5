"""What a run asks of the thing that advances it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from ..implicit.solver import Solver
from ..stepping.stepper import State


class Integrator(ABC):
    """Owns the way from the initial u to the answer. All methods are collective."""

    time = 0.0
    end = 0.0
    step = 0  # the recorded steps so far
    recorded = False  # whether observers are to record the present state
    finished = False
    accurate = True  # whether the answer so far has passed its checks
    may_rewind = False

    @property
    @abstractmethod
    def solver(self) -> Solver:
        """That of the answer."""

    def prepared(self) -> Integrator:
        """Before the first step: itself, or the one that takes over."""
        return self

    @abstractmethod
    def advance(self) -> None:
        """Go one step on. Raises ConvergenceError."""

    def rewound(self) -> Integrator:
        """Go back to t = 0 to try again: by itself, or by the one that takes over."""
        raise NotImplementedError

    def repeat(self, state: State) -> None:
        """Go back to where the latest try began, to take its steps again."""
        self.restore(state)

    def rehearse(self) -> None:
        """Make PETSc's objects read all their options now."""
        self.solver.rehearse()

    def monitor(self) -> None:
        """Call PETSc's monitors."""

    def view(self) -> None:
        """Serve the options that ask for a view at the end."""

    def figures(self) -> dict[str, Any]:
        """What the report says of it."""
        return {}

    @abstractmethod
    def state(self) -> State:
        """All that it needs to go on. The arrays are valid until the next step."""

    @abstractmethod
    def restore(self, state: State) -> None: ...

    @abstractmethod
    def destroy(self) -> None: ...
