"""Reading the checkpoints of earlier versions as today's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..numerics.grid import AXIS_NAMES, Array
from ..problems.fields import Sampler
from ..problems.problem import Problem
from ..run.run import Run
from .identity import EXTERIOR, Identity


def upgraded(header: dict[str, Any], version: int) -> dict[str, Any]:
    """The header of a checkpoint of any format, as today's."""
    for migrate in (_from_format_1, _from_format_2)[version - 1 :]:
        header = migrate(header)
    return header


def _from_format_2(header: dict[str, Any]) -> dict[str, Any]:
    """Format 2 had no choice of method, and its steppers held what the controller now does."""
    state = header["state"]
    for track in (state["stepper"], state["companion"] and state["companion"]["stepper"]):
        if track:
            fresh = not track["since"][0] if "since" in track else len(track["states"]) == 1
            track["pace"] = [0.0, track["proposal"], fresh]
    if "pass" in state:
        scale, state["peak"] = state["sizes"]
        time = state["stepper"]["states"][-1]["time"]
        scales = [scale, time, [0.0] * len(scale), time]
        state["planner"] = {"choice": {}, "lookout": {}, "scales": scales, "pair": None, "keeps_tails": False}
    return header


def _from_format_1(header: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no error control and no fitted scheme, so it goes on with the steps and the scheme that wrote it."""
    settings = header["identity"]["settings"]
    states = [
        {"step": step, "time": time, "u": {"array": number, "checksum": checksum}}
        for number, (step, time, checksum) in enumerate(header["states"])
    ]
    stepper = {"states": states, "proposal": header["next_size"]}
    adopted = {
        "method": re.split(r"[ \d]", settings["method"])[0],
        "step": None if settings["time step"] == "adaptive" else float(settings["time step"]),
        "scheme": settings["scheme"],
    }
    # It has no companion, so the error in time stays unknown.
    progress = [states[-1]["step"], True, None, 0]
    state = {"stepper": stepper, "companion": None, "cell": None, "progress": progress}
    return header | {"adopted": adopted, "state": state, "rtol": 1e-8, "series": [], "attempt": 0}


def took_conservative_form(header: Mapping[str, Any], problem: Problem) -> bool:
    """Whether a species that names no form was stored with that one, which was the only default of version 0.2.0."""
    stored = header.get("identity", {}).get("settings", {})
    unnamed = [f"{name}: form" for name, keys in problem.species.items() if "form" not in keys]
    return any(stored.get(key) == "conservative" for key in ("form", *unnamed))


def comparable_sums(stored: Mapping[str, Any], sums: dict[str, list[float]], run: Run) -> dict[str, list[float]]:
    """Those of today's sums that a stored identity of format 2 must match.

    Version 0.2.0 summed the first state with the releases at t = 0 in it, and the load of the exterior data in
    place of its values. Both depend on the scheme, so the load tells only whether there was any such data.
    """
    if EXTERIOR in stored["sums"]:
        return sums
    sums = dict(sums)
    if any(release.time == 0 for release in run.problem.all_releases):
        del sums["initial"]
    has_formula = any(key.startswith("formula") and key.endswith("exterior") for key in stored["settings"])
    if not any("exterior" in fields for fields in run.equation.fields):
        sums["exterior"] = [0.0, 0.0]
    elif has_formula or stored["sums"]["exterior"][1] > 0:
        del sums[EXTERIOR]
    return sums


def sums_as_in_format_1(identity: Identity, run: Run, time: float, u: Array) -> dict[str, list[float]]:
    """Collective. Format 1 left the rounding in its points, which can flip a comparison such as x <= 0.3.

    Formulas are compared as text in any case, so only functions and arrays are summed.
    """
    grid, box, problem = run.grid, run.partition.box, run.problem
    axes = [
        low + h * np.arange(own.start + 1, own.stop + 1) for own, (low, _), h in zip(box, grid.bounds, grid.spacing)
    ]
    points = np.meshgrid(*axes[::-1], indexing="ij", sparse=True)[::-1]
    orders = {f"order_{axis}": order for axis, order in zip(AXIS_NAMES, problem.stiffness.orders)}

    def sampled(key: str, t: float, default: float = 0.0) -> Array:
        if (field := getattr(problem, key)) is None:
            return np.array(default)
        sampler = Sampler(key, field, grid, box, orders, ("t", "u"))
        return run.equation.agreed(lambda: sampler(t) if sampler.gridded else sampler.elsewhere(points, t, u=u[0]))

    outside = sampled("inside", 0, 1.0) == 0
    values = {
        key: sampled(key, 0 if key == "initial" else time) for key in ("initial", "capacity", "source", "reaction")
    }
    return {"inside": identity.summed(outside)} | {
        key: identity.summed(np.where(outside, 0, field)) for key, field in values.items()
    }
