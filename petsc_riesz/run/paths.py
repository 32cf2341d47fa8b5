"""Keeping a run from writing over what it reads, or twice to one place."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

from mpi4py import MPI

from ..config.settings import Settings
from ..errors import InputError
from ..parallel.agree import together
from ..problems.problem import Problem


def inputs(problem: Problem, settings: Settings) -> dict[Path, str]:
    """The files that a run reads, each with what it is."""
    model = {Path(settings.omega_model): "the model of omega"} if settings.omega_model else {}
    return problem.files() | model


def check_distinct(outputs: Sequence[Path], read: Mapping[Path, str], comm: MPI.Comm) -> None:
    """Collective."""
    with together(comm):
        taken = {_identity(path): role for path, role in read.items() if path.is_file()}
        for path in outputs:
            if role := taken.get(_identity(path)):
                raise InputError(f"{path} is {role}, and would be replaced: give each output a name of its own")
            taken[_identity(path)] = "another output of this run"


def _identity(path: Path) -> Hashable:
    """Equal for two names of one file, through links or in a file system that ignores case."""
    return (path.stat().st_dev, path.stat().st_ino) if path.is_file() else path.resolve()
