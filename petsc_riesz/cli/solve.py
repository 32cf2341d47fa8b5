"""petsc-riesz solve PROBLEM"""

from __future__ import annotations

from mpi4py import MPI

from ..errors import InputError
from ..evolution.solve import Observer, solve
from ..output.progress import Progress
from ..output.recorder import Output
from ..output.report import Report, summary
from ..parallel.agree import together
from ..problems.files import load_problem
from ..problems.problem import Problem
from .terminal import command_options, show_table


def load(source: str) -> Problem:
    """Collective."""
    with together(MPI.COMM_WORLD):
        return load_problem(source)


def run(source: str) -> None:
    given = command_options("solve", "output", "plot", "every", "checkpoint", "checkpoint_seconds", "report")
    problem, files = load(source), (*given.get("output", ()), *given.get("plot", ()))
    if "checkpoint_seconds" in given and "checkpoint" not in given:
        raise InputError("-riesz_checkpoint_seconds needs -riesz_checkpoint FILE")
    settings = {key: given[key] for key in ("every", "checkpoint", "checkpoint_seconds") if key in given}
    output = Output(*files, **settings) if files or "checkpoint" in given else None
    observers: list[Observer | None] = [output, Report(given["report"]) if "report" in given else None]
    lines = summary(solve(problem, observers=[*filter(None, observers), Progress()]))
    if output and output.resumed_at is not None:
        lines["resumed"] = f"at t = {output.resumed_at:g}, from {given['checkpoint']}"
    if written := [*files, *(given[key] for key in ("checkpoint", "report") if key in given)]:
        lines["wrote"] = ", ".join(written)
    show_table(lines.items())
