"""Expression trees, which formulas are parsed into and which users' functions are traced into."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

MAX_DEPTH = 150  # operations applied one to the result of another
_KEPT_ARRAYS = 8  # how many of the largest parts `Term.given` may store
_EPSILON = float(np.finfo(float).eps)

POINTS = "the points"  # stands among the variables of a term that stores an array

Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Term:
    """A function of other terms or, without operands, of the mapping that holds the variables.

    A term that switches has a `branch`: a function of the operands that changes just where the term
    jumps or bends. One that jumps may have a `tie`, which takes the operands with their rounding
    errors and moves those that are within them onto the jump. So rounding cannot choose the side.
    """

    function: Function
    operands: tuple[Term, ...] = ()
    variables: frozenset[str] = frozenset()
    depth: int = 0
    branch: Function | None = None
    tie: Function | None = None
    error: Any = None  # of a stored part, if a tie depends on it
    opaque: bool = False  # a call of the user's own function

    @classmethod
    def constant(cls, value: Any, error: Any = None) -> Term:
        return cls(lambda _: value, variables=frozenset([POINTS] if np.ndim(value) else []), error=error)

    @classmethod
    def variable(cls, name: str) -> Term:
        return cls(lambda values: values[name], variables=frozenset([name]))

    @classmethod
    def of(cls, function: Function, *operands: Term, **switching: Any) -> Term:
        depth = 1 + max(operand.depth for operand in operands)
        if depth > MAX_DEPTH:
            raise RecursionError
        return cls(function, operands, frozenset().union(*(o.variables for o in operands)), depth, **switching)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self.function(*self.arguments(values))

    def arguments(self, values: Mapping[str, Any]) -> Any:
        if self.tie is not None:
            return self.tie(*[operand.with_error(values) for operand in self.operands])
        return [operand(values) for operand in self.operands] if self.operands else [values]

    def with_error(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """The value, and a first-order bound of its rounding error."""
        if self.tie is not None or not self.operands:
            value = self(values)
            return value, _EPSILON * np.abs(value) if self.error is None else self.error
        arguments, errors = zip(*[operand.with_error(values) for operand in self.operands])
        value = self.function(*arguments)
        error = _EPSILON * np.abs(value)
        for number, (argument, blur) in enumerate(zip(arguments, errors)):
            moved = self.function(*arguments[:number], argument + blur, *arguments[number + 1 :])
            error = error + finite_or_zero(np.abs(moved - value))
        return value, error

    def given(self, values: Mapping[str, Any], room: Iterator[int] | None = None, tied: bool = False) -> Term:
        """The same term, with the parts that depend on these values alone evaluated now."""
        room = room or iter(range(1, 1 + _KEPT_ARRAYS))
        if self.variables <= {POINTS, *values}:
            small = self.variables.isdisjoint(name for name in values if np.ndim(values[name]))
            if not (small or next(room, 0)):
                return self
            return Term.constant(*self.with_error(values)) if tied else Term.constant(self(values))
        tied = tied or self.tie is not None
        operands = tuple(operand.given(values, room, tied) for operand in self.operands)
        variables = frozenset[str]().union(*(operand.variables for operand in operands or [self]))
        return replace(self, operands=operands, variables=variables)

    def parts(self) -> Iterator[Term]:
        """This term and all within it, each after its operands."""
        for operand in self.operands:
            yield from operand.parts()
        yield self

    def is_smooth_in(self, names: set[str]) -> bool:
        """Whether it is sure to have no jump, pole or root as a function of these variables."""
        if not self.variables & names or not (self.operands or self.opaque):
            return True
        harmless = self.function in _ENTIRE or (self.function is np.divide and not self.operands[1].variables & names)
        return harmless and all(operand.is_smooth_in(names) for operand in self.operands)

    def sampled(self, select: Function) -> Term:
        """The same term on fewer points, which `select` takes from any array that is stored in it."""
        if self.operands:
            return replace(self, operands=tuple(operand.sampled(select) for operand in self.operands))
        return self if self.variables - {POINTS} else Term.constant(select(self({})), select(self.error))


def finite_or_zero(sizes: Any) -> Any:
    """As np.nan_to_num does with posinf=0, in a fifth of the time."""
    return np.where(np.isfinite(sizes), sizes, 0.0)


@dataclass(frozen=True)
class Truth:
    """A test that gives 1.0 and 0.0, because NumPy's booleans do not add or negate as numbers."""

    test: Function

    def __call__(self, *values: Any) -> Any:
        return self.test(*values).astype(float)


@dataclass(frozen=True)
class Chain:
    """Comparisons of each value with the next, as in a < b <= c. It gives 1.0 if all hold, and otherwise 0.0."""

    tests: tuple[Function, ...]

    def __call__(self, *values: Any) -> Any:
        return reduce(np.logical_and, (test(*pair) for test, pair in zip(self.tests, pairwise(values)))).astype(float)


# Cubes are common in reactions, and pow is many times slower than two products.
WHOLE_POWERS: dict[int, Function] = {2: np.square, 3: lambda x: x * x * x, 4: lambda x: np.square(x * x)}
_ENTIRE: set[Function] = {np.add, np.subtract, np.multiply, np.negative, np.positive, np.exp, np.sin, np.cos, np.tanh}
_ENTIRE |= set(WHOLE_POWERS.values())


def _greater(first: Any, second: Any) -> Any:
    return first > second


# The branches of NumPy's functions that switch.
BRANCHES: dict[Function, Function] = {
    **{test: test for test in (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)},
    **{step: step for step in (np.sign, np.floor, np.ceil, np.rint, np.trunc, np.floor_divide, np.heaviside)},
    np.absolute: np.signbit,
    np.minimum: _greater,
    np.maximum: _greater,
    np.remainder: np.floor_divide,
}
