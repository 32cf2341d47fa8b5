"""What -log_view shows, and a count of the messages that PETSc cannot see."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from petsc4py import PETSc

# This rank's messages and bytes so far, under keys such as ("Halo", "bytes").
traffic: Counter[tuple[str, str]] = Counter()


@cache
def _registered(name: str) -> PETSc.LogEvent:
    return PETSc.Log.Event(f"Riesz{name}")


def event(name: str) -> PETSc.LogEvent:
    """A context manager that times its block as the event Riesz<name>."""
    return _registered(name)


def sending(name: str, sizes: Sequence[int]) -> PETSc.LogEvent:
    """The event around sending messages of these sizes, in bytes."""
    traffic[name, "messages"] += len(sizes)
    traffic[name, "bytes"] += sum(sizes)
    return event(name)
