"""petsc-riesz compare PROBLEM"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from mpi4py import MPI

from ..config import database
from ..config.settings import Settings
from ..control.timing import settled
from ..errors import ConvergenceError, InputError
from ..output.files import claim, write_bytes
from ..output.pictures import STILL, new_figure, save_figure
from ..output.report import json_lines
from ..studies.contest import Entry, race
from .solve import load
from .terminal import command_options, show, show_table
from .unused import refuse_unused

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def run(source: str) -> None:
    with ExitStack() as cleanup:
        _compare(source, cleanup)


def _compare(source: str, cleanup: ExitStack) -> None:
    comm, given, settings = (MPI.COMM_WORLD, command_options("compare", "plot", "report"), Settings().with_options())
    for option in database.listed(None, ("pc_type", "pc_python_type", "ksp_type", "snes_")):
        raise InputError(f"option -{option} would be ignored, since compare chooses the methods")
    name = Path(source).name.removesuffix(".toml")
    plots = [Path(file) for file in given.get("plot", [f"{name}-compare.png"])]
    reports = [Path(given["report"])] if "report" in given else []
    problem = load(source, plots + reports)
    for path in plots + reports:
        if path in plots and path.suffix.lower() not in STILL:
            raise InputError(f"{path}: the convergence plot must end in one of {', '.join(STILL)}")
        claim(path, comm, cleanup)
    entries = race(problem, settings, comm, refuse_unused)
    show(f"{problem.name}: {settled(problem, settings).stiffness}")
    show_table([("method", "iterations", "seconds", "residual"), *map(_row, entries)])
    if all(entry.failure for entry in entries):
        raise ConvergenceError(f"{problem.name}: no method converged")
    for path in plots:
        save_figure(path, comm, lambda: _plot(name, entries))
    for path in reports:
        write_bytes(path, comm, json_lines({entry.method: asdict(entry) for entry in entries}))
    show(f"wrote {', '.join(map(str, plots + reports))}")


def _row(entry: Entry) -> tuple[object, ...]:
    if entry.failure:
        return entry.method, entry.failure
    return entry.method, entry.iterations, f"{entry.seconds:.3f}", f"{entry.residuals[-1]:.1e}"


def _plot(title: str, entries: list[Entry]) -> Figure:
    figure = new_figure(7, 4.5)
    axes = figure.subplots()
    for entry in entries:
        if entry.residuals:
            label = f"{entry.method} ({'failed' if entry.failure else entry.iterations})"
            axes.semilogy(entry.residuals, marker="." if entry.iterations < 100 else "", label=label)
    # Plain CG would squeeze the others into a corner.
    counts = sorted(entry.iterations for entry in entries if not entry.failure)
    axes.set(xlabel="iteration", ylabel="relative residual", xlim=(0, 1.5 * counts[-2:][0] + 1))
    axes.set_ylim(max(axes.get_ylim()[0], 1e-16), min(axes.get_ylim()[1], 1e3))
    axes.set_title(title, parse_math=False)
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
