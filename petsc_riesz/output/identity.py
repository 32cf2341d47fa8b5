"""What tells one problem from another, on any number of ranks and on any machine."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..evolution.run import Run
from ..numerics.grid import Array
from ..problems.problem import FIELDS


class Identity:
    """Settings and formulas are compared as they are; arrays and functions by sums over their values.

    The end time and the solver's options are left out, so that a restart may change them. All
    methods are collective.
    """

    def __init__(self, run: Run) -> None:
        """u must still be the initial state."""
        assert run.stepper and run.timing
        self._run, stiffness, timing = run, run.problem.stiffness, run.timing
        stepping = "controlled" if timing.tolerance else "adaptive" if timing.adaptive else f"{timing.interval:.12g}"
        self._settings = {
            "shape": list(run.grid.shape),
            "bounds": [list(pair) for pair in run.grid.bounds],
            "orders": list(stiffness.orders),
            "diffusivity": list(stiffness.diffusivity),
            "scheme": stiffness.scheme,
            "method": run.stepper.description,
            "time step": stepping,
        }
        for key in set(FIELDS) - {"exact"}:
            field = getattr(run.problem, key)
            if isinstance(field, str):
                self._settings[f"formula for {key}"] = "".join(field.split()).replace("**", "^")
        self._sums = {"initial": self.summed(run.values), "inside": self.summed(run.equation.outside)}

    def at(self, time: float, u: Array) -> dict[str, Any]:
        """With the fields at this time and this u. It can be stored as JSON."""
        equation, sums = self._run.equation, dict(self._sums)
        sums |= {key: self.summed(equation.at(key, time)) for key in ("capacity", "source")}
        sums["reaction"] = self.summed(equation.reaction(time, u) if equation.reaction else None)
        return {"settings": self._settings, "sums": sums}

    def other_setting(self, stored: Mapping[str, Any]) -> str | None:
        """The first difference, in words. A formula that only one side has is left to the sums."""
        for key in {**stored["settings"], **self._settings}:
            theirs, ours = (settings.get(key) for settings in (stored["settings"], self._settings))
            if theirs != ours and not (key.startswith("formula") and None in (theirs, ours)):
                return f"its {key} is {theirs}, not {ours}"
        return None

    def other_field(self, stored: Mapping[str, Any], sums: Mapping[str, list[float]]) -> str | None:
        for key, (weighted, size) in sums.items():
            if not math.isclose(weighted, stored["sums"].get(key, [0.0])[0], rel_tol=0, abs_tol=1e-12 * size):
                return f"its {key} has other values"
        return None

    def summed(self, values: np.ndarray | None) -> list[float]:
        """A sum with weights scattered over [1, 2), and the size that its rounding is relative to."""
        if values is None:
            return [0.0, 0.0]
        partition = self._run.partition
        weights = 1 + (partition.numbers().astype(np.uint64) ** 2 * np.uint64(0x9E3779B97F4A7C15)) / 2.0**64
        if np.ndim(values) > weights.ndim:
            weights = weights * self._run.equation.per_species(np.sqrt(1 + np.arange(len(values))))
        terms = np.nan_to_num(weights * values, posinf=0, neginf=0)
        return partition.comm.allreduce(np.array([terms.sum(), np.abs(terms).sum()])).tolist()
