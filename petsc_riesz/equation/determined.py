"""Refusing a problem in which nothing determines u at some point."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np
from mpi4py import MPI

from ..errors import InputError
from ..numerics.grid import Array
from ..plugin.conditioning import surely_connected
from ..plugin.operator import Operator
from ..plugin.regions import Points, Regions, first_of, whereabouts
from .equation import Equation

# Changes of u by which a reaction is tried, since it may be flat at the first state, as u³ and max(u - 1, 0) are at 0.
_TRIALS = (1e-3, 1.0, 1e3, 1e12, -1e-3, -1.0, -1e3, -1e12)


def check_determined(equation: Equation, u: Array, t: float | None = None) -> None:
    """Collective. Raise InputError if the equation is singular at the time t, or if that is None the steady one.

    A capacity holds u at its point, and so does a reaction that depends on u. All other points must be
    joined to a held one, or to an edge that absorbs.
    """
    for species, fields in enumerate(equation.fields):
        held = np.zeros(equation.partition.local_shape, bool)
        if equation.outside is not None:
            held |= equation.outside
        if t is not None:
            held |= fields.at("capacity", t) > 0
        if _everywhere(held, equation) or (equation.domain.grid.size == 1 and not equation.domain.absorbs):
            continue
        operator = equation.operators(t or 0.0)[species]
        if surely_connected(operator.transport):
            continue
        if fields.reacts:
            _hold_by_reaction(held, equation, species, u, t or 0.0)
        if not _everywhere(held, equation) and (fault := _fault(operator, held, steady=t is None)):
            raise InputError(f"{fields.problem.name}: nothing determines u {fault}")


def _everywhere(points: Points, equation: Equation) -> bool:
    return equation.comm.allreduce(bool(points.all()), MPI.LAND)


def reaction_changes(equation: Equation, u: Array, t: float) -> Iterator[Array]:
    """Collective. How all reactions change when one species does, for each species and by many amounts."""
    value = equation.reaction(t, u)
    for change, moved in product(_TRIALS, range(len(u))):
        trial = u.copy()
        trial[moved] += change
        try:
            reached = equation.reaction(t, trial)
        except Exception:  # a function may refuse a u that no run would reach; it does so on all ranks
            reached = np.full_like(u, np.nan)
        with np.errstate(all="ignore"):
            reached -= value
        yield reached


def _hold_by_reaction(held: Points, equation: Equation, species: int, u: Array, t: float) -> None:
    for changes in reaction_changes(equation, u, t):
        held |= changes[species] != 0
        if _everywhere(held, equation):
            return


def _fault(operator: Operator, held: Points, steady: bool) -> str | None:
    """Collective. Where u is not determined, and why."""
    domain = operator.transport.domain
    holders = "no reaction" if steady else "neither capacity nor reaction"
    remedy = "make the diffusivity positive, or leave the place out with inside"
    if place := whereabouts(~held & (operator.diagonal == 0).reshape(held.shape), domain):
        return f"{place}: no diffusion or drift leads away from there, and there is {holders}; {remedy}"
    regions = Regions(operator)
    sought, anchors = "every absorbing edge", held | regions.leaks()
    if operator.singular:
        sought, anchors = "the rest of the domain", held
        if first_of(held, domain) is None:  # the mass then fixes the level of one region
            anchors = domain.partition.numbers().reshape(held.shape) == 0
    if place := whereabouts(~regions.joined_to(anchors), domain):
        return f"{place}: a diffusivity of 0 cuts that region off from {sought}, and it has {holders}; {remedy}"
    return None
