"""The mean of data far outside a box, weighted by the rate of jumps from there.

Far away a scheme's entries are those of the continuous process. The data is sampled on cells that
grow geometrically, the last of which reaches to infinity. The mean is smooth within the box, so it is
found at Chebyshev points and interpolated.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.special import erfc

from .grid import Array, Grid
from .isotropic import density

_NEAR, _FAR = math.log(1e3), math.log(1e30)  # most cells lie within the first of these multiples of the gap
_STEP = 0.8  # of the mixture of Gaussians, in log t. Its error is exp(-π²/step)
_IMAGES = 7
_NEGLIGIBLE = 1e-15  # the square of a singular value, over the greatest


@dataclass(frozen=True)
class Reach:
    """The cells along one axis, and the targets at which the mean is found."""

    edge: str
    bounds: tuple[float, float]
    faces: Array  # of the cells; the first and the last are infinite on an absorbing axis
    nodes: Array  # where each cell is sampled
    beyond: Array  # whether each lies past the gap
    targets: Array
    interpolation: Array  # from the targets to the points that are asked for

    @classmethod
    def of(cls, grid: Grid, axis: int, points: range, gap: float, outer: int, inner: int, rate: float) -> Reach:
        """`outer` cells on each side past the `gap`, and `inner` ones between. `rate` is the tempering."""
        (low, high), edge, h = grid.bounds[axis], str(grid.edges[axis]), grid.spacing[axis]
        gap_here = gap if edge == "absorbing" else 0.0
        faces = np.linspace(low - gap_here, high + gap_here, inner + 1)
        nodes, beyond = (faces[1:] + faces[:-1]) / 2, np.zeros(inner, bool)
        if edge == "absorbing":
            share = np.linspace(0, 1, 2 * outer + 1)[1:]
            farthest = min(_FAR, math.log(1 + 40 / (rate * gap))) if rate else _FAR
            near = min(_NEAR, farthest)
            lengths = gap * np.exp(near * share + (farthest - near) * share**12)
            lengths[-1] = math.inf
            faces = np.r_[low - lengths[::-2], faces, high + lengths[1::2]]
            nodes = np.r_[low - lengths[-2::-2], nodes, high + lengths[::2]]
            beyond = np.r_[np.ones(outer, bool), beyond, np.ones(outer, bool)]
        x, count = grid.position(axis, np.array(points)), 10 + math.ceil(4 * (high - low) / gap)
        if count >= grid.shape[axis]:
            return cls(edge, (low, high), faces, nodes, beyond, x, np.eye(len(x)))
        unit, middle, half = chebpts1(count), (low + high) / 2, (high - low) / 2 + h / 2
        interpolation = np.linalg.solve(chebvander(unit, count - 1).T, chebvander((x - middle) / half, count - 1).T).T
        return cls(edge, (low, high), faces, nodes, beyond, middle + half * unit, np.asarray(interpolation, float))

    def along_line(self, order: float, skew: float, rate: float) -> Array:
        """The rates of jumps from each cell past the gap, up to a factor: [target, cell]."""
        near = np.abs(self.faces - self.targets[:, None]).clip(min=1e-300) / (self.bounds[1] - self.bounds[0])
        distance = np.abs(self.nodes - self.targets[:, None])
        sides = np.where(self.nodes < self.bounds[0], 1 + skew, 1 - skew) * self.beyond
        return sides * np.abs(np.diff(np.maximum(near, 1e-30) ** -order)) * np.exp(-rate * distance)

    def heat(self, time: float) -> Array:
        """The share of a Gaussian about each target that falls in each cell: [target, cell]."""
        low, length = self.bounds[0], self.bounds[1] - self.bounds[0]
        if self.edge == "absorbing":
            return _cell_shares(self.faces - self.targets[:, None], time)
        if time > 4 * length**2:
            return np.full((len(self.targets), len(self.nodes)), 1 / len(self.nodes))
        period, centres = (
            (length, [self.targets])
            if self.edge == "periodic"
            else (2 * length, [self.targets, 2 * low - self.targets])
        )
        images = math.ceil(_IMAGES * math.sqrt(time) / period) + 1
        places = [centre + k * period for centre in centres for k in range(-images, images + 1)]
        return np.sum([_cell_shares(self.faces - place[:, None], time) for place in places], axis=0)


def _cell_shares(faces: Array, time: float) -> Array:
    """From the nearer tail, so that small shares keep their digits."""
    tails = erfc(np.abs(faces) / math.sqrt(4 * time)) / 2
    return np.where(faces[:, 1:] * faces[:, :-1] < 0, 1 - tails[:, 1:] - tails[:, :-1], np.abs(np.diff(tails)))


def contracted(values: Array, matrices: Sequence[Array | None]) -> Array:
    """Apply a matrix along each axis, x first, of an array indexed [..., z, y, x]. None leaves an axis alone."""
    for axis, matrix in reversed(list(enumerate(matrices))):
        if matrix is not None:
            values = (values.swapaxes(-1 - axis, -1) @ matrix.T).swapaxes(-1 - axis, -1)
    return values


class Rule:
    """The rates of jumps from the cells to the targets: a sum of weighted products of a matrix for each axis.

    Jumps from far away reach all targets nearly alike, so most matrices have a low rank. Their narrow factors
    along one axis are stacked, which makes one pass over the data serve all terms.
    """

    def __init__(self, terms: Sequence[tuple[float, Sequence[Array | None]]]) -> None:
        """None stands for an axis without jumps."""
        self._axis = axis = next(a for a, matrix in enumerate(terms[0][1]) if matrix is not None)
        self._terms, narrow = [], []
        for weight, matrices in terms:
            matrix = np.asarray(matrices[axis])
            unit = matrix / (matrix.max(initial=0) or 1)
            squares, basis = np.linalg.eigh(unit @ unit.T)
            basis = basis[:, squares >= _NEGLIGIBLE * squares.max(initial=0)]
            narrow.append(basis.T @ matrix)
            self._terms.append([*matrices[:axis], weight * basis, *matrices[axis + 1 :]])
        self._stacked, self._cuts = np.concatenate(narrow), np.cumsum([len(part) for part in narrow])[:-1]

    def __call__(self, values: Array) -> Array:
        """From the data on the cells to what arrives at the targets. Both are indexed [z, y, x]."""
        parts = np.split(contracted(values, [None] * self._axis + [self._stacked]), self._cuts, -1 - self._axis)
        return reduce(np.add, map(contracted, parts, self._terms))


def isotropic_rule(reaches: Sequence[Reach], order: float, rate: float, gap: float) -> Rule:
    """For jumps in all directions."""
    times = np.exp(
        np.arange(2 * math.log(gap / 10), 2 * math.log(7 / rate + gap if rate else gap) + 2 * _FAR * (not rate), _STEP)
    )
    weights = density(times, order, rate, len(reaches))
    return Rule([(weight, [reach.heat(time) for reach in reaches]) for time, weight in zip(times, weights)])
