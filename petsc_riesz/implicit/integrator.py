"""What a run asks of the thing that advances it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from .solver import Solver

# Plain values that JSON can hold, and arrays of the shape of u, in dictionaries and lists.
State = dict[str, Any]


class Integrator(ABC):
    """Owns the way from the initial u to the answer. All methods are collective."""

    solver: Solver  # that of the answer
    time = 0.0
    end = 0.0
    step = 0  # the recorded steps so far
    recorded = False  # whether observers are to record the present state
    finished = False
    accurate = True  # whether the answer so far has passed its checks
    may_rewind = False

    @abstractmethod
    def advance(self) -> None:
        """Go one step on. Raises ConvergenceError."""

    def rewind(self) -> None:
        """Go back to t = 0, to try again with shorter steps."""
        raise NotImplementedError

    def repeat(self, state: State) -> None:
        """Go back to where the latest try began, to take its steps again."""
        self.restore(state)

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
