"""The interpolation between two banded levels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from petsc4py import PETSc

from ..loops import transfers
from ..numerics.ends import Ends
from ..numerics.grid import Array, Box
from ..parallel.agree import extremes
from ..parallel.events import event
from ..parallel.partition import Partition
from ..parallel.window import Window

_ALONE = np.zeros((1, 1), np.int64), np.ones((1, 1))  # the taps of an axis that the grid lacks


def _wrapped(span: range, n: int) -> NDArray:
    """Its indices on an axis of n points."""
    indices = np.arange(span.start, span.stop)
    return indices if span.start >= 0 and span.stop <= n else indices % n


class Interpolation(ABC):
    """diag(damping) P, where P interpolates. It is also the context of that Mat. All methods are collective."""

    @abstractmethod
    def set_damping(self, damping: NDArray) -> None: ...

    @abstractmethod
    def restrict(self, values: Array, out: Array, unit: float | None = None) -> None:
        """By the transpose. With a `unit` near the size of the values, halos may travel in single precision."""

    @abstractmethod
    def interpolate(self, values: Array, out: Array, unit: float | None = None) -> None:
        """Add to `out`."""

    def multTranspose(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        self.restrict(x.array_r, y.array_w)

    def multAdd(self, mat: PETSc.Mat, x: PETSc.Vec, base: PETSc.Vec, y: PETSc.Vec) -> None:
        if base != y:
            base.copy(y)
        self.interpolate(x.array_r, y.array)

    def mult(self, mat: PETSc.Mat, x: PETSc.Vec, y: PETSc.Vec) -> None:
        y.zeroEntries()
        self.multAdd(mat, x, y, y)


class Transfer(Interpolation):
    """Along straight lines."""

    def __init__(self, fine: Partition, coarse: Partition, ends: Sequence[Ends], exponents: Sequence[float]) -> None:
        self._fine, self._coarse, self._ends, self._exponents = fine, coarse, ends, exponents
        self._halved = [m < n for n, m in zip(fine.shape, coarse.shape)]
        self._down, self._restriction = self._plan(fine, coarse, down=True)
        self._up, self._interpolation = self._plan(coarse, fine, down=False)
        self._scratch = np.empty(3 * max(self._down.shape[-1], fine.local_shape[-1]) + 8 * transfers.PADDING)

    def _read(self, axis: int, points: range, down: bool) -> range:
        """The indices of the other level that these points take part with, before any wraps or is dropped."""
        if not self._halved[axis]:
            return points
        return (
            range(2 * points.start - 1, 2 * points.stop + 1)
            if down
            else range((points.start - 1) >> 1, (points.stop >> 1) + 1)
        )

    def _plan(self, source: Partition, target: Partition, down: bool) -> tuple[Window, transfers.Taps]:
        whole_rows = source.ranks[0] == 1

        def span(axis: int, points: range) -> range:
            read, n = self._read(axis, points, down), source.shape[axis]
            if axis == 0 and whole_rows:
                return range(n)
            return read if self._ends[axis].wraps else range(max(read.start, 0), min(read.stop, n))

        def wanted(box: Box) -> list[NDArray]:
            return [_wrapped(span(axis, points), source.shape[axis]) for axis, points in enumerate(box)]

        window, spans = Window(source, wanted, target), [span(*pair) for pair in enumerate(target.box)]
        (first, along), *others = (self._taps(axis, points, down) for axis, points in enumerate(target.box))
        lists = [
            (np.maximum(np.minimum(index.T, each.stop - 1, order="C") - each.start, 0), weights.T.copy())
            for (index, weights), each in zip(others, spans[1:])
        ]
        planes, lines = [*lists[::-1], _ALONE, _ALONE][:2]
        offset = self._read(0, target.box[0], down).start - spans[0].start
        wraps = whole_rows and self._ends[0].wraps
        odd = target.box[0].start % 2 == 1
        return window, transfers.Taps(
            window.rows, window.shape[-1], planes[0], planes[1], lines[0], lines[1], along, offset, wraps, odd
        )

    def _taps(self, axis: int, points: range, down: bool) -> tuple[NDArray, Array]:
        """Indices on the other level and their weights: [tap, point]."""
        n, ends = self._fine.shape[axis], self._ends[axis]
        if not self._halved[axis]:
            return np.arange(points.start, points.stop)[None], np.ones((1, len(points)))
        low, high = (float(self._exponents[axis] * end.absorbs) for end in ends)
        halving = n, ends.cells(n // 2) / ends.cells(n), ends.low.margin, ends.wraps, low, high
        fill, count = (transfers.restriction_taps, 4) if down else (transfers.interpolation_taps, 2)
        indices, weights = np.empty((count, len(points)), np.int64), np.empty((count, len(points)))
        fill(halving, points.start, indices, weights)
        return indices, weights

    def set_damping(self, damping: NDArray) -> None:
        self._damping, self._wide_damping = damping, (damping, self._down.fetch(damping))

    def restrict(self, values: Array, out: Array, unit: float | None = None) -> None:
        with event("Transfer"):
            halo = self._down.fetch(values, unit)
            if len(out):
                transfers.restrict(self._restriction, (values, halo), self._wide_damping, out, self._scratch)
            PETSc.Log.logFlops(5 * len(values))

    def interpolate(self, values: Array, out: Array, unit: float | None = None) -> None:
        with event("Transfer"):
            halo = self._up.fetch(values, unit)
            if len(out):
                transfers.interpolate(self._interpolation, (values, halo), self._damping, out, self._scratch)
            PETSc.Log.logFlops(5 * len(out))

    def averaged(self, values: Array) -> Array:
        """A coefficient on the coarse level. It forgets the damping."""
        self.set_damping(np.ones(self._fine.sizes[0], np.float32))
        total, weight = np.empty((2, self._coarse.sizes[0]))
        self.restrict(values.reshape(-1), total)
        self.restrict(np.ones(values.size), weight)
        # An axis of an odd size has some negative weights.
        return np.clip(total / weight, *extremes(values, self._fine.comm)).reshape(self._coarse.local_shape)

    def averaged_links(self, axis: int, links: Sequence[Array]) -> list[Array]:
        return list(map(self.averaged, links))
