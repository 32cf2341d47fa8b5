"""The interpolation between two banded levels."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from petsc4py import PETSc

from ...numerics import stencil
from ...numerics.grid import Array
from ...parallel.events import event
from ...parallel.slabs import Slabs
from .views import View, for_kernel


class Transfer:
    """The context of the Mat diag(damping) P, with P linear interpolation. All methods are collective."""

    def __init__(self, fine: Slabs, coarse: Slabs) -> None:
        halve = [int(m < n) for n, m in zip(fine.shape, coarse.shape)]
        h = halve[-1]
        self._down = View(fine, coarse, lambda own: (own.start << h, (own.stop << h) + h))
        self._up = View(coarse, fine, lambda own: ((own.start - h) >> h, ((own.stop - 1) >> h) + 1))
        offset = [0] * (len(halve) - 1) + [fine.planes.start - (self._up.planes.start << h)]
        down, up, fine_sizes, coarse_sizes = (
            for_kernel(sizes, fine.shape, 1)
            for sizes in (self._down.sizes, self._up.sizes, fine.local_shape[::-1], coarse.local_shape[::-1])
        )
        flags, offsets = (for_kernel(values, fine.shape, 0) for values in (halve, offset))
        self._restriction, self._interpolation = (down, flags, coarse_sizes), (up, flags, fine_sizes, offsets)
        self._scratch = np.empty(3 * max(down[2], up[2]) + 4)

    def set_damping(self, damping: NDArray) -> None:
        self._damping, self._wide_damping = damping, self._down.fetch("damping", damping)

    def restrict(self, values: Array, out: Array) -> None:
        with event("Transfer"):
            parts = self._down.fetch("values", values)
            if len(out):
                stencil.restrict(parts, self._wide_damping, *self._restriction, out, self._scratch)
            PETSc.Log.logFlops(5 * len(values))

    def multTranspose(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        self.restrict(x.array_r, y.array_w)

    def multAdd(self, mat: PETSc.Mat, x: PETSc.Vec, base: PETSc.Vec, y: PETSc.Vec) -> None:
        if base != y:
            base.copy(y)
        with event("Transfer"):
            parts, out = self._up.fetch("values", x.array_r), y.array_w
            if len(out):
                stencil.interpolate(parts, self._damping, *self._interpolation, out, self._scratch)
            PETSc.Log.logFlops(5 * len(out))

    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        y.zeroEntries()
        self.multAdd(mat, x, y, y)
