"""Agreeing among ranks. An exception on one alone would leave the others waiting."""

from __future__ import annotations

import math
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike


@contextmanager
def together(comm: MPI.Comm) -> Iterator[None]:
    """Collective. If the block raises on any rank, every rank raises what the lowest such rank did.

    The block itself must not communicate.
    """
    if comm.size == 1:
        yield
        return
    failure = None
    try:
        yield
    except Exception as error:
        failure = error
    first = comm.allreduce(comm.size if failure is None else comm.rank, op=MPI.MIN)
    if first == comm.size:
        return
    if failure is not None and comm.rank == first:
        comm.bcast(_portable(failure), root=first)
        raise failure
    raise comm.bcast(None, root=first)


def _portable(error: Exception) -> Exception:
    """A user's exception need not survive the trip to another rank; its text does."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


def on_any_rank(values: ArrayLike, comm: MPI.Comm) -> bool:
    """Collective. Whether some rank has a value that is true, or not 0."""
    return comm.allreduce(bool(np.any(values)), MPI.LOR)


def extremes(values: Any, comm: MPI.Comm, where: Any = None) -> tuple[float, float]:
    """Collective. The least and the greatest of all ranks' values; infinite if any is NaN."""
    if where is not None and np.ndim(values):
        values = np.broadcast_to(values, where.shape)[where]
    values = np.asarray(values, float)
    low, high = float(values.min(initial=math.inf)), float(values.max(initial=-math.inf))
    if math.isnan(low):
        low, high = -math.inf, math.inf
    if comm.size == 1:
        return low, high
    comm.Allreduce(MPI.IN_PLACE, ends := np.array([-low, high]), MPI.MAX)
    return -float(ends[0]), float(ends[1])
