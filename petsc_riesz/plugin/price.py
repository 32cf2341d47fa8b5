"""What the default solver costs, beside a product. A stepper weighs implicit steps against explicit ones by that.

Times come from a model, in microseconds of one core on which its constants were measured. Only their ratios count, so
the price is the same on any machine and any number of ranks.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..config.settings import Settings
from ..numerics.grid import Grid
from ..transport.assembly import Transport
from ..transport.stencil import Stencil
from ..transport.terms import Term
from .automatic import default_method
from .factorisation import BandedFactorisation, DenseFactorisation
from .operator import Operator
from .reduction import Reduction
from .spectral import FastDiagonalization, Fourier

# In microseconds.
_CALL = 1.5  # from Python to a compiled loop and back
_NEW_SHIFT = 50.0  # PETSc's and our own bookkeeping for it
_NEW_WEIGHTS = 300.0  # the smoothers' weights and the coarsest factors of a cycle, for a new shift
_KRYLOV_ITERATION = 60.0  # the calls in one, with those of its cycle and of its test
# In microseconds for each point, or each operation.
_PASS = 3e-4  # over a vector
_BAND = 1e-4
_FFT = 1.7e-4  # there and back, for each halving of its length
_CYCLE = 1.5e-2  # with the vector work of its iteration
_BANDED_SOLVE = 2.2e-2  # which a banded factorisation costs too
_MATRIX_FLOP = 2.7e-5  # in products of matrices, and in a factorisation
_MATRIX_ENTRY = 1.4e-4  # read once, as by a triangular solve

_ITERATIONS = 4.5  # of multigrid, to a relative residual of 1e-5
_NEARLY_EXACT_ITERATIONS = 2.0  # of a transform, under a shift that varies a little


class Price(NamedTuple):
    """In units of one product with the operator."""

    direct: bool  # whether one application of the preconditioner solves the system
    set_up: float  # once for a new shift
    each: float  # for each solve; to a relative residual of about 1e-5, if it is iterative
    keeps_tails: bool  # whether tiny entries of a solution keep their relative accuracy


def solve_price(operator: Operator, settings: Settings) -> Price:
    """Collective. Roughly what the default solver costs for this shifted operator. It sets no solver up."""
    grid, product = operator.transport.domain.grid, _product_time(operator.transport)
    reduction, size = Reduction(operator, None, None), grid.size
    if reduction.diagonal_only:
        return Price(True, _NEW_SHIFT / product, (_CALL + _PASS * size) / product, True)
    surrogate = reduction.surrogate(transposed=False)
    method, (low, high) = default_method(surrogate, settings), surrogate.shift_range
    exact, iterations = low == high, _NEARLY_EXACT_ITERATIONS
    if method is BandedFactorisation:
        exact, set_up, each = True, _BANDED_SOLVE * size, _BANDED_SOLVE * size
    elif method is DenseFactorisation:
        exact, set_up, each = True, _MATRIX_FLOP * 2 / 3 * size**3, _MATRIX_ENTRY * size**2
    elif method is Fourier:
        set_up, each = 10 * _PASS * size, _convolution_time(grid)
    elif method is FastDiagonalization:
        set_up, each = 0.0, sum(8 * _CALL + (2 * _MATRIX_FLOP * n + 4 * _PASS) * size for n in grid.shape)
    else:
        exact, iterations = False, _ITERATIONS
        set_up, each = _NEW_WEIGHTS + 10 * _PASS * size, _CYCLE * size
    direct, each = exact and reduction.faithful, each + 2 * _CALL
    if not direct:
        each = iterations * (_KRYLOV_ITERATION + each + product)
    return Price(direct, (_NEW_SHIFT + set_up) / product, each / product, direct and method is BandedFactorisation)


def _product_time(transport: Transport) -> float:
    grid = transport.domain.grid
    terms = sum(_term_time(term, grid) for term in transport.terms)
    return _CALL + _PASS * grid.size + terms + sum(_stencil_time(stencil, grid) for stencil in transport.stencils)


def _stencil_time(stencil: Stencil, grid: Grid) -> float:
    return _CALL + _BAND * len(stencil.bands) * grid.size


def _term_time(term: Term, grid: Grid) -> float:
    scalings = 2 * _PASS * grid.size * sum(factor is not None for factor in (term.left, term.right))
    if isinstance(term.product, Stencil):
        return scalings + _stencil_time(term.product, grid)
    if term.axis is None:
        return scalings + _convolution_time(grid)
    n = grid.shape[term.axis]
    length = grid.ends[term.axis].embedding(n).length
    return scalings + 2 * _CALL + _FFT * math.log2(length) * length * (grid.size // n)


def _convolution_time(grid: Grid) -> float:
    """Along all axes at once."""
    points = math.prod(ends.embedding(n).length for ends, n in zip(grid.ends, grid.shape))
    return 10 * _CALL + _FFT * math.log2(points) * points
