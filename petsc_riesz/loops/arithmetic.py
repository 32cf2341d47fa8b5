"""A list of arithmetic operations, run on blocks of points that stay in the cache."""

from __future__ import annotations

from typing import Any

import numba

from .jit import array, helper, kernel, pointer

ADD, SUBTRACT, MULTIPLY, DIVIDE, MAGNITUDE, MASK, COPY = range(7)
STATE, FIELD, SCRATCH, RESULT = range(4)  # the arrays that hold an operand as one of their rows
BLOCK = 256  # points: a few dozen rows of this length fit in the first-level cache


@helper
def _place(kind: int, row: int, start: int, state: Any, fields: Any, scratch: Any, result: Any) -> Any:
    if kind == SCRATCH:
        return pointer(scratch, row * BLOCK)
    offset = row * state.shape[1] + start
    if kind == STATE:
        return pointer(state, offset)
    return pointer(fields, offset) if kind == FIELD else pointer(result, offset)


@kernel((array(2, dtype=numba.int64), array(2, readonly=True), array(2), array(2), array(2)))
def run(program: Any, state: Any, fields: Any, scratch: Any, result: Any) -> None:
    """Each row of the program has an operation, and the kind and the row of its target and of its two operands."""
    for start in range(0, state.shape[1], BLOCK):
        count = min(BLOCK, state.shape[1] - start)
        for step in range(len(program)):
            line = program[step]
            out = _place(line[1], line[2], start, state, fields, scratch, result)
            a = _place(line[3], line[4], start, state, fields, scratch, result)
            b = _place(line[5], line[6], start, state, fields, scratch, result)
            if line[0] == ADD:
                for i in range(count):
                    out[i] = a[i] + b[i]
            elif line[0] == SUBTRACT:
                for i in range(count):
                    out[i] = a[i] - b[i]
            elif line[0] == MULTIPLY:
                for i in range(count):
                    out[i] = a[i] * b[i]
            elif line[0] == DIVIDE:
                for i in range(count):
                    out[i] = a[i] / b[i]
            elif line[0] == MAGNITUDE:
                for i in range(count):
                    out[i] = abs(a[i])
            elif line[0] == MASK:
                for i in range(count):
                    out[i] = 0.0 if b[i] else a[i]
            else:
                for i in range(count):
                    out[i] = a[i]
