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
from ..run.result import Result
from ..run.run import Run
from ..run.solve import Observer
from .files import claim, write_bytes


class Report(Observer):
    """Writes a JSON file, also when the solve fails."""

    def __init__(self, file: str | os.PathLike[str]) -> None:
        self.path = Path(file)

    def paths(self) -> list[Path]:
        return [self.path]

    def start(self, run: Run, cleanup: ExitStack) -> None:
        claim(self.path, run.comm, cleanup)

    def finish(self, run: Run, result: Result) -> None:
        errors = {"error_max": result.error_max, "error_l2": result.error_l2, "undershoot": result.undershoot}
        self._write(run, converged=True, **result.solver, **{k: v for k, v in errors.items() if v is not None})

    def fail(self, run: Run, error: ConvergenceError) -> None:
        self._write(run, converged=False, failure=str(error))

    def _write(self, run: Run, **outcome: Any) -> None:
        stiffness = run.problem.stiffness
        report = {
            "problem": run.problem.name,
            "shape": run.grid.shape,
            "orders": stiffness.orders,
            "scheme": stiffness.scheme.name,
            "ranks": run.comm.size,
            **run.integrator.figures(),
            "unresolved": run.unresolved,
            "bytes_sent": run.bytes_sent,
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
    equations = {name: own.stiffness for name, own in result.problem.components().items()}
    lines = {"problem": f"{result.problem.name}: {result.problem.stiffness}"}
    if result.problem.species:
        lines = {"problem": result.problem.name} | {f"species {name}": str(own) for name, own in equations.items()}
    if result.time is not None:
        lines |= _stepping(result.stepping)
    if result.pseudo_steps:
        lines["root"] = (
            f"Newton's method found no solution near initial and was given up; {result.pseudo_steps} steps "
            "in a pseudo-time led to this stable one"
        )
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
    if result.unresolved:
        fields = " and ".join(dict.fromkeys(result.unresolved))
        lines["warning"] = f"the grid does not resolve {fields}: it is quite different between the points"
    if result.undershoot:
        lines["undershoot"] = (
            f"u falls below 0 by {result.undershoot:.1e} of its peak, since the grid is too coarse for the plume: "
            'use more points, or the scheme "grunwald", which is monotone on any grid'
        )
    ranks = result.partition.comm.size
    lines["time"] = f"{result.seconds:.2f} s on {ranks} rank{'s' * (ranks > 1)}"
    return lines


def _stepping(figures: dict[str, Any]) -> dict[str, str]:
    steps, taken, passes = figures["steps"], figures["steps_taken"], figures.get("passes", 1)
    how = f"{taken} " * (taken != steps) + f"of {figures['stepper']}" + f", at try {passes}" * (passes > 1)
    error = "not known" if figures["time_error"] is None else f"about {figures['time_error']:.1e} of the size of u"
    control = f"tolerance {figures['tolerance']:g}" if figures["tolerance"] else "steps as named, so not controlled"
    return {"steps": f"{steps}, to t = {figures['time']:g} ({how})", "time error": f"{error} ({control})"}


def _span(values: Iterable[float]) -> str:
    low, high = min(values), max(values)
    return f"{low:.3f}" if math.isclose(low, high, abs_tol=5e-4) else f"{low:.3f} to {high:.3f}"
