"""The rates of long jumps, as sums of products with one factor for each axis.

Far away a scheme's entries are those of the continuous process. Arrays of places are indexed [piece, node], for
several pieces of the outside at once, and each factor is indexed [piece, term, target, node].
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfc

from .grid import Array, Grid
from .isotropic import IsotropicKernel, density
from .kernels import Kernel

# The isotropic rate is a mixture of heat kernels, by the trapezoidal rule in log t. Its error is exp(-π²/step),
# and tempering narrows the integrand.
_STEP, _TEMPERED_STEP = 0.7, 0.35
_EARLIEST = 60  # distance²/t at the first time, where a heat kernel is exp(-15) of its height
_LATEST = 300  # t/distance² at the last time. From there on a heat kernel is flat, and the times are summed in one
_LATER = 40  # so many of them
_MIXED = 0.5  # t/period² at which heat has spread evenly around a closed axis, to 3e-9
_IMAGES = 6  # periods to each side, which it reaches until then

Places = Mapping[int, Array]  # for each axis along which there are jumps


def factors(
    kernel: Kernel | IsotropicKernel, grid: Grid, targets: Places, nodes: Places, distances: Array
) -> dict[int, Array]:
    """For jumps from the nodes, which lie at least these distances from the box, to the targets in it."""
    if isinstance(kernel, IsotropicKernel):
        return _in_all_directions(kernel, grid, targets, nodes, distances)
    (axis,) = nodes
    direct, *mirrored = (x[:, None] - nodes[axis][:, None, None] for x in _images(grid, axis, targets[axis]))
    # A jump from a node's image to a target is the reverse of that from the node to the target's image.
    direction = 1 if kernel.folds_arrivals else -1
    images = sum(kernel.far_rate(direction * jump) for jump in mirrored)
    return {axis: kernel.far_rate(direct) + kernel.parity * images}


def _images(grid: Grid, axis: int, x: Array) -> list[Array]:
    """The places at which a jump would land without the ends, if with them it lands at x."""
    ends, (low, high) = grid.ends[axis], grid.bounds[axis]
    walls = [bound for end, bound in zip(ends, (low, high)) if end.mirrors]
    images = [x, 2 * walls[0] - x] if walls else [x]
    if not ends.closed:
        return images
    return [image + turns * len(images) * (high - low) for image in images for turns in range(-_IMAGES, _IMAGES + 1)]


def _in_all_directions(
    kernel: IsotropicKernel, grid: Grid, targets: Places, nodes: Places, distances: Array
) -> dict[int, Array]:
    times, weights = _mixture(kernel, grid, nodes, distances)
    heat = {axis: _heat(grid, axis, targets[axis], nodes[axis], times) for axis in nodes}
    return heat | {0: weights[..., None, None] * heat[0]}


def _mixture(kernel: IsotropicKernel, grid: Grid, nodes: Places, distances: Array) -> tuple[Array, Array]:
    """The times and the weights of the heat kernels: [piece, term]."""
    step = _TEMPERED_STEP if kernel.tempering else _STEP
    first = distances**2 / (_EARLIEST + 4 * kernel.tempering * distances)
    farthest = sum(np.abs(x[..., None] - grid.bounds[axis]).max(axis=(1, 2)) ** 2 for axis, x in nodes.items())
    latest = _LATEST**2 if any(ends.open for ends in grid.ends) else _LATEST  # what passes an end is flat much later
    count = math.ceil(np.log(latest * farthest / first).max() / step)
    times = first[:, None] * np.exp(step * np.arange(count + _LATER))
    weights = step * density(times, kernel.order, kernel.tempering, grid.ndim)
    # A flat heat kernel still falls like t^(-1/2) on each axis along which it can spread out of the piece.
    spreading = sum(~_is_point(x) * (not grid.ends[axis].closed) for axis, x in nodes.items())
    weights[:, count] = np.sum(weights[:, count:] * np.exp(-np.outer(spreading, np.arange(_LATER)) * step / 2), axis=1)
    return times[:, : count + 1], weights[:, : count + 1]


def _heat(grid: Grid, axis: int, targets: Array, nodes: Array, times: Array) -> Array:
    """The heat kernel along one axis."""
    images, (low, high) = _images(grid, axis, targets), grid.bounds[axis]
    if not grid.ends[axis].closed:
        heat, last = _gaussians(images, nodes, times), _is_point(nodes)
        heat[last] = _past_open_end(grid, axis, images, nodes[last, 0], times[last])[..., None]
        return heat
    period = (high - low) * (2 if grid.ends[axis].walled else 1)
    # All pieces span the whole of such an axis, and most times are so long that they are alike.
    distinct, numbers = np.unique(np.minimum(times, _MIXED * period**2), return_inverse=True)
    return _gaussians(images, nodes[:1], distinct[None])[0, numbers.reshape(times.shape)]


def _is_point(nodes: Array) -> NDArray[np.bool_]:
    """Whether each piece is, on this axis, the last point before an open end."""
    return nodes[:, 0] == nodes[:, -1]


def _past_open_end(grid: Grid, axis: int, images: list[Array], last: Array, times: Array) -> Array:
    """The heat kernel's integral beyond the end next to each of these last points: [piece, term, target]."""
    low, high = grid.bounds[axis]
    ends = np.where(grid.ends[axis].low.repeats & (last - low <= high - last), low, high)[:, None, None]
    return np.sum([erfc(np.abs(x - ends) / np.sqrt(4 * times[..., None])) / 2 for x in images], axis=0)


def _gaussians(centres: list[Array], nodes: Array, times: Array) -> Array:
    spread = 4 * times[..., None, None]
    bells = sum(np.exp(-((x[:, None] - nodes[:, None, None]) ** 2) / spread) for x in centres)
    return bells / np.sqrt(np.pi * spread)
