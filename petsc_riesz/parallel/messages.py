"""Messages between pairs of ranks, apart from those of the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mpi4py import MPI

from .events import event, traffic

_KEY = MPI.Comm.Create_keyval(delete_fn=lambda comm, key, twin: twin.Free())


def private(comm: MPI.Comm) -> MPI.Comm:
    """Collective. A duplicate that lives as long as the original, so that no message of a host can match ours."""
    twin: Any = comm.Get_attr(_KEY)
    if twin is None:
        comm.Set_attr(_KEY, twin := comm.Dup())
    return twin


class InFlight:
    """Messages that have been started. Each is a buffer as mpi4py takes it, and the other rank."""

    def __init__(
        self,
        comm: MPI.Comm,
        kind: str,
        receives: Sequence[tuple[Any, int]],
        sends: Sequence[tuple[Any, int]],
        size: int,
    ) -> None:
        """`size` is the number of bytes sent, and `kind` names the event that -log_view shows."""
        self._kind = kind
        traffic[kind, "messages"] += len(sends)
        traffic[kind, "bytes"] += size
        self._requests = [comm.Irecv(buffer, rank, 0) for buffer, rank in receives]
        self._requests += [comm.Isend(buffer, rank, 0) for buffer, rank in sends]

    def wait(self) -> None:
        if self._requests:
            with event(self._kind):
                MPI.Request.Waitall(self._requests)
