"""Guarding the solves against a reaction that amplifies their errors."""

from __future__ import annotations

import math

from ..config.settings import Settings

_ROUNDING = 1e-15  # no solve can do better
_NOISY = 1e-9  # a seed below this share of u is less than a million times the rounding of a transform


def guarded(share: float, folds: float, settings: Settings) -> float:
    """The error that a solve may leave, if it is to be this share of u after it has grown by so many powers of e."""
    return settings.requests.ksp_rtol or max(share * math.exp(-folds), _ROUNDING)


def is_noisy(folds: float) -> bool:
    """Whether rounding can matter after such growth."""
    return math.exp(-folds) < _NOISY
