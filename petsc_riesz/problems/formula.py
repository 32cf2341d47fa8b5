"""Formulas. Python's parser reads them, and only the nodes listed here have a meaning: none is run."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from ..errors import InputError, suggestion

MAX_LENGTH = 4000  # characters
MAX_DEPTH = 150  # operations applied one to the result of another
_KEPT_ARRAYS = 8  # how many of the largest parts `Term.given` may store

Function = Callable[..., Any]


def _truth(test: Function) -> Function:
    """1.0 and 0.0, because NumPy's booleans do not add or negate as numbers."""
    return lambda *values: test(*values).astype(float)


_CONSTANTS = {"pi": np.pi, "e": np.e}
_NUMPY = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp expm1 log log2 log10 log1p"
FUNCTIONS: dict[str, tuple[Function, int]] = {  # with the number of arguments
    **{name: (getattr(np, name), 1) for name in f"{_NUMPY} sqrt abs sign floor ceil".split()},
    **{name: (getattr(special, name), 1) for name in ("gamma", "erf", "erfc")},
    "ln": (np.log, 1),
    "atan2": (np.arctan2, 2),
    "hypot": (np.hypot, 2),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "where": (np.where, 3),
}
_OPERATORS: dict[type, Function] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: lambda base, exponent: _power(base, exponent),
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Lt: _truth(np.less),
    ast.LtE: _truth(np.less_equal),
    ast.Gt: _truth(np.greater),
    ast.GtE: _truth(np.greater_equal),
    ast.Eq: _truth(np.equal),
    ast.NotEq: _truth(np.not_equal),
    ast.And: _truth(np.logical_and),
    ast.Or: _truth(np.logical_or),
    ast.Not: _truth(np.logical_not),
}


def _power(base: Any, exponent: Any) -> Any:
    """Cubes are common in reactions, and pow is many times slower than two products."""
    if np.ndim(exponent) == 0 and exponent in (2, 3, 4):
        return reduce(np.multiply, [base] * int(exponent))
    return np.power(base, exponent)


@dataclass(frozen=True, eq=False)
class Term:
    """A function of other terms or, without operands, of the mapping that holds the variables."""

    function: Function
    operands: tuple[Term, ...] = ()
    variables: frozenset[str] = frozenset()
    depth: int = 0

    @classmethod
    def constant(cls, value: Any) -> Term:
        return cls(lambda _: value)

    @classmethod
    def of(cls, function: Function, *operands: Term) -> Term:
        depth = 1 + max(operand.depth for operand in operands)
        if depth > MAX_DEPTH:
            raise RecursionError
        return cls(function, operands, frozenset().union(*(o.variables for o in operands)), depth)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        if not self.operands:
            return self.function(values)
        return self.function(*[operand(values) for operand in self.operands])

    def given(self, values: Mapping[str, Any], room: Iterator[int] | None = None) -> Term:
        """The same term, with the parts that depend on these values alone evaluated now."""
        room = room or iter(range(1, 1 + _KEPT_ARRAYS))
        if self.variables <= values.keys():
            small = self.variables.isdisjoint(name for name in values if np.ndim(values[name]))
            return Term.constant(self(values)) if small or next(room, 0) else self
        operands = tuple(operand.given(values, room) for operand in self.operands)
        return Term(self.function, operands, self.variables, self.depth)


def parse(text: str, variables: Collection[str]) -> Term:
    """A formula in these variables. Raises InputError, which names the cause."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the formula has {len(text)} characters: the limit is {MAX_LENGTH}")
    source = " ".join(text.split()).replace("^", "**")
    if not source or "#" in source:
        raise InputError(
            "the formula holds a #: put comments outside it" if source else "the formula is empty"
        )
    try:
        with warnings.catch_warnings(action="error"):
            return _term(ast.parse(source, mode="eval").body, variables)
    except SyntaxError as error:
        start = max((error.offset or 1) - 12, 0)
        raise InputError(
            f"cannot read the formula near {source[start : start + 24]!r}: {error.msg}"
        ) from None
    except (RecursionError, MemoryError):  # the parser reports its own depth limit as either
        raise InputError(f"the formula nests more than {MAX_DEPTH} operations") from None
    except (OverflowError, UnicodeError) as error:
        raise InputError(f"cannot read the formula: {error}") from None


def _term(node: ast.expr, variables: Collection[str]) -> Term:
    def apply(function: Function, *operands: ast.expr) -> Term:
        return Term.of(function, *[_term(operand, variables) for operand in operands])

    def join(operator: type, terms: list[Term]) -> Term:
        return reduce(lambda left, right: Term.of(_OPERATORS[operator], left, right), terms)

    match node:
        case ast.Constant(int() | float() as number):
            return Term.constant(np.float64(number))
        case ast.Name(name) if name in variables:
            return Term(lambda values: values[name], variables=frozenset([name]))
        case ast.Name(name) if name in _CONSTANTS:
            return Term.constant(np.float64(_CONSTANTS[name]))
        case ast.Name(name):
            raise InputError(f"unknown name {name!r}: {suggestion(name, [*variables, *_CONSTANTS])}")
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], operand)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], left, right)
        case ast.BoolOp(operator, operands):
            return join(type(operator), [_term(operand, variables) for operand in operands])
        case ast.Compare(left, tests, others) if all(type(test) in _OPERATORS for test in tests):
            # Sharing a middle operand would double the work at each level of nesting.
            return apply(lambda *values: _chain(tests, values), left, *others)
        case ast.Call(ast.Name(name), arguments, []):
            if name not in FUNCTIONS:
                raise InputError(f"unknown function {name!r}: {suggestion(name, FUNCTIONS)}")
            function, count = FUNCTIONS[name]
            if len(arguments) != count:
                raise InputError(f"{name} is given {len(arguments)} arguments, but takes {count}")
            return apply(function, *arguments)
    raise InputError(
        f"{ast.unparse(node)[:60]!r} is not allowed: a formula has numbers with a decimal point, "
        "+ - * / % ^, comparisons, and, or, not, and the usual functions"
    )


def _chain(tests: list[ast.cmpop], values: tuple[Any, ...]) -> Any:
    """a < b <= c."""
    return reduce(np.multiply, (_OPERATORS[type(t)](*pair) for t, pair in zip(tests, pairwise(values))))
