"""Work against error in time, on the gallery's problems."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import baseline_patterns
import numpy as np

import petsc_riesz as riesz

from .races import Rows

GALLERY = ("plume", "fisher-kpp", "allen-cahn", "cloud-3d", "paper-3.1-steep", "paper-5.1")
STEPPERS = {
    "the default": {},
    "arkimex 4": {"ts_arkimex_type": 4},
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
    """Seconds and the error reached: under error control, and by backward Euler with its estimate of the error."""
    yield "problem", "tolerance 1e-3", "1e-4", "1e-5", "100 Euler steps", "1,000"
    for name in GALLERY:
        study = Study(name)
        runs = [study.run(tolerance=tolerance) for tolerance in (1e-3, 1e-4, 1e-5)]
        runs += [study.run(method="beuler", steps=100), study.run(turns=1, method="beuler", steps=1000)]
        yield name, *(f"{seconds:.2f} s, {error:.1e}" for seconds, error in runs)


def steppers() -> Rows:
    """Seconds in which the default and PETSc's L-stable steppers meet the tolerance: the geometric mean."""
    yield "stepper", "tolerance 1e-3", "worst error", "tolerance 1e-5", "worst error"
    studies = list(map(Study, GALLERY))
    for name, petsc in STEPPERS.items():
        cells = []
        for tolerance in (1e-3, 1e-5):
            seconds, errors = zip(*(study.run(petsc, turns=1, tolerance=tolerance) for study in studies))
            cells += [f"{geometric_mean(seconds):.2f}", f"{max(errors):.1e}"]
        yield name, *cells


def patterns(sizes: Iterable[int] = (512,)) -> Rows:
    """examples/gray_scott.toml to t = 500, against ETDRK4 on SciPy's FFTs with equal steps.

    The baseline has no control of its error. "Told" gives it the fewest steps that meet 1e-3, found beforehand.
    "Checked" doubles its steps from 32 until Richardson's estimate meets 1e-3, as a user would have to.
    """
    yield "N", "method", "steps", "error", "seconds", "times as long as petsc_riesz"
    for n in sizes:
        yield from _race_patterns(n, 500)


def _race_patterns(n: int, end: float) -> Rows:
    example = riesz.load_problem(Path(__file__).parents[2] / "examples/gray_scott.toml")
    problem, (feed, kill) = replace(example, shape=(n, n), end=end, steps=None), example.parameters.values()
    start = riesz.solve(replace(problem, end=1e-30))
    initial = np.array([start.array(name).T for name in "uv"])
    diffusivity = np.array([keys["diffusivity"] for keys in problem.species.values()])

    def reaction(both: np.ndarray) -> np.ndarray:
        u, v = both
        rates, growth = np.empty_like(both), u * v * v
        rates[0], rates[1] = feed * (1 - u) - growth, growth - (feed + kill) * v
        return rates

    @np.errstate(all="ignore")
    def theirs(steps: int) -> tuple[float, np.ndarray]:
        began = perf_counter()
        u = baseline_patterns.etdrk4(initial, problem.orders, diffusivity, reaction, end, steps)
        return perf_counter() - began, u

    def error(u: np.ndarray, exact: np.ndarray) -> float:
        return float(np.max(np.abs(u - exact).max(axis=(1, 2)) / np.abs(exact).max(axis=(1, 2))))

    runs, steps = {32: theirs(32)}, 32
    while steps == 32 or not error(runs[steps // 2][1], runs[steps][1]) / 15 <= 1e-3:
        steps *= 2
        runs[steps] = theirs(steps)
    exact, fewest = theirs(4 * steps)[1], round(1.5 * steps)
    while error(theirs(fewer := round(fewest / 1.1))[1], exact) <= 1e-3:
        fewest = fewer
    turns = [(riesz.solve(problem), theirs(fewest)) for _ in range(2)]
    ours, told = min((turn[0] for turn in turns), key=lambda result: result.seconds), min(turn[1] for turn in turns)
    for name, count, u, seconds in (
        ("petsc_riesz", ours.steps, np.array([ours.array(name).T for name in "uv"]), ours.seconds),
        ("ETDRK4, told", fewest, told[1], told[0]),
        ("ETDRK4, checked", steps, runs[steps][1], sum(run[0] for run in runs.values())),
    ):
        yield n, name, count, f"{error(u, exact):.1e}", f"{seconds:.1f}", f"{seconds / ours.seconds:.2f}"


def caputo() -> Rows:
    """Equal steps at the order 0.5 in time, in seconds."""
    yield "points", "1,000 steps", "10,000 steps", "ratio"
    for shape in ((255,), (100, 100)):
        problem = riesz.Problem(orders=1.5, shape=shape, initial=1, end=1, order=0.5, method="bdf")
        few, many = (min(riesz.solve(replace(problem, steps=n)).seconds for _ in range(2)) for n in (1000, 10_000))
        yield problem.grid, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}"
