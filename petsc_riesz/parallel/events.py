"""What -log_view shows, and a count of the messages that PETSc cannot see."""

from collections import Counter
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


def bytes_sent() -> int:
    """By this rank so far, in transposes and halos."""
    return sum(amount for (_, unit), amount in traffic.items() if unit == "bytes")
