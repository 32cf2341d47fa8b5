"""From a level's strands to the coefficients of its stencil at each point."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..loops.stencil import REACH, WIDTH
from ..numerics.bands import add_springs, band, negative_rates, turned
from ..numerics.coarsening import LevelKernel
from ..numerics.ends import Ends
from ..numerics.grid import Array, Box, along, at_lags, stretch
from ..parallel.partition import Partition
from ..parallel.window import Window
from ..transport.strands import Strand

LAGS = np.arange(-REACH, REACH + 1)


class AxisStencil:
    """`entries[k]` multiplies u at k - REACH points further on. Each broadcasts against the block."""

    def __init__(
        self,
        strands: Sequence[Strand],
        axis: int,
        level: Partition,
        block: Callable[[Box], Sequence[NDArray]],
        scale: float,
        real: type,
        transposed: bool,
    ) -> None:
        """Collective. `block` gives the indices on each axis, for a rank's own box."""
        self._axis, self._level, self._block, self._real = axis, level, block, real
        self._n, self._ndim = level.shape[axis], len(level.shape)
        self._margin = REACH * transposed  # a row of the transpose takes an entry from each row that near
        self._indices = self._widened(block(level.box)[axis], self._margin) if level.box[axis] else np.arange(0)
        self.entries: list = [np.zeros((1,) * self._ndim, real)] * WIDTH
        for strand in strands:
            row: NDArray = (scale * strand.mean * band(LevelKernel(strand.kernel, self._n))).astype(real)
            bands = self._bands(strand, row)
            own = self._transposed(bands) if transposed else bands
            self.entries = [total + part for total, part in zip(self.entries, own)]

    @staticmethod
    def _widened(indices: NDArray, depth: int) -> NDArray:
        """They run on past the ends of the axis."""
        return indices[0] + np.arange(-depth, len(indices) + depth) if len(indices) else indices

    def _bands(self, strand: Strand, row: NDArray) -> NDArray:
        """Collective. Indexed [lag, z, y, x]."""
        ends, around = strand.kernel.ends, partial(self._around, strand.kernel.ends)
        partners = np.add.outer(LAGS, along(self._indices, self._axis, self._ndim))
        column = row.reshape(WIDTH, *[1] * self._ndim)
        mirrored: NDArray | bool = False
        if ends.walled and strand.kernel.folds_arrivals:
            mirrored = (ends.low.mirrors & (partners < 0)) | (ends.high.mirrors & (partners >= self._n))
        bands = strand.stencil(column, mirrored, around) if strand.varies else turned(column, mirrored)
        if not (ends.walled or ends.open):
            return bands
        bands = self._folded(bands, ends)
        if strand.diffuses and negative_rates(row).any():
            roots = around(np.sqrt(strand.weight / strand.mean)) if strand.varies else np.ones_like(column)
            add_springs(bands, negative_rates(column) * self._by_end(partners, ends) * roots * roots[REACH])
        return bands

    def _by_end(self, partners: NDArray, ends: Ends) -> NDArray:
        """Whether a point or its partner is within REACH of a wall or an open end, where a sawtooth would start."""
        points = partners[REACH]
        low = (not ends.low.absorbs) & (np.minimum(points, partners) < REACH)
        high = (not ends.high.absorbs) & (np.maximum(points, partners) >= self._n - REACH)
        return (low | high) & (partners >= 0) & (partners < self._n)

    def _around(self, ends: Ends, field: Array) -> NDArray:
        """Collective. Its values at each lag from the points."""

        def wider(box: Box) -> list[NDArray]:
            indices = list(self._block(box))
            partners = self._widened(indices[self._axis], self._margin + REACH)
            indices[self._axis] = ends.nearest_points(partners, self._n)
            return indices

        wide = Window(self._level, wider, self._level).gather(field.astype(self._real))
        return at_lags(wide, self._axis, REACH)

    def _folded(self, bands: NDArray, ends: Ends) -> NDArray:
        """What would come from beyond an end that does not absorb comes from the point that stands for it."""
        points = along(self._indices, self._axis, self._ndim)
        folded = np.array(np.broadcast_to(bands, np.broadcast_shapes(bands.shape, points.shape)))
        for place in np.flatnonzero((self._indices < REACH) | (self._indices >= self._n - REACH)):
            point, at = int(self._indices[place]), stretch(self._axis, int(place), 1)
            partners = ends.represented_points(point + LAGS, self._n)
            for lag, other in zip(LAGS, partners - point):
                if other != lag and 0 <= point < self._n:
                    folded[REACH + other][at] += folded[REACH + lag][at]
                    folded[REACH + lag][at] = 0
        return folded

    def _transposed(self, bands: NDArray) -> Sequence[NDArray]:
        """The entry of a lag is that of the opposite lag, in the row of the partner."""
        if bands.shape[-1 - self._axis] == 1:
            return list(bands[::-1])
        return [at_lags(band, self._axis, REACH)[k] for k, band in enumerate(bands[::-1])]


def packed(entries: Sequence[NDArray]) -> NDArray:
    """As the kernel takes them: [plane, row, lag, point]."""
    shape = np.broadcast(*entries).shape
    planes, rows = shape[0] if len(shape) > 1 else 1, shape[1] if len(shape) > 2 else 1
    bands = np.empty((*shape[:-1], WIDTH, shape[-1]), entries[0].dtype)
    for lag, entry in enumerate(entries):
        bands[..., lag, :] = entry
    return bands.reshape(planes, rows, WIDTH, shape[-1])
