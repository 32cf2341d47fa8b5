"""Turning a user's function into a formula, by recording what it does with its arguments."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Mapping
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .terms import BRANCHES, Term

_MOST_OPERATIONS = 5000  # a tree repeats each result that is used twice, so a short loop can make it vast

# What these functions are for truth values.
_LOGICAL: dict[Callable[..., Any], np.ufunc] = {
    np.add: np.logical_or,
    np.bitwise_or: np.logical_or,
    np.bitwise_and: np.logical_and,
    np.bitwise_xor: np.not_equal,
    np.invert: np.logical_not,
}


def traced(call: Term, names: Collection[str], trial: Mapping[str, Any]) -> Term | None:
    """An opaque term as a tree in the variables `names`, or None if it does what cannot be recorded.

    The other variables are fixed at their values in `trial`. At those values the tree must agree with the call.
    """
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            tree = _wrapped(call({**trial, **{name: _Tracer(Term.variable(name)) for name in names}})).term
            return tree if np.allclose(tree(trial), call(trial), rtol=1e-9, atol=0, equal_nan=True) else None
    except Exception:  # whatever the function makes of an argument that is not a number
        return None


def looked_up(call: Term, trial: Mapping[str, Any]) -> list[float]:
    """The times of the table in which an opaque term looks t up. No tree can hold what it then does with the index."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            call({**trial, "t": _Tracer(Term.variable("t"))})
    except _LookUp as found:
        return found.times
    except Exception:  # as above
        pass
    return []


class _LookUp(Exception):
    def __init__(self, times: Any, argument: Any) -> None:
        is_time = isinstance(argument, _Tracer) and not argument.term.operands
        self.times = np.ravel(times).astype(float).tolist() if is_time else []


def _look_up(times: Any, argument: Any, *_: Any, **__: Any) -> NoReturn:
    raise _LookUp(times, argument)


class _Tracer(NDArrayOperatorsMixin):
    """Stands in for an array, and records what NumPy is asked to do with it."""

    def __init__(self, term: Term, dtype: Any = float, operations: int = 0) -> None:
        if operations > _MOST_OPERATIONS:
            raise RecursionError
        self.term, self.dtype, self.operations = term, np.dtype(dtype), operations

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        (target,) = keywords.pop("out", [None])  # as += names it
        if method != "__call__" or keywords or ufunc.nout > 1 or ufunc.signature:
            return NotImplemented
        result = _applied(ufunc, *inputs)
        if target is None:
            return result
        return target._become(result) if isinstance(target, _Tracer) else NotImplemented

    def __setitem__(self, mask: Any, value: Any) -> None:
        if not (isinstance(mask, _Tracer) and mask.dtype.kind == "b"):
            raise TypeError("the function picks points by their indices")
        self._become(_applied(np.where, mask, value, self))

    def _become(self, other: _Tracer) -> _Tracer:
        self.term, self.operations = other.term, other.operations
        return self

    def __array_function__(self, function: Any, types: Any, inputs: Any, keywords: Any) -> Any:
        return _FUNCTIONS[function](*inputs, **keywords) if function in _FUNCTIONS else NotImplemented

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("the function needs the values of an argument")

    def __bool__(self) -> bool:
        raise TypeError("the function branches on an argument")

    def astype(self, dtype: Any) -> _Tracer:
        kind = np.dtype(dtype).kind
        if kind == "b":
            return _applied(np.logical_and, self, True)
        number = _applied(np.multiply, self, 1.0)
        return _applied(np.trunc, number) if kind in "iu" and self.dtype.kind == "f" else number

    def clip(self, min: Any = None, max: Any = None) -> _Tracer:
        raised = self if min is None else _applied(np.maximum, self, min)
        return raised if max is None else _applied(np.minimum, raised, max)

    def round(self, decimals: int = 0) -> _Tracer:
        return _applied(np.rint, self * 10.0**decimals) / 10.0**decimals


def _wrapped(value: Any) -> _Tracer:
    if isinstance(value, _Tracer):
        return value
    array = np.array(value)
    return _Tracer(Term.constant(array), array.dtype)


def _applied(function: Callable[..., Any], *inputs: Any) -> _Tracer:
    operands = list(map(_wrapped, inputs))
    dtype = function(*(np.ones(1, operand.dtype) for operand in operands)).dtype
    if dtype.kind == "b":
        function = _LOGICAL.get(function, function)
    term = Term.of(function, *(operand.term for operand in operands), branch=BRANCHES.get(function))
    return _Tracer(term, dtype, 1 + sum(operand.operations for operand in operands))


def _select(conditions: list[Any], choices: list[Any], default: Any = 0) -> _Tracer:
    cases = reversed(list(zip(conditions, choices, strict=True)))
    return reduce(lambda otherwise, case: _applied(np.where, *case, otherwise), cases, _wrapped(default))


def _interpolated(argument: Any, points: Any, values: Any, left: Any = None, right: Any = None) -> _Tracer:
    """A table of readings in time, which bends at each of them."""
    if not (isinstance(argument, _Tracer) and argument.term.variables == {"t"}):
        raise TypeError("the function interpolates in space")
    points, values = np.array(points, float), np.array(values, float)
    function = partial(np.interp, xp=points, fp=values, left=left, right=right)
    return _Tracer(Term.of(function, argument.term, branch=points.searchsorted), float, 1 + argument.operations)


# NumPy's functions that are not ufuncs, in terms of those that are.
_FUNCTIONS: dict[Callable[..., Any], Callable[..., _Tracer]] = {
    np.where: lambda condition, chosen, otherwise: _applied(np.where, condition, chosen, otherwise),
    np.select: _select,
    np.interp: _interpolated,
    np.searchsorted: _look_up,
    np.digitize: lambda argument, times, right=False: _look_up(times, argument),
    np.clip: lambda values, *bounds, **named: _wrapped(values).clip(*bounds, **named),
    np.round: _Tracer.round,
    np.zeros_like: lambda _, dtype=float: _wrapped(np.zeros((), dtype)),
    np.ones_like: lambda _, dtype=float: _wrapped(np.ones((), dtype)),
    np.full_like: lambda _, value, dtype=float: _wrapped(np.full((), value, dtype)),
}
