"""petsc_riesz against the baseline, in turns, in one process on one thread. The best time of each counts."""

from __future__ import annotations

import math
import timeit
from collections.abc import Iterable, Iterator
from statistics import geometric_mean
from time import perf_counter

import baseline
import numpy as np

import petsc_riesz as riesz

from .cases import OTHERS, RTOL, Case, forget_plans, workload

Rows = Iterator[tuple[object, ...]]
ROUNDS = 5
_BUDGET = 8  # seconds for repeating the baseline on one case
_PATIENT = 400  # iterations for the baseline, where its own limit of 40 is too few


def product(sizes: Iterable[int] = (512, 1000, 2048)) -> Rows:
    """MatMult, in ns per unknown."""
    yield "N", "baseline", "petsc_riesz", "ratio"
    for n in sizes:
        system, b = workload("smooth", n).for_baseline()
        mat = riesz.create_operator(riesz.Grid((n, n)), (1.4, 1.4), shift=system.shift.T, scheme="grunwald")
        x, y = mat.createVecs()
        x.array_w[:] = b.T.ravel()
        theirs, ours = np.min(list(_turns(system.operator(), b, mat.mult, x, y)), axis=0) * 1e9 / n**2
        yield n, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}"


def _turns(apply, b, mult, x, y) -> Iterator[list[float]]:
    for _ in range(ROUNDS):
        yield [min(timeit.repeat(call, number=1, repeat=3)) for call in (lambda: apply(b), lambda: mult(x, y))]


def workloads(sizes: Iterable[int] = (1024, 2048)) -> Rows:
    """The six workloads: set-up and one solve to a true relative residual of 1e-7, in seconds."""
    return _race([workload(name, n) for n in sizes for name in baseline.WORKLOADS])


def others() -> Rows:
    """Other sizes, coefficients and dimensions, in the same way."""
    return _race(OTHERS)


def _finishers(system: baseline.System, b: np.ndarray, limit: int) -> dict[str, float]:
    return {name: time for name, (time, count) in baseline.race(system, b, RTOL, limit).items() if count}


def _race(cases: Iterable[Case]) -> Rows:
    yield "problem", "points", "better baseline", "its time", "petsc_riesz", "iterations", "ratio"
    workload("smooth", 40).solve()  # imports and compilation
    ratios = []
    for case in cases:
        system, b = case.for_baseline()
        finished = _finishers(system, b, 40) or _finishers(system, b, _PATIENT)
        best, ours = min(finished, key=finished.get), math.inf
        for turn in range(1, ROUNDS + 1):
            forget_plans()
            seconds, iterations, x = case.solve()
            assert system.residual(x.reshape(b.shape[::-1]).T, b) <= RTOL
            ours = min(ours, seconds)
            if finished[best] * turn < _BUDGET:
                start = perf_counter()
                baseline.pcg(system, b, baseline.PRECONDITIONERS[best](system), RTOL, _PATIENT)
                finished[best] = min(finished[best], perf_counter() - start)
        ratios.append(finished[best] / ours)
        times = f"{finished[best]:.3f}", f"{ours:.3f}"
        yield case.name, riesz.Grid(case.shape), best, *times, iterations, f"{ratios[-1]:.1f}"
    yield "geometric mean", *[""] * 5, f"{geometric_mean(ratios):.1f}"


def steps(n: int = 400, count: int = 100) -> Rows:
    """100 backward Euler steps, in seconds. The baseline sets up once and starts from the step before."""
    yield "problem", "points", "better baseline", "its time", "petsc_riesz", "iterations", "ratio"
    for name in ("smooth", "constant", "jump"):
        orders, _, capacity = baseline.WORKLOADS[name]
        case = Case(name, (n, n), orders, 1 / count, capacity)
        system, source = case.for_baseline()
        first = _finishers(system, source, 40)
        best, start = min(first, key=first.get), perf_counter()
        u, apply, precondition = 0 * source, system.operator(), baseline.PRECONDITIONERS[best](system)
        for step in range(1, count + 1):
            b = system.shift * u + math.cos(5 * step / count) * source
            residual = b - apply(u)
            rtol = RTOL * np.linalg.norm(b) / np.linalg.norm(residual)
            u = u + baseline.pcg(system, residual, precondition, rtol, 40)[0]
        theirs, forcing = perf_counter() - start, source.T.copy()
        problem = riesz.Problem(
            orders=orders,
            scheme="grunwald",
            capacity=capacity,
            source=lambda t, forcing=forcing: np.cos(5 * t) * forcing,
            end=1,
            steps=count,
            method="beuler",
        )
        result = riesz.solve(problem, (n, n), settings=riesz.Settings(petsc={"ksp_rtol": RTOL}))
        assert np.abs(result.array() - u).max() < 1e-4 * np.abs(u).max()
        times = f"{theirs:.2f}", f"{result.seconds:.2f}"
        yield name, result.grid, best, *times, sum(result.iterations), f"{theirs / result.seconds:.1f}"
