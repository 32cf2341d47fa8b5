"""How stiff the terms of an equation are, and what it costs to solve with them."""

from __future__ import annotations

import math
from functools import cached_property

from ..config.settings import Settings
from ..equation.equation import Equation
from ..equation.instability import Instability
from ..implicit.newton import Goal
from ..implicit.prices import stage_price
from ..plugin.price import Price
from .choice import Situation

_PRICED_AT = 1e-5  # the relative error of the solve that a price is for
_LONG_GROWTH = 50  # powers of e. A front that runs for fewer does not feel that rounding cuts off its tail


class Rates:
    """All methods are collective."""

    def __init__(self, equation: Equation, settings: Settings) -> None:
        self._equation, self._settings = equation, settings
        self._fastest: tuple[float, float] | None = None  # with the moment for which it holds

    def situation(
        self, t: float, ideal: float, longest: float, growth: Instability | None, goal: Goal, noisy: bool
    ) -> Situation:
        equation, settings, price = self._equation, self._settings, self._price
        transport, reaction = self._transport(t), growth.rate if growth else 0.0
        if settings.requests.linear_solver or settings.wants_multigrid:
            transport = math.inf
        if equation.reaction.jumps or settings.requests.line_search or equation.lacks_capacity(t):
            transport = reaction = math.inf
        if not price.direct:
            price = price._replace(each=price.each * max(math.log(goal.share) / math.log(_PRICED_AT), 1))
        needs_tails = noisy and growth is not None and growth.fastest * equation.problem.end > _LONG_GROWTH
        keeps_tails = all(operator.transport.keeps_tails for operator in equation.operators(t))
        return Situation(ideal, longest, transport, reaction, price, needs_tails, keeps_tails)

    def _transport(self, t: float) -> float:
        moment = t * self._equation.moves
        if self._fastest is None or self._fastest[1] != moment:
            self._fastest = self._equation.fastest(t), moment
        return self._fastest[0]

    @cached_property
    def _price(self) -> Price:
        return stage_price(self._equation, self._settings)
