"""Distributed solves with a Kronecker sum plus a constant, in bases that diagonalise its axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from mpi4py import MPI

from ..numerics.bases import Basis, EigenBasis, FullBasis, eigenbasis, eigenproblems, line_matrix
from ..numerics.grid import Array, along
from ..numerics.kernels import Kernel
from .events import event
from .lines import Lines
from .partition import Partition
from .product import FoldedProduct

Spectrum = Callable[[Array], Array]  # from the sums of the axes' eigenvalues to what they are divided by


def eigenbases(kernels: Sequence[Kernel], comm: MPI.Comm) -> list[EigenBasis | FullBasis]:
    """Collective. One rank solves each eigenproblem, so that all agree on the eigenvectors' signs."""
    lines = {kernel: line_matrix(kernel) for kernel in kernels}
    jobs = [
        (kernel, problem) for kernel, (matrix, _) in lines.items() for problem in eigenproblems(matrix, kernel.ends)
    ]
    solved: list = [
        np.linalg.eigh(problem) if n % comm.size == comm.rank else None for n, (_, problem) in enumerate(jobs)
    ]
    if comm.size > 1:
        solved = [comm.bcast(answer, number % comm.size) for number, answer in enumerate(solved)]
    return [
        eigenbasis([answer for (owner, _), answer in zip(jobs, solved) if owner == kernel], lines[kernel][1])
        for kernel in kernels
    ]


class DiagonalizedSolve:
    """Transform each axis, divide by the eigenvalues, and transform back. All methods are collective."""

    def __init__(self, partition: Partition, bases: Sequence[Basis], weights: Sequence[float]) -> None:
        """The matrix is the sum of the axes' own, each times its weight."""
        self._bases, self._lines = bases, [Lines(partition, axis) for axis in range(len(bases))]
        plane = np.zeros((1, *partition.local_shape[1:]))
        for axis, points in enumerate(partition.box[:-1]):
            plane = plane + along(weights[axis] * bases[axis].eigenvalues[points.start : points.stop], axis, len(bases))
        self._across = plane.ravel()[self._lines[-1].mine[2]]
        self._along = weights[-1] * bases[-1].eigenvalues

    def solve(self, spectrum: Spectrum, b: Array, x: Array) -> None:
        def divide(lines: Array) -> Array:
            modes = self._bases[-1].forward(lines)
            modes[0] /= spectrum(np.add.outer(self._along, self._across))
            return self._bases[-1].backward(modes)

        x[:] = b
        values = x
        with event("Transform"):
            for basis, lines in zip(self._bases[:-1], self._lines):
                values = lines.map(basis.forward, values)
            values = self._lines[-1].map(divide, values)
            for basis, lines in zip(self._bases[:-1], self._lines):
                values = lines.map(basis.backward, values)
        if not np.shares_memory(values, x):
            x[:] = values.ravel()


class SplitSineSolve:
    """The τ solve on a single line that the ranks share.

    With w_j = exp(iπ j² / 2(n+1)), sin(π jk / (n+1)) = Im(w_j w_k conj w_(j-k)). So a sine transform
    is a Toeplitz product, and we have a distributed one.
    """

    def __init__(self, partition: Partition, kernel: Kernel, weight: float) -> None:
        def chirp(points: range, part: Callable[[Array], Array]) -> Array:
            squares = np.arange(points.start, points.stop) ** 2 % (4 * kernel.n + 4)
            return part(np.pi * squares / (2 * kernel.n + 2))

        self._cosines, self._sines = (FoldedProduct(partition, partial(chirp, part=f)) for f in (np.cos, np.sin))
        points = range(partition.box[0].start + 1, partition.box[0].stop + 1)
        self._cos, self._sin = chirp(points, np.cos), chirp(points, np.sin)
        self._eigenvalues = weight * kernel.symbol(np.pi * np.array(points) / (kernel.n + 1))
        self._norm = (kernel.n + 1) / 2

    def solve(self, spectrum: Spectrum, b: Array, x: Array) -> None:
        """Collective."""
        x[:] = self._transform(self._transform(b) / (self._norm * spectrum(self._eigenvalues.copy())))

    def _transform(self, values: Array) -> Array:
        real, imaginary = self._cos * values, self._sin * values
        cr, ci, sr, si = products = np.empty((4, len(values)))
        for number, out in enumerate(products):
            (self._cosines, self._sines)[number // 2].apply((real, imaginary)[number % 2], out)
        return self._sin * (cr + si) + self._cos * (ci - sr)
