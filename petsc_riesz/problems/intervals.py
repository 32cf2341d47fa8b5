"""Interval arithmetic: bounds of a function's values, from bounds of its arguments.

The bounds are not rounded outward, so they hold only to rounding. They are NaN where the function has no
value at all, and infinite where it has none in a part of the interval.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .terms import WHOLE_POWERS, Chain, Function, Truth

_LARGEST = float(np.finfo(float).max)
_GAMMA_LEAST = 1.4616321449683623  # where the gamma function has its minimum


class Interval(NamedTuple):
    low: Any
    high: Any


Rule = Callable[..., Interval]
ANYTHING = Interval(-np.inf, np.inf)


def rule_for(function: Function) -> Rule | None:
    if isinstance(function, Truth):
        return rule_for(function.test)
    if isinstance(function, Chain):
        return partial(_chain, function.tests)
    return _RULES.get(function)


def truth(x: Interval) -> Interval:
    """Of x != 0."""
    return _possibly(~np.logical_and(x.low <= 0, x.high >= 0), np.logical_or(x.low != 0, x.high != 0))


def _possibly(always: Any, sometimes: Any) -> Interval:
    return Interval(np.asarray(always, float), np.asarray(sometimes, float))


def _hull(*values: Any) -> Interval:
    return Interval(reduce(np.minimum, values), reduce(np.maximum, values))


def _unless(unbounded: Any, x: Interval) -> Interval:
    if not np.any(unbounded):
        return x
    return Interval(np.where(unbounded, -np.inf, x.low), np.where(unbounded, np.inf, x.high))


def _rising(function: Function, *operands: Interval) -> Interval:
    """For a function that falls with none of its arguments."""
    return Interval(function(*(x.low for x in operands)), function(*(x.high for x in operands)))


def _monotone(function: Function, start: float, stop: float, x: Interval) -> Interval:
    """For a function that has values only from `start` to `stop`."""
    partly = ((x.low < start) & (x.high >= start)) | ((x.low <= stop) & (x.high > stop))
    return _unless(partly, _hull(function(x.low), function(x.high)))


def _at_corners(function: Function, x: Interval, y: Interval) -> Interval:
    """For a function that is monotone in each argument while the other is fixed."""
    return _hull(*(function(first, second) for first in _ends(x) for second in _ends(y)))


def _ends(x: Interval) -> tuple[Any, ...]:
    return (x.low,) if x.low is x.high else x


def _negative(x: Interval) -> Interval:
    return Interval(-x.high, -x.low)


def _absolute(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high))


def _even(function: Function, *operands: Interval) -> Interval:
    """For a function that rises with the size of each argument."""
    return _rising(function, *map(_absolute, operands))


def _finite(x: Interval) -> Interval:
    """So that its product with 0 is 0."""
    return x if x.low is x.high else Interval(np.maximum(x.low, -_LARGEST), np.minimum(x.high, _LARGEST))


def _multiply(x: Interval, y: Interval) -> Interval:
    return _at_corners(np.multiply, _finite(x), _finite(y))


def _divide(x: Interval, y: Interval) -> Interval:
    pole = (y.low <= 0) & (y.high >= 0) & ((x.low != 0) | (x.high != 0))
    return _unless(pole, _at_corners(np.divide, _finite(x), y))


def _power(base: Interval, exponent: Interval) -> Interval:
    whole = np.ndim(exponent.low) == 0 and exponent.low == exponent.high and exponent.low % 1 == 0
    if whole and exponent.low % 2 == 0:
        return _at_corners(np.power, _absolute(base), exponent)
    bounds = _at_corners(np.power, base, exponent)
    if whole and exponent.low > 0:
        return bounds
    # A negative base has a value at each whole exponent, as in (-1)^floor(x).
    passes_whole = (exponent.low < exponent.high) & (np.floor(exponent.high) >= exponent.low)
    return _unless((base.low < 0) & ((base.high >= 0) | passes_whole), bounds)


def _floor_divide(x: Interval, y: Interval) -> Interval:
    return _rising(np.floor, _divide(x, y))


def _remainder(x: Interval, y: Interval) -> Interval:
    count = _floor_divide(x, y)
    taken, wraps = _multiply(count, y), count.low < count.high
    return Interval(
        np.where(wraps, np.minimum(y.low, 0), x.low - taken.high),
        np.where(wraps, np.maximum(y.high, 0), x.high - taken.low),
    )


def _passes(x: Interval, phase: float, period: float) -> Any:
    """Whether it holds the phase, or that plus a multiple of the period."""
    return np.floor((x.high - phase) / period) >= (x.low - phase) / period


def _wave(function: Function, crest: float, x: Interval) -> Interval:
    ends = _hull(function(x.low), function(x.high))
    return Interval(
        np.where(_passes(x, crest + np.pi, 2 * np.pi), -1.0, ends.low),
        np.where(_passes(x, crest, 2 * np.pi), 1.0, ends.high),
    )


def _angle(y: Interval, x: Interval) -> Interval:
    bounds, wraps = _at_corners(np.arctan2, y, x), (x.low <= 0) & (y.low < 0) & (y.high >= 0)
    return Interval(np.where(wraps, -np.pi, bounds.low), np.where(wraps, np.pi, bounds.high))


def _gamma(x: Interval) -> Interval:
    """Below 0, by Euler's reflection formula."""

    def positive(z: Interval) -> Interval:
        return _hull(*map(special.gamma, (*z, np.clip(_GAMMA_LEAST, *z))))

    sine = _wave(np.sin, np.pi / 2, Interval(np.pi * x.low, np.pi * x.high))
    reflected = _divide(Interval(np.pi, np.pi), _multiply(sine, positive(Interval(1 - x.high, 1 - x.low))))
    return Interval(*(np.where(x.low > 0, *ends) for ends in zip(positive(x), reflected)))


def _below(test: Function, x: Interval, y: Interval) -> Interval:
    return _possibly(test(x.high, y.low), test(x.low, y.high))


def _equal(x: Interval, y: Interval) -> Interval:
    return _possibly((x.low == y.high) & (x.high == y.low), (x.low <= y.high) & (x.high >= y.low))


def _not(x: Interval) -> Interval:
    holds = truth(x)
    return Interval(1 - holds.high, 1 - holds.low)


def _chain(tests: tuple[Function, ...], *operands: Interval) -> Interval:
    links = [_RULES[test](*pair) for test, pair in zip(tests, pairwise(operands))]
    return reduce(partial(_rising, np.minimum), links)


def _where(condition: Interval, chosen: Interval, otherwise: Interval) -> Interval:
    holds = truth(condition)
    one = [np.where(holds.high > 0, *ends) for ends in zip(chosen, otherwise)]
    other = [np.where(holds.low > 0, *ends) for ends in zip(chosen, otherwise)]
    valueless = np.isnan(one[0]) != np.isnan(other[0])
    return _unless(valueless, Interval(np.minimum(one[0], other[0]), np.maximum(one[1], other[1])))


_RISING: list[Function] = [np.add, np.positive, np.minimum, np.maximum, np.fmin, np.fmax, np.cbrt, WHOLE_POWERS[3]]
_RISING += [np.exp, np.exp2, np.expm1, np.sinh, np.tanh, np.arctan, np.arcsinh, special.erf, special.expit]
_RISING += [np.sign, np.floor, np.ceil, np.rint, np.trunc, np.heaviside, np.deg2rad, np.rad2deg]
_DOMAINS: dict[Function, tuple[float, float]] = {
    **dict.fromkeys([np.sqrt, np.log, np.log2, np.log10], (0, np.inf)),
    **dict.fromkeys([np.arcsin, np.arccos, np.arctanh], (-1, 1)),
    np.log1p: (-1, np.inf),
    np.arccosh: (1, np.inf),
    special.erfc: (-np.inf, np.inf),
}
_RULES: dict[Function, Rule] = {
    **{function: partial(_rising, function) for function in _RISING},
    **{function: partial(_even, function) for function in (np.square, np.cosh, np.hypot, WHOLE_POWERS[4])},
    **{function: partial(_monotone, function, *domain) for function, domain in _DOMAINS.items()},
    np.negative: _negative,
    np.absolute: _absolute,
    np.fabs: _absolute,
    np.subtract: lambda x, y: Interval(x.low - y.high, x.high - y.low),
    np.multiply: _multiply,
    np.divide: _divide,
    np.power: _power,
    np.floor_divide: _floor_divide,
    np.remainder: _remainder,
    np.sin: partial(_wave, np.sin, np.pi / 2),
    np.cos: partial(_wave, np.cos, 0.0),
    np.tan: lambda x: _unless(_passes(x, np.pi / 2, np.pi), _rising(np.tan, x)),
    np.arctan2: _angle,
    special.gamma: _gamma,
    np.less: partial(_below, np.less),
    np.less_equal: partial(_below, np.less_equal),
    np.greater: lambda x, y: _below(np.less, y, x),
    np.greater_equal: lambda x, y: _below(np.less_equal, y, x),
    np.equal: _equal,
    np.not_equal: lambda x, y: _not(_equal(x, y)),
    np.logical_and: lambda x, y: _rising(np.minimum, truth(x), truth(y)),
    np.logical_or: lambda x, y: _rising(np.maximum, truth(x), truth(y)),
    np.logical_not: _not,
    np.where: _where,
}
