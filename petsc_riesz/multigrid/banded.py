"""Banded levels: short stencils and a diagonal shift, which need halos and no FFT."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from petsc4py import PETSc

from ..loops import stencil
from ..loops.stencil import REACH
from ..numerics.bands import band, shortfalls
from ..numerics.coarsening import LevelGrid, LevelKernel, samples
from ..numerics.grid import Array, Box, lifted, stretch
from ..parallel.agree import extremes
from ..parallel.events import event
from ..parallel.partition import Partition
from ..parallel.window import Window, widened
from ..relaxation.spectrum import Spectrum
from ..transport.strands import Strand
from ..transport.surrogate import Surrogate
from .level import Level, penalised_shift, shell
from .resistive import ResistiveTransfer
from .stencils import AxisStencil, packed
from .transfer import Interpolation, Transfer

_SINGLE_CONDITION = 1e7  # beyond this, rounding x to single precision would undo the smoothing
_NO_SWEEPS, _NOTHING = np.empty((0, 2)), np.empty(0)

# scripts/sweep_constants shows what these do to the iteration counts.
_SOFTENING = 0.4  # the share of the last spring that an edge gives up, for each unit of 2 - order
_STEEPNESS = 0.4  # how far the interpolation at an edge goes from a straight line toward distance^(order/2)
_STIFFENING = 3  # about the number of sweeps in one visit to a level


class BandedLevel(Level):
    """The strands as stencils plus diag(shift), times the volume of a cell: Pᵀ A P with lumped masses."""

    transfer: Interpolation  # from it to the finer one
    _damping: NDArray  # of the interpolation onto it

    def __init__(self, surrogate: Surrogate, grid: LevelGrid, partition: Partition, finer: BandedLevel | None) -> None:
        super().__init__(grid, partition)
        self._finer, self._ends, self._transposed = finer, surrogate.stiffness.grid.ends, surrogate.transposed
        self.symmetric, self._fitted = surrogate.symmetric, surrogate.stiffness.scheme.fitted
        fine = surrogate.stiffness.grid.shape
        self._volume = math.prod(ends.cells(n) / ends.cells(m) for n, m, ends in zip(fine, grid.shape, self._ends))
        self._wraps = [ends.wraps for ends in self._ends]
        self._true: Sequence[Strand] = surrogate.strands
        if finer is not None:
            exponents = [finer._exponent(axis) for axis in range(len(fine))]
            levels = finer.partition, partition, self._ends, exponents
            if any(strand.links for strand in finer._true):
                self.transfer = resistive = ResistiveTransfer(*levels, finer._true)
                self._true = resistive.strands
            else:
                self.transfer = linear = Transfer(*levels)
                self._true = [strand.coarsened(linear) for strand in finer._true]
        self._kernels = [LevelKernel(strand.kernel, grid.shape[strand.axis]) for strand in self._true]
        self.strands = [strand.scaled(self._stiffening(number)) for number, strand in enumerate(self._true)]
        self._rows = [band(kernel).tolist() for kernel in self._kernels]
        centres = [self._volume * row[REACH] for row in self._rows]
        self._mean = sum(strand.mean * centre for strand, centre in zip(self.strands, centres))
        self._centre = np.ravel(sum(strand.weight * centre for strand, centre in zip(self.strands, centres)))
        self._jump = self._largest_jump() if any(strand.varies for strand in self.strands) else 0.0
        self._lowest = self._volume * surrogate.lowest
        self._windows: dict[int, Window] = {}
        self._bands: dict[tuple[int, type], list[NDArray]] = {}
        self._blocks: dict[tuple[int, type], tuple[stencil.Block, NDArray]] = {}

    def _stiffening(self, number: int) -> float:
        """A factor on a strand, which makes up for what the finer levels do to this level's long waves.

        Their bands miss a part of the symbol there, so their residuals miss that part of what their sweeps
        have done. Each sweep does about 1/diagonal.
        """
        kernel, excess, level = self._kernels[number], 0.0, self._finer
        table = shortfalls(kernel.fine)
        while level is not None:
            missed = table[level._kernels[number].halvings][kernel.halvings]
            excess, level = excess + missed * level.strands[number].mean * level._volume / level._mean, level._finer
        return 1 + _STIFFENING * excess

    def _largest_jump(self) -> float:
        """Collective. Of the diagonal between two neighbours, in decades."""
        window = Window(
            self.partition, lambda box: list(map(widened, box, [1] * 3, self.grid.shape, self._wraps)), self.partition
        )
        logs = window.gather(np.log10((self._centre / self._mean).astype(np.float32).clip(1e-6)))
        jumps = [np.abs(np.diff(logs, axis=axis)).max(initial=0) for axis in range(logs.ndim)]
        return round(min(extremes(jumps, self.partition.comm)[1], 4), 3)

    def _exponent(self, axis: int) -> float:
        """That of the interpolation at the edges. The strongest strand decides."""
        pairs = [
            (s.mean * samples(k).half, s.kernel.order)
            for s, k in zip(self.strands, self._kernels)
            if s.axis == axis and s.diffuses
        ]
        return 1 - _STEEPNESS * (1 - max(pairs, default=(0, 2))[1] / 2)

    def interpolation(self) -> PETSc.Mat:
        assert self._finer
        return shell(self.transfer, self._finer.partition, self.partition)

    def update(self, surrogate: Surrogate) -> None:
        if self._finer is None:
            shift = penalised_shift(surrogate)
        else:
            self.transfer.set_damping(self._finer._damping)
            self.transfer.restrict(self._finer.take_shift(), shift := np.empty(self.partition.sizes[0]))
            np.maximum(shift, 0, out=shift)
        self._unrestricted: Array | None = shift
        least = extremes(shift, self.partition.comm)[0]
        parts = [
            (s.axis, kernel, s.mean, row[REACH]) for s, kernel, row in zip(self.strands, self._kernels, self._rows)
        ]
        self.spectrum = Spectrum.of(self.grid, parts, least / self._volume, self._jump)
        self._unit = self._mean + least or 1.0
        self._condition = self._unit / (least + self._lowest or self._unit / max(self.grid.shape) ** 2)
        self._shift, self._damping = np.empty((2, len(shift)), np.float32)
        stencil.coefficients(shift, self._centre, self._unit, self._shift, self._damping)
        self._move_edges()
        self._blocks.clear()

    def take_shift(self) -> Array:
        """For the next level to restrict. It is as large as a vector, and so is not kept."""
        shift, self._unrestricted = self._unrestricted, None
        assert shift is not None
        return shift

    def _move_edges(self) -> None:
        """A coarse grid's solution vanishes too far inside an absorbing edge. A softer last point moves it out."""
        shift = self._shift.reshape(self.partition.local_shape)
        for strand, kernel, row in zip(self.strands, self._kernels, self._rows):
            points = self.partition.box[strand.axis]
            if not (strand.diffuses and shift.size):
                continue
            behind = 1 - (not self._fitted) / kernel.ratio  # a fitted scheme's own solution is not behind
            spring = (row[REACH + 1] + row[REACH - 1]) / 2
            gain = _SOFTENING * (2 - kernel.fine.order) * behind * spring
            absorbing = {point for point, end in zip((0, kernel.n - 1), kernel.fine.ends) if end.absorbs}
            for point in absorbing & {*points[:1], *points[-1:]}:
                face = stretch(strand.axis, point - points.start, 1)
                weight = strand.weight[face] if strand.varies else strand.weight
                shift[face] += self._volume * gain * weight / self._unit

    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        with event("Band"):
            self._relax(_NO_SWEEPS, x.array_r, np.zeros(x.local_size), _NOTHING, y.array_w)
        y.scale(-1)

    def smooth(
        self,
        sweeps: Array,
        b: Array,
        x: Array,
        from_zero: bool,
        residual: Array | None = None,
        halo: Array | None = None,
    ) -> Array:
        """Collective. The sweeps, and if asked for the residual after them, with one exchange of halos.

        It returns the halo of b, which a later call with the same b and as many products may pass as its `halo`.
        """
        with event("Smooth"):
            # The kernel writes behind where it reads, but a periodic axis comes around to its start again.
            given = None if from_zero else x.copy() if any(self._wraps[1:]) else x
            return self._relax(sweeps, given, b, x, residual, halo)

    def _relax(
        self, sweeps: Array, x: Array | None, b: Array, out: Array, residual: Array | None, halo: Array | None = None
    ) -> Array:
        products = len(sweeps) - (x is None) + (residual is not None)
        magnitude = self.magnitude if self._condition < _SINGLE_CONDITION else None
        key = products, np.float32 if magnitude else np.float64
        block, ring = self._blocks.get(key) or self._block(*key)
        window = self._windows[products]
        arriving = None if x is None else window.begin(x, magnitude and magnitude / self._unit)
        rhs = b, window.fetch(b, magnitude) if halo is None else halo
        start = rhs if arriving is None else (x, arriving())
        if len(b):
            job = stencil.Pass(sweeps, x is None, magnitude or 1.0, out, _NOTHING if residual is None else residual)
            stencil.relax(block, job, start, rhs, ring)
            PETSc.Log.logFlops(len(b) * products * (4 * REACH * len(self.grid.shape) + 9))
        return rhs[1]

    def _block(self, products: int, real: type) -> tuple[stencil.Block, NDArray]:
        """Collective. What the kernel needs for this many products in a row."""
        partition, ndim = self.partition, len(self.grid.shape)
        whole_rows = partition.ranks[0] == 1
        depths = [0 if axis == 0 and whole_rows else REACH * products for axis in range(ndim)]
        wraps = self._wraps

        def wanted(box: Box) -> list[NDArray]:
            return list(map(widened, box, depths, self.grid.shape, wraps))

        if products not in self._windows:
            self._windows[products] = Window(partition, wanted, partition)
        window = self._windows[products]
        if (products, real) not in self._bands:
            scale = self._volume / (self._mean or 1.0)
            axes = [
                AxisStencil(
                    [s for s in self.strands if s.axis == a], a, partition, wanted, scale, real, self._transposed
                ).entries
                for a in range(ndim)
            ]
            axes[0][REACH] = sum(entries[REACH] for entries in axes)
            self._bands[products, real] = [packed(entries) for entries in axes]
        along_x, *others = self._bands[products, real]
        first = [depth if wrap else min(depth, own.start) for depth, wrap, own in zip(depths, wraps, partition.box)]
        own = tuple(
            value
            for row, filler in ((first, 0), (list(map(len, partition.box)), 1))
            for value in (row[-1] if ndim > 1 else filler, row[1] if ndim > 2 else filler, row[0])
        )
        rescale = (self._mean or 1.0) / self._unit
        shift = self._shift / np.float32(rescale)
        block = stencil.Block(
            window.rows,
            window.shape[-1],
            whole_rows and wraps[0],
            own,
            others[-1] if others else along_x,
            others[0] if others else along_x,
            along_x,
            (shift, window.fetch(shift)),
            self._mean or 1.0,
        )
        self._blocks[products, real] = block, np.empty(stencil.ring_size(block, products + 1), real)
        return self._blocks[products, real]

    def diagonal(self) -> Array:
        block = (self._blocks.get((0, np.float64)) or self._block(0, np.float64))[0]
        centre = np.broadcast_to(block.along[:, :, REACH], (*block.rows.shape, block.points)).ravel()
        return block.unit * (centre + block.shift[0])

    def jacobi(self) -> Array:
        return self.weight.omega / self.diagonal()

    def dense(self) -> Array:
        """With whole columns, since no coarser level takes over the long waves."""
        return self._dense_strands + np.diag(self._unit * self._shift.astype(float))

    @cached_property
    def _dense_strands(self) -> Array:
        matrix = np.zeros(self.partition.sizes)
        for strand, kernel in zip(self.strands, self._kernels):
            matrix += strand.dense(kernel, partial(self._lifted, strand.axis))
        return matrix.T if self._transposed else matrix

    def _lifted(self, axis: int, line: Array) -> Array:
        """From a matrix along one axis to that on all points, times the volume of a cell."""
        return lifted(self._volume * line, self.grid.shape, axis)
