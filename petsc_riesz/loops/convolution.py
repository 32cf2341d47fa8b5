"""The convolution of a piecewise polynomial with exponentials."""

from __future__ import annotations

import cmath
from typing import Any

import numba

from .jit import array, helper, kernel

DEGREE = 3
_TERMS = 17  # of the series of φ_4, which give it to rounding for |z| < 1
_COMPLEX = array(1, dtype=numba.complex128)


@helper
def _phis(z: complex) -> tuple[complex, complex, complex, complex, complex]:
    """exp(z), and φ_1 to φ_4, where φ_k(z) = 1/k! + z φ_(k+1)(z). Each direction of that recurrence has its range."""
    if z.real * z.real + z.imag * z.imag >= 1:
        zeroth = cmath.exp(z) if z.real > -700 else 0j
        first = (zeroth - 1) / z
        second = (first - 1) / z
        third = (second - 1 / 2) / z
        return zeroth, first, second, third, (third - 1 / 6) / z
    fourth = 1 + 0j
    for k in range(4 + _TERMS, 4, -1):
        fourth = 1 + z * fourth * (1 / k)
    fourth *= 1 / 24
    third = 1 / 6 + z * fourth
    second = 1 / 2 + z * third
    first = 1 + z * second
    return 1 + z * first, first, second, third, fourth


@kernel((_COMPLEX, array(1), array(2), array(1, dtype=numba.int64), array(2, dtype=numba.complex128)))
def convolve(exponents: Any, lengths: Any, coefficients: Any, rows: Any, out: Any) -> None:
    """∫ exp(s (t - τ)) g(τ) dτ from the start of the first piece, for each exponent s.

    On a piece, g is the polynomial with its `coefficients` in a variable that runs from 0 to 1.
    The integrals at its end go to the row of `out` that `rows` names, unless that is negative.
    """
    for column in range(len(exponents)):
        total, length = 0j, 0.0
        decay = first = second = third = fourth = 0j
        for piece in range(len(lengths)):
            if abs(lengths[piece] - length) > 1e-11 * length:  # equal pieces differ by rounding
                length = lengths[piece]
                decay, first, second, third, fourth = _phis(exponents[column] * length)
            c = coefficients[piece]
            total = decay * total + length * (c[0] * first + c[1] * second + 2 * c[2] * third + 6 * c[3] * fourth)
            if rows[piece] >= 0:
                out[rows[piece], column] = total
