"""What the coefficients of a Mat tell, without any solve, of how much its inverse can enlarge an error."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from petsc4py import PETSc

from ..parallel.agree import extremes
from ..transport.assembly import Transport
from .matrix import own_context
from .operator import Operator
from .submatrix import principal_context

ROUNDOFF = float(np.finfo(float).eps) / 2  # the relative error of a stored entry
TOLERABLE = 1e-3  # the relative error that rounding may cause: the default tolerance of a run in time
SLACK = 1e3  # the relative error of a solution may be this many times the tolerance on its residual
# A flow that converges at the rate c digs a well of depth c L²/8K. Over this multiple of the longest wave's
# rate π² K/L², the time to climb out grows by more than SLACK.
_TRAPPING = 8 * math.log(SLACK) / math.pi**2


@dataclass(frozen=True)
class Conditioning:
    """The defaults are those of a Mat of which nothing is known.

    Attributes:
        slowest: An estimate of the least eigenvalue, on the low side.
        fastest: An estimate of the greatest diagonal entry.
        contrast: The greatest diffusivity along an axis over the least.
        traps: Whether the drift may hold mass in a well that diffusion can hardly leave.
    """

    slowest: float = 0.0
    fastest: float = math.inf
    contrast: float = 1.0
    traps: bool = False

    @classmethod
    def of(cls, mat: PETSc.Mat) -> Conditioning:
        """Collective. A nest is as bad as the worst of the blocks on its diagonal."""
        parts = [cls._of_block(block) for block in diagonal_blocks(mat)]
        return max(parts, key=lambda part: (part.hides_errors, part.number))

    @classmethod
    def _of_block(cls, mat: PETSc.Mat) -> Conditioning:
        if part := principal_context(mat):
            mat = part.parent
        if (context := own_context(mat)) is None:
            return cls()
        operator, added = context.for_preconditioner(mat)
        known = cls.of_operator(operator, grounded=operator.singular)
        if added is None and operator.left is operator.right is None:
            return known
        contrast = known.contrast
        if added is not None:  # then the diagonal, less the shifts, stands for the diffusivity
            couplings = np.abs(operator.own_diagonal + added.diagonal - added.shift)
            contrast = max(contrast, _contrast(*extremes(couplings, operator.partition.comm)))
        return cls(contrast=contrast, traps=known.traps)

    @classmethod
    def of_operator(cls, operator: Operator, grounded: bool) -> Conditioning:
        """Collective. If it is `grounded`, the level of u does not count where no edge fixes it."""
        transport, scale = operator.transport, abs(operator.scale)
        low, high = sorted(math.copysign(1, operator.scale) * shift for shift in operator.shift_range)
        rates = _rates(transport)
        leaving = rates.leaving
        if not leaving and (grounded or not transport.singular):
            leaving = rates.mixing
        slowest = max(low + scale * leaving * (not rates.traps), 0.0)
        return cls(slowest, max(high, -low) + scale * transport.bounds[1] / 2, rates.contrast, rates.traps)

    @property
    def number(self) -> float:
        """The condition number."""
        return self.fastest / self.slowest if self.slowest else math.inf

    @property
    def hides_errors(self) -> bool:
        """Whether it may have modes so slow that neither the residual nor a preconditioner shows them."""
        return (self.traps or self.contrast > SLACK) and self.number > SLACK

    @property
    def may_spoil(self) -> bool:
        """Whether rounding may move those modes by more than is tolerable."""
        return self.hides_errors and ROUNDOFF * self.number > TOLERABLE

    @property
    def needs_double(self) -> bool:
        """Whether a preconditioner's rounding in single precision would swamp those modes."""
        return self.hides_errors and self.number * float(np.finfo(np.float32).eps) > 1

    @property
    def cause(self) -> str:
        """The likely reason for a large condition number."""
        if self.contrast == math.inf:
            return "the diffusivity falls to 0, and so may all but cut a region off"
        if self.contrast > SLACK:
            return f"the diffusivity varies by a factor of {self.contrast:.0e}"
        if self.traps:
            return "the drift holds u in a well that diffusion can hardly leave"
        return "the grid is too fine, or the operator nearly singular"


def surely_connected(transport: Transport) -> bool:
    """Collective on first use. Whether diffusion links all neighbours, and none so weakly that it may hide a 0."""
    rates = _rates(transport)
    return rates.mixing > 0 and rates.contrast <= SLACK


def diagonal_blocks(mat: PETSc.Mat) -> list[PETSc.Mat]:
    """Those of a nest that has all of them; otherwise the Mat itself."""
    if mat.getType() != PETSc.Mat.Type.NEST:
        return [mat]
    blocks = [mat.getNestSubMatrix(k, k) for k in range(min(mat.getNestSize()))]
    return blocks if all(blocks) else [mat]


class _Rates(NamedTuple):
    """Of a transport, with its least diffusivity throughout."""

    leaving: float  # through the absorbing edges of the box
    mixing: float  # the decay of the longest wave that is not constant
    contrast: float
    traps: bool


_known_rates: WeakKeyDictionary[Transport, _Rates] = WeakKeyDictionary()


def _rates(transport: Transport) -> _Rates:
    """Collective on first use."""
    if transport not in _known_rates:
        _known_rates[transport] = _measured_rates(transport)
    return _known_rates[transport]


def _contrast(low: float, high: float) -> float:
    if low == high:
        return 1.0
    return high / low if low else math.inf


def _measured_rates(transport: Transport) -> _Rates:
    comm, shape = transport.partition.comm, transport.partition.shape
    least_row = 1.0 if transport.rows is None else extremes(transport.rows, comm)[0]
    leaving, mixing, contrast = 0.0, math.inf, 1.0
    for axis, points in enumerate(shape):
        strands = [strand for strand in transport.strands if strand.axis == axis and strand.diffuses]
        rate = 0.0
        if strands:
            low, high = extremes(sum(strand.weight for strand in strands), comm)
            contrast = max(contrast, _contrast(low, high))
            kernel = strands[0].kernel
            wave = kernel.longest_wave or math.pi / points  # half a wave, where the longest is a constant
            rate = least_row * low * float(kernel.symbol(wave).real)
            leaving += rate * kernel.ends.absorbs
        if points > 1:
            mixing = min(mixing, rate)
    mixing = mixing if max(shape) > 1 else 0.0
    convergence = sum(part.convergence() for part in transport.parts) - SLACK * ROUNDOFF * transport.bounds[1]
    return _Rates(leaving, mixing, contrast, convergence > _TRAPPING * max(leaving, mixing))
