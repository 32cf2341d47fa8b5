"""What tells one problem from another, on any number of ranks and on any machine."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

from ..numerics.cells import Points
from ..numerics.grid import Array, Grid
from ..numerics.stiffness import COEFFICIENTS
from ..parallel.agree import together
from ..problems.problem import FIELDS
from ..run.run import Run

EXTERIOR = "exterior data"


class Identity:
    """Settings and formulas are compared as they are; arrays and functions by sums over their values.

    Those are values at points, so that no change in a scheme makes a problem look like another. The end time
    and the solver's options are left out, so that a restart may change them. All methods are collective.
    """

    def __init__(self, run: Run) -> None:
        assert run.stepper and run.timing
        self._run, stiffness, timing = run, run.problem.stiffness, run.timing
        stepping = "controlled" if timing.tolerance else "adaptive" if timing.adaptive else f"{timing.interval:.12g}"
        self._settings: dict[str, Any] = {
            "shape": list(run.grid.shape),
            "bounds": [list(pair) for pair in run.grid.bounds],
            "orders": list(stiffness.orders),
            "diffusivity": list(stiffness.diffusivity),
            "scheme": stiffness.scheme.name,
            "method": run.stepper.family,
            "time step": stepping,
        }
        problem, equation = run.problem, run.equation
        described = problem.described()
        self._settings |= {key: described[key] for key in ("parameters", "releases", "probes") if described[key]}
        self._settings |= {"order": problem.order} if problem.order != 1 else {}
        for name, fields in zip(equation.names, equation.fields):
            stem = f"{name}: " * bool(problem.species)
            own = {"equation": str(fields.stiffness)} if problem.species else {}
            self._settings |= {stem + key: value for key, value in (own | fields.stiffness.particulars()).items()}
            for key in {*FIELDS, *COEFFICIENTS} - {"exact"}:
                if isinstance(field := getattr(fields.problem, key), str):
                    self._settings[f"formula for {stem}{key}"] = "".join(field.split()).replace("**", "^")
        self._sums = {"initial": self._of_all_species("initial", 0.0), "inside": self.summed(equation.outside)}

    def at(self, time: float, u: Array) -> dict[str, Any]:
        """With the fields at this time and this u. It can be stored as JSON."""
        equation = self._run.equation
        sums = self._sums | {key: self._of_all_species(key, time) for key in ("capacity", "source")}
        sums["reaction"] = self.summed(equation.reaction.at_points(time, u) if equation.reaction else None)
        sums[EXTERIOR] = self._beyond_ends("exterior", time)
        sums["flux"] = self._on_walls(time, u)
        for key in COEFFICIENTS:
            values = [value for fields in equation.fields for value in fields.coefficient_at_points(key, time)]
            sums[key] = self.summed(sum(math.sqrt(1 + number) * value for number, value in enumerate(values)))
        return {"settings": self._settings, "sums": sums}

    def _of_all_species(self, key: str, time: float) -> list[float]:
        shape = self._run.partition.local_shape
        values = [np.broadcast_to(fields.at_points(key, time), shape) for fields in self._run.equation.fields]
        return self.summed(np.array(values))

    def _beyond_ends(self, key: str, time: float) -> list[float]:
        """For data outside the domain, at the points that are outside and at the images of all beyond each end."""
        run, equation = self._run, self._run.equation
        samplers = [(row, fields.samplers[key]) for row, fields in enumerate(equation.fields) if key in fields]
        if not samplers:
            return self.summed(None)
        points, total = run.grid.coordinates(run.partition.box), np.zeros(equation.shape)
        places: list[tuple[Points, Any]] = [] if equation.outside is None else [(points, equation.outside)]
        places += [(images, True) for images in _images(run.grid, points)]
        with together(run.comm):
            for (row, sampler), (number, (place, counted)) in product(samplers, enumerate(places)):
                values = np.nan_to_num(sampler.elsewhere(place, time), posinf=0, neginf=0)
                total[row] += math.sqrt(1 + number) * counted * values
        return self.summed(total)

    def _on_walls(self, time: float, u: Array) -> list[float]:
        equation = self._run.equation
        if not any(fields.fluxes for fields in equation.fields):
            return self.summed(None)
        total = np.zeros(equation.shape)
        with together(self._run.comm):
            for fields, own in zip(equation.fields, total):
                for wall, sampler in fields.fluxes.items():
                    wall.add(sampler.at_points(time, **dict(zip(equation.names, u[wall.layer]))), own)
        return self.summed(total)

    def other_setting(self, stored: Mapping[str, Any]) -> str | None:
        """The first difference, in words. A formula that only one side has is left to the sums."""
        for key in {**stored["settings"], **self._settings}:
            theirs, ours = (settings.get(key) for settings in (stored["settings"], self._settings))
            if theirs != ours and not (key.startswith("formula") and None in (theirs, ours)):
                return f"its {key} is {theirs}, not {ours}"
        return None

    def other_field(self, stored: Mapping[str, Any], sums: Mapping[str, list[float]]) -> str | None:
        for key, (weighted, size) in sums.items():
            if not math.isclose(weighted, stored["sums"].get(key, [0.0])[0], rel_tol=0, abs_tol=1e-10 * size):
                return f"its {key} has other values"
        return None

    def summed(self, values: np.ndarray | float | None) -> list[float]:
        """A sum with weights scattered over [1, 2), and the size that its rounding is relative to."""
        if values is None:
            return [0.0, 0.0]
        partition = self._run.partition
        weights = 1 + (partition.numbers().astype(np.uint64) ** 2 * np.uint64(0x9E3779B97F4A7C15)) / 2.0**64
        if np.ndim(values) > weights.ndim:
            weights = weights * self._run.equation.per_species(np.sqrt(1 + np.arange(np.shape(values)[0])))
        terms = np.nan_to_num(weights * values, posinf=0, neginf=0)
        return partition.comm.allreduce(np.array([terms.sum(), np.abs(terms).sum()])).tolist()


def _images(grid: Grid, points: Points) -> Iterator[Points]:
    """The points mirrored in each absorbing end, and stretched so that the farthest lie far away."""
    for axis, (low, high) in enumerate(grid.bounds):
        for end, edge in zip(grid.ends[axis], (low, high)):
            if end.absorbs:
                depth = points[axis] - edge
                image = edge - depth / (1 - np.abs(depth) / (high - low))
                yield [image if other == axis else x for other, x in enumerate(points)]
