"""Which terms the default stepper takes explicitly: the method that covers time at the least cost.

An explicit term needs no solve, but stability limits its step. Costs are counted in products with the operator,
and not by the clock, so that a run takes the same steps on any machine and on any number of ranks.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..plugin.price import Price
from ..stepping.tableaux import METHODS, Method

_POINTWISE = 0.7  # the reaction and the sums of one stage
_NEWTON = 2.5  # iterations for a stage, each with a solve and with the slopes of the reaction
_SLOPES = 4.0
_MARGIN = 1.4  # at seven tenths of its reach, the additive pair still damps a mode about as it should
_CLEAR_GAIN = 1.2  # a change must promise this, since the costs are rough and a new method starts cold
_TRIAL_PAIRS = 3  # in which a step can grow a hundredfold
_TRIAL_SHARE = 0.05  # of the work, at most, goes into trials


class Situation(NamedTuple):
    """What the choice depends on.

    Attributes:
        ideal: The step that the error allows, for a tableau of stride 1.
        longest: The step that all else but stability allows.
        transport, reaction: The fastest rate of each; infinite if it cannot be taken explicitly.
        price: That of a solve, for the ideal step.
        balanced: Whether the rates of the transport are real.
        coupled: Whether there are several species, whose solver is set up for each Jacobian.
        needs_tails: Whether tiny values must keep their relative accuracy.
        keeps_tails: Whether a product lets them.
    """

    ideal: float
    longest: float
    transport: float
    reaction: float
    price: Price
    balanced: bool
    coupled: bool
    needs_tails: bool
    keeps_tails: bool

    def stable(self, method: Method) -> float:
        """The longest step. The companion's is twice as long, and must be stable too.

        Where the reaction alone sets the limit, its fastest modes may be the very ones that are to be followed.
        """
        reach = method.tableau.reach if self.balanced else method.tableau.round_reach
        if method.implicit_transport:
            rate = 0.0 if method.implicit_reaction else _MARGIN * self.reaction
        else:
            rate = self.transport + self.reaction
        return reach / (2 * rate) if rate else math.inf

    def work(self, method: Method) -> float:
        """For one step."""
        solves = method.tableau.stages - 1
        if not method.implicit_transport:
            return method.tableau.evaluations * (1 + _POINTWISE)
        if method.implicit_reaction:
            set_ups = solves * _NEWTON if self.coupled else 1
            return solves * _NEWTON * (self.price.each + _SLOPES) + set_ups * self.price.set_up
        return 1 + solves * (self.price.each + _POINTWISE) + self.price.set_up / 2

    def cost(self, method: Method) -> float:
        """For a unit of time."""
        step = min(self.ideal * method.tableau.stride, self.longest, self.stable(method))
        return self.work(method) / step if step else math.inf

    def keeps_tails_by(self, method: Method) -> bool:
        return self.keeps_tails and (self.price.keeps_tails or not method.implicit_transport)

    def serves(self, method: Method) -> bool:
        if not (self.needs_tails and self.keeps_tails and self.transport + self.reaction < math.inf):
            return True
        return self.keeps_tails_by(method)


@dataclass
class Choice:
    """It is made for each pair of steps.

    Near its limit of stability a method's error overstates what a more stable one would have. So now and then,
    a run that stability holds back tries that one.
    """

    name: str = ""  # of the present method
    trial: int = 0  # pairs for which it stays, whatever it costs
    held: float = 0.0  # the work that stability has held back since the latest trial

    @property
    def method(self) -> Method:
        return METHODS[self.name or "implicit"]

    def update(self, situation: Situation) -> None:
        costs = {name: situation.cost(method) for name, method in METHODS.items() if situation.serves(method)}
        if self.trial and costs.get(self.name, math.inf) < math.inf:
            self.trial -= 1
            return
        best = min(costs, key=costs.__getitem__)
        if costs.get(self.name, math.inf) > _CLEAR_GAIN * costs[best]:
            self.name = best
        stable = situation.stable(self.method)
        if stable >= min(situation.longest, situation.ideal * self.method.tableau.stride):
            return
        self.held += 2 * situation.work(self.method)
        unlimited = situation._replace(ideal=math.inf)
        dearer = min(costs, key=lambda name: unlimited.cost(METHODS[name]))
        if dearer != self.name and _TRIAL_SHARE * self.held > 2 * _TRIAL_PAIRS * situation.work(METHODS[dearer]):
            self.name, self.trial, self.held = dearer, _TRIAL_PAIRS, 0.0
