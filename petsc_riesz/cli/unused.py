"""Refusing, before the run, an option that would be ignored."""

from __future__ import annotations

import re
import sys
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from ..config import database, options
from ..errors import InputError, suggestion
from ..run.run import Run
from ..run.solve import Observer

# PETSc reads these when it has something to show, or as it shuts down.
_READ_LATE = re.compile(
    r"(\w*_)?view(_\w+)?|\w*_converged_(reason|rate)|(log|options|malloc|memory|objects|info)(_\w+)?|citations|mpidump"
    r"|\w*snes_(test|compare)_\w+|\w*ksp_plot_\w+|nox(_warning)?|get_total_flops|python"
)


def option_files() -> list[Path]:
    return [Path(word) for before, word in pairwise(sys.argv) if before == "-options_file"]


def refuse_unused() -> None:
    """Of the options that were typed or stand in an options file. Those from the environment may be for others."""
    words = [*sys.argv, *(word for path in option_files() for word in path.read_text(errors="replace").split())]
    typed = {word.lower().lstrip("-") for word in words if word.startswith("-")}
    for name in database.unused():
        if name in typed and not _READ_LATE.fullmatch(name):
            ours = [f"-riesz_{name}" for name in options.OPTIONS]
            hint = suggestion(f"-{name}", ours, cutoff=0.8, listing=False) or "check its spelling, or leave it out"
            raise InputError(f"option -{name} would be ignored, since nothing in this run reads it: {hint}")


class OptionCheck(Observer):
    """Refuses such an option once the solvers have read theirs."""

    def start(self, run: Run, cleanup: ExitStack) -> None:
        run.integrator.rehearse()
        refuse_unused()
