"""The rate at which data outside the domain jumps onto the points inside it.

A smooth window parts the data in two. What lies near the box is summed on the grid's lattice, by the scheme's own
entries. The rest is integrated over shells that reach to infinity.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..numerics.far_field import Shells
from ..numerics.grid import Array, Grid
from ..numerics.mean_flux import MeanFlux
from ..numerics.shells import TEMPERED_REACH, innermost
from ..numerics.spatial import SpatialField
from ..parallel.agree import extremes
from .domain import Domain
from .far_sum import FarSum
from .near_lattice import NearLattice, finite
from .terms import plan

_MARGIN = 0.25  # of the box's width: how far the lattice goes on beyond it
_LEAST_MARGIN = 12  # points. The window falls over half of them, which is smooth enough for the lattice
_LONGEST = 16  # times its width, that a box's length may be before the margin grows with it
# An error in a flux is not bounded by the maximum principle: it moved u up to ten times as much as one in a rate.
_FLUX_STRICTNESS = 10


class Surroundings:
    """For one kernel, along an axis or in all directions. All methods are collective."""

    def __init__(self, domain: Domain, axis: int | None, kernel: Any) -> None:
        self._domain, grid = domain, domain.grid
        axes = list(range(grid.ndim)) if axis is None else [axis]
        margins = _margins(grid, axes)
        widths = [margin * h for margin, h in zip(margins, grid.spacing)]
        gap = min((width / 2 for width in widths if width), default=math.inf)
        reaches_far = kernel.order < 2 and gap < math.inf and gap * kernel.tempering < TEMPERED_REACH
        knots = np.array([innermost(grid, a, width * reaches_far) for a, width in enumerate(widths)])
        self._near = near = NearLattice(domain, axes, margins, knots, local=kernel.order == 2)
        wider = {"grid": near.wide.grid} if axis is None else {"n": near.wide.grid.shape[axis]}
        self._product = plan(near.wide, axis, replace(kernel, **wider))
        self._shells = Shells(kernel, grid, axes, widths, domain.partition.box) if reaches_far else None
        self._strictness = _FLUX_STRICTNESS if isinstance(kernel, MeanFlux) else 1
        self._sums: dict[frozenset[int], FarSum] = {}
        if self._shells:
            piles_up = axis is not None and kernel.folds_arrivals and kernel.ends.walled
            self._compare_rates(self._shells, keeps_constants=not piles_up)

    def _spread(self, values: Array) -> Array:
        x = np.ascontiguousarray(np.broadcast_to(values, self._near.outside.shape))
        self._product.apply(x.reshape(-1), (y := np.empty_like(x)).reshape(-1))
        return y[self._near.own]

    def _greatest(self, values: Array) -> float:
        """In the domain."""
        return extremes(values, self._domain.partition.comm, ~self._near.outside[self._near.own])[1]

    def _compare_rates(self, shells: Shells, keeps_constants: bool) -> None:
        """Those at which the data 1 arrives: from nearby, and from the shells by the scheme and by the integral."""
        # If the scheme's rows sum to 0, the window's image is what the scheme would take from the shells.
        self._shortfall = (self._spread(self._near.window) - shells.rate) * keeps_constants
        rate = np.abs(self._spread(self._near.window * self._near.outside)) + np.abs(shells.rate)
        self._rate = np.where(rate > 0, rate, math.inf)
        self._far_share = self._greatest(np.abs(shells.rate) / self._rate)

    def arrivals(self, data: SpatialField) -> Array:
        """The rate at which the data jumps onto each point, for diffusivity 1."""
        values = self._near.values(data)
        near = -self._spread(values)
        if not (self._shells and self._far_share):
            return near
        comm = self._domain.partition.comm
        if data.axes not in self._sums:
            self._sums[data.axes] = FarSum(self._shells, comm, data)
        # Where next to nothing arrives, the first of these is a ratio of rounding errors.
        level = min(self._greatest(np.abs(near) / self._rate), extremes(np.abs(values), comm)[1])
        checked = replace(data, values=partial(finite, data))
        far, mean = self._sums[data.axes](checked, level / self._far_share / self._strictness)
        # The scheme differs from the integral in the first shell. This term keeps a constant exactly.
        return near + far + self._shortfall * mean


def _margins(grid: Grid, axes: Sequence[int]) -> list[int]:
    """The points that the lattice has past each absorbing end of each axis."""
    lengths = {axis: grid.bounds[axis][1] - grid.bounds[axis][0] for axis in axes}
    absorbing = [axis for axis in axes if grid.ends[axis].absorbs]
    width = min((lengths[axis] for axis in absorbing), default=0)
    margin = _MARGIN * max(width, math.sqrt(width * max(lengths.values()) / _LONGEST))
    return [max(math.ceil(margin / h), _LEAST_MARGIN) * (axis in absorbing) for axis, h in enumerate(grid.spacing)]
