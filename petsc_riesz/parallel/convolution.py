"""A convolution along all axes at once, as the isotropic operator is, on FFTs that skip the padding's zeros.

Each plane is transformed by its owner. That leaves a product along the last axis for each of the
plane's frequencies, which an `AxisProduct` does between its transposes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyfftw
from numpy.typing import NDArray
from petsc4py import PETSc

from ..loops.embedding import Embedding
from ..loops.toeplitz import FLAGS
from ..numerics.ends import Ends
from ..numerics.grid import Array
from ..numerics.isotropic import IsotropicKernel
from .events import event
from .open_faces import WithOpenFaces
from .partition import Partition
from .product import AxisProduct, Product
from .window import Window, same_points

_BATCH_POINTS = 32768


class _PlaneTransform:
    """The real FFT of a batch of planes, or in 2D of rows. Padding along y is added only after the FFT along x."""

    def __init__(self, embeddings: Sequence[Embedding], planes: int) -> None:
        self._x, self._y = x, y = (*embeddings, Embedding(1, 1))[:2]
        self.batch = max(min(_BATCH_POINTS // (x.length * y.length), planes), 1)
        self._real = pyfftw.zeros_aligned((self.batch, y.n, x.length))
        self._waves = pyfftw.zeros_aligned((self.batch, y.length, x.length // 2 + 1), complex)
        rows = self._waves[:, : y.n]
        self._forward = [pyfftw.FFTW(self._real, rows, flags=FLAGS).execute]
        self._backward = [pyfftw.FFTW(rows, self._real, direction="FFTW_BACKWARD", flags=FLAGS).execute]
        if y.length > 1:
            self._forward.append(pyfftw.FFTW(self._waves, self._waves, axes=[1], flags=FLAGS).execute)
            back = pyfftw.FFTW(self._waves, self._waves, axes=[1], direction="FFTW_BACKWARD", flags=FLAGS)
            self._backward.insert(0, back.execute)
        self.shape = self._waves.shape[1:]

    def forward(self, planes: Array, out: NDArray) -> None:
        x, y, count = self._x, self._y, len(planes)
        self._real[:count, :, : x.n] = planes
        self._real[:count, :, x.n :] = 0
        if x.image_start:
            self._real[:count, :, x.image_start : x.image_start + x.n] = planes[..., ::-1]
        self._forward[0]()
        for along_y in self._forward[1:]:
            self._waves[:, y.n :] = 0
            if y.image_start:
                self._waves[:, y.image_start : y.image_start + y.n] = self._waves[:, y.n - 1 :: -1]
            along_y()
        out[...] = self._waves[:count]

    def backward(self, waves: NDArray) -> Array:
        self._waves[: len(waves)] = waves
        for plan in self._backward:
            plan()
        return self._real[: len(waves), :, : self._x.n]


class Convolution:
    """`set_eigenvalues` gives it its kernel. All methods are collective."""

    def __init__(self, partition: Partition, embeddings: Sequence[Embedding]) -> None:
        slabs = partition if partition.in_slabs else Partition.slabs(partition.comm, partition.shape)
        self._moves = None
        if slabs != partition:
            self._moves = Window(partition, same_points, slabs), Window(slabs, same_points, partition)
        self.lengths = [embedding.length for embedding in embeddings]
        *across, last = embeddings if len(embeddings) > 1 else (Embedding(1, 1), *embeddings)
        self._shape = len(slabs.box[-1]), (*across, Embedding(1, 1))[1].n, across[0].n
        self._planes = _PlaneTransform(across, self._shape[0])
        self._spectrum = np.empty((self._shape[0], *self._planes.shape), complex)
        table = Partition(partition.comm, ((0, 2 * math.prod(self._planes.shape)), slabs.cuts[-1]))
        self._along = AxisProduct(table, 1, last, together=2)

    def tabulate(self, eigenvalues: Callable[[list[NDArray]], NDArray]) -> NDArray:
        """This rank's eigenvalues, from a function that gives them for frequencies on each axis as [z, y, x]."""
        mine, width = self._along.layout.mine[2], self._planes.shape[1]
        first, last, along = mine.start // 2, mine.stop // 2, self._along.lines.frequencies
        if len(self.lengths) == 3:
            frequencies, skip = [np.arange(width), np.arange(first // width, -(-last // width)), along], first % width
        else:
            frequencies, skip = [np.arange(first, last), along][-len(self.lengths) :], 0
        return np.ascontiguousarray(eigenvalues(frequencies).reshape(len(along), -1)[:, skip : skip + last - first].T)

    def set_eigenvalues(self, table: NDArray) -> None:
        """From `tabulate`, or a function of that. The array is taken over."""
        table *= 1 / math.prod(self.lengths)
        self._along.lines.set_eigenvalues(table)

    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        source = (self._moves[0].gather(x) if self._moves else x).reshape(self._shape)
        target = np.empty(self._shape) if self._moves else y.reshape(self._shape)
        batches = [slice(first, first + self._planes.batch) for first in range(0, len(source), self._planes.batch)]
        with event("FFT"):
            for batch in batches:
                self._planes.forward(source[batch], self._spectrum[batch])
        spectrum = self._spectrum.view(float)
        self._along.apply(spectrum, spectrum, transposed=transposed)
        with event("FFT"):
            for batch in batches:
                planes = self._planes.backward(self._spectrum[batch])
                target[batch] = target[batch] + planes if add and not self._moves else planes
            PETSc.Log.logFlops(5 * spectrum.size * math.log2(math.prod(self.lengths[:-1])))
        if self._moves:
            y.reshape(-1)[:] = self._moves[1].gather(target).ravel() + (y.reshape(-1) if add else 0)


def isotropic_product(partition: Partition, kernel: IsotropicKernel, scale: float = 1.0) -> Product:
    """Collective."""
    product = Convolution(partition, list(map(Ends.embedding, kernel.grid.ends, kernel.grid.shape)))
    product.set_eigenvalues(product.tabulate(lambda waves: scale * kernel.eigenvalues(product.lengths, waves)))
    return product if kernel.self_adjoint else WithOpenFaces(product, partition, kernel, scale)
