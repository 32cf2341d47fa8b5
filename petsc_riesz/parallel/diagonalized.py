"""Distributed solves with a Kronecker sum plus a constant, in bases that diagonalise its axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from mpi4py import MPI

from ..numerics.bases import Basis, EigenBasis, half_problem, sine_eigenvalues
from ..numerics.grid import Array
from ..numerics.stiffness import Axis
from .events import event
from .product import FoldedProduct
from .slabs import Slabs, split
from .transpose import Transpose


def eigenbases(axes: Sequence[Axis], comm: MPI.Comm) -> list[Basis]:
    """Collective. One rank solves each half problem, so that all agree on the eigenvectors' signs."""
    units = [Axis(axis.n, axis.order, 1.0, axis.scheme) for axis in axes]
    jobs = [(unit, odd) for unit in dict.fromkeys(units) for odd in (False, True)]
    mine = {job: np.linalg.eigh(half_problem(*job)) for job in jobs[comm.rank :: comm.size]}
    if comm.size > 1:
        mine = {job: comm.bcast(mine.get(job), number % comm.size) for number, job in enumerate(jobs)}
    return [
        EigenBasis(*((axis.scale * mine[unit, odd][0], mine[unit, odd][1]) for odd in (False, True)))
        for axis, unit in zip(axes, units)
    ]


class DiagonalizedSolve:
    """Transform each axis, divide by the sums of the eigenvalues, and transform back."""

    def __init__(self, slabs: Slabs, bases: Sequence[Basis]) -> None:
        self._slabs, self._bases = slabs, bases
        self._transpose = Transpose(slabs.comm, slabs.edges, split(slabs.plane_size, slabs.comm.size))
        plane = reduce(np.add.outer, [basis.eigenvalues for basis in bases[-2::-1]], np.zeros(1))
        self._across = plane.ravel()[self._transpose.own_columns]

    def solve(self, shift: float, b: Array, x: Array) -> None:
        """Collective."""
        transpose, last = self._transpose, self._bases[-1]
        own = transpose.own_rows, transpose.own_columns
        x[:] = b
        rows = self._within_planes(x, [basis.forward for basis in self._bases[:-1]])
        transpose.to_columns(rows)
        transpose.columns[own[0]] = rows[:, own[1]]
        if transpose.columns.size:
            with event("Transform"):
                modes = last.forward(transpose.columns[None])
                modes[0] /= np.add.outer(last.eigenvalues + shift, self._across)
                transpose.columns[:] = last.backward(modes)[0]
        transpose.to_rows(rows)
        rows[:, own[1]] = transpose.columns[own[0]]
        x[:] = self._within_planes(rows, [basis.backward for basis in self._bases[:-1]]).ravel()

    def _within_planes(self, values: Array, transforms: Sequence[Callable[[Array], Array]]) -> Array:
        shape = self._slabs.shape
        with event("Transform"):
            for axis, transform in enumerate(transforms if values.size else ()):
                values = transform(values.reshape(-1, shape[axis], math.prod(shape[:axis])))
        return values.reshape(len(self._slabs.planes), self._slabs.plane_size)


class SplitSineSolve:
    """The τ solve on a single line that the ranks share.

    With w_j = exp(iπ j² / 2(n+1)), sin(π jk / (n+1)) = Im(w_j w_k conj w_(j-k)). So a sine transform
    is a Toeplitz product, and we have a distributed one.
    """

    def __init__(self, slabs: Slabs, axis: Axis) -> None:
        def chirp(points: range, part: Callable[[Array], Array]) -> Array:
            squares = np.arange(points.start, points.stop) ** 2 % (4 * axis.n + 4)
            return part(np.pi * squares / (2 * axis.n + 2))

        self._cosines, self._sines = (FoldedProduct(slabs, partial(chirp, part=f)) for f in (np.cos, np.sin))
        points = range(slabs.planes.start + 1, slabs.planes.stop + 1)
        self._cos, self._sin = chirp(points, np.cos), chirp(points, np.sin)
        self._eigenvalues, self._norm = sine_eigenvalues(axis, slabs.planes), (axis.n + 1) / 2

    def solve(self, shift: float, b: Array, x: Array) -> None:
        """Collective."""
        x[:] = self._transform(self._transform(b) / (self._norm * (self._eigenvalues + shift)))

    def _transform(self, values: Array) -> Array:
        real, imaginary = self._cos * values, self._sin * values
        cr, ci, sr, si = products = np.empty((4, len(values)))
        for number, out in enumerate(products):
            (self._cosines, self._sines)[number // 2].apply((real, imaginary)[number % 2], out)
        return self._sin * (cr + si) + self._cos * (ci - sr)
