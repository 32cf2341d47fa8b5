"""Work against error in time, on the gallery's problems."""

from __future__ import annotations

from dataclasses import replace
from statistics import geometric_mean

import numpy as np

import petsc_riesz as riesz

from .races import Rows

GALLERY = ("plume", "fisher-kpp", "allen-cahn", "cloud-3d", "paper-3.1-steep", "paper-5.1")
STEPPERS = {
    "arkimex 4": {},
    "arkimex 3": {"ts_arkimex_type": 3},
    "arkimex 5": {"ts_arkimex_type": 5},
    "dirk es213sal": {"ts_type": "dirk", "ts_dirk_type": "es213sal"},
    "dirk es324sal": {"ts_type": "dirk", "ts_dirk_type": "es324sal"},
    "bdf 2": {"ts_type": "bdf"},
}


class Study:
    """A gallery problem with its steps left open, and its answer to 1e-7."""

    def __init__(self, name: str) -> None:
        self.problem = replace(riesz.load_problem(name), steps=None, method=None)
        self._exact = riesz.solve(replace(self.problem, tolerance=1e-7)).array()

    def run(self, petsc: dict | None = None, turns: int = 3, **changes: object) -> tuple[float, float]:
        """The best time, and the error relative to the size of u."""
        problem, settings = replace(self.problem, **changes), riesz.Settings(petsc=petsc or {})
        results = [riesz.solve(problem, settings=settings) for _ in range(turns)]
        error = np.abs(results[0].array() - self._exact).max() / np.abs(self._exact).max()
        return min(result.seconds for result in results), error


def work() -> Rows:
    """Seconds and the error reached: under error control, and by backward Euler with its estimate of the error.

    The last column is 1,000 such steps, scaled as a first-order method would be to the error of the default.
    """
    yield "problem", "tolerance 1e-3", "1e-4", "1e-5", "100 Euler steps", "1,000", "Euler at the default's error"
    for name in GALLERY:
        study = Study(name)
        runs = [study.run(tolerance=tolerance) for tolerance in (1e-3, 1e-4, 1e-5)]
        runs += [study.run(method="beuler", steps=100), study.run(turns=1, method="beuler", steps=1000)]
        ratio = runs[-1][0] * runs[-1][1] / runs[0][1] / runs[0][0]
        yield name, *(f"{seconds:.2f} s, {error:.1e}" for seconds, error in runs), f"{ratio:.0f} times as long"


def steppers() -> Rows:
    """Seconds in which each of PETSc's L-stable steppers meets the tolerance: the geometric mean on the gallery."""
    yield "stepper", "tolerance 1e-3", "worst error", "tolerance 1e-5", "worst error"
    studies = list(map(Study, GALLERY))
    for name, petsc in STEPPERS.items():
        cells = []
        for tolerance in (1e-3, 1e-5):
            seconds, errors = zip(*(study.run(petsc, turns=1, tolerance=tolerance) for study in studies))
            cells += [f"{geometric_mean(seconds):.2f}", f"{max(errors):.1e}"]
        yield name, *cells
