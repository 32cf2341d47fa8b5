"""Bridges: conduction between neighbours, just enough to make a skewed scheme's rates positive where they must be.

Near order 1 a skewed scheme of second order is mostly a central difference of drift, with a negative rate to one
neighbour. That does no harm on an even line. But it lets a sawtooth travel far, which can grow where it meets a
wall, an open end, or a K that falls faster than the sawtooth dies away.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..numerics.grid import Array
from ..numerics.kernels import Kernel
from ..parallel.agree import on_any_rank
from .domain import Domain
from .stencil import Stencil

# Of the sawtooth's decay across a cell: a change of K up to this needs no bridge, and twice this a whole one.
_HARMLESS = 0.25
_BY_END = 2  # points beyond the last whose links are bridged at a wall or an open end


def bridges(domain: Domain, axis: int, kernel: Kernel, links: Sequence[Any], change: Any) -> list[Stencil]:
    """Collective. None if they are needed nowhere.

    Args:
        links: K on the link below each point, and on the one above.
        change: The size of the step in the logarithm of K at each point.
    """
    with_skew, against = sorted(-kernel.adjacent(axis, direction) for direction in (-1, 1))
    if with_skew >= 0:
        return []
    decay = math.log(against / -with_skew)  # of the sawtooth, across one cell
    roughness = np.clip(domain.around(change, axis, 1).max(axis=0) / (_HARMLESS * decay) - 1, 0, 1)
    low, high = sides = domain.sides(axis)
    by_end = domain.around(low.wall | low.open | high.wall | high.open, axis, _BY_END).any(axis=0)
    need = np.maximum(roughness, by_end)
    if not on_any_rank(need, domain.partition.comm):
        return []
    shares = [np.maximum(need, domain.beside(need, axis, side, 0)) for side in sides]
    return [conduction(domain, axis, [-with_skew * share * link for share, link in zip(shares, links)])]


@np.errstate(all="ignore")
def step_between(first: Any, second: Any) -> Array:
    """In the logarithm of K. It is 0 between two zeros, and finite beside one."""
    return np.nan_to_num(np.abs(np.log(np.divide(first, second))), posinf=np.log(np.finfo(float).max))


def greatest_step(domain: Domain, axis: int, values: Array) -> Array:
    """Collective. From each point to either neighbour."""
    below, above = (domain.beside(values, axis, side, values) for side in domain.sides(axis))
    return np.maximum(step_between(values, below), step_between(values, above))


def conduction(domain: Domain, axis: int, rates: Sequence[Any]) -> Stencil:
    """Collective. At these rates along the link below each point and the one above.

    The rates are for a whole spacing. A link to an absorbing edge ends on the edge, which keeps the matrix symmetric
    and of second order (Gibou and others, J. Comput. Phys. 176, 2002).
    """
    sides = domain.sides(axis)
    below, above = (rate * side.joined for rate, side in zip(rates, sides))
    to_edges = [rate * side.exits / side.to_edge(1.0) for rate, side in zip(rates, sides)]
    return Stencil(domain, axis, [-below, below + above + sum(to_edges), -above], to_edges)
