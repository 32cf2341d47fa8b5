"""From a level's strands to the coefficients of its stencil at each point."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..numerics.bands import REACH, WIDTH, band, negative_rates
from ..numerics.coarsening import LevelKernel
from ..numerics.ends import Ends
from ..numerics.grid import Box, along
from ..parallel.partition import Partition
from ..parallel.window import Window
from ..transport.domain import stretch
from ..transport.local import bridges
from ..transport.surrogate import Strand

LAGS = range(-REACH, REACH + 1)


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
        self._axis, self._n, self._ndim = axis, level.shape[axis], len(level.shape)
        self._indices = block(level.box)[axis][: None if level.box[axis] else 0]
        self.entries: list = [np.zeros((1,) * self._ndim, real)] * WIDTH
        for strand in strands:
            row: NDArray = (scale * strand.mean * band(LevelKernel(strand.kernel, self._n))).astype(real)
            weights = self._weights(strand, level, block, real) if strand.varies else [1] * WIDTH
            own = self._weighted(strand, row, weights, transposed)
            self.entries = [total + part for total, part in zip(self.entries, own)]

    def _weights(self, strand: Strand, level: Partition, block: Callable[[Box], Sequence[NDArray]], real: type) -> list:
        """Collective. At each lag from the block's points, over their mean; for a conservative strand, the roots."""

        def wider(box: Box) -> list[NDArray]:
            indices = list(block(box))
            if len(own := indices[self._axis]):
                indices[self._axis] = strand.kernel.ends.nearest_points(
                    own[0] + np.arange(-REACH, len(own) + REACH), self._n
                )
            return indices

        wide = Window(level, wider, level).gather((strand.weight / strand.mean).astype(real))
        wide = np.sqrt(wide) if strand.form == "conservative" else wide
        return [wide[stretch(self._axis, k, len(self._indices))] for k in range(WIDTH)]

    def _weighted(self, strand: Strand, row: NDArray, weights: list, transposed: bool) -> list:
        here, walled = weights[REACH], strand.kernel.ends.walled
        facing = row[::-1] if transposed else row
        if strand.form == "conservative":
            entries = [c * here * there for c, there in zip(facing, weights)]
            lost = sum(c * there for lag, c, there in zip(LAGS, row[::-1], weights) if lag)
            entries[REACH] = here * (here * row.sum() - lost)
            if strand.varies and negative_rates(row).any():
                springs = bridges(row, weights, mild=1.5)  # Jacobi needs them sooner than the operator does
                entries = [entry - spring for entry, spring in zip(entries, springs)]
                entries[REACH] += sum(springs)
        elif (strand.form == "drift") != transposed:
            entries = [c * there for c, there in zip(facing, weights)]
        else:
            entries = [c * here for c in facing]
        if walled and strand.form == "drift":  # nothing passes the wall
            inside = [
                along((self._indices + lag >= 0) & (self._indices + lag < self._n), self._axis, self._ndim)
                for lag in LAGS
            ]
            entries = [entry * within for entry, within in zip(entries, inside)]
            entries[REACH] = -here * sum(c * within for lag, c, within in zip(LAGS, row[::-1], inside) if lag)
        elif walled:
            entries = self._folded(entries, strand.kernel.ends)
        return entries

    def _folded(self, entries: list, ends: Ends) -> list:
        """What would come from beyond a reflecting edge comes from the mirror image."""
        shape = np.broadcast_shapes(along(self._indices, self._axis, self._ndim).shape, *map(np.shape, entries))
        folded = [np.array(np.broadcast_to(entry, shape)) for entry in entries]
        for place in np.flatnonzero((self._indices < REACH) | (self._indices >= self._n - REACH)):
            point, at = int(self._indices[place]), stretch(self._axis, int(place), 1)
            for lag, mirrored in zip(LAGS, ends.nearest_points(point + np.array(LAGS), self._n) - point):
                if mirrored != lag:
                    folded[REACH + mirrored][at] += folded[REACH + lag][at]
                    folded[REACH + lag][at] = 0
        return folded


def packed(entries: Sequence[NDArray]) -> NDArray:
    """As the kernel takes them: [plane, row, lag, point]."""
    shape = np.broadcast(*entries).shape
    planes, rows = shape[0] if len(shape) > 1 else 1, shape[1] if len(shape) > 2 else 1
    bands = np.empty((*shape[:-1], WIDTH, shape[-1]), entries[0].dtype)
    for lag, entry in enumerate(entries):
        bands[..., lag, :] = entry
    return bands.reshape(planes, rows, WIDTH, shape[-1])
