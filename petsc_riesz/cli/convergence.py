"""petsc-riesz convergence PROBLEM"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from mpi4py import MPI

from ..output.files import claim, write_bytes
from ..output.report import json_lines
from ..studies.refinement import refine
from .solve import load
from .terminal import command_options, show, show_table
from .unused import OptionCheck


def run(source: str) -> None:
    with ExitStack() as cleanup:
        _study(source, cleanup)


def _study(source: str, cleanup: ExitStack) -> None:
    given = command_options("convergence", "refine", "refinements", "report")
    problem = load(source, reports := [Path(given["report"])] if "report" in given else [])
    for path in reports:
        claim(path, MPI.COMM_WORLD, cleanup)
    rows = refine(problem, given.get("refine", "both"), given.get("refinements", 3), observers=[OptionCheck()])
    kind = "change" if problem.exact is None else "error"
    table = [["points", "steps", f"max {kind}", "order", f"L2 {kind}", "order"]]
    for row in rows:
        figures = zip((row.error_max, row.order_max, row.error_l2, row.order_l2), (".3e", ".2f") * 2)
        cells = ["-" if value is None else format(value, style) for value, style in figures]
        table.append([" x ".join(map(str, row.shape)), str(row.steps or "-"), *cells])
    show_table(table)
    if (last := rows[-1]).order_max is not None:
        show(f"observed order: {last.order_max:.2f} in the maximum norm, {last.order_l2:.2f} in L2")
    if "report" in given:
        report = {"problem": problem.name, "levels": list(map(asdict, rows))}
        write_bytes(Path(given["report"]), MPI.COMM_WORLD, json_lines(report))
