"""A formula as a sum of products, each of a function of time and a function of space."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from .terms import Term

_MOST_PRODUCTS = 8  # each costs its user an array
_ZERO, _ONE = Term.constant(np.float64(0)), Term.constant(np.float64(1))


class Product(NamedTuple):
    timed: Term
    spatial: Term


def separated(term: Term, constants: Collection[str] = ()) -> list[Product]:
    """There are none unless it is plainly such a sum."""
    try:
        return _products(term, frozenset({"t", *constants}))
    except (_Entangled, RecursionError):
        return []


class _Entangled(Exception):
    pass


def _products(term: Term, placeless: frozenset[str]) -> list[Product]:
    """A function of time may have only the `placeless` variables."""
    if "t" not in term.variables:
        return [Product(_ONE, term)]
    if term.variables <= placeless:
        return [Product(term, _ONE)]
    products = _combined(term, partial(_products, placeless=placeless))
    if len(products) > _MOST_PRODUCTS:
        raise _Entangled
    return products


def _combined(term: Term, products: Callable[[Term], list[Product]]) -> list[Product]:
    """For a term that depends on both time and space, from the products of its operands."""
    function, operands = term.function, term.operands
    if function is np.add:
        return products(operands[0]) + products(operands[1])
    if function is np.subtract:
        return products(operands[0]) + _negated(products(operands[1]))
    if function is np.negative:
        return _negated(products(operands[0]))
    if function is np.multiply:
        return [_joined(function, one, other) for one in products(operands[0]) for other in products(operands[1])]
    if function is np.divide and len(divisor := products(operands[1])) == 1:
        return [_joined(function, one, divisor[0]) for one in products(operands[0])]
    if function is np.where and len(tests := products(operands[0])) == 1:
        (test,), chosen, otherwise = tests, products(operands[1]), products(operands[2])
        if test.timed is _ONE:
            within = [Product(timed, Term.of(function, test.spatial, part, _ZERO)) for timed, part in chosen]
            return within + [Product(timed, Term.of(function, test.spatial, _ZERO, part)) for timed, part in otherwise]
        if test.spatial is _ONE:
            during = [Product(Term.of(function, test.timed, timed, _ZERO), part) for timed, part in chosen]
            return during + [Product(Term.of(function, test.timed, _ZERO, timed), part) for timed, part in otherwise]
    raise _Entangled


def _negated(products: list[Product]) -> list[Product]:
    return [Product(Term.of(np.multiply, timed, Term.constant(-1.0)), spatial) for timed, spatial in products]


def _joined(function: np.ufunc, first: Product, second: Product) -> Product:
    return Product(*(Term.of(function, one, other) for one, other in zip(first, second)))
