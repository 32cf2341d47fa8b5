"""Whether a formula is linear in the unknowns, with slopes that do not change in time."""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from .terms import Term

_SUMS = (np.add, np.subtract, np.negative, np.positive)


def is_affine(term: Term, unknowns: Set[str]) -> bool:
    """False unless that is plain."""

    def is_fixed(factor: Term) -> bool:
        return factor.variables.isdisjoint({"t", *unknowns})

    if term.variables.isdisjoint(unknowns):
        return True
    if not term.operands:
        return not term.opaque
    varying = [operand for operand in term.operands if not is_fixed(operand)]
    if term.function is np.multiply:
        linear = len(varying) == 1
    elif term.function is np.divide:
        linear = is_fixed(term.operands[1])
    elif term.function is np.where:
        linear = is_fixed(term.operands[0])
    else:
        linear = term.function in _SUMS
    return linear and all(is_affine(operand, unknowns) for operand in varying)
