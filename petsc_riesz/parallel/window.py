"""Planned messages that show each rank one range of a distributed array: halos, and moves between layouts."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from mpi4py import MPI
from numpy.typing import DTypeLike, NDArray

from .events import sending


def _common(a: range, b: range, origin: int) -> slice:
    """The overlap of two ranges, counted from `origin`."""
    start, stop = max(a.start, b.start), min(a.stop, b.stop)
    return slice(start - origin, stop - origin) if start < stop else slice(0, 0)


class Window:
    """Rank r owns the items from edges[r] up to edges[r + 1], and sees those in wanted[r].

    An item is `size` numbers in a row. Planning takes no messages.
    """

    def __init__(
        self,
        comm: MPI.Comm,
        edges: Sequence[int],
        wanted: Sequence[range],
        size: int = 1,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.comm, self.items = comm, wanted[comm.rank]
        owned = [range(start * size, stop * size) for start, stop in pairwise(edges)]
        wanted = [range(items.start * size, items.stop * size) for items in wanted]
        mine, view = owned[comm.rank], wanted[comm.rank]
        below = range(view.start, min(view.stop, mine.start))
        above = range(max(view.start, mine.stop), view.stop)
        self._below, self._above = np.empty(len(below), dtype), np.empty(len(above), dtype)
        self._own = _common(mine, view, mine.start)
        self._sends, self._receives = [], []
        for rank in range(comm.size):
            side, buffer = (below, self._below) if rank < comm.rank else (above, self._above)
            outgoing = _common(mine, wanted[rank], mine.start)
            incoming = _common(owned[rank], side, side.start)
            if rank != comm.rank and outgoing.stop:
                self._sends.append((outgoing, rank))
            if rank != comm.rank and incoming.stop:
                self._receives.append((buffer[incoming], rank))
        self._sizes = [(part.stop - part.start) * self._below.itemsize for part, _ in self._sends]

    def fetch(self, local: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Collective. The wanted range in three parts: from lower ranks, from `local`, from higher ranks.

        The middle part is a view, and the next call overwrites the other two.
        """
        if self._sends or self._receives:
            with sending("Halo", self._sizes):
                requests = [self.comm.Irecv(buffer, rank, 0) for buffer, rank in self._receives]
                requests += [self.comm.Isend(local[part], rank, 0) for part, rank in self._sends]
                MPI.Request.Waitall(requests)
        return self._below, local[self._own], self._above

    def gather(self, local: NDArray, out: NDArray | None = None) -> NDArray:
        """Collective. A copy of the wanted range."""
        return np.concatenate(self.fetch(local), out=out)
