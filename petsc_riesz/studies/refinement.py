"""The observed order of accuracy, from solves on nested grids."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..config.settings import Settings
from ..control.timing import settled
from ..errors import InputError
from ..numerics.grid import Array, Box, Grid, along
from ..parallel.window import Window
from ..plugin.machine import check_memory, mpi_comm
from ..problems.problem import Problem
from ..run.result import Result, norms
from ..run.solve import Observer, integrate


@dataclass(frozen=True)
class Refinement:
    """One solve. Without an exact solution, its errors are differences from the solve before."""

    shape: tuple[int, ...]
    steps: int
    error_max: float | None
    error_l2: float | None
    order_max: float | None
    order_l2: float | None


def refine(
    problem: Problem,
    what: str = "both",
    times: int = 3,
    comm: PETSc.Comm | MPI.Comm | None = None,
    *,
    settings: Settings | None = None,
    observers: Sequence[Observer] = (),
) -> list[Refinement]:
    """Collective. Solve on nested grids, and return a row for each.

    It halves `what` ("space", "time" or "both") so many `times`, to end near the problem's own grid.
    Where the error in time is controlled, the tolerance falls with each halving as a second-order error does.
    """
    settings = (settings or Settings()).with_options()
    problem, settings = settled(problem, settings), replace(settings, changes={})
    if what not in ("space", "time", "both") or not 1 <= times <= 20:
        raise InputError(f"cannot refine {what!r} {times} times: choose space, time or both, and 1 to 20 times")
    if what == "time" and problem.end is None:
        raise InputError(f"{problem.name}: the problem is steady, so there is no time step to refine")
    stepping = {name.removeprefix("ts_"): value for name, value in settings.petsc.items()}
    if what != "space" and (stepping.keys() & {"time_step", "dt"} or stepping.get("adapt_type", "none") != "none"):
        raise InputError("the time step cannot be refined while -ts_* options set it: use -riesz_steps")
    levels = list(_levels(problem, what, times))
    check_memory(levels[-1][0], mpi_comm(comm))
    rows: list[Refinement] = []
    before = None
    told = problem.method or stepping.get("adapt_type") == "none"
    for level, (grid, steps) in enumerate(levels):
        tolerance = max(problem.tolerance / 4 ** (times if what == "space" else level) / 4, 1e-10)
        refined = replace(problem, shape=grid.shape, steps=steps if told else None, tolerance=tolerance)
        result = integrate(refined, settings, mpi_comm(comm), observers)
        errors = result.error_max, result.error_l2
        if result.error_max is None and before is not None:
            errors = _difference(before, result)
        earlier = (rows[-1].error_max, rows[-1].error_l2) if rows else (None, None)
        orders = [math.log2(old / new) if old and new else None for old, new in zip(earlier, errors)]
        rows.append(Refinement(grid.shape, result.steps, *errors, *orders))
        before = result
    return rows


def _levels(problem: Problem, what: str, times: int) -> Iterator[tuple[Grid, int]]:
    grid = problem.grid
    # An axis with two absorbing ends has one cell more than points. With one, its spacing is only nearly halved.
    extra = [int(ends.cells(0)) for ends in grid.ends]
    cells = [max(2, -(-(n + more) // 2**times)) for n, more in zip(grid.shape, extra)]
    for level in range(times + 1):
        shape = grid.shape if what == "time" else [count * 2**level - more for count, more in zip(cells, extra)]
        steps = problem.steps or 100
        steps = steps if what == "space" else -(-steps // 2**times) * 2**level
        yield Grid(shape, grid.bounds, grid.edges), steps


def _difference(coarse: Result, fine: Result) -> tuple[float, float]:
    """Collective. Its maximum and L2 norms, on the coarse points."""
    values = np.ascontiguousarray(fine.local.T)
    if fine.grid != coarse.grid:

        def places(box: Box) -> list[Array]:
            """Of the coarse points, as indices of the fine ones. They lie on one, or between two."""
            offsets = [x - fine.grid.position(axis, 0) for axis, x in enumerate(coarse.grid.axes(box))]
            return [np.clip(x / h, 0, n - 1) for x, h, n in zip(offsets, fine.grid.spacing, fine.grid.shape)]

        def around(box: Box) -> list[np.ndarray]:
            return [np.c_[np.floor(place), np.ceil(place)].astype(int).ravel() for place in places(box)]

        values = Window(fine.partition, around, coarse.partition).gather(values)
        for axis, place in enumerate(places(coarse.partition.box)):
            below, above = (values.take(np.arange(k, 2 * len(place), 2), -1 - axis) for k in (0, 1))
            values = below + along(place % 1, axis, values.ndim) * (above - below)
    return norms(values - coarse.local.T, coarse.grid, coarse.partition.comm)
