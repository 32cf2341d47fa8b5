"""How stiff the terms of an equation are, and what it costs to solve with them."""

from __future__ import annotations

import math
from functools import cached_property

from ..config.settings import Settings
from ..equation.equation import Equation
from ..implicit.prices import stage_price
from ..plugin.price import Price
from .choice import Situation
from .lookout import Lookout

_PRICED_AT = 1e-5  # the relative error of the solve that a price is for
_GUESS = 1e-2  # that of the guess from which a stage is solved, and the least that a solve gains
_ROUNDING = 2e-15  # of the peak: five times what the transforms have been seen to leave behind
WASHED_OUT = 1e-12  # of the peak: below this, that rounding is more than the usual tolerance
_AFFORDABLE = 1e4  # fastest times in a run: explicit steps for more are not worth an answer that is all but 0


class Rates:
    """All methods are collective."""

    def __init__(self, equation: Equation, settings: Settings, tolerance: float, decay: float) -> None:
        """An earlier try has seen u fall to this share of its peak."""
        self._equation, self._settings, self._decay = equation, settings, decay
        self._washed_out = max(WASHED_OUT, _ROUNDING / tolerance)
        self._fastest: tuple[float, float] | None = None  # with the moment for which it holds

    def situation(self, t: float, ideal: float, longest: float, lookout: Lookout, share: float) -> Situation:
        equation, settings, price = self._equation, self._settings, self._price
        transport, reaction = self._transport(t), lookout.rate
        if settings.requests.linear_solver or settings.wants_multigrid:
            transport = math.inf
        if equation.reaction.jumps or settings.requests.line_search or equation.lacks_capacity(t):
            transport = reaction = math.inf
        if not price.direct:
            price = price._replace(each=price.each * math.log(min(share / _GUESS, _GUESS)) / math.log(_PRICED_AT))
        if needs_tails := self._is_washed_out or lookout.needs_tails:
            equation.keep_tails()
        if self.rest(lookout):  # only explicit steps can follow the departure from it
            price = price._replace(keeps_tails=False)
        transports = [operator.transport for operator in equation.operators(t)]
        return Situation(
            ideal,
            longest,
            transport,
            reaction,
            price,
            balanced=all(each.traits.balanced for each in transports),
            coupled=len(transports) > 1,
            needs_tails=needs_tails,
            keeps_tails=all(each.keeps_tails for each in transports),
        )

    def rest(self, lookout: Lookout) -> list[float] | None:
        """The state ahead of a front, if it is other than 0 and the tail beside it must be kept."""
        matters = lookout.needs_tails and not self._equation.timed and any(lookout.rest or ())
        return lookout.rest if matters else None

    def is_surprised_by(self, decay: float) -> bool:
        """Whether u has fallen to a share of its peak that needs the tails, which no earlier try had shown."""
        return not self._is_washed_out and self._washes_out(decay)

    @cached_property
    def _is_washed_out(self) -> bool:
        return self._washes_out(self._decay)

    def _washes_out(self, decay: float) -> bool:
        """Whether a drift takes u away faster than the rounding that a transform has spread upstream of it."""
        equation = self._equation
        if not 0 < decay < self._washed_out or not equation.drifts:
            return False
        return self._transport(0.0) * (equation.problem.end or 0) < _AFFORDABLE

    def _transport(self, t: float) -> float:
        moment = t * self._equation.moves
        if self._fastest is None or self._fastest[1] != moment:
            self._fastest = self._equation.fastest(t), moment
        return self._fastest[0]

    @cached_property
    def _price(self) -> Price:
        return stage_price(self._equation, self._settings)
