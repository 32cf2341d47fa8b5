"""Guarding the solves against a reaction that amplifies their errors."""

from __future__ import annotations

from ..equation.instability import Instability
from ..implicit.newton import Goal
from .in_time import Course

_ROUNDING = 1e-15  # no solve can do better
_NOISY = 1e-9  # a seed below this share of u is less than a million times the rounding of a transform


def guarded(goal: Goal, growth: Instability | None, course: Course, time: float) -> tuple[Goal, bool]:
    """Collective. The goal for the solves of a step, and whether rounding can grow to matter as well."""
    seed = growth.smallest_seed(course.timing.end - time) if growth else 1.0
    share = course.settings.requests.ksp_rtol or max(goal.share * seed, _ROUNDING)
    return Goal(share, goal.scale, stable=True), seed < _NOISY
