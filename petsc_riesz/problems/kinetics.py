"""Reactions that are plain arithmetic in the unknowns, as mass action is, evaluated in one pass over the grid.

NumPy would take a call, a pass and a new array for each operation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..loops import arithmetic
from ..loops.arithmetic import BLOCK, FIELD, RESULT, SCRATCH, STATE
from ..numerics.grid import Array
from .terms import WHOLE_POWERS, Function, Term

_OPERATIONS: dict[Function, int] = {
    np.add: arithmetic.ADD,
    np.subtract: arithmetic.SUBTRACT,
    np.multiply: arithmetic.MULTIPLY,
    np.divide: arithmetic.DIVIDE,
    np.absolute: arithmetic.MAGNITUDE,
}
_EXPONENTS = {function: exponent for exponent, function in WHOLE_POWERS.items()}


class _Operand(NamedTuple):
    kind: int
    row: int


def is_arithmetic(term: Term, names: Sequence[str]) -> bool:
    """In these unknowns."""
    if term.opaque:
        return False
    if term.variables.isdisjoint(names) or not term.operands:
        return True
    known = term.function in _OPERATIONS or term.function in _EXPONENTS or term.function is np.negative
    return known and all(is_arithmetic(operand, names) for operand in term.operands)


class Kinetics:
    """On this rank's block. Nothing communicates."""

    def __init__(
        self, terms: Sequence[Term], names: Sequence[str], shape: tuple[int, ...], outside: NDArray[np.bool_] | None
    ) -> None:
        """From a term for each unknown, whose only other variable is t. They are 0 `outside`."""
        self._names, self._shape = names, shape
        self._lines: list[list[int]] = []
        self._givens: dict[_Operand, Term] = {}  # the parts that name no unknown
        self._rows = {FIELD: 0, SCRATCH: 0}
        mask = None if outside is None else self._given(Term.constant(outside))
        for row, term in enumerate(terms):
            value = self._compiled(term)
            if mask:
                self._lines.append([arithmetic.MASK, RESULT, row, *value, *mask])
            elif self._lines and self._lines[-1][1:3] == list(value):
                self._lines[-1][1:3] = RESULT, row
            else:
                self._lines.append([arithmetic.COPY, RESULT, row, *value, *value])
        self._program = np.array(self._lines)
        lengths = {FIELD: math.prod(shape), SCRATCH: BLOCK}
        self._held = {kind: np.empty((rows, lengths[kind])) for kind, rows in self._rows.items()}
        self._fill(0.0)
        self._givens = {place: term for place, term in self._givens.items() if "t" in term.variables}

    def _compiled(self, term: Term) -> _Operand:
        if term.variables.isdisjoint(self._names):
            return self._given(term)
        if not term.operands:
            (name,) = term.variables
            return _Operand(STATE, self._names.index(name))
        operands = list(map(self._compiled, term.operands))
        first = power = operands[0]
        if term.function is np.negative:
            return self._emit(arithmetic.MULTIPLY, first, self._given(Term.constant(-1.0)))
        if term.function not in _EXPONENTS:
            return self._emit(_OPERATIONS[term.function], first, operands[-1])
        for _ in range(1, _EXPONENTS[term.function]):
            power = self._emit(arithmetic.MULTIPLY, power, first)
        return power

    def _new(self, kind: int) -> _Operand:
        self._rows[kind] += 1
        return _Operand(kind, self._rows[kind] - 1)

    def _emit(self, operation: int, first: _Operand, second: _Operand) -> _Operand:
        target = self._new(SCRATCH)
        self._lines.append([operation, *target, *first, *second])
        return target

    def _given(self, term: Term) -> _Operand:
        """A number fills a row of scratch, which no operation overwrites."""
        place = self._new(FIELD if np.ndim(self._value(term, 0.0)) else SCRATCH)
        self._givens[place] = term
        return place

    @np.errstate(all="ignore")
    def _value(self, term: Term, t: float) -> Any:
        return term({"t": np.float64(t)})

    def _fill(self, t: float) -> None:
        for (kind, row), term in self._givens.items():
            self._held[kind][row].reshape(self._shape if kind == FIELD else -1)[...] = self._value(term, t)

    def __call__(self, t: float, u: Array, out: Array) -> None:
        """Both arrays are indexed [species, z, y, x], and `out` is contiguous."""
        self._fill(t)
        rows = len(u), out[0].size
        arithmetic.run(
            self._program,
            np.ascontiguousarray(u).reshape(rows),
            self._held[FIELD],
            self._held[SCRATCH],
            out.reshape(rows),
        )
