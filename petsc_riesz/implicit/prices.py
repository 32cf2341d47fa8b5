"""What the solves of an equation cost."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..config.settings import Settings
from ..equation.equation import Equation
from ..plugin.price import Price, solve_price
from ..transport.assembly import flat

_USUAL_STEPS = 100  # the length of a step hardly changes the price


def stage_price(equation: Equation, settings: Settings) -> Price:
    """Collective. That of a solve for all species, in products for all."""
    assert equation.problem.end
    shifts = equation.inertia(0.0, equation.problem.end / _USUAL_STEPS)
    prices = [
        solve_price(replace(operator, shift=flat(shift, equation.shape[1:])), settings)
        for operator, shift in zip(equation.operators(0.0), shifts)
    ]
    direct, set_up, each, keeps_tails = zip(*prices)
    return Price(all(direct), float(np.mean(set_up)), float(np.mean(each)), all(keeps_tails))
