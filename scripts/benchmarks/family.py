"""The whole family of operators: against scripts/baseline_general.py, and as the grid grows."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from statistics import geometric_mean
from time import perf_counter
from typing import Any

import baseline_general as general
import numpy as np
from petsc4py import PETSc

import petsc_riesz as riesz

from .cases import RTOL, forget_plans
from .races import Rows


def solve(grid: riesz.Grid, b: np.ndarray, rtol: float = RTOL, **keys: Any) -> tuple[float, int, np.ndarray]:
    """Seconds of set-up and solve, multigrid cycles, and the solution. Arrays are indexed [y, x]."""
    x, rhs = (PETSc.Vec().createWithArray(np.array(values, order="C").ravel()) for values in (0 * b, b))
    forget_plans()
    start = perf_counter()
    ksp = PETSc.KSP().create()
    ksp.setOperators(mat := riesz.create_operator(grid, **keys))
    ksp.setTolerances(rtol=rtol)
    riesz.configure(ksp)
    ksp.solve(rhs, x)
    seconds, cycles = perf_counter() - start, ksp.getIterationNumber() * (1 + ksp.getType().endswith("bcgs"))
    riesz.check_converged(ksp)
    solution = x.array_r.reshape(b.shape).copy()
    for owned in (ksp, mat, x, rhs):
        owned.destroy()
    return seconds, cycles, solution


def _keys(system: general.TwoSided | general.Isotropic) -> dict[str, Any]:
    def field(values: np.ndarray) -> Any:
        return float(values.flat[0]) if np.ptp(values) == 0 else np.ascontiguousarray(values.T)

    if isinstance(system, general.Isotropic):
        inside = None if system.inside.all() else field(system.inside * 1.0)
        return {"orders": system.order, "isotropic": True, "shift": field(system.shift), "inside": inside}
    fields = {name: list(map(field, getattr(system, name))) for name in ("diffusivity", "skew")}
    return {"orders": system.orders, "shift": field(system.shift), "scheme": "grunwald", "form": "pointwise", **fields}


def _others(n: int) -> dict[str, tuple[Any, np.ndarray]]:
    x, y = np.meshgrid(*riesz.Grid((n, n)).axes(), indexing="ij")
    one, b, ring = np.ones_like(x), np.sin(5 * x * y) + x, np.abs(np.hypot(x - 0.5, y - 0.5) - 0.3) < 0.17
    return {
        "both ways": (general.TwoSided((1.45, 1.25), (one, 3 * one), (-0.9 * one, 0.3 * one), 20 + 0 * x), b),
        "rippled": (general.TwoSided((1.85, 1.55), (np.exp(2 * np.sin(7 * x + y)), one), (x * y, 0 * x), 30 * x), b),
        "isotropic ring": (general.Isotropic(0.8, 10 * y, ring), b * ring),
    }


def operators(sizes: Iterable[int] = (1000, 639)) -> Rows:
    """Two-sided and isotropic operators: set-up and one solve to a true relative residual of 1e-7, in seconds.

    The last three at each size are further ones. A baseline that does not converge counts with its 60 iterations.
    """
    yield "problem", "points", "better baseline", "its time", "petsc_riesz", "cycles", "ratio"
    solve(riesz.Grid((40, 40)), np.ones((40, 40)), orders=1.5, skew=1)  # imports and compilation
    ratios = []
    for n in sizes:
        for name, (system, b) in (general.workloads(n) | _others(n)).items():
            theirs, ours, keys = (True, math.inf, ""), math.inf, _keys(system)
            for _ in range(2):
                theirs = min(
                    theirs, *((not count, time, method) for method, (time, count) in general.race(system, b).items())
                )
                for _ in range(2):
                    seconds, cycles, u = solve(riesz.Grid((n, n)), b.T, **keys)
                    ours = min(ours, seconds)
            assert general.residual(system, u.T, b) <= 1.01 * RTOL
            ratios.append(theirs[1] / ours)
            method = theirs[2] + ", unconverged" * theirs[0]
            yield name, f"{n} x {n}", method, f"{theirs[1]:.2f}", f"{ours:.3f}", cycles, f"{ratios[-1]:.1f}"
    yield "geometric mean", *[""] * 5, f"{geometric_mean(ratios):.1f}"


def _disc(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x - 0.5) ** 2 + (y - 0.5) ** 2 < 0.22


def _layers(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(np.sin(20 * y + 3 * x) > 0, 1000.0, 1.0)


HARD: dict[str, dict[str, Any]] = {
    "isotropic, order 1.4": {"orders": 1.4, "isotropic": True},
    "isotropic on a disc, order 0.5, fitted": {"orders": 0.5, "isotropic": True, "inside": _disc, "scheme": "fitted"},
    "reflecting and absorbing": {"orders": 1.4, "edges": ("reflecting", "absorbing")},
    "periodic and reflecting": {"orders": (1.3, 1.8), "edges": ("periodic", "reflecting")},
    **{
        f"layers of contrast 1,000, order {order}": {"orders": order, "diffusivity": _layers}
        for order in (1.1, 1.5, 1.9)
    },
    "a chessboard of contrast 1,000": {
        "orders": 1.7,
        "diffusivity": lambda x, y: 1 + 999.0 * (np.sin(17 * x) * np.sin(13 * y) > 0),
    },
    "skew 1, order 1.2": {"orders": 1.2, "skew": 1},
    "skew (1, -1), order 1.2, fitted": {"orders": 1.2, "skew": (1, -1), "scheme": "fitted"},
    "skew (1, 0), order 1.2": {"orders": 1.2, "skew": (1, 0)},
    "skew 1, order 1.5": {"orders": 1.5, "skew": 1},
    "skew 1, order 1.2, grunwald": {"orders": 1.2, "skew": 1, "scheme": "grunwald"},
    "velocity (100, 30)": {"orders": 1.5, "velocity": (100, 30)},
}


def _standard(n: int, rtol: float = RTOL, edges: Any = "absorbing", **keys: Any) -> tuple[float, int]:
    grid = riesz.Grid((n, n), edges=edges)
    x, y = grid.coordinates()
    b = (np.exp(x) * np.cos(3 * y) + 1) * (keys["inside"](x, y) if "inside" in keys else 1)
    return solve(grid, b, rtol, **{"shift": lambda x, y: 4 * np.log1p(x) * (1 + y) ** 2, **keys})[:2]


def counts(sizes: Iterable[int] = (256, 2048)) -> Rows:
    """Multigrid cycles to a relative residual of 1e-7, with a small shift that varies."""
    yield "operator", *(f"N = {n}" for n in sizes)
    for name, keys in HARD.items():
        yield name, *(_standard(n, **keys)[1] for n in sizes)


def fitting(sizes: Iterable[int] = (256, 2048)) -> Rows:
    """The time of a `fitted` solve over that of a `centered` one, set-up included, and the cycles of both."""
    yield "N", "order", "on a box", "cycles", "on a disc", "cycles"
    for n in sizes:
        for order in (0.5, 1, 1.5):
            cells = []
            for keys in ({}, {"inside": _disc}):
                turns = [
                    [_standard(n, orders=order, scheme=s, **keys) for s in ("fitted", "centered")]
                    for _ in range(3 + 2000 // n)
                ]
                (fitted, more), (centered, fewer) = map(min, zip(*turns))
                cells += [f"{fitted / centered:.2f}", f"{more} and {fewer}"]
            yield n, order, *cells


def accuracy() -> Rows:
    """The greatest error against the exact solution, the error in L2, and the seconds of a whole `solve`."""
    yield "problem", "order", "scheme", "N", "greatest error", "in L2", "seconds"
    for name, order in (("ellipse", 1.2), ("isotropic-disc", 0.5), ("isotropic-disc", 1.5)):
        for scheme in ("centered", "fitted"):
            problem = replace(riesz.load_problem(name), orders=order, scheme=scheme)
            for n in (63, 127, 255, 511, 1023):
                result = min((riesz.solve(problem, (n, n)) for _ in range(3)), key=lambda result: result.seconds)
                yield (
                    name,
                    order,
                    scheme,
                    n,
                    f"{result.error_max:.1e}",
                    f"{result.error_l2:.1e}",
                    f"{result.seconds:.3f}",
                )
