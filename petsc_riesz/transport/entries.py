"""The entries of a transport, gathered on one rank in the natural order of the points."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from ..numerics.factors import multiplied
from ..numerics.grid import Array, lifted, points_where
from ..numerics.lu import Entries
from ..parallel.partition import Partition
from ..parallel.window import Window, same_points
from .assembly import Transport
from .stencil import Stencil
from .terms import Term


class Gathered:
    """K, with each row over the transport's common factor. Its entries outside the domain may have any value."""

    def __init__(self, transport: Transport, alone: Partition) -> None:
        """Collective. On the partition `alone` one rank has all points, and only that rank may call the methods."""
        self._grid, self._source = transport.domain.grid, transport.partition
        self._window = None if alone == self._source else Window(self._source, same_points, alone)
        self._gain, self._divisor = self._whole(transport.gain), self._whole(transport.rows)
        self._long: list[tuple[Term, Array | None, Array | None]] = []
        self._short = [self._whole_stencil(stencil, None, None) for stencil in transport.stencils]
        for term in transport.terms:
            left, right, stencils = self._whole(term.left), self._whole(term.right), list(term.cuts)
            if isinstance(term.product, Stencil):
                stencils.append(term.product)
            else:
                self._long.append((term, left, right))
            self._short += [self._whole_stencil(stencil, left, right) for stencil in stencils]

    def _whole(self, values: Any) -> Any:
        """Collective. A field on all points, flat. None stays None."""
        if values is None:
            return None
        block = np.empty(self._source.local_shape)
        block[...] = values
        return (block if self._window is None else self._window.gather(block)).ravel()

    def _whole_stencil(self, stencil: Stencil, left: Array | None, right: Array | None) -> tuple:
        """Collective."""
        return stencil.axis, np.array([self._whole(band) for band in stencil.bands]), left, right

    def sparse(self) -> Entries:
        """Those of the stencils and of the gain, which are all if the transport is `local`."""
        points = np.arange(self._grid.size)
        parts = [Entries(points, points, self._gain), *(self._of_stencil(*stencil) for stencil in self._short)]
        rows, columns, values = map(np.concatenate, zip(*parts))
        return Entries(rows, columns, values if self._divisor is None else values / self._divisor[rows])

    def _of_stencil(self, axis: int, bands: Array, left: Array | None, right: Array | None) -> Entries:
        n, reach = self._grid.shape[axis], len(bands) // 2
        stride = math.prod(self._grid.shape[:axis])
        band, rows = points_where(bands != 0)
        own = rows // stride % n
        partner = own + band - reach
        if self._grid.ends[axis].wraps:
            partner %= n
        within = (partner >= 0) & (partner < n)
        rows, columns, values = rows[within], (rows + (partner - own) * stride)[within], bands[band, rows][within]
        factors = (None if factor is None else factor[index] for factor, index in ((left, rows), (right, columns)))
        return Entries(rows, columns, multiplied(values, *factors))

    def dense(self) -> Array:
        """A new matrix costs more to allocate than to fill, so that of the first term takes up the others."""
        size, (rows, columns, values) = self._grid.size, self.sparse()
        matrices = (self._of_term(*term) for term in self._long)
        matrix = reduce(operator.iadd, matrices) if self._long else np.zeros((size, size))
        np.add.at(matrix.reshape(-1), rows * size + columns, values)
        return matrix

    def _of_term(self, term: Term, left: Array | None, right: Array | None) -> Array:
        matrix, size = term.kernel.dense(), self._grid.size
        if term.axis is not None and len(matrix) < size:
            matrix = lifted(matrix, self._grid.shape, term.axis)
        left = multiplied(np.array([term.scale]), left, None if self._divisor is None else 1 / self._divisor)
        matrix *= left[:, None]
        if right is not None:
            matrix *= right
        return matrix
