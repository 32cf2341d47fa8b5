"""The planned all-to-all between rows and columns of a distributed table."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from mpi4py import MPI

from ..numerics.grid import Array
from .events import sending


class Transpose:
    """Moves a table from whole rows on each rank to whole columns, and back.

    The block where a rank's rows cross its columns needs no message. It is left where it is, and
    `columns` has a gap in its place.
    """

    def __init__(self, comm: MPI.Comm, row_edges: Sequence[int], column_edges: Sequence[int]) -> None:
        self.comm = comm
        rows = [slice(*ends) for ends in pairwise(row_edges)]
        columns = [slice(*ends) for ends in pairwise(column_edges)]
        self.own_rows, self.own_columns = rows[comm.rank], columns[comm.rank]
        heights, widths = np.diff(row_edges).tolist(), np.diff(column_edges).tolist()
        height, width = heights[comm.rank], widths[comm.rank]
        self.columns = np.empty((row_edges[-1], width))

        others = [int(rank != comm.rank) for rank in range(comm.size)]
        blocks = [MPI.DOUBLE.Create_vector(height, w, column_edges[-1]) for w in widths]
        row = MPI.DOUBLE.Create_contiguous(width)
        # The offsets sit in the types, since a displacement in bytes overflows at 2 GiB.
        types = [_shifted(block, 1, part.start) for block, part in zip(blocks, columns)]
        types += [_shifted(row, h, part.start * width) for h, part in zip(heights, rows)]
        _free([*blocks, row])
        weakref.finalize(self, _free, types)
        self._as_rows = ((others, [0] * comm.size), types[: comm.size])
        self._as_columns = ((others, [0] * comm.size), types[comm.size :])
        self._outward = [8 * height * w for w, other in zip(widths, others) if other * height * w]
        self._homeward = [8 * h * width for h, other in zip(heights, others) if other * h * width]

    def to_columns(self, rows: Array) -> None:
        """Collective. Fill `columns`, but for the gap."""
        with sending("Transpose", self._outward):
            self.comm.Alltoallw([rows, *self._as_rows], [self.columns, *self._as_columns])

    def to_rows(self, rows: Array) -> None:
        """Collective. Fill `rows` from every rank's `columns`, but for this rank's own block."""
        with sending("Transpose", self._homeward):
            self.comm.Alltoallw([self.columns, *self._as_columns], [rows, *self._as_rows])


def _shifted(block: MPI.Datatype, count: int, offset: int) -> MPI.Datatype:
    return block.Create_hindexed([count], [8 * offset]).Commit()


def _free(types: Sequence[MPI.Datatype]) -> None:
    for datatype in types:
        datatype.free()
