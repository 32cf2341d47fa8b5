"""What jumps onto a box from pieces of the shells around it, by given rules.

That is smooth within the box, so it is found at a few Chebyshev points: the fewer, the farther the piece.
Pieces that need as many points are summed together, so arrays are indexed [piece, z, y, x].
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from numpy.typing import NDArray
from scipy.sparse import csr_array

from . import far_rates, peaks
from .cells import Boxes, Leaves
from .grid import Array, Grid
from .isotropic import IsotropicKernel
from .kernels import Kernel
from .panels import NODES, Lattice, Rule, panel_nodes
from .shells import Piece, window
from .spatial import SpatialField
from .subdivision import Allowance, cut_mask, divided, gauss_points

_DECAY = 13  # the error of the interpolation in the box is about exp(-this)
_FEW_TARGETS = (1, 3, 7)  # a count is rounded up to one of these, so that more pieces are alike
_FEWEST_PANELS = 8
_WIDEST_PANEL = 2.3  # in distances from the box. The rate of jumps is then a polynomial in it to 1e-5
_PANELS_IN_A_RISE = 2  # of a window

# Jumps in a piece are a wave if they cut over this share of its cells, or more than both so many surfaces and
# so many scattered wells would.
_CROWDED, _SURFACES, _SCATTERED = 0.25, 4, 2**13
_PEAKED, _ONE_PEAK = 2**10, 16  # likewise the cells that peaks may lie in: on all lines, and on any one row of cells
_IN_FULL = 8  # so many cut cells of a piece get all the detail that is worth having, and more cells share it
_TIER = 8  # their number is rounded up to a power of this, so that many share an allowance
_LEAVES_AT_ONCE = 2**14
_LEAF_ERROR = 4e-4  # of what they hold: the most by which the leaves of two lattices differ on a small ball

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Targets:
    """So many points along one axis of a box: Chebyshev's, or the grid's own if it has no more."""

    grid: Grid
    axis: int
    count: int

    @property
    def points(self) -> Array:
        if self._are_the_grids:
            return self.grid.position(self.axis, np.arange(self.count))
        low, high = self.grid.bounds[self.axis]
        return (low + high) / 2 + (high - low) / 2 * chebpts1(self.count)

    @property
    def _are_the_grids(self) -> bool:
        return self.count == self.grid.shape[self.axis]

    def interpolation(self, x: Array) -> Array:
        """From these points to x: [x, target]. If they are the grid's own, x must be among them."""
        if self._are_the_grids:
            return (np.abs(x[:, None] - self.points) < self.grid.spacing[self.axis] / 2).astype(float)
        low, high = self.grid.bounds[self.axis]
        own, wanted = (chebvander((2 * y - low - high) / (high - low), self.count - 1) for y in (self.points, x))
        return np.asarray(wanted @ np.linalg.inv(own), float)


class Resolution(NamedTuple):
    """What the rate of jumps from a piece needs along one axis."""

    targets: int
    panels: int

    @classmethod
    def of(cls, piece: Piece, grid: Grid, axis: int, tempering: float) -> Resolution:
        low, high = grid.bounds[axis]
        # The rate's singularity lies at about 1.5 times the piece's distance, where its window is half open.
        targets = _DECAY / math.asinh(3 * piece.distance / (high - low)) + math.sqrt(_DECAY * tempering * (high - low))
        targets = next((few for few in _FEW_TARGETS if few >= targets + bool(tempering)), math.ceil(targets) + 1)
        start, risen, falling, stop = piece.knots[axis]
        rises = [rise / _PANELS_IN_A_RISE for rise in (risen - start, stop - falling) if rise]
        width = min([_WIDEST_PANEL * piece.distance, *rises])
        return cls(min(targets, grid.shape[axis]), max(round((stop - start) / width), _FEWEST_PANELS))


class Family:
    """Pieces that need the same resolution."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        resolution: Mapping[int, Resolution],
        kernel: Kernel | IsotropicKernel,
        grid: Grid,
    ) -> None:
        self.grid = grid
        self.panels = {axis: needs.panels for axis, needs in resolution.items()}
        self.targets = {axis: Targets(grid, axis, needs.targets) for axis, needs in resolution.items()}
        self.knots = {axis: np.array([piece.knots[axis] for piece in pieces]) for axis in resolution}
        self.nodes = {axis: self.places(axis, panel_nodes(panels)[0]) for axis, panels in self.panels.items()}
        targets = {axis: own.points for axis, own in self.targets.items()}
        rates = far_rates.factors(kernel, grid, targets, self.nodes, np.array([piece.distance for piece in pieces]))
        self.factors = {axis: rates[axis] * _measures(self.knots[axis])[:, None, None, None] for axis in rates}

    def widths(self, axis: int) -> Array:
        return self.knots[axis][:, -1] - self.knots[axis][:, 0]

    def places(self, axis: int, unit: Array) -> Array:
        """Points of the unit interval, laid over each piece: [piece, point]."""
        return self.knots[axis][:, :1] + np.outer(self.widths(axis), unit)


class Sums(NamedTuple):
    """For each piece of a batch."""

    arrivals: Array  # at the targets
    sizes: Array  # the mean size of the data on each line
    # On a line with too many jumps for leaves, the share of the data's range by which the mean may be wrong even if
    # a rival agrees: that of one sample, or all of it if the samples missed every jump.
    doubt: Array
    scatter: Array | float  # of the arrivals, from the error of the leaves, which no finer rule would lessen


class Batch:
    """Some members of a family, with a rule for each axis along which there are jumps. Nothing communicates.

    Each sample stands for a cell, which has a width along a lattice and between the grid's lines. A cell in which
    the data jumps or has a peak gets a quadrature of its own.
    """

    def __init__(
        self,
        family: Family,
        members: NDArray,
        rules: Mapping[int, Rule],
        lines: Sequence[Array],
        searched: Collection[int] = (),
    ) -> None:
        """`lines` are the coordinates on the other axes, shaped to broadcast against [z, y, x].

        If some axes are `searched` for jumps and peaks, the cells have no width along the other lattices.
        """
        self._search = bool(searched)
        self._wide = [a for a, rule in rules.items() if isinstance(rule, Lattice) and a in (searched or rules)]
        self._grid = grid = family.grid
        self._knots = {axis: family.knots[axis][members] for axis in rules}
        self._factors: dict[int, Array] = {}
        self._lattices: dict[int, tuple[Lattice, Array]] = {}
        points: list[Array] = [x[None] for x in lines]
        widths: list[Any] = list(grid.spacing)
        for axis, rule in sorted(rules.items(), key=lambda item: -item[1].count):  # the finest is reduced first
            knots, factor = self._knots[axis], family.factors[axis][members]
            places = family.places(axis, rule.points)[members]
            points[axis], widths[axis] = _along(places, axis, grid.ndim), 0.0
            if axis in self._wide:
                widths[axis] = _along(family.widths(axis)[members] / rule.count, axis, grid.ndim)
            if isinstance(rule, Lattice):
                self._lattices[axis] = rule, _along(window(knots, places), axis, grid.ndim)
            else:
                factor = factor * window(knots, family.nodes[axis][members])[:, None, None] @ rule.weights
            self._factors[axis] = factor
        self._cells = Boxes.around(points, widths)
        self._count = math.prod(rule.count for rule in rules.values())  # of a piece's cells on one line
        self._summed = tuple(-1 - axis for axis in rules)

    def sum(self, field: SpatialField) -> Sums:
        samples = values = np.broadcast_to(field(self._cells.centres), self._cells.shape)
        quadratures, crowded = self._quadratures(field)
        for leaves in quadratures:
            values = leaves.placed(np.zeros(len(leaves.cut)), values, values.shape)
        sampled, in_leaves = np.abs(values).mean(axis=self._summed, keepdims=True), np.zeros(())
        for axis, (lattice, weights) in self._lattices.items():
            values = lattice.deposit((values * weights).swapaxes(-1 - axis, -1)).swapaxes(-1 - axis, -1)
        for leaves in quadratures:
            amounts = leaves.weight * field(leaves.nodes)
            in_leaves = leaves.placed(leaves.total(np.abs(amounts)), in_leaves, samples.shape)
            for some in np.array_split(np.flatnonzero(amounts), 1 + len(leaves) // _LEAVES_AT_ONCE):
                values = values + self._deposit(leaves[some], amounts[some], values.shape)
        doubt: Array = np.zeros(len(samples))
        if crowded.any():
            alike = np.ptp(samples, self._summed, keepdims=True) == 0
            doubt = np.where(alike, 1.0, 1 / self._count) * crowded
        arrivals = summed_products(values, self._factors)
        if not quadratures:
            return Sums(arrivals, sampled, doubt, 0.0)
        in_leaves = in_leaves.mean(axis=self._summed, keepdims=True)
        share = in_leaves / np.maximum(sampled + in_leaves, np.finfo(float).tiny)
        return Sums(arrivals, sampled + in_leaves, doubt, _LEAF_ERROR * share * np.abs(arrivals))

    def _quadratures(self, field: SpatialField) -> tuple[list[Leaves], Flags]:
        """Also, for each piece and line, whether its jumps or peaks are so many that they are sampled as a wave is."""
        cells, found = self._cells, []
        crowded = np.zeros((), bool)
        if not (field.jumps or self._search) or 0 in cells.shape:
            return [], crowded
        cut, across = cut_mask(field.jumps, cells), field.axes - set(self._factors)
        lines = math.prod(self._grid.shape[axis] for axis in across)
        counts = [self._lattices[axis][0].count for axis in self._wide]
        if self._search:
            narrow = peaks.on_peaks(np.where(cut, 0, peaks.ranges(field, cells)), self._wide) & ~cut
            crowded = self._crowded(narrow, max(_PEAKED / lines, _ONE_PEAK * self._count / math.prod(counts)))
            # A peak lies on few of the lines, and a ridge, which lies on all, takes few parts.
            found += [
                peaks.quadrature(field, some, count * lines**0.5) for count, some in self._tiers(narrow & ~crowded)
            ]
        if cut.any():
            # A jump along a line cuts all its cells, and is no wave.
            crossed = cut_mask(field.jumps, cells.flattened(across)) if across else cut
            section = self._count / min(counts, default=1)
            wavy = self._crowded(crossed, max(_SURFACES * section, _SCATTERED / lines))
            found += [self._leaves(field, some, count, lines) for count, some in self._tiers(cut & ~wavy)]
            crowded = crowded | wavy
        return found, crowded

    def _crowded(self, chosen: Flags, most: float) -> Flags:
        """Whether too many cells of a piece are chosen. Each line decides for itself, so the ranks do not matter."""
        return chosen.sum(axis=self._summed, keepdims=True) > min(_CROWDED * self._count, most)

    def _tiers(self, chosen: Flags) -> Iterator[tuple[float, Leaves]]:
        """The chosen cells, in groups by about how many their piece has on their line."""
        counts = chosen.sum(axis=self._summed, keepdims=True)
        tiers = _TIER ** np.ceil(np.log(counts.clip(min=1)) / math.log(_TIER))
        for tier in np.unique(tiers[counts > 0]):
            yield tier, Leaves.whole(self._cells, np.flatnonzero(chosen & (tiers == tier)))

    def _leaves(self, field: SpatialField, cells: Leaves, count: float, lines: int) -> Leaves:
        """The fewer cells are cut, the more leaves each may have."""
        shares = np.clip(field.jumps.detail * _IN_FULL / np.array([count, count * lines]), 1, field.jumps.detail)
        allowance = Allowance(*map(int, shares))
        return gauss_points(field.jumps, divided(field.jumps, cells, allowance), self._wide, allowance)

    def _deposit(self, leaves: Leaves, amounts: Array, shape: tuple[int, ...]) -> Array:
        """What these amounts at the leaves weigh at the nodes: along a lattice the panels', and else the cell's."""
        piece, *indices = np.unravel_index(leaves.cut[leaves.owner], self._cells.shape)
        weights, nodes, offsets = amounts[:, None], leaves.nodes, np.zeros(1, int)
        for axis, (lattice, _) in self._lattices.items():
            knots = self._knots[axis][piece]
            indices[-1 - axis], shares = lattice.shares((nodes[axis] - knots[:, 0]) / _measures(knots))
            shares *= window(knots, nodes[axis][:, None])
            weights = (weights[:, :, None] * shares[:, None]).reshape(len(amounts), NODES * len(offsets))
            offsets = np.add.outer(offsets, np.arange(NODES) * math.prod(shape[len(shape) - axis :])).ravel()
        firsts, group = np.unique(np.ravel_multi_index((piece, *indices), shape), return_inverse=True)
        members = csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (len(firsts), len(group)))
        deposited = np.zeros(math.prod(shape))
        deposited[firsts[:, None] + offsets] = members @ weights
        return deposited.reshape(shape)


def _measures(knots: Array) -> Array:
    """The widths of windows. One that has none is a point, which counts once."""
    widths = knots[:, -1] - knots[:, 0]
    return np.where(widths > 0, widths, 1.0)


def _along(values: Array, axis: int, ndim: int) -> Array:
    """From [piece, point] to a shape that broadcasts against [piece, z, y, x]."""
    return values.reshape(len(values), *[1] * (ndim - 1 - axis), -1, *[1] * axis)


def summed_products(values: Array, factors: Mapping[int, Array]) -> Array:
    """Apply each term's factors along their axes, and sum the terms. A factor is [piece, term, target, node]."""
    *others, (last, closing) = factors.items()
    values = values[:, None]
    for axis, factor in others:
        lines = values.swapaxes(-1 - axis, -1)
        values = lines.reshape(*lines.shape[:2], -1, lines.shape[-1]) @ factor.swapaxes(-1, -2)
        values = values.reshape(*factor.shape[:2], *lines.shape[2:-1], -1).swapaxes(-1 - axis, -1)
    # One product sums over both the terms and the last axis.
    lines = np.moveaxis(values.swapaxes(-1 - last, -1), 1, -2)
    count, terms, targets, nodes = closing.shape
    flat = lines.reshape(count, math.prod(lines.shape[1:-2]), terms * nodes)
    arrivals = flat @ closing.swapaxes(-1, -2).reshape(count, terms * nodes, targets)
    return arrivals.reshape(*lines.shape[:-2], targets).swapaxes(-1 - last, -1)


def interpolated(values: Array, matrices: Mapping[int, Array]) -> Array:
    """Apply a matrix along each of these axes of an array that is indexed [z, y, x]."""
    for axis, matrix in matrices.items():
        values = (values.swapaxes(-1 - axis, -1) @ matrix.T).swapaxes(-1 - axis, -1)
    return values
