"""The solvers of one solution in time, each made when it is first needed."""

from __future__ import annotations

from ..config.settings import Settings
from ..equation.equation import Equation
from .solver import StageSolver, Use


class Solvers:
    """One takes the reaction, and the other leaves it out. All methods are collective."""

    def __init__(self, equation: Equation, settings: Settings, iterations: list[int], prefix: str = "") -> None:
        """The count of each linear solve is added to `iterations`."""
        self.equation, self.settings, self.iterations, self.prefix = equation, settings, iterations, prefix
        self._made: dict[bool, StageSolver] = {}
        self._reacting = bool(equation.reaction)  # the kind that was last asked for

    def of(self, reacting: bool) -> StageSolver:
        self._reacting = reacting and bool(self.equation.reaction)
        return self.latest

    @property
    def latest(self) -> StageSolver:
        if self._reacting not in self._made:
            use = Use(in_time=True, reacting=self._reacting)
            self._made[self._reacting] = StageSolver(self.equation, self.settings, use, self.iterations, self.prefix)
        return self._made[self._reacting]

    def destroy(self) -> None:
        while self._made:
            self._made.popitem()[1].destroy()
