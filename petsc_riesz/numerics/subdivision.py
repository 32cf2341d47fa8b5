"""Dividing boxes at the jumps that cut them.

Jumps that depend on one axis are located to rounding, and boxes are split there. A box that others cut is
halved until they are nearly flat in each piece. Such a piece is parted into columns along the axis that is
nearest to their normal, wherever they leave it through an end, and each column is split where they cross its
centre line. That is the midpoint rule for the height of a surface: it has second order, and is blind to no
layer, however thin. R. I. Saye reduces the dimension in this way (SIAM J. Sci. Comput. 37, 2015).

What becomes of a box depends on no other box, so no result depends on the ranks, and nothing communicates.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cells import BLUR, GAUSS, Boxes, Indices, Leaves, gauss_rule
from .grid import Array, Grid
from .jumps import FLAT, AxisBits, Jumps, spread

_SLAB = 2**16  # boxes that are examined at once, so that the temporary arrays stay small
_FAN = 16  # a search along a line looks at so many parts of each stretch, since a pass costs more than a part
_EXACT, _CLOSE = 12, 6  # passes of that search: to rounding, and to far below the error of a flat piece
_OFF_CENTRE = (3 - 5**0.5) / 2  # of a stretch: an irrational share, which no periodic field keeps step with
_MINOR = 1e-3  # corners are refined until they are this share of the pieces that are cut in their box
_DEEPEST = 40  # halvings, after which rounding hides the normals
_FEWEST = 4  # crossings that any line may have: those of two thin layers
_COLUMNS = {1: 1, 2: 8, 3: 32}  # about the leaves that a piece has once it is parted into columns, by its axes
_SLICED = 128  # a piece that may have so many is sliced, since the area of a section varies along a third axis
_ALL_PIECES, _ALL_CROSSINGS = 2**18, 2**20  # shared among the cells of a grid that need them
_POLL = 1024  # cells that are examined to estimate how many those are


class Allowance(NamedTuple):
    """About how many pieces one box may be halved into, and how many crossings its lines may have in all."""

    pieces: int
    crossings: int

    @classmethod
    def on(cls, grid: Grid, jumps: Jumps) -> Allowance:
        """Such that the memory stays bounded even if all cells are cut. Each rank polls the same cells."""
        count = min(grid.size, _POLL)
        indices = np.unravel_index(np.random.default_rng(0).choice(grid.size, count, replace=False), grid.shape)
        cells = Boxes.around([grid.position(axis, index) for axis, index in enumerate(indices)], grid.spacing)
        cut = cells.chosen(cut_boxes(jumps, cells))
        bent = int(np.sum(spread(jumps.normals(cut).moments) > FLAT))

        def share(total: int, found: int) -> int:
            cells = (found - 1) * grid.size / count  # one may be a lone well, which the poll met by chance
            return int(np.clip(total / max(cells, 1), 1, jumps.detail))

        return cls(share(_ALL_PIECES, bent), share(_ALL_CROSSINGS, cut.shape[0]))

    @classmethod
    def shared(cls, count: int, jumps: Jumps) -> Allowance:
        """The same bound, among so many boxes."""
        return cls(*(int(np.clip(total / count, 1, jumps.detail)) for total in (_ALL_PIECES, _ALL_CROSSINGS)))


def cut_boxes(jumps: Jumps, boxes: Boxes) -> Indices:
    """The flat indices of the boxes that a jump may cut."""
    return np.flatnonzero(_cutting(jumps, boxes)) if jumps else np.zeros(0, np.intp)


def cut_mask(jumps: Jumps, boxes: Boxes) -> NDArray[np.bool_]:
    """The same as a flag for each box."""
    return _cutting(jumps, boxes) > 0 if jumps else np.zeros(boxes.shape, bool)


def divided(jumps: Jumps, pieces: Leaves, allowance: Allowance) -> Leaves:
    """The same boxes, in leaves that no jump cuts, as far as the allowance reaches."""
    if not len(pieces):
        return pieces
    planar = [axis for axis in range(len(pieces.low)) if jumps.planes(axis)]
    for axis in planar:
        limit = max(round(allowance.crossings ** (1 / len(planar))), _FEWEST)
        for plane in jumps.planes(axis):
            pieces = _split_at_plane(plane, pieces, axis, limit)
    leaves, flat, steepness = _halved_until_flat(jumps, pieces, allowance.pieces)
    limits = allowance.crossings * flat.weight / flat.total(flat.weight)[flat.owner]
    orders = np.where(np.sort(-steepness, axis=0) <= 0, np.argsort(-steepness, axis=0, kind="stable"), -1)
    kinds = np.ravel_multi_index(orders + 1, [len(orders) + 1] * len(orders))
    for kind in np.unique(kinds):
        group = np.flatnonzero(kinds == kind)
        axes = [axis for axis in orders[:, group[0]].tolist() if axis >= 0]
        leaves.append(_split_in_columns(jumps, flat[group], axes, limits[group]))
    return Leaves.joined(leaves)


def gauss_points(jumps: Jumps, leaves: Leaves, axes: Collection[int], allowance: Allowance) -> Leaves:
    """Leaves of no width, which follow a field that varies along these axes between its jumps.

    The centre of a narrow well says little of its profile. So each leaf that no jump touches becomes the
    points of Gauss's rule, if its box can afford them.
    """
    free = _cutting(jumps, leaves.boxes) == 0
    free &= (leaves.total(free) * len(GAUSS) ** len(axes) <= allowance.crossings)[leaves.owner]
    others, some = leaves[~free], leaves[free]
    parts = [replace(others, low=others.nodes, high=others.nodes)]
    for shares, weight in gauss_rule(axes, len(leaves.low)):
        nodes = np.array(some.boxes.within(shares))
        parts.append(replace(some, low=nodes, high=nodes, weight=some.weight * weight))
    return Leaves.joined(parts)


def _cutting(jumps: Jumps, boxes: Boxes) -> AxisBits:
    """For each box, the axes along which its inside has width and meets a jump."""
    bits = np.zeros(boxes.shape, np.uint8)
    for rows, slab in boxes.slabs(_SLAB):
        found = jumps.cutting(slab.shrunk())
        if found.any():
            bits[rows] = found & sum(np.uint8(1 << a) * (slab.high[a] > slab.low[a]) for a in range(boxes.ndim))
    return bits


def _split_at_plane(plane: Jumps, pieces: Leaves, axis: int, limit: int) -> Leaves:
    """Pieces that cover the same stretch of the axis share one search."""
    stretches, first, kind = np.unique(
        pieces.low[axis] + 1j * pieces.high[axis], return_index=True, return_inverse=True
    )
    crossed, positions = _crossings(plane, pieces[first], axis, [], np.full(len(stretches), limit), _EXACT)
    counts = np.bincount(crossed, minlength=len(stretches))[kind]
    parents = np.repeat(np.arange(len(pieces)), counts)
    ranks = np.arange(len(parents)) - np.searchsorted(parents, parents)
    return pieces.split(axis, parents, positions[np.searchsorted(crossed, kind[parents]) + ranks])


def _halved_until_flat(jumps: Jumps, pieces: Leaves, allowance: int) -> tuple[list[Leaves], Leaves, Array]:
    """The pieces that are not cut, those that are, and how steeply each axis meets the jumps in the latter.

    That is indexed [axis, piece], and is negative for an axis on which they do not depend.
    """
    uncut, flat, steepnesses = [], [], []
    count, weight = np.zeros((2, len(pieces.cut)))  # of the flat pieces of each box
    for depth in range(_DEEPEST + 1):
        bits = _cutting(jumps, pieces.boxes)
        uncut.append(pieces[bits == 0])
        pieces, bits = pieces[bits > 0], bits[bits > 0]
        involved = np.array([bits >> axis & 1 for axis in range(len(pieces.low))], bool)
        offspring = 2.0 ** (involved.sum(axis=0) - 1)  # about so many halves of a piece are cut
        steepness, halve = np.where(involved, 0.0, -1.0), offspring > 1
        if halve.any():
            normals = jumps.normals(pieces.boxes)
            steepness += involved * np.diagonal(normals.moments).T
            corner = spread(normals.moments) > FLAT
            corner &= (pieces.total(pieces.weight * corner) > _MINOR * weight)[pieces.owner]
            halve &= (normals.bend > FLAT) | corner
            affordable = count + pieces.total(np.where(halve, offspring, 1)) <= allowance
            halve &= affordable[pieces.owner] & (depth < _DEEPEST)
        flat.append(done := pieces[~halve])
        steepnesses.append(steepness[:, ~halve])
        if not halve.any():
            break
        count += done.total(1)
        weight += done.total(done.weight)
        pieces = _halves(pieces[halve], involved[:, halve])
    return uncut, Leaves.joined(flat), np.hstack(steepnesses)


def _halves(pieces: Leaves, involved: np.ndarray) -> Leaves:
    """Each piece halved along the axes that are `involved`, which is indexed [axis, piece]."""
    for axis in range(len(involved)):
        parents = np.flatnonzero(involved[axis])
        pieces = pieces.split(axis, parents, pieces.nodes[axis, parents])
        involved = np.repeat(involved, 1 + involved[axis], axis=1)
    return pieces


def _split_in_columns(jumps: Jumps, pieces: Leaves, axes: list[int], limits: Array) -> Leaves:
    """The jumps depend on these axes, of which the first meets them most steeply.

    A piece whose limit of crossings is too low for several columns is a single one.
    """
    while len(axes) == 3 and (rich := np.flatnonzero(limits >= _SLICED)).size:
        children = 1 + (limits >= _SLICED)
        pieces = pieces.split(axes[2], rich, pieces.nodes[axes[2], rich])
        limits = np.repeat(limits / children, children)
    parted = limits >= _COLUMNS[len(axes)]
    limits = np.maximum(np.where(parted, limits ** (1 / len(axes)), limits), _FEWEST)
    passes = _EXACT if len(axes) == 1 else _CLOSE
    for rank in range(len(axes) - 1, 0, -1):
        chosen = np.flatnonzero(parted)
        crossed, positions = _crossings(jumps, pieces[chosen], axes[rank], axes[:rank], limits[chosen], passes)
        children = 1 + np.bincount(chosen[crossed], minlength=len(pieces))
        pieces = pieces.split(axes[rank], chosen[crossed], positions)
        parted, limits = np.repeat(parted, children), np.repeat(limits, children)
    return pieces.split(axes[0], *_crossings(jumps, pieces, axes[0], [], limits, passes))


def _crossings(
    jumps: Jumps, pieces: Leaves, axis: int, sides: list[int], limits: Array, passes: int
) -> tuple[Indices, Array]:
    """Where jumps cross lines along an axis: the pieces and the positions, both in rising order.

    The lines run at both ends of a piece on the axes `sides`, and through its centre on the others.
    """
    inner = pieces.boxes.shrunk()
    ends = [(0, 1) if other in sides else (0.5,) for other in range(inner.ndim)]
    starts = np.hstack([inner.within(shares) for shares in product(*ends)])
    parents = np.tile(np.arange(len(pieces)), 2 ** len(sides))
    stops = starts.copy()
    starts[axis], stops[axis] = inner.low[axis][parents], inner.high[axis][parents]
    lines = Boxes(starts, stops)
    found = [(parents[:0], np.zeros(0))]
    for part in jumps.separately():
        cut = np.flatnonzero(np.broadcast_to(part.cutting(lines), lines.shape))
        for start in range(0, len(cut), _SLAB // _FAN):
            batch = cut[start : start + _SLAB // _FAN]
            crossed, positions = _search(part, lines.chosen(batch), axis, limits[parents[batch]], passes)
            found.append((parents[batch[crossed]], positions))
    crossed, positions = map(np.concatenate, zip(*found))
    order = np.lexsort((positions, crossed))
    crossed, positions = crossed[order], positions[order]
    # Between two switches at one place, as in (x < 1) + (x > 1), a sliver would take the value on the jump itself.
    blur = 4 * (pieces.high - pieces.low)[axis, crossed] / _FAN**passes + BLUR * np.abs(positions)
    apart = (np.diff(crossed, prepend=-1) > 0) | (np.diff(positions, prepend=-np.inf) > blur)
    return crossed[apart], positions[apart]


def _search(jumps: Jumps, lines: Boxes, axis: int, limits: Array, passes: int) -> tuple[Indices, Array]:
    """Narrows down the stretches that are cut. A line with more of them than its limit keeps those that it has.

    A stretch also stays as it is if none of its parts is cut, since a steep ramp is as good as a jump.
    """
    line, low, high = np.arange(len(limits)), lines.low[axis], lines.high[axis]
    shares = np.linspace(0, 1, _FAN + 1)
    final_lines, final_positions = [], []
    for _ in range(passes):
        ends = low[:, None] + (high - low)[:, None] * shares
        ends[:, -1] = high
        lows, highs = ([x[line, None] for x in lines.low] for _ in range(2))
        lows[axis], highs[axis] = ends[:, :-1], ends[:, 1:]
        cut = np.broadcast_to(jumps.cutting(Boxes(lows, highs)) > 0, (len(line), _FAN))
        final = (np.bincount(line, cut.sum(axis=1), len(limits)) > limits)[line] | ~cut.any(axis=1)
        final_lines.append(line[final])
        final_positions.append((low + _OFF_CENTRE * (high - low))[final])
        stretch, part = np.nonzero(cut & ~final[:, None])
        line, low, high = line[stretch], ends[stretch, part], ends[stretch, part + 1]
        if not len(line):
            break
    return np.concatenate([line, *final_lines]), np.concatenate([(low + high) / 2, *final_positions])
