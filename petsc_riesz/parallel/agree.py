"""Failing together: an exception on one rank alone would leave the others waiting."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from contextlib import contextmanager

from mpi4py import MPI


@contextmanager
def together(comm: MPI.Comm) -> Iterator[None]:
    """Collective. If the block raises on any rank, every rank raises what the lowest such rank did.

    The block itself must not communicate.
    """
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
