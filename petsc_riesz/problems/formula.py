"""Formulas. Python's parser reads them, and only the nodes listed here have a meaning: none is run."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Collection
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from ..errors import InputError, suggestion
from .terms import BRANCHES, MAX_DEPTH, WHOLE_POWERS, Chain, Function, Term, Truth, finite_or_zero

MAX_LENGTH = 4000  # characters


CONSTANTS = {"pi": np.pi, "e": np.e}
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
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.And: Truth(np.logical_and),
    ast.Or: Truth(np.logical_or),
    ast.Not: Truth(np.logical_not),
}
_COMPARISONS: dict[type, Function] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}


def _tie_neighbours(*operands: tuple[Any, Any]) -> list[Any]:
    tied = [operands[0][0]]
    for (before, blur), (value, error) in pairwise(operands):
        close = np.abs(value - before) <= finite_or_zero(2 * (blur + error))
        tied.append(np.where(close, tied[-1], value))
    return tied


def _tie_to(nearest: Function, operand: tuple[Any, Any]) -> list[Any]:
    value, error = operand
    return [np.where(np.abs(value - nearest(value)) <= 2 * error, nearest(value), value)]


def _tie_to_multiple(dividend: tuple[Any, Any], divisor: tuple[Any, Any]) -> list[Any]:
    count = np.rint(dividend[0] / divisor[0])
    close = np.abs(dividend[0] - count * divisor[0]) <= 2 * (dividend[1] + np.abs(count) * divisor[1])
    # 3 % 1 is 0 where 0.3 % 0.1 is not, and the quotient is the same.
    return [np.where(close, count, dividend[0]), np.where(close, 1.0, divisor[0])]


_TIES: dict[Function, Function] = {
    np.sign: partial(_tie_to, np.zeros_like),
    np.floor: partial(_tie_to, np.rint),
    np.ceil: partial(_tie_to, np.rint),
    np.mod: _tie_to_multiple,
}


def parse(text: str, variables: Collection[str], unknowns: Collection[str] = ()) -> Term:
    """A formula in these variables. Raises InputError, which names the cause.

    Comparisons allow for rounding, unless they depend on one of the `unknowns`.
    """
    return _parsed(text, tuple(variables), frozenset(unknowns))


@lru_cache(maxsize=256)
def _parsed(text: str, variables: tuple[str, ...], unknowns: frozenset[str]) -> Term:
    """A run reads some formulas several times, and a fit reads all of them for each of its runs."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the formula has {len(text)} characters: the limit is {MAX_LENGTH}")
    source = " ".join(text.split()).replace("^", "**")
    if not source or "#" in source:
        raise InputError("the formula holds a #: put comments outside it" if source else "the formula is empty")
    try:
        with warnings.catch_warnings(action="error"):
            return _term(ast.parse(source, mode="eval").body, variables, unknowns)
    except SyntaxError as error:
        start = max((error.offset or 1) - 12, 0)
        raise InputError(f"cannot read the formula near {source[start : start + 24]!r}: {error.msg}") from None
    except (RecursionError, MemoryError):  # the parser reports its own depth limit as either
        raise InputError(f"the formula nests more than {MAX_DEPTH} operations") from None
    except (OverflowError, UnicodeError) as error:
        raise InputError(f"cannot read the formula: {error}") from None


def _term(node: ast.expr, variables: Collection[str], unknowns: frozenset[str]) -> Term:
    def apply(function: Function, *nodes: ast.expr, compares: bool = False) -> Term:
        operands = [_term(operand, variables, unknowns) for operand in nodes]
        branch, tie = (_order, _tie_neighbours) if compares else (BRANCHES.get(function), _TIES.get(function))
        computed = any(operand.variables & unknowns for operand in operands)
        return Term.of(function, *operands, branch=branch, tie=None if computed else tie)

    def join(operator: type, terms: list[Term]) -> Term:
        return reduce(lambda left, right: Term.of(_OPERATORS[operator], left, right), terms)

    match node:
        case ast.Constant(int() | float() as number):
            return Term.constant(np.float64(number))
        case ast.Name(name) if name in variables:
            return Term.variable(name)
        case ast.Name(name) if name in CONSTANTS:
            return Term.constant(np.float64(CONSTANTS[name]))
        case ast.Name(name):
            raise InputError(f"unknown name {name!r}: {suggestion(name, [*variables, *CONSTANTS])}")
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], operand)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int() as exponent)) if exponent in WHOLE_POWERS:
            return apply(WHOLE_POWERS[exponent], base)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], left, right)
        case ast.BoolOp(operator, operands):
            return join(type(operator), [_term(operand, variables, unknowns) for operand in operands])
        case ast.Compare(left, tests, others) if all(type(test) in _COMPARISONS for test in tests):
            # Sharing a middle operand would double the work at each level of nesting.
            return apply(Chain(tuple(_COMPARISONS[type(test)] for test in tests)), left, *others, compares=True)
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


def _order(*values: Any) -> Any:
    """Counts the links of a chain that rise, so that each end of 1 < t < 1.000001 is found by itself."""
    return sum(np.less(*pair).astype(int) * 2**link for link, pair in enumerate(pairwise(values[:53])))
