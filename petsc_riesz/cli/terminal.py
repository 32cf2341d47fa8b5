"""Printing. Only rank 0 does."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from mpi4py import MPI
from petsc4py import PETSc

from ..config import database, options
from ..errors import InputError


def show(text: str) -> None:
    PETSc.Sys.Print(text)  # in order with PETSc's monitors, which have a buffer of their own


def complain(text: str) -> None:
    """Collective. The one message of a run that ends early."""
    database.set_default("options_left", "false")  # PETSc would list those that the run did not reach
    if MPI.COMM_WORLD.rank == 0:
        print(f"petsc-riesz: {text}", file=sys.stderr, flush=True)


def show_table(rows: Iterable[Sequence[object]]) -> None:
    """A row may be shorter than the others; its last cell then runs on."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(len(row[i]) for row in cells if i < len(row) - 1) for i in range(max(map(len, cells)) - 1)]
    show("\n".join("  ".join(map(str.ljust, row, [*widths, 0])).rstrip() for row in cells))


def command_options(command: str, *accepted: str) -> dict[str, Any]:
    """The -riesz_* options. Of the Command group, only the accepted may be given."""
    given = options.read()
    for option in options.TABLE["Command"]:
        if option.name in given and option.name not in accepted:
            raise InputError(f"the {command} command does not take -riesz_{option.name}")
    return given
