"""The observed order of accuracy, from solves on nested grids."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from mpi4py import MPI
from petsc4py import PETSc

from ..errors import InputError
from ..numerics.grid import Grid
from ..parallel.window import Window
from ..plugin import options
from ..plugin.machine import check_memory, mpi_comm
from ..problems.problem import Problem
from .result import Result, norms
from .settings import with_options
from .solve import solve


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
    problem: Problem, what: str = "both", times: int = 3, comm: PETSc.Comm | MPI.Comm | None = None
) -> list[Refinement]:
    """Collective. Halve the spacing, the time step or both, `times` times, to end near the problem's own."""
    problem = with_options(problem)
    if what not in ("space", "time", "both") or not 1 <= times <= 20:
        raise InputError(
            f"cannot refine {what!r} {times} times: choose space, time or both, and 1 to 20 times"
        )
    if what == "time" and problem.end is None:
        raise InputError(f"{problem.name}: the problem is steady, so there is no time step to refine")
    stepping = options.given("ts_")
    if what != "space" and (
        stepping.keys() & {"time_step", "dt"} or stepping.get("adapt_type", "none") != "none"
    ):
        raise InputError("the time step cannot be refined while -ts_* options set it: use -riesz_steps")
    levels = list(_levels(problem, what, times))
    check_memory(levels[-1][0], mpi_comm(comm))
    rows: list[Refinement] = []
    before = None
    for grid, steps in levels:
        # Options beat the problem, so each level must be given as options.
        sizes = {"riesz_n": ",".join(map(str, grid.shape))} | (
            {"riesz_steps": str(steps)} if problem.end else {}
        )
        with options.overridden(None, sizes):
            result = solve(problem, comm=comm)
        errors = result.error_max, result.error_l2
        if problem.exact is None and before is not None:
            errors = _difference(before, result)
        earlier = (rows[-1].error_max, rows[-1].error_l2) if rows else (None, None)
        orders = [math.log2(old / new) if old and new else None for old, new in zip(earlier, errors)]
        rows.append(Refinement(grid.shape, result.steps, *errors, *orders))
        before = result
    return rows


def _levels(problem: Problem, what: str, times: int) -> Iterator[tuple[Grid, int]]:
    grid = problem.stiffness.grid
    cells = [max(2, -(-(n + 1) // 2**times)) for n in grid.shape]
    for level in range(times + 1):
        shape = grid.shape if what == "time" else [count * 2**level - 1 for count in cells]
        steps = problem.steps if what == "space" else -(-problem.steps // 2**times) * 2**level
        yield Grid(shape, grid.bounds), steps


def _difference(coarse: Result, fine: Result) -> tuple[float, float]:
    """Collective. Its maximum and L2 norms, on the coarse points."""
    slabs, values = coarse.slabs, fine.local.T
    if fine.grid != coarse.grid:
        shared = values[
            (slice(1 - fine.slabs.planes.start % 2, None, 2), *[slice(1, None, 2)] * (values.ndim - 1))
        ]
        wanted = [slabs.planes_of(rank) for rank in range(slabs.comm.size)]
        window = Window(slabs.comm, [edge // 2 for edge in fine.slabs.edges], wanted, slabs.plane_size)
        values = window.gather(shared.flatten()).reshape(slabs.local_shape)
    return norms(values - coarse.local.T, coarse.grid, slabs.comm)
