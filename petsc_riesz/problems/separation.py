"""A formula as a sum of products, each of a function of time and a function of space."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .switches import axes_of
from .terms import Term

_MOST_PRODUCTS = 8  # each costs its user an array
_ZERO, _ONE = Term.constant(np.float64(0)), Term.constant(np.float64(1))


class Product(NamedTuple):
    timed: Term
    spatial: Term


def separated(term: Term) -> list[Product]:
    """There are none unless it is plainly such a sum."""
    try:
        return _products(term)
    except (_Entangled, RecursionError):
        return []


class _Entangled(Exception):
    pass


def _products(term: Term) -> list[Product]:
    if "t" not in term.variables:
        return [Product(_ONE, term)]
    if not axes_of(term):
        return [Product(term, _ONE)]
    products = _combined(term)
    if len(products) > _MOST_PRODUCTS:
        raise _Entangled
    return products


def _combined(term: Term) -> list[Product]:
    """For a term that depends on both time and space."""
    function, operands = term.function, term.operands
    if function is np.add:
        return _products(operands[0]) + _products(operands[1])
    if function is np.subtract:
        return _products(operands[0]) + _negated(operands[1])
    if function is np.negative:
        return _negated(operands[0])
    if function is np.multiply:
        return [_joined(function, one, other) for one in _products(operands[0]) for other in _products(operands[1])]
    if function is np.divide and len(divisor := _products(operands[1])) == 1:
        return [_joined(function, one, divisor[0]) for one in _products(operands[0])]
    if function is np.where and "t" not in operands[0].variables:
        condition, chosen, otherwise = operands
        within = [Product(timed, Term.of(function, condition, part, _ZERO)) for timed, part in _products(chosen)]
        without = [Product(timed, Term.of(function, condition, _ZERO, part)) for timed, part in _products(otherwise)]
        return within + without
    raise _Entangled


def _negated(term: Term) -> list[Product]:
    return [Product(Term.of(np.multiply, timed, Term.constant(-1.0)), spatial) for timed, spatial in _products(term)]


def _joined(function: np.ufunc, first: Product, second: Product) -> Product:
    return Product(*(Term.of(function, one, other) for one, other in zip(first, second)))
