"""What tells one problem from another, on any number of ranks and on any machine."""

from __future__ import annotations

import math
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
        assert run.stepper
        self._run, stiffness = run, run.problem.stiffness
        self._settings = {
            "shape": list(run.grid.shape),
            "bounds": [list(pair) for pair in run.grid.bounds],
            "orders": list(stiffness.orders),
            "diffusivity": list(stiffness.diffusivity),
            "scheme": stiffness.scheme,
            "method": run.stepper.description,
            "time step": "adaptive" if run.stepper.adaptive else f"{run.stepper.size:.12g}",
        }
        for key in set(FIELDS) - {"exact"}:
            field = getattr(run.problem, key)
            if isinstance(field, str):
                self._settings[f"formula for {key}"] = "".join(field.split()).replace("**", "^")
        outside = run.fields.outside
        self._sums = {"initial": self._summed(run.slab), "inside": self._summed(outside)}

    def at(self, time: float, u: Array) -> dict[str, Any]:
        """With the fields at this time and this flat u. It can be stored as JSON."""
        fields, sums = self._run.fields, dict(self._sums)
        sums |= {key: self._summed(fields.at(key, time)) for key in ("capacity", "source")}
        u = u.reshape(self._run.slabs.local_shape)
        sums["reaction"] = self._summed(fields.reaction(time, u) if "reaction" in fields else None)
        return {"settings": self._settings, "sums": sums}

    def other_setting(self, stored: dict[str, Any]) -> str | None:
        """The first difference, in words. A formula that only one side has is left to the sums."""
        for key, value in stored["settings"].items():
            if self._settings.get(key, value) != value:
                return f"its {key} is {value}, not {self._settings[key]}"
        return None

    def other_field(self, stored: dict[str, Any], time: float, u: Array) -> str | None:
        for key, (weighted, size) in self.at(time, u)["sums"].items():
            if not math.isclose(weighted, stored["sums"][key][0], rel_tol=0, abs_tol=1e-12 * size):
                return f"its {key} has other values"
        return None

    def _summed(self, values: np.ndarray | None) -> list[float]:
        """A sum with weights scattered over [1, 2), and the size that its rounding is relative to."""
        if values is None:
            return [0.0, 0.0]
        slabs = self._run.slabs
        places = np.arange(slabs.sizes[0], dtype=np.uint64) + np.uint64(slabs.first)
        weights = 1 + (places * places * np.uint64(0x9E3779B97F4A7C15)) / 2.0**64
        terms = np.nan_to_num(weights.reshape(slabs.local_shape) * values, posinf=0, neginf=0)
        return slabs.comm.allreduce(np.array([terms.sum(), np.abs(terms).sum()])).tolist()
