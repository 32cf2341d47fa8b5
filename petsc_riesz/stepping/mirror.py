"""A TS that takes no steps, for those who watch a run through PETSc."""

from __future__ import annotations

from collections.abc import Callable

from petsc4py import PETSc

from ..config import database
from ..config.settings import TIMING_OPTIONS, Settings


class _Context:
    def __init__(self, describe: Callable[[], str]) -> None:
        self._describe = describe

    def view(self, ts: PETSc.TS, viewer: PETSc.Viewer) -> None:
        if viewer.getType() == PETSc.Viewer.Type.ASCII:
            viewer.printfASCII(f"  method: {self._describe()}\n")


def mirror(u: PETSc.Vec, end: float, settings: Settings, describe: Callable[[], str]) -> PETSc.TS:
    """Collective. It has the monitors of the options. The caller keeps its time up to date, and destroys it."""
    ts = PETSc.TS().createPython(_Context(describe), u.comm)
    ts.setSolution(u)
    ts.setMaxTime(end)
    hidden = {*TIMING_OPTIONS, "ts_type"}
    given = {name: value for name, value in settings.petsc_options("ts_").items() if name not in hidden}
    with database.showing(None, given):
        ts.setFromOptions()
    return ts
