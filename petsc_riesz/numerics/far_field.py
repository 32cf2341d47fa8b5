"""The shells around a box, for one kernel: what does not depend on the data."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from .cells import Boxes
from .far_pieces import Batch, Family, Resolution, interpolated
from .grid import Array, Box, Grid, along
from .isotropic import IsotropicKernel
from .jumps import Jumps
from .kernels import Kernel
from .panels import Polynomial
from .shells import pieces
from .spatial import SpatialField

_RESOLVED = 0.1  # a sum whose error is a greater share of it shows no trend
_DIVERGING = 0.995  # ratio of a shell's sum to that of the one before: as near to 1 as can be told


class Remainder(NamedTuple):
    """What lies beyond the last shell is taken to continue the last sums as a geometric series."""

    weights: Array  # of each piece's sum, so that it is included
    sensitivities: Array  # of the total to each piece's error
    error: float  # from the drift of the series' ratio
    diverging: float  # the size of the last terms of those series that have no sum


class Shells:
    """Sums are mappings with an array [piece, z, y, x] for each family. Nothing communicates.

    Attributes:
        axes: Those along which there are jumps.
        boxes: For each piece, one that holds it on all lines.
        masses: For each piece, the greatest rate at which the data 1 arrives from it.
        rate: At which the data 1 arrives from all of them, at this rank's points.
    """

    def __init__(
        self, kernel: Kernel | IsotropicKernel, grid: Grid, axes: Sequence[int], margins: Sequence[float], box: Box
    ) -> None:
        """The shells begin within the `margins`, and `box` holds this rank's points."""
        self.grid, self.axes, self._box = grid, axes, box
        self.pieces = list(pieces(grid, axes, margins, kernel.tempering))
        self._group(kernel)
        spans = np.array([[piece.knots[axis] for piece in self.pieces] for axis in axes])
        low, high = (np.outer(corner, np.ones(len(self.pieces))) for corner in zip(*grid.bounds))
        low[axes], high[axes] = spans[..., 0], spans[..., -1]
        self.boxes = Boxes(low, high)
        self._plan_interpolation()
        self._sum_ones()

    def _group(self, kernel: Kernel | IsotropicKernel) -> None:
        alike = defaultdict(list)
        resolutions = [
            [Resolution.of(piece, self.grid, a, kernel.tempering) for a in self.axes] for piece in self.pieces
        ]
        if self.grid.ndim == 1:  # on a single line a call costs more than its arithmetic, so one family serves all
            resolutions = [[Resolution(*np.max(resolutions, axis=(0, 1)).tolist())]] * len(resolutions)
        for number, resolution in enumerate(resolutions):
            alike[tuple(resolution)].append(number)
        self.families: list[Family] = []
        self._members = list(map(np.array, alike.values()))
        self.family_of, self.place_of = np.zeros((2, len(self.pieces)), int)
        self.panels = np.zeros((len(self.pieces), self.grid.ndim), int)
        for needs, numbers in zip(alike, self._members):
            self.family_of[numbers], self.place_of[numbers] = len(self.families), range(len(numbers))
            self.panels[np.ix_(numbers, self.axes)] = [need.panels for need in needs]
            members = [self.pieces[number] for number in numbers]
            self.families.append(Family(members, dict(zip(self.axes, needs)), kernel, self.grid))

    def _plan_interpolation(self) -> None:
        """The sums are gathered at the targets that are the most, and go from there to the grid."""
        own = self.grid.axes(self._box)
        most = {a: max((family.targets[a] for family in self.families), key=lambda t: t.count) for a in self.axes}
        self._to_common = [
            {axis: family.targets[axis].interpolation(common.points) for axis, common in most.items()}
            for family in self.families
        ]
        self._to_grid = {axis: common.interpolation(own[axis]) for axis, common in most.items()}

    def _sum_ones(self) -> None:
        one = SpatialField(lambda _: np.ones(()), frozenset(), Jumps(), self.grid)
        sums, self.masses = {}, np.zeros(len(self.pieces))
        self._signs = np.zeros(len(self.pieces))
        for number, (family, members) in enumerate(zip(self.families, self._members)):
            rules = {axis: Polynomial(panels, 1) for axis, panels in family.panels.items()}
            sums[number] = Batch(family, np.arange(len(members)), rules, self.lines(())).sum(one).arrivals
            flat = sums[number].reshape(len(members), -1)
            self.masses[members], self._signs[members] = np.abs(flat).max(axis=1), np.sign(flat.sum(axis=1))
        weights = self.remainder(self.masses, np.zeros(len(self.pieces))).weights
        total = self.total(sums, weights)
        self.greatest_rate = float(np.abs(self.total(sums, weights * self._signs)).max())
        self.rate = self.on_grid(total)
        self._innermost = self._signs * [piece.shell == 0 for piece in self.pieces]
        self._innermost_rate = self.total(sums, self._innermost)

    def lines(self, varying: Collection[int]) -> list[Array]:
        """The coordinates of this rank's lines, for data that depends on these axes."""
        box = tuple(points if axis in varying else range(1) for axis, points in enumerate(self._box))
        return [along(x, axis, self.grid.ndim) for axis, x in enumerate(self.grid.axes(box))]

    def total(self, sums: Mapping[int, Array], weights: Array) -> Array:
        """The pieces' sums, with these weights, at the common targets."""
        parts = (
            interpolated(np.tensordot(weights[members], sums[family], 1), self._to_common[family])
            for family, members in enumerate(self._members)
            if not family or weights[members].any()
        )
        return reduce(np.add, parts)

    def innermost_mean(self, sums: Mapping[int, Array]) -> Array:
        """The data's mean over the first shell, as each of the common targets sees it."""
        return self.total(sums, self._innermost) / np.where(self._innermost_rate > 0, self._innermost_rate, math.inf)

    def on_grid(self, values: Array) -> Array:
        """From the common targets to this rank's points."""
        return interpolated(values, self._to_grid)

    @np.errstate(all="ignore")
    def remainder(self, sizes: Array, errors: Array) -> Remainder:
        """From the size and the error of each piece's sum. Each piece of a shell has its own series."""
        series_count = sum(piece.shell == 0 for piece in self.pieces)
        first, second, last = np.arange(len(sizes)).reshape(-1, series_count)[-3:]
        constant = np.nan_to_num(self.masses[last] / self.masses[second])
        earlier, ratio = sizes[second] / sizes[first], sizes[last] / sizes[second]
        doubts = (errors / sizes)[[first, second, last]]
        trend = np.all(doubts < _RESOLVED, axis=0)
        limit = np.maximum(_DIVERGING, (1 + constant) / 2)
        diverges = (trend & (earlier >= limit) & (ratio >= limit)) | np.isinf(sizes[last])
        drift = np.where(trend, np.abs(ratio - earlier) - 2 * doubts.sum(axis=0), 0).clip(min=0)
        series = 1 / (1 - np.where(trend & (ratio < limit), ratio, constant))
        weights, sensitivities = np.ones((2, len(sizes)))
        weights[last], sensitivities[last], sensitivities[second] = series, series**2, series**2
        return Remainder(weights, sensitivities, drift * series**3 @ sizes[last], sizes[last][diverges].sum())
