"""Which integrator a run in time gets."""

from __future__ import annotations

from ..projection.linear import linear_form
from ..stepping.stepper import State
from .controlled import Controlled
from .in_time import Course, InTime
from .projected import Projected
from .told import AsTold


def first_integrator(course: Course) -> InTime:
    """Collective. Projection where the problem allows it, unless the user has chosen how steps are to be taken."""
    timing, requests = course.timing, course.settings.requests
    if timing.tolerance is None:
        return AsTold(course)
    if not (requests.of_ts or requests.line_search):
        with course.equation.agreed.deferring():
            linear = linear_form(course.equation, course.history, timing.end, timing.tolerance)
        if linear:
            return Projected(course, linear)
    return Controlled(course)


def resumed(integrator: InTime, state: State) -> InTime:
    """Collective. The one that goes on from a stored state. Steps go on as steps.

    A projection leaves too little for steps to go on from, so if options now call for those, they begin at t = 0.
    """
    if isinstance(integrator, Projected) and "projection" not in state:
        integrator.destroy()
        integrator = Controlled(integrator.course)
    if isinstance(integrator, Projected) == ("projection" in state):
        integrator.restore(state)
    return integrator
