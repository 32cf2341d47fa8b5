"""The drift along one axis, as the difference of the fluxes through each point's two faces.

A flux is the face's velocity times a value of u there, so the mass is kept, and so is a constant wherever the faces'
velocities balance. That value is the mean of the two points beside the face, plus a correction:

- Where the velocity is smooth, the correction gives the upwind formula of fifth order, or of third where there is no
  room. It lets a plume of four points keep its shape over hundreds of spacings, where the mean alone would ripple.
- Where the velocity changes sharply, turns or meets a wall, no linear formula of high order is stable. There the
  correction is the diffusion that it takes to leave no rate negative. The equation's own diffusion counts toward
  that, so the flux stays of second order wherever the grid resolves the layer.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..numerics.edge_fit import NEAREST
from ..numerics.grid import Array
from ..parallel.agree import on_any_rank
from .domain import Domain, Side
from .stencil import Stencil

REACH = 3

# For a flow toward larger coordinates: the value on a face, less the mean of the two points beside it, as a sum of the
# rises of u across the five faces about it.
FIFTH_ORDER = np.array([-2, 11, -6, -3, 0]) / 60
_THIRD_ORDER = np.array([0, 1, -1, 0, 0]) / 6

# The change of the velocity across one cell, over its size. Up to the first the flux is of high order, and from the
# second on it is monotone. Near a point of stagnation that is a few cells, in which the speed is of the order h.
_SMOOTH, _SHARP = 0.15, 0.3
# Upstream of a pile the flux stays monotone until u has fallen by so many powers of e. The rate at which the pile
# leaks is as small as its tail, and would take the sign of any ripple there.
_TAIL = 25.0


def drift_stencil(domain: Domain, axis: int, speeds: Sequence[Array], rates: Sequence[Any], monotone: bool) -> Stencil:
    """Collective. A `monotone` flux is the upwind one of first order everywhere.

    Args:
        speeds: The velocity on the face below each point and on the one above, in spacings for a unit of time.
        rates: At which diffusion brings u to each point from below and from above.
    """
    sides = domain.sides(axis)
    smoothness = np.zeros(()) if monotone else _smoothness(domain, axis, speeds, rates)
    rates = [np.zeros(())] * 2 if monotone else rates
    upper = _flux_above(domain, axis, speeds[1], rates, smoothness)
    lower = [domain.around(weight, axis, 1)[0] for weight in upper]
    bands = [out - into for out, into in zip([0, *upper], [*lower, 0])]
    inflow = []
    for side, other_side, speed, rate, other_rate in zip(sides, sides[::-1], speeds, rates, rates[::-1]):
        outward = side.direction * speed * (side.exits | side.open)
        rate_in = np.where(side.open, other_rate, rate)
        rate_out = np.minimum(rate, other_rate)  # the first, if the jumps are symmetric, and the second under skew
        from_edge, from_slope = _outflux(side, outward, rate_in, rate_out, smoothness)
        from_slope = from_slope * other_side.joined
        bands[REACH] = bands[REACH] + outward - from_edge + from_slope
        bands[REACH - side.direction] = bands[REACH - side.direction] - from_slope
        inflow.append(-from_edge)
    return Stencil(domain, axis, bands, inflow)


def _smoothness(domain: Domain, axis: int, speeds: Sequence[Array], rates: Sequence[Any]) -> Array:
    """For each point: 1 if the fluxes about it may be of high order, down to 0 if they must be monotone."""
    below, above = speeds
    size = np.maximum(np.abs(below), np.abs(above))
    slowing = (below - above) / np.where(size > 0, size, 1)
    clashes: Any = False
    for side, speed, rate in zip(domain.sides(axis), speeds, rates):
        # A wall that the flow meets piles u up, and an open end by which it enters holds u fast, as stagnation does.
        outward = side.direction * speed
        inlet = (outward < 0) & (not domain.grid.ends[axis].closed)  # a flow between two walls must meet one
        slowing = np.where((side.wall & (outward != 0) & ~inlet) | (side.open & (outward < 0)), 1, slowing)
        # The fit expects a skew's own drift to leave by this edge, but the velocity outruns it the other way.
        clashes = clashes | (side.exits & (outward < rate) & (rate < 0))
    change = np.maximum(np.abs(slowing), clashes)
    smoothness = np.clip((_SHARP - change) / (_SHARP - _SMOOTH), 0, 1)
    piles = slowing > _SMOOTH
    if on_any_rank(piles, domain.partition.comm):
        for side, speed, rate in zip(domain.sides(axis), speeds, rates):
            depth = domain.accumulated(np.where(piles, 0, -_fall(side, speed, rate)), axis, side.direction)
            smoothness = np.minimum(smoothness, np.clip(depth - _TAIL, 0, 1))
    return 1 - domain.around(1 - smoothness, axis, REACH - 1).max(axis=0)


@np.errstate(all="ignore")
def _fall(side: Side, speed: Array, rate: Any) -> Array:
    """That of the logarithm of a tail, from the neighbour on one side; infinite unless the flow leads there."""
    downstream = side.direction * speed
    back = np.maximum(rate, 0) + _added_diffusion(np.maximum(rate, 0), np.abs(speed) / 2) - np.abs(speed) / 2
    return np.where(side.joined & (downstream > 0), np.log1p(downstream / np.maximum(back, 0)), np.inf)


def _added_diffusion(rate: Any, drawn: Array) -> Array:
    """What keeps a `rate` positive from which the drift has `drawn` so much.

    It is a smooth form of max(drawn - rate, 0). It vanishes as the fourth power of the cell's Péclet number, and what
    is left of the rate follows the exponential of Scharfetter and Gummel's flux to within a factor of 2 up to 4.
    """
    unit = np.maximum(rate, drawn)
    unit = np.where(unit > 0, unit, 1)
    fourth_powers = np.square(np.square(rate / unit)) + np.square(np.square(drawn / unit))
    return unit * np.sqrt(np.sqrt(fourth_powers)) - rate


def _shortfall(rate: Any, drawn: Array) -> Array:
    """The same for a rate that may be negative by itself, as under a strong skew, and to which the drift may add."""
    return _added_diffusion(np.maximum(rate, 0) + np.maximum(-drawn, 0), np.maximum(drawn, 0) + np.maximum(-rate, 0))


def _flux_above(domain: Domain, axis: int, speed: Array, rates: Sequence[Any], smoothness: Array) -> list[Array]:
    """The weights of u at the lags -2 to 3 in the flux between each point and its neighbour above."""
    side = domain.sides(axis)[1]
    speed = speed * side.joined
    forward, size = speed > 0, np.abs(speed)
    smoothness = np.minimum(smoothness, domain.beside(smoothness, axis, side, 0))
    joined = domain.around(side.joined, axis, REACH - 1)
    behind, ahead = np.where(forward, joined[1], joined[3]), np.where(forward, joined[3], joined[1])
    roomy = behind & ahead & np.where(forward, joined[0], joined[4])
    upwind = [
        smoothness * size * np.where(roomy, fifth, third * behind) for fifth, third in zip(FIFTH_ORDER, _THIRD_ORDER)
    ]
    of_rises = [np.where(forward, weight, mirrored) for weight, mirrored in zip(upwind, upwind[::-1])]
    from_above, from_below = rates[1], domain.beside(rates[0], axis, side, 0)
    added = np.maximum(_shortfall(from_above, speed / 2), _shortfall(from_below, -speed / 2))
    of_rises[2] = of_rises[2] - (1 - smoothness) * added * side.joined
    return point_weights(speed, of_rises)


def point_weights(speed: Any, of_rises: Sequence[Any] | Array) -> list[Any]:
    """Those of the six points about a face, in the central flux plus so much of each of the five rises."""
    weights = [before - after for before, after in zip([0, *of_rises], [*of_rises, 0])]
    weights[2], weights[3] = weights[2] + speed / 2, weights[3] + speed / 2
    return weights


def _outflux(side: Side, outward: Array, rate_in: Any, rate_out: Any, smoothness: Array) -> tuple[Array, Array]:
    """For a face at the edge, what the flux has beyond outward · u: its weights of (data - u) and of (u - u inside).

    The value on the face lies on the line from the point to the data at the edge. Where the flow leaves too fast for
    diffusion to follow the data, it lies on the line from the inner neighbour instead. Both are of second order.
    """
    distance = side.to_edge(1.0)
    # An edge that is very near would get a huge weight. The data is moved outward instead, along the inner slope.
    moved = np.maximum(NEAREST - distance, 0)
    central = outward / (2 * (distance + moved))
    leaves = outward > 0
    from_inside = _added_diffusion(np.maximum(rate_in, 0), np.abs(central)) / np.where(leaves, central, np.inf)
    added = np.maximum(_shortfall(rate_in, central), _shortfall(rate_out, central - outward))
    from_edge = side.exits * (central - smoothness * from_inside * central - (1 - smoothness) * added)
    return from_edge, smoothness * (from_inside * outward / 2 + from_edge * moved)
