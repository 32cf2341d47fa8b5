"""Robin's condition: a flux through a wall that names u."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..numerics.grid import Array
from ..problems.fields import FINITE
from ..transport.assembly import Transport
from .fields import Fields
from .walls import Wall

_MOST_ITERATIONS = 40  # of Newton's method, halvings included: enough to close in on a jump of the flux
_NUDGE = 2.0**-26  # of the size of u, for a slope by differences
_SETTLED = 4 * float(np.finfo(float).eps)  # the outer Newton's method takes differences of what this one gives


class Robin:
    """The fluxes through one wall, of which some name u. They take it on the wall, half a cell from the points.

    There u depends on the flux in turn. So each point by the wall has a small system, and the flux that solves it is
    a pointwise function of u: a reaction.
    """

    def __init__(self, wall: Wall, fields: Sequence[Fields], names: Sequence[str]) -> None:
        self.wall, self._fields, self._names = wall, fields, names
        self._samplers = {species: own.fluxes[wall] for species, own in enumerate(fields) if own.fluxes}
        self._transports: list[Transport] = []  # the latest, for which the `_factors` of the extrapolation hold
        self._is_robin = np.reshape([own.is_robin for own in fields], (-1, *[1] * wall.domain.grid.ndim))

    def check(self, t: float, u: Array) -> None:
        """Refuse a flux that is not finite at u."""
        for sampler in self._samplers.values():
            sampler.checked(FINITE, t, **dict(zip(self._names, u[self.wall.layer])))

    def prepared(self, t: float) -> Callable[[Sequence[Array] | Array], Array]:
        """Collective. A local function from a state to the fluxes that name u, and 0 for the others."""
        if (transports := [own.transport(t) for own in self._fields]) != self._transports:
            self._transports, self._factors = transports, np.array(list(map(self.wall.extrapolation, transports)))
        per_value, per_flux = self._factors.swapaxes(0, 1)

        def fluxes(u: Sequence[Array] | Array) -> Array:
            start = per_value * [own[self.wall.layer] for own in u]
            return self._is_robin * self._solved(partial(self._fluxes, t), start, per_flux)

        return fluxes

    def _fluxes(self, t: float, on_wall: Array) -> Array:
        fluxes, unknowns = np.zeros(on_wall.shape), dict(zip(self._names, on_wall))
        for species, sampler in self._samplers.items():
            fluxes[species] = sampler(t, **unknowns)
        return fluxes

    @staticmethod
    @np.errstate(all="ignore")
    def _solved(flux: Callable[[Array], Array], start: Array, per_flux: Array) -> Array:
        """The fluxes at the root of w - start - per_flux · flux(w). A point halves a step that does not help."""

        def miss(w: Array) -> tuple[Array, Array]:
            fluxes = flux(w)
            return fluxes, w - start - per_flux * fluxes

        w, share = start, np.ones(start.shape[1:])
        fluxes, residual = miss(w)
        for _ in range(_MOST_ITERATIONS):
            scale = np.abs(w) + np.abs(residual)
            if not (np.abs(residual) > _SETTLED * scale).any():
                break
            step = share * _newton_step(lambda moved: miss(moved)[1], w, residual, scale)
            if not (np.abs(step) > _SETTLED * np.abs(w)).any():
                break
            new_fluxes, new_residual = miss(w + step)
            better = np.abs(new_residual).max(axis=0) < np.abs(residual).max(axis=0)
            w, fluxes, residual = (
                np.where(better, new, old)
                for new, old in ((w + step, w), (new_fluxes, fluxes), (new_residual, residual))
            )
            share = np.where(better, 1.0, share / 2)
        return fluxes


def _newton_step(miss: Callable[[Array], Array], w: Array, residual: Array, scale: Array) -> Array:
    """At each point, for all species. The slopes are differences that point away from 0, where roots end."""
    slopes = np.empty((*w.shape[1:], len(w), len(w)))
    for column, size in enumerate(scale):
        moved = w.copy()
        moved[column] += np.copysign(_NUDGE * np.where(size > 0, size, 1), w[column])
        slopes[..., column] = np.moveaxis((miss(moved) - residual) / (moved[column] - w[column]), 0, -1)
    usable = np.isfinite(slopes).all(axis=(-2, -1)) & (np.linalg.det(slopes) != 0)
    slopes[~usable] = np.eye(len(w))
    return -np.moveaxis(np.linalg.solve(slopes, np.moveaxis(residual, 0, -1)[..., None])[..., 0], -1, 0)
