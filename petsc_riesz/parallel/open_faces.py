"""What the places beyond open ends add to the isotropic product.

Along an axis with open ends, each heat kernel is its part of a circulant matrix plus a column for each such end. The
product over the axes therefore has a further term for each face, edge and corner of the box at which ends are open.
Such a term takes the values there, convolves them along the other axes, and spreads them inward. The columns of all
heat kernels span a few dozen directions, so the spreading is a thin matrix product.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..numerics.grid import Array
from ..numerics.isotropic import IsotropicKernel
from .partition import Partition
from .product import Product

_ROUNDING = 1e-15  # directions whose singular value is a smaller share of the greatest are left out


class _OpenAxis:
    """The heat kernels' columns on this rank's points: `basis` @ `coefficients`[time, end]."""

    def __init__(self, kernel: IsotropicKernel, axis: int, points: range) -> None:
        columns = kernel.losses[axis].end_columns(points)
        heat = -np.stack(list(columns.values()), axis=1)
        weighted = kernel.weights[:, None, None] * heat
        _, sizes, directions = np.linalg.svd(np.concatenate(weighted), full_matrices=False)
        self.basis = directions[sizes >= _ROUNDING * sizes.max(initial=0)].T
        self.coefficients = heat @ self.basis
        self.selection = np.equal.outer(points, list(columns)).astype(float)  # [point, end]


class _Face:
    """The term of one set of open axes. Its arrays are indexed [x, y, z]."""

    def __init__(self, partition: Partition, kernel: IsotropicKernel, opened: dict[int, _OpenAxis], scale: float):
        self._partition, self._opened, grid = partition, opened, kernel.grid
        self._across = {a: grid.ends[a].embedding(n) for a, n in enumerate(grid.shape) if a not in opened}
        ndim, time = grid.ndim, 2 * grid.ndim  # einsum's labels: a for a mode along axis a, and ndim + a for its end
        factors: list = [-scale * kernel.weights, [time]]
        for axis, own in opened.items():
            factors += [own.coefficients, [time, ndim + axis, axis]]
        for axis, embedding in self._across.items():
            half = np.arange(embedding.length // 2 + 1)
            every = np.minimum(np.arange(embedding.length), np.arange(embedding.length, 0, -1))
            heat = 1 - kernel.losses[axis].by_wave(embedding.length)
            factors += [heat[:, half if axis == max(self._across) else every], [time, axis]]
        self._modes = list(range(ndim))
        self._ends = [ndim + axis if axis in opened else axis for axis in range(ndim)]
        self._labels = sorted({*self._modes, *self._ends})
        self._core = np.einsum(*factors, self._labels, optimize=("greedy", sys.maxsize))

    def add(self, x: Array, y: Array, transposed: bool) -> None:
        """Collective."""
        selections = {axis: own.selection for axis, own in self._opened.items()}
        bases = {axis: own.basis for axis, own in self._opened.items()}
        if transposed:
            face = self._summed(self._convolved(self._whole(_contracted(x, bases)), self._modes, self._ends))
            y += _contracted(self._own(face), {axis: matrix.T for axis, matrix in selections.items()})
        else:
            modes = self._convolved(self._summed(self._whole(_contracted(x, selections))), self._ends, self._modes)
            y += _contracted(self._own(modes), {axis: matrix.T for axis, matrix in bases.items()})

    def _own(self, whole: Array) -> Array:
        """A view of this rank's points across."""
        box = self._partition.box
        return whole[*(slice(p.start, p.stop) if a in self._across else slice(None) for a, p in enumerate(box))]

    def _whole(self, own: Array) -> Array:
        """With zeros at the other ranks' points across."""
        whole = np.zeros([self._across[a].n if a in self._across else n for a, n in enumerate(own.shape)])
        self._own(whole)[...] = own
        return whole

    def _summed(self, values: Array) -> Array:
        self._partition.comm.Allreduce(MPI.IN_PLACE, values := np.ascontiguousarray(values))
        return values

    def _convolved(self, values: NDArray, source: Sequence[int], target: Sequence[int]) -> Array:
        """Through the core, from the labels `source` to the labels `target`."""
        axes, lengths = list(self._across), [embedding.length for embedding in self._across.values()]
        for axis, embedding in self._across.items():
            values = embedding.embedded(values, axis)
        waves = np.fft.rfftn(values, axes=axes) if axes else values
        waves = np.einsum(self._core, self._labels, waves, source, target)
        values = np.fft.irfftn(waves, lengths, axes) if axes else waves
        return values[*(slice(self._across[a].n if a in self._across else None) for a in range(values.ndim))]


def _contracted(values: Array, matrices: dict[int, Array]) -> Array:
    """Along each of these axes, the values times a matrix [old index, new index]."""
    for axis, matrix in matrices.items():
        values = np.moveaxis(np.tensordot(values, matrix, (axis, 0)), -1, axis)
    return values


class WithOpenFaces:
    """An isotropic product that leaves out the places beyond open ends, plus what those add."""

    def __init__(self, inner: Product, partition: Partition, kernel: IsotropicKernel, scale: float) -> None:
        self._inner, self._shape = inner, partition.local_shape
        axes = {a: _OpenAxis(kernel, a, partition.box[a]) for a, ends in enumerate(kernel.grid.ends) if ends.open}
        sets = [dict(chosen) for count in range(1, len(axes) + 1) for chosen in combinations(axes.items(), count)]
        self._faces = [_Face(partition, kernel, opened, scale) for opened in sets]

    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        self._inner.apply(x, y, add, transposed)
        for face in self._faces:
            face.add(x.reshape(self._shape).T, y.reshape(self._shape).T, transposed)
