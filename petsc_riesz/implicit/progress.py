"""When Newton's method is to give up."""

from __future__ import annotations

import math

import numpy as np
from mpi4py import MPI

from ..equation.states import sizes
from ..numerics.grid import Array
from .system import NEGLIGIBLE

_PROGRESS = 0.9  # of the least error so far: far from the root of a high power, an iteration gains little more
_CONTRACTION = 0.5  # under Kantorovich's condition for a root nearby, each correction is at most half the last


class Progress:
    def __init__(self) -> None:
        self._least, self._stalled = math.inf, 0

    def stalled_for(self, error: float) -> int:
        """The iterations in a row that have made no progress, if the latest left this error."""
        self._stalled = 0 if error < _PROGRESS * self._least else self._stalled + 1
        self._least = min(self._least, error)
        return self._stalled


class Vicinity:
    """Tells a root near the start from one that whole steps would reach by chance. Its methods are collective.

    The corrections must contract, as in Deuflhard's test of monotonicity. Along a mode that is nearly null they
    do not, so that is not asked while u is no further from the start than 0 is.
    """

    def __init__(self, start: Array, comm: MPI.Comm) -> None:
        self._start, self._comm = start.copy(), comm
        self._radius = sizes(start, comm)
        self._change = np.full(len(start), math.inf)  # the size of the latest correction

    def holds(self, u: Array, change: Array) -> bool:
        """Whether a correction of this size, which led to u, is on the way to a root nearby."""
        unit = np.maximum(np.maximum(self._radius, sizes(u, self._comm)), NEGLIGIBLE)
        contracts = (change / unit).max() <= _CONTRACTION * (self._change / unit).max()
        self._change = change
        return bool(contracts or (sizes(u - self._start, self._comm) <= self._radius).all())
