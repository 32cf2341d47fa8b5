"""Banded levels: short stencils and a diagonal shift, which need halos and no FFT."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from petsc4py import PETSc
from scipy.linalg import toeplitz

from ...numerics import stencil
from ...numerics.bands import REACH, band, end_corrections
from ...numerics.coarsening import LevelGrid
from ...numerics.grid import Array
from ...parallel.events import event
from ...parallel.slabs import Slabs
from ...relaxation.spectrum import Spectrum
from ..operator import Operator
from .level import Level, penalised_shift, shell
from .transfer import Transfer
from .views import View, for_kernel

_SINGLE_CONDITION = 1e7  # beyond this, rounding x to single precision would undo the smoothing
_NO_SWEEPS = np.empty(0)


class BandedLevel(Level):
    """A Kronecker sum of banded Toeplitz matrices plus diag(shift): P^T A P with lumped masses."""

    _damping: NDArray[np.float32]

    def __init__(self, grid: LevelGrid, slabs: Slabs, finer: BandedLevel | None) -> None:
        super().__init__(grid, slabs)
        self._finer = finer
        bands = [band(axis) for axis in grid.axes]
        self._diagonals = [float(column[0]) for column in bands]
        self._bands = grid.volume * np.concatenate(for_kernel(bands, grid.shape, 0 * bands[0]))
        self._bands[:: REACH + 1] = 0, 0, grid.volume * sum(self._diagonals)
        self._views: dict[int, View] = {}
        self._ring = np.empty(0)
        if finer is not None:
            self._transfer = Transfer(finer.slabs, slabs)
            self.interpolation = shell(self._transfer, finer.slabs, slabs)

    def update(self, operator: Operator) -> None:
        grid, slabs, diagonal = self.grid, self.slabs, self.grid.volume * sum(self._diagonals)
        if self._finer is None:
            shift = penalised_shift(operator)
        else:
            self._transfer.set_damping(self._finer._damping)
            self._transfer.restrict(self._finer._pending, shift := np.empty(slabs.sizes[0]))
            del self._finer._pending
        self._pending: Array = shift  # until the next level has restricted it
        least = slabs.comm.allreduce(float(shift.min(initial=math.inf)), MPI.MIN)
        self.spectrum = Spectrum.of(grid, self._diagonals, least / grid.volume)
        self._unit = diagonal + least
        self._condition = self._unit / (least + grid.volume * operator.stiffness.lowest)

        self._shift, self._damping = np.empty((2, len(shift)), np.float32)
        stencil.coefficients(shift, diagonal, self._unit, self._shift, self._damping)
        for number, (axis, points) in enumerate(zip(grid.axes, slabs.box)):
            for point, (gain, factor) in zip((0, axis.n - 1), end_corrections(axis)):
                if point in points:
                    face: tuple = (..., point - points.start, *[slice(None)] * number)
                    self._shift.reshape(slabs.local_shape)[face] += grid.volume * gain / self._unit
                    self._damping.reshape(slabs.local_shape)[face] *= factor if grid.halve[number] else 1
        self._plans: dict[int, tuple[View, stencil.Parts, stencil.Triple, Array, int]] = {}

    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        with event("Band"):
            self._relax(_NO_SWEEPS, x.array_r, None, y.array_w)

    def smooth(self, omegas: Array, b: PETSc.Vec, x: PETSc.Vec, from_zero: bool) -> None:
        """Collective. One Jacobi sweep for each ω, all with one exchange of halos."""
        with event("Smooth"):
            values = x.array_w
            self._relax(omegas, None if from_zero else values, b.array_r, values)

    def _relax(self, omegas: Array, x: Array | None, b: Array | None, out: Array) -> None:
        products = max(len(omegas), 1) - (x is None)
        view, shift, shape, bands, first = self._plans.get(products) or self._plan(products)
        inputs = [view.fetch(name, values) for name, values in (("x", x), ("b", b)) if values is not None]
        if len(out):
            single = self.magnitude is not None and self._condition < _SINGLE_CONDITION
            ring, magnitude = (self._ring.view(np.float32), self.magnitude) if single else (self._ring, 1.0)
            arguments = shift, shape, bands, omegas, x is None, self._unit, magnitude, first, out, ring
            stencil.relax(inputs[0], inputs[-1], *arguments)
            PETSc.Log.logFlops(len(out) * products * (3 * REACH * len(self._diagonals) + 7))

    def _plan(self, products: int) -> tuple[View, stencil.Parts, stencil.Triple, Array, int]:
        """Collective. What the kernel needs for this many products in a row."""
        slabs, reach = self.slabs, REACH * products
        if products not in self._views:
            self._views[products] = View(slabs, slabs, lambda own: (own.start - reach, own.stop + reach))
        view = self._views[products]
        shape = for_kernel(view.sizes, self.grid.shape, 1)
        if len(self._ring) < stencil.ring_size(shape, products):
            self._ring = np.empty(stencil.ring_size(shape, products))
        first = (slabs.planes.start - view.planes.start) * slabs.plane_size
        self._plans[products] = view, view.fetch("shift", self._shift), shape, self._bands / self._unit, first
        return self._plans[products]

    def diagonal(self) -> Array:
        return self._bands[2 * (REACH + 1)] + self._unit * self._shift.astype(float)

    def jacobi(self) -> Array:
        return self.weight.omega / self.diagonal()

    def dense(self, own: slice) -> Array:
        """With whole columns, since no coarser level takes over the long waves."""
        matrix = self._unit * self._shift.astype(float)[:, None] * np.eye(self.slabs.sizes[1])[own]
        for number, axis in enumerate(self.grid.axes):
            factors: list = [np.eye(n) for n in self.grid.shape]
            factors[number] = toeplitz(self.grid.volume * axis.column())
            matrix += reduce(np.kron, factors[::-1])[own]
        return matrix
