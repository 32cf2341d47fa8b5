"""From a Mat's value to the surrogate that a method inverts, and the scalings on the way there and back."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..numerics.factors import multiplied
from ..numerics.grid import Array, separable
from ..parallel.agree import extremes, on_any_rank
from ..transport.surrogate import Surrogate
from .operator import Operator
from .regions import whereabouts
from .sparse import Moments

_NEGLIGIBLE = 1e-12  # a scaling that is 0 counts as this share of the greatest

# A surrogate whose diagonal is up to this multiple of the Mat's needs no help on short waves. A stencil of the
# nearest neighbours stays below it: with nine points it has 1.5, and at an edge that reflects 1.33.
_WIDE = 1.6


class Reduction:
    """The Mat is about diag(rows) · surrogate · diag(columns). All methods are collective."""

    def __init__(self, operator: Operator, added: Moments | None, left_out: NDArray[np.bool_] | None) -> None:
        """`added` stands for the host's sparse matrix. The points that a submatrix has `left_out` join the mask."""
        self._operator, self._added, transport = operator, added, operator.transport
        self._comm, self._outside = operator.partition.comm, operator.outside
        if left_out is not None:
            self._outside = left_out if self._outside is None else left_out | self._outside
        _check_finite(operator)
        self._whole = left_out is None
        self.faithful = added is None and self._whole
        self.diagonal_only = added is None and not (operator.scale and transport.strands)
        if self.diagonal_only:
            low, high = extremes(self.diagonal, self._comm)
            if low <= 0 <= high:
                raise InputError("the operator is singular or indefinite: it has no diffusion, and its shift reaches 0")
            self.symmetric = True
            return
        self._check_rows()
        common = None if transport.rows is None else transport.rows.ravel()
        scale = None if operator.scale in (0, 1) else np.array([operator.scale])
        self._rows, self._columns = (
            multiplied(scale, self._floored(operator.left), common),
            self._floored(operator.right),
        )
        both = multiplied(self._rows, self._columns)
        shift, strands = operator.shift if added is None else operator.shift + added.shift, transport.strands
        if added is not None:
            strands = [*(strands if operator.scale else ()), *added.strands(transport, both)]
        shift = shift if both is None else shift / both
        low, high = operator.shift_range if shift is operator.shift else extremes(shift, self._comm)
        if low < 0:  # a negative shift that leaves the operator definite is small, and is left out
            if self.faithful and operator.left is operator.right is None and transport.traits.balanced:
                self._check_definite(low)
            # Where nothing leaves the domain, a shift of 0 throughout would make the surrogate singular.
            low = -0.01 * low if transport.singular else 0.0
            shift, high, self.faithful = np.maximum(shift, low), max(high, low), False
        plain = transport.plain and added is None and self._whole
        self._surrogate = Surrogate(
            stiffness=transport.stiffness,
            partition=operator.partition,
            strands=strands,
            shift=shift,
            shift_range=(low, high),
            outside=self._outside,
            edge_gain=transport.edge_gain,
            floating=transport.singular and self._outside is None,
            plain=plain,
            symbol=transport.symbol if plain and transport.domain.closed and transport.traits.has_symbol else None,
            transport=transport if added is None else None,
        )
        self.symmetric = self._surrogate.symmetric and not (self._surrogate.plain and transport.stiffness.scheme.fitted)
        self.strictly_symmetric = self.symmetric and transport.traits.symmetric  # as an exact method sees it
        self.unit = self._surrogate.diagonal + self._surrogate.shift_range[0] or 1.0
        self._inward = [self._inverse(factor) for factor in (self._rows, self._columns)]
        self._gains: dict[bool, float] = {}
        self._short_waves = None if added is None else self._missed_on_short_waves(both)

    def is_of(self, operator: Operator, added: Moments | None) -> bool:
        return self._whole and added is self._added and operator.equals(self._operator)

    def surrogate(self, transposed: bool) -> Surrogate:
        return replace(self._surrogate, transposed=True) if transposed else self._surrogate

    @cached_property
    def diagonal(self) -> Array:
        return self._operator.diagonal + (0 if self._added is None else self._added.diagonal)

    def _floored(self, factor: Array | None) -> Array | None:
        if factor is None:
            return None
        low, high = extremes(factor, self._comm)
        least = _NEGLIGIBLE * (high if high >= -low else low) or 1.0
        return np.where(np.abs(factor) < abs(least), least, factor)

    def _inverse(self, factor: Array | None) -> Any:
        inside = None if self._outside is None else ~self._outside
        return multiplied(None if factor is None else 1 / factor, inside)

    def _missed_on_short_waves(self, scaling: Array | None) -> Array | None:
        """What the surrogate's inverse lacks at each point, if it lacks anything.

        On waves shorter than its reach, a wide stencil levels off at its diagonal, while the diffusion with its
        moments goes on growing. The inverse of the one is about that of the other plus 1/diagonal.
        """
        surrogate = self._surrogate
        centres = sum(np.ravel(strand.weight) * strand.kernel.centre for strand in surrogate.strands)
        with np.errstate(divide="ignore", invalid="ignore"):
            overstated = multiplied(centres + surrogate.shift, scaling) / self.diagonal
            missed = np.where(overstated > _WIDE, (1 - _WIDE / overstated) / self.diagonal, 0)
        missed[~np.isfinite(missed)] = 0
        return missed if on_any_rank(missed, self._comm) else None

    def gain(self, transposed: bool) -> float:
        """How much `before` can enlarge a vector."""
        if transposed not in self._gains:
            factor = self._inward[transposed]
            self._gains[transposed] = 1.0 if factor is None else extremes(np.abs(factor * 1.0), self._comm)[1]
        return self._gains[transposed]

    def before(self, b: Array, transposed: bool) -> Array:
        return multiplied(b, self._inward[transposed])

    def after(self, b: Array, x: Array, transposed: bool) -> None:
        if (factor := self._rows if transposed else self._columns) is not None:
            x /= factor
        if self._short_waves is not None:
            x += self._short_waves * b
        if self._outside is not None:
            np.divide(b, self.diagonal, out=x, where=self._outside)
        if self._surrogate.singular:  # of all solutions, that with the mean 0
            x -= self._comm.allreduce(x.sum()) / self._operator.partition.sizes[1]

    def _check_rows(self) -> None:
        """Refuse a point that nothing determines."""
        operator = self._operator
        low, high = sorted(operator.diagonal_range)
        if self._added is None and operator.scale and (low > 0 or high < 0):
            return
        empty = self.diagonal == 0 if self._outside is None else (self.diagonal == 0) & ~self._outside
        if operator.partition.sizes[1] > 1 and (place := whereabouts(empty, operator.transport.domain)):
            raise InputError(
                f"nothing determines the solution {place}: the operator's diagonal is 0 there; "
                "give it a diffusivity or a shift, or leave the place out with inside"
            )

    def _check_definite(self, least: float) -> None:
        """Refuse an operator that is seen to be indefinite: at a point, or on the longest wave."""
        operator, grid = self._operator, self._operator.transport.stiffness.grid
        waves = [
            ends.lowest_mode(np.array(points), n)
            for points, n, ends in zip(operator.partition.box, grid.shape, grid.ends)
        ]
        wave = multiplied(separable(waves), None if self._outside is None else ~self._outside)
        operator.apply(wave, image := np.empty_like(wave))
        negative = extremes(self.diagonal / operator.scale, self._comm)[0] <= 0
        if negative or self._comm.allreduce(wave @ image) / operator.scale < 0:
            raise InputError(
                f"the operator is indefinite: its shift falls to {least:g} times its scale, and outweighs the "
                f"diffusion, whose lowest eigenvalue is about {operator.transport.bounds[0]:.3g}; "
                "in time stepping, take a smaller step"
            )


def _check_finite(operator: Operator) -> None:
    if not all(map(math.isfinite, (*operator.shift_range, operator.scale))):
        raise InputError("the operator's shift or scale is not finite")
