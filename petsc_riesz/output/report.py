"""The figures of a run: as JSON for programs, and as a summary for people."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..errors import ConvergenceError
from ..evolution.result import Result
from ..evolution.run import Run
from ..evolution.solve import Observer
from .files import check_writable, write_bytes


class Report(Observer):
    """Writes a JSON file, also when the solve fails."""

    def __init__(self, file: str | os.PathLike[str]) -> None:
        self.path = Path(file)

    def start(self, run: Run, cleanup: ExitStack) -> None:
        check_writable(self.path, run.comm)

    def finish(self, run: Run, result: Result) -> None:
        errors = {"error_max": result.error_max, "error_l2": result.error_l2}
        self._write(
            run, converged=True, **result.solver, **{k: v for k, v in errors.items() if v is not None}
        )

    def fail(self, run: Run, error: ConvergenceError) -> None:
        self._write(run, converged=False, failure=str(error))

    def _write(self, run: Run, **outcome: Any) -> None:
        stiffness = run.problem.stiffness
        report = {
            "problem": run.problem.name,
            "shape": run.grid.shape,
            "orders": stiffness.orders,
            "scheme": stiffness.scheme,
            "ranks": run.comm.size,
            **(
                {"stepper": run.stepper.description, "steps": run.step, "time": run.time}
                if run.stepper
                else {}
            ),
            **outcome,
            "seconds": run.seconds,
            "iterations": run.iterations,
        }
        write_bytes(self.path, run.comm, json_lines(report))


def json_lines(values: dict[str, Any]) -> bytes:
    """A JSON object with a line for each key."""
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())
    return f"{{\n{lines}\n}}\n".encode()


def summary(result: Result) -> dict[str, str]:
    """The lines that end a run, by their heading."""
    counts, solver = result.iterations, result.solver
    lines = {"problem": f"{result.problem.name}: {result.problem.stiffness}"}
    if result.time is not None:
        lines["steps"] = f"{result.steps}, to t = {result.time:g}"
    lines["solver"] = solver["method"]
    lines["iterations"] = str(sum(counts))
    if len(counts) > 1:
        lines["iterations"] += f" in {len(counts)} linear solves (first {counts[0]}, most {max(counts)})"
    if solver["omega"]:
        lines["omega"] = f"{_span(solver['omega'])} ({solver['omega_source']})"
    if solver["rounding_floor"]:
        lines["residual"] = f"{solver['rounding_floor']:.1e}: rounding allows no less on this grid"
    if result.error_max is not None:
        lines["error"] = f"{result.error_max:.3e} at most, {result.error_l2:.3e} in L2"
    ranks = result.slabs.comm.size
    lines["time"] = f"{result.seconds:.2f} s on {ranks} rank{'s' * (ranks > 1)}"
    return lines


def _span(values: Iterable[float]) -> str:
    low, high = min(values), max(values)
    return f"{low:.3f}" if math.isclose(low, high, abs_tol=5e-4) else f"{low:.3f} to {high:.3f}"
