"""The rate at which data outside the domain jumps onto the points inside it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from mpi4py import MPI

from ..errors import InputError
from ..numerics.far_field import Reach, Rule, contracted, isotropic_rule
from ..numerics.grid import AXIS_NAMES, Array, Grid, along
from ..parallel.agree import together
from ..parallel.partition import Partition
from .domain import Domain, stretch
from .terms import plan

Data = Callable[[Sequence[Array]], Array]  # from coordinates, x first, to u there
BEYOND = 1e-7  # of a spacing: a datum on the edge is taken so far outside it
_SAMPLES = 2_000_000  # of the far field along the axes, for all lines together
_CELLS = {2: (200, 120), 3: (36, 24)}  # of the isotropic far field: on each side of an axis, and between


def sampled(domain: Domain, data: Data, points: Sequence[Array], needed: Any = True) -> Array:
    """Collective. The data where it is needed, and 0 elsewhere."""
    with together(domain.partition.comm):
        values = np.where(needed, data(points), 0.0)
        if not np.isfinite(values).all():
            *places, values = np.broadcast_arrays(*points, values)
            bad = np.unravel_index(
                np.argmin(np.where(np.isfinite(values), np.inf, sum(map(np.abs, places)))), values.shape
            )
            place = ", ".join(f"{name} = {x[bad]:g}" for name, x in zip(AXIS_NAMES, places))
            raise InputError(f"value = {values[bad]:g} at {place}: it must be finite everywhere outside the domain")
    return values


class Surroundings:
    """For one kernel: the lattice around the box, a quarter of its size wide, and the far field beyond that."""

    def __init__(self, domain: Domain, axis: int | None, kernel: Any) -> None:
        self._domain, self._axis = domain, axis
        grid, partition = domain.grid, domain.partition
        open_axes = [a for a in (range(grid.ndim) if axis is None else [axis]) if grid.edges[a] == "absorbing"]
        width = min((grid.bounds[a][1] - grid.bounds[a][0] for a in open_axes), default=0) / 4
        self._margins = [max(math.ceil(width / h), 8) if a in open_axes else 0 for a, h in enumerate(grid.spacing)]
        cuts = [(0, *(cut + m for cut in own[1:-1]), own[-1] + 2 * m) for own, m in zip(partition.cuts, self._margins)]
        self._wide = wide = Partition(partition.comm, tuple(cuts))
        bounds = [(low - m * h, high + m * h) for (low, high), m, h in zip(grid.bounds, self._margins, grid.spacing)]
        larger = (
            replace(kernel, grid=Grid(wide.shape, bounds, grid.edges))
            if axis is None
            else replace(kernel, n=wide.shape[axis])
        )
        self._product = plan(wide, axis, larger)
        starts = [own.start + m - theirs.start for own, m, theirs in zip(partition.box, self._margins, wide.box)]
        self._own = tuple(slice(start, start + len(own)) for start, own in zip(starts, partition.box))[::-1]
        self._points, self._needed = self._lattice()
        self._rule: Rule | None = None
        if open_axes and kernel.order < 2:
            self._tail = self._spread(np.ones(wide.local_shape))
            self._plan_far_field(kernel)

    def _lattice(self) -> tuple[list[Array], Array]:
        """The coordinates of the wider block, with those on an edge moved just outside, and which are outside."""
        domain, grid = self._domain, self._domain.grid
        box = [range(points.start - m, points.stop - m) for points, m in zip(self._wide.box, self._margins)]
        outside, points = np.ones(self._wide.local_shape, bool), []
        outside[self._own] = False if domain.outside is None else domain.outside
        for axis, (x, own) in enumerate(zip(grid.coordinates(tuple(box)), box)):
            index, size = along(np.array(own, int), axis, grid.ndim), len(domain.partition.box[axis])
            nudge = (index == grid.shape[axis]) * 1.0 - (index == -1)
            if domain.outside is not None:
                live = domain.neighbourhood(axis, 1)(~domain.outside)
                nudge = np.array(np.broadcast_to(nudge, outside.shape))
                nudge[self._own] = 1.0 * live[stretch(axis, 0, size)] - live[stretch(axis, 2, size)]
            points.append(x + BEYOND * grid.spacing[axis] * nudge)
        return points, outside

    def _spread(self, values: Array) -> Array:
        x = np.ascontiguousarray(np.broadcast_to(values, self._wide.local_shape))
        self._product.apply(x.reshape(-1), (y := np.empty_like(x)).reshape(-1))
        return y[self._own]

    def _plan_far_field(self, kernel: Any) -> None:
        grid, box = self._domain.grid, self._domain.partition.box
        gaps = [(m - 0.5) * h for m, h in zip(self._margins, grid.spacing)]
        least = min(gap for gap in gaps if gap > 0)
        self._reaches: list[Reach | None] = [None] * grid.ndim
        if self._axis is None:
            outer, inner = _CELLS[grid.ndim]
            reaches = [
                Reach.of(grid, a, box[a], max(gap, least), outer, inner, kernel.tempering) for a, gap in enumerate(gaps)
            ]
            self._reaches, self._rule = list(reaches), isotropic_rule(reaches, kernel.order, kernel.tempering, least)
        else:
            outer = int(np.clip(_SAMPLES * grid.shape[self._axis] // grid.size // 2, 200, 20_000))
            self._reaches[self._axis] = reach = Reach.of(
                grid, self._axis, box[self._axis], least, outer, 1, kernel.tempering
            )
            rates = reach.along_line(kernel.order, kernel.skew, kernel.tempering)
            self._rule = Rule([(1.0, [rates if a == self._axis else None for a in range(grid.ndim)])])
        own = grid.coordinates(box)
        self._far_points = [
            x if reach is None else along(reach.nodes, a, grid.ndim)
            for a, (reach, x) in enumerate(zip(self._reaches, own))
        ]
        flags = [(a, reach) for a, reach in enumerate(self._reaches) if reach is not None]
        self._beyond = reduce(np.logical_or, [along(reach.beyond, a, grid.ndim) for a, reach in flags])
        self._remote = reduce(
            np.logical_or, [along(np.abs(r.nodes - r.bounds[0]) > 1e15 * least, a, grid.ndim) for a, r in flags]
        )
        self._total = self._rule(self._beyond * 1.0)

    def arrivals(self, data: Data) -> Array:
        """Collective. The rate at which the data jumps onto each point, for diffusivity 1."""
        arrivals = -self._spread(sampled(self._domain, data, self._points, self._needed))
        if self._rule:
            values = sampled(self._domain, data, self._far_points, self._beyond)
            self._refuse_growth(self._rule, np.abs(values))
            mean = self._rule(values) / np.where(self._total > 0, self._total, 1)
            arrivals += self._tail * contracted(
                mean, [reach.interpolation if reach else None for reach in self._reaches]
            )
        return arrivals

    def _refuse_growth(self, rule: Rule, sizes: Array) -> None:
        remote = sizes * self._remote
        sizes -= remote
        diverges = remote.max(initial=0) > 2 * sizes.max(initial=0) and rule(remote).max() > 1e-3 * rule(sizes).max()
        if self._domain.partition.comm.allreduce(bool(diverges), MPI.LOR):
            raise InputError("it grows too fast to sum: far away it must grow more slowly than distance^order")
