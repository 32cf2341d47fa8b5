"""Which stepper the settings call for."""

from __future__ import annotations

from ..implicit.solvers import Solvers
from .caputo import Caputo
from .runge_kutta import RungeKutta
from .stepper import Stepper
from .ts_stepper import TSStepper


def stepper_for(solvers: Solvers, end: float, adaptive: bool) -> Stepper:
    """Collective. If it is `adaptive`, the stepper estimates the error of each step."""
    if solvers.equation.problem.order < 1:
        return Caputo(solvers, end, adaptive)
    if solvers.settings.requests.of_ts:
        return TSStepper(solvers, end, adaptive)
    return RungeKutta(solvers)
