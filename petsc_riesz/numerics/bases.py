"""Orthogonal bases that diagonalise the matrix of an axis, nearly or exactly.

They transform arrays indexed [outer, along the axis, inner], and may overwrite their input.
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np
from numba import boolean

from ..loops.jit import array, kernel
from .edge_fit import EdgeFit, combined, without_growth
from .ends import Ends
from .grid import Array, along_lines
from .kernels import Kernel


class Basis(Protocol):
    eigenvalues: Array

    def forward(self, values: Array) -> Array: ...

    def backward(self, values: Array) -> Array: ...


class SineBasis:
    """The sines that vanish on the boundary, each with the symbol at its frequency: the τ matrix."""

    def __init__(self, kernel: Kernel) -> None:
        self.eigenvalues = kernel.symbol(np.pi * np.arange(1, kernel.n + 1) / (kernel.n + 1))

    def forward(self, values: Array) -> Array:
        from scipy.fft import dst  # slow to import, and twice as fast as FFTW at this one transform

        return dst(values, 1, axis=1, norm="ortho", overwrite_x=True)

    backward = forward


def line_matrix(kernel: Kernel) -> tuple[Array, Array]:
    """A symmetric matrix S and a vector q, such that the axis's matrix is diag(1/q) S diag(q)."""
    matrix, n = kernel.dense(), kernel.n
    if not kernel.scheme.fitted or not kernel.ends.absorbs:
        return matrix, np.ones(n)
    low, high = combined(EdgeFit.of(kernel, False), EdgeFit.of(kernel, True), kernel.ends.distances(np.arange(n), n))
    weight, gain = 1 + low.excess + high.excess, low.gain + high.gain
    if kernel.tempering:
        gain = without_growth(gain, matrix @ weight)
    root = np.sqrt(weight)
    matrix *= root
    matrix *= root[:, None]
    matrix.flat[:: n + 1] += gain
    return matrix, root


def eigenproblems(matrix: Array, ends: Ends) -> list[Array]:
    """The symmetric matrices whose eigenvectors make up those of an axis."""
    return [_half_problem(matrix, odd) for odd in (False, True)] if ends.low == ends.high else [matrix]


def eigenbasis(solved: list[tuple[Array, Array]], root: Array) -> EigenBasis | FullBasis:
    """From the eigenvalues and eigenvectors of those."""
    return EigenBasis(solved[0], solved[1], root) if len(solved) == 2 else FullBasis(solved[0], root)


def _half_problem(matrix: Array, odd: bool) -> Array:
    """The matrix on the vectors that are even, or odd, about the middle of the axis."""
    size = (len(matrix) + (not odd)) // 2
    half = matrix[:size, :size] + (-1 if odd else 1) * matrix[:size, ::-1][:, :size]
    if len(matrix) % 2 and not odd:  # the middle point is its own mirror image
        half[-1] /= math.sqrt(2)
        half[:, -1] /= math.sqrt(2)
    return half


class FullBasis:
    """The eigenvectors of an axis whose ends differ."""

    def __init__(self, problem: tuple[Array, Array], root: Array) -> None:
        """From the eigenvalues and eigenvectors of the S of `line_matrix`, and its q."""
        self._problem, self._root = problem, root
        self.eigenvalues, vectors = problem
        self._inward, self._outward = (vectors * root[:, None]).T, vectors / root[:, None]

    def transposed(self) -> FullBasis:
        return FullBasis(self._problem, 1 / self._root)

    def forward(self, values: Array) -> Array:
        return along_lines(self._inward, values, np.empty_like(values))

    def backward(self, values: Array) -> Array:
        return along_lines(self._outward, values, np.empty_like(values))


class EigenBasis:
    """The eigenvectors of an axis whose ends are alike. Each is even or odd, which halves the cost of a transform."""

    def __init__(self, even: tuple[Array, Array], odd: tuple[Array, Array], root: Array) -> None:
        """From the eigenvalues and eigenvectors of the two half problems, and the q of `line_matrix`."""
        self._halves, self._root = (even, odd), root
        self.eigenvalues = np.r_[even[0], odd[0]]
        self._inward = [(vectors * root[: len(vectors), None]).T for _, vectors in self._halves]
        self._outward = [vectors / root[: len(vectors), None] for _, vectors in self._halves]

    def transposed(self) -> EigenBasis:
        return EigenBasis(*self._halves, 1 / self._root)

    def forward(self, values: Array) -> Array:
        _fold(values, folded := np.empty_like(values), False)
        self._multiply(folded, self._inward, out=values)
        return values

    def backward(self, values: Array) -> Array:
        self._multiply(values, self._outward, out=(folded := np.empty_like(values)))
        _fold(folded, values, True)
        return values

    def _multiply(self, values: Array, matrices: list[Array], out: Array) -> None:
        even, odd = matrices
        for matrix, half in ((even, slice(len(even))), (odd, slice(len(even), None))):
            along_lines(matrix, values[:, half], out[:, half])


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
