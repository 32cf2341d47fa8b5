"""Galerkin levels: the exact products P^T A P, matrix-free but for their sparse parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from functools import reduce

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc
from scipy import sparse

from ..numerics.coarsening import LevelGrid, LevelKernel
from ..numerics.galerkin import GalerkinAxis, interpolation
from ..numerics.grid import Array, separable
from ..parallel.partition import Partition
from ..parallel.product import toeplitz_product
from ..relaxation.spectrum import Spectrum
from ..relaxation.weight import SAFETY
from ..transport.surrogate import Surrogate
from .level import Level, penalised_shift


def _kronecker(factors: Sequence[sparse.csr_array], rows: Partition, columns: Partition) -> PETSc.Mat:
    """Collective. From this rank's rows of each factor, x first."""
    local = reduce(lambda a, b: sparse.kron(a, b, format="csr"), factors[::-1])
    csr = local.indptr.astype(PETSc.IntType), local.indices.astype(PETSc.IntType), local.data
    return PETSc.Mat().createAIJ((rows.sizes, columns.sizes), csr=csr, comm=rows.comm)


class _Term:
    """The stiffness along one axis, times the mass matrices along the others."""

    def __init__(self, axes: Sequence[GalerkinAxis], number: int, partition: Partition) -> None:
        axis, self._slabs, points = axes[number], partition, partition.box[number]
        self._product = toeplitz_product(partition, number, axis.column)
        sizes = partition.local_shape[::-1]
        self._shape = math.prod(sizes[number + 1 :]), sizes[number], math.prod(sizes[:number])
        self._border = axis.border(points) if axis.halvings else None
        self._owns_last, self._shared = axis.n - 1 in points, number == len(axes) - 1
        factors = [
            interpolation(axis.n, rows, False) if i == number else other.mass[rows.start : rows.stop]
            for i, (other, rows) in enumerate(zip(axes, partition.box))
        ]
        self.masses = _kronecker(factors, partition, partition)
        diagonals = [factor.diagonal(rows.start) for factor, rows in zip(factors, partition.box)]
        self.diagonal = separable([*diagonals[:number], axis.diagonal(points), *diagonals[number + 1 :]])

    def add(self, x: PETSc.Vec, work: PETSc.Vec, y: PETSc.Vec) -> None:
        """Collective."""
        self._product.apply(x.array_r, work.array_w)
        if self._border is not None:
            self._add_border(self._border, x.array_r.reshape(self._shape), work.array.reshape(self._shape))
        self.masses.multAdd(work, y, y)

    def _add_border(self, border: Array, x: Array, y: Array) -> None:
        weighted = np.tensordot(x, border, (1, 0))
        ends = np.array([weighted, x[:, -1] if self._owns_last else np.zeros_like(weighted)])
        if self._shared:
            self._slabs.comm.Allreduce(MPI.IN_PLACE, ends)
        y += border[:, None] * ends[1][:, None]
        if self._owns_last:
            y[:, -1] += ends[0]


class GalerkinLevel(Level):
    """Σ Kronecker products of one stiffness and the other axes' masses + a sparse matrix from the shift."""

    symmetric = True

    def __init__(
        self, surrogate: Surrogate, grid: LevelGrid, partition: Partition, finer: GalerkinLevel | None
    ) -> None:
        super().__init__(grid, partition)
        self._finer, stiffness = finer, surrogate.stiffness
        self._axes = [
            GalerkinAxis(
                stiffness.kernel(axis),
                sum(strand.mean for strand in surrogate.strands if strand.axis == axis),
                fine.bit_length() - n.bit_length(),
            )
            for axis, (fine, n) in enumerate(zip(stiffness.grid.shape, grid.shape))
        ]
        self._terms = [_Term(self._axes, number, partition) for number in range(len(grid.shape))]
        self._work = PETSc.Vec().createMPI(partition.sizes, comm=partition.comm)
        self._shift: PETSc.Mat = None  # on a coarse level, until the first update
        if finer is None:
            identities = [interpolation(n, rows, False) for n, rows in zip(grid.shape, partition.box)]
            self._shift = _kronecker(identities, partition, partition)
        else:
            hats = list(map(interpolation, finer.grid.shape, finer.partition.box, finer.grid.halve))
            self._hats = _kronecker(hats, finer.partition, partition)

    def interpolation(self) -> PETSc.Mat:
        return copy(self._hats)  # another reference

    def update(self, surrogate: Surrogate) -> None:
        if self._finer is None:
            self._work.array_w[:] = penalised_shift(surrogate)
            self._shift.setDiagonal(self._work)
            # As in the paper, the finest level chooses one ω for all.
            parts = [(s.axis, LevelKernel(s.kernel, s.kernel.n), s.mean, s.kernel.centre) for s in surrogate.strands]
            self.spectrum = Spectrum.of(self.grid, parts, surrogate.shift_range[0])
        else:
            self._shift = self._finer._shift.ptap(self._hats, result=self._shift)
            self.spectrum = self._finer.spectrum

    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        self._shift.mult(x, y)
        for term in self._terms:
            term.add(x, self._work, y)

    def diagonal(self) -> Array:
        self._shift.getDiagonal(self._work)
        return self._work.array_r + sum(term.diagonal for term in self._terms)

    def jacobi(self) -> Array:
        """The cap is point by point: the matrix is at most the diagonal one `bound`."""
        weights = self.weight.omega / self.diagonal()
        if self.weight.source == "given":
            return weights
        self._shift.getRowSum(self._work)
        bound = self._work.array_r + self._highest() * sum(term.diagonal for term in self._terms)
        return np.minimum(weights, SAFETY / bound)

    def _highest(self) -> float:
        """λmax of D^-1 A without the shift, from the symbol."""
        theta = np.linspace(0, np.pi, 9)
        stiffness, mass = zip(*(axis.symbols(theta) for axis in self._axes))
        symbol = sum(separable([*mass[:i], t, *mass[i + 1 :]]) for i, t in enumerate(stiffness))
        middles = [m[len(theta) // 2] for m in mass]
        diagonal = sum(
            axis.column(range(1))[0] * math.prod(middles) / middle for axis, middle in zip(self._axes, middles)
        )
        return float(np.max(symbol) / diagonal)

    def dense(self) -> Array:
        starts, columns, values = self._shift.getValuesCSR()
        matrix = sparse.csr_array((values, columns, starts), shape=self.partition.sizes).toarray()
        for number, axis in enumerate(self._axes):
            factors = [axis.dense() if i == number else a.mass.toarray() for i, a in enumerate(self._axes)]
            matrix += reduce(np.kron, factors[::-1])
        return matrix

    def release(self) -> None:
        for owned in (self._shift, self._work, getattr(self, "_hats", None), *(term.masses for term in self._terms)):
            if owned is not None:
                owned.destroy()
