"""Orthogonal bases that diagonalise the matrix of an axis, nearly or exactly.

They transform arrays indexed [outer, along the axis, inner], and may overwrite their input.
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np
from numba import boolean
from scipy.linalg import hankel, toeplitz

from .grid import Array
from .jit import array, kernel
from .stiffness import Axis


class Basis(Protocol):
    eigenvalues: Array

    def forward(self, values: Array) -> Array: ...

    def backward(self, values: Array) -> Array: ...


def sine_eigenvalues(axis: Axis, waves: range) -> Array:
    return axis.symbol(np.pi * np.arange(waves.start + 1, waves.stop + 1) / (axis.n + 1))


class SineBasis:
    """The sines that vanish on the boundary, each with the symbol at its frequency: the τ matrix."""

    def __init__(self, axis: Axis) -> None:
        self.eigenvalues = sine_eigenvalues(axis, range(axis.n))

    def forward(self, values: Array) -> Array:
        from scipy.fft import dst  # slow to import, and twice as fast as FFTW at this one transform

        return dst(values, 1, axis=1, norm="ortho", overwrite_x=True)

    backward = forward


def half_problem(axis: Axis, odd: bool) -> Array:
    """The matrix on the vectors that are even, or odd, about the middle of the axis."""
    column, size = axis.column(), (axis.n + (not odd)) // 2
    mirrored = hankel(column[::-1][:size], column[::-1][size - 1 : 2 * size - 1]) if size else 0
    matrix = toeplitz(column[:size]) + (-mirrored if odd else mirrored)
    if axis.n % 2 and not odd:  # the middle point is its own mirror image
        matrix[-1] /= math.sqrt(2)
        matrix[:, -1] /= math.sqrt(2)
    return matrix


class EigenBasis:
    """The eigenvectors. Each is even or odd, which halves the cost of a transform."""

    def __init__(self, even: tuple[Array, Array], odd: tuple[Array, Array]) -> None:
        """From the eigenvalues and eigenvectors of the two half problems."""
        self.eigenvalues = np.r_[even[0], odd[0]]
        self._even, self._odd = even[1], odd[1]

    def forward(self, values: Array) -> Array:
        _fold(values, folded := np.empty_like(values), False)
        self._multiply(folded, self._even.T, self._odd.T, values)
        return values

    def backward(self, values: Array) -> Array:
        self._multiply(values, self._even, self._odd, folded := np.empty_like(values))
        _fold(folded, values, True)
        return values

    def _multiply(self, values: Array, even: Array, odd: Array, out: Array) -> None:
        for matrix, half in ((even, slice(len(even))), (odd, slice(len(even), None))):
            if values.shape[2] == 1:
                np.matmul(values[:, half, 0], matrix.T, out=out[:, half, 0])
            else:
                np.matmul(matrix, values[:, half], out=out[:, half])


@kernel((array(3), array(3), boolean))
def _fold(source: Array, target: Array, back: bool) -> None:
    """Turn mirrored pairs of points into their sums, in the first half, and their differences."""
    outer, n, inner = source.shape
    pairs, root = n // 2, math.sqrt(0.5)
    for o in range(outer):
        for j in range(pairs):
            read, write = (n - pairs + j, n - 1 - j) if back else (n - 1 - j, n - pairs + j)
            for i in range(inner):
                first, second = root * source[o, j, i], root * source[o, read, i]
                target[o, j, i], target[o, write, i] = first + second, first - second
        for i in range(inner * (n % 2)):
            target[o, pairs, i] = source[o, pairs, i]
