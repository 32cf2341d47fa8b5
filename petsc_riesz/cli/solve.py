"""petsc-riesz solve PROBLEM"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from mpi4py import MPI

from ..config.settings import Settings
from ..errors import InputError
from ..output.progress import Progress
from ..output.recorder import Output
from ..output.report import Report, summary
from ..parallel.agree import together
from ..problems.files import load_problem
from ..problems.problem import Problem
from ..run.paths import check_distinct, inputs
from ..run.solve import Observer, solve
from .terminal import command_options, show_table
from .unused import OptionCheck, option_files


def load(source: str, outputs: Sequence[Path]) -> Problem:
    """Collective. The problem, if none of the outputs would replace what the command reads."""
    with together(MPI.COMM_WORLD):
        problem = load_problem(source)
    read = inputs(problem, Settings().with_options()) | dict.fromkeys(option_files(), "the options file")
    check_distinct(outputs, read, MPI.COMM_WORLD)
    return problem


def run(source: str) -> None:
    given = command_options("solve", "output", "plot", "curves", "every", "checkpoint", "checkpoint_seconds", "report")
    files = *given.get("output", ()), *given.get("plot", ())
    if "every" in given and not files:
        raise InputError("-riesz_every needs a time series, from -riesz_output or -riesz_plot")
    if "checkpoint_seconds" in given and "checkpoint" not in given:
        raise InputError("-riesz_checkpoint_seconds needs -riesz_checkpoint FILE")
    settings = {key: given[key] for key in ("curves", "every", "checkpoint", "checkpoint_seconds") if key in given}
    output = Output(*files, **settings) if files or settings else None
    observers: list[Observer] = list(filter(None, [output, Report(given["report"]) if "report" in given else None]))
    problem = load(source, [path for observer in observers for path in observer.paths()])
    lines = summary(solve(problem, observers=[OptionCheck(), *observers, Progress()]))
    if output and output.resumed_at is not None:
        lines["resumed"] = f"at t = {output.resumed_at:g}, from {given['checkpoint']}"
    if written := [*files, *given.get("curves", ()), *(given[key] for key in ("checkpoint", "report") if key in given)]:
        lines["wrote"] = ", ".join(written)
    show_table(lines.items())
