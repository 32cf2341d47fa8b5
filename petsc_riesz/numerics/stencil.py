"""The banded cycle's smoother: several Jacobi sweeps and a residual, in one pass over memory.

The kernel sees a block of shape (planes, rows, points) with zeros all around it, and knows nothing of ranks.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import boolean, float32, float64, int64
from numba.types import NamedTuple as Record
from numba.types import UniTuple
from numpy.typing import NDArray

from .bands import REACH, WIDTH
from .grid import Array
from .jit import Pointer, array, helper, kernel, pointer

_LINE = 16  # singles in a cache line. The rows of the ring start on one, with padding between them

Field = tuple[NDArray, NDArray]  # the rank's own values, and its halo
FIELD, SINGLE_FIELD = (UniTuple(array(1, dtype=real, readonly=True), 2) for real in (float64, float32))


class Block(NamedTuple):
    """The level's matrix over `unit`, on a rank's points and those around them."""

    rows: NDArray  # [plane, row]: where each row starts in a `Field`, as `Window` says
    points: int  # in a row
    wraps: bool  # whether a row is a whole periodic line
    own: tuple[int, ...]  # the first plane, row and point of the rank's own, and then how many of each
    across: NDArray  # the bands across the planes: [plane, row, lag, point], with any axis but lag of size 1
    between: NDArray  # the same between the rows of a plane
    along: NDArray  # and along a row, with the whole diagonal but for the shift
    shift: Field
    unit: float


def _block_type(real: object) -> object:
    bands = array(4, dtype=real)
    return Record(
        (
            array(2, dtype=int64),
            int64,
            boolean,
            UniTuple(int64, 6),
            bands,
            bands,
            bands,
            UniTuple(array(1, dtype=float32), 2),
            float64,
        ),
        Block,
    )


def ring_size(block: Block, stages: int) -> int:
    planes, rows = block.rows.shape
    return (2 + stages * min(planes, WIDTH) * rows) * (block.points + 2 * _LINE) + 3 * _LINE


@helper
def row_of(field: Field, start: int) -> Pointer:
    return pointer(field[0], start) if start >= 0 else pointer(field[1], ~start)


@helper
def _band_of(bands: NDArray, plane: int, row: int) -> Pointer:
    planes, rows, _, points = bands.shape
    return pointer(bands, ((plane if planes > 1 else 0) * rows + (row if rows > 1 else 0)) * WIDTH * points)


@helper
def _neighbour(centre: Pointer, zeros: Pointer, k: int, where: tuple[int, int, int], step: int) -> Pointer:
    """k steps on from place `place` of `count`. With a `slot`, the places lie in a ring."""
    place, count, slot = where
    if not 0 <= place + k < count:
        return zeros
    if slot >= 0:
        k += WIDTH if slot + k < 0 else -WIDTH if slot + k >= WIDTH else 0
    return pointer(centre, k * step)


@helper
def _add_axis(
    total: Pointer, n: int, u: Pointer, zeros: Pointer, where: tuple[int, int, int], step: int, c: Pointer, varies: bool
) -> None:
    """The off-diagonal part of one axis. The axis along the row, whose step is 1, starts the sum."""
    m1, p1 = _neighbour(u, zeros, -1, where, step), _neighbour(u, zeros, 1, where, step)
    m2, p2 = _neighbour(u, zeros, -2, where, step), _neighbour(u, zeros, 2, where, step)
    m3, p3 = _neighbour(u, zeros, -3, where, step), _neighbour(u, zeros, 3, where, step)
    if varies:
        for i in range(n):
            value = c[i] * m3[i] + c[n + i] * m2[i] + c[2 * n + i] * m1[i]
            total[i] = value if step == 1 else value + total[i]
        for i in range(n):
            total[i] += c[4 * n + i] * p1[i] + c[5 * n + i] * p2[i] + c[6 * n + i] * p3[i]
    else:
        c0, c1, c2, c4, c5, c6 = c[0], c[1], c[2], c[4], c[5], c[6]
        for i in range(n):
            value = (c0 * m3[i] + c1 * m2[i] + c2 * m1[i]) + (c4 * p1[i] + c5 * p2[i] + c6 * p3[i])
            total[i] = value if step == 1 else value + total[i]


@helper
def _diagonal(block: Block, plane: int, row: int, out: Pointer) -> None:
    centre, shift, n = _band_of(block.along, plane, row), row_of(block.shift, block.rows[plane, row]), block.points
    if block.along.shape[3] > 1:
        for i in range(n):
            out[i] = centre[REACH * n + i] + shift[i]
    else:
        constant = centre[REACH]
        for i in range(n):
            out[i] = constant + shift[i]


@kernel(
    *(
        (
            _block_type(real),
            FIELD,
            FIELD,
            array(2, readonly=True),
            boolean,
            float64,
            array(1),
            array(1),
            array(1, dtype=real),
        )
        for real in (float32, float64)
    )
)
def relax(
    block: Block,
    x: Field,
    b: Field,
    sweeps: Array,
    from_zero: bool,
    magnitude: float,
    out: Array,
    residual: Array,
    ring: NDArray,
) -> None:
    """For each (ω, m) of `sweeps`: x += ω D⁻¹ (b - A x) + m (x - the x before).

    The rank's own points of the result go to `out`, which may be x's, and those of b - A x to
    `residual`. Either may be empty. Each stage trails the one before by REACH planes, through a
    `ring` that stays in the cache. The arithmetic has the ring's precision, and dividing by the
    `magnitude` of b keeps it in range.
    """
    (planes, rows), n, real = block.rows.shape, block.points, ring.dtype.type
    first_plane, first_row, first_point, own_planes, own_rows, own_points = block.own
    last_sweep = len(sweeps) - from_zero  # stage 0 loads x, or is the first sweep from zero
    last = last_sweep + (len(residual) > 0)
    depth, stride = min(planes, WIDTH), (n + 2 * _LINE - 1) // _LINE * _LINE
    ring[: stride + 3 * _LINE] = 0
    zeros = pointer(ring, 2 * _LINE + -(ring.ctypes.data // ring.itemsize) % _LINE)  # all rows outside
    diagonal, b_in, x_in = pointer(zeros, stride), 1 / magnitude, block.unit / magnitude
    for front in range(planes + REACH * last):
        for stage in range(last + 1):
            plane, spare = front - REACH * stage, REACH * (last - stage)
            if not max(first_plane - spare, 0) <= plane < min(first_plane + own_planes + spare, planes):
                continue
            slot, sweep = plane % depth, min(stage - 1 + from_zero, len(sweeps) - 1)
            omega, momentum = (real(sweeps[sweep, 0]), real(sweeps[sweep, 1])) if sweep >= 0 else (real(0), real(0))
            for row in range(max(first_row - spare, 0), min(first_row + own_rows + spare, rows)):
                new = pointer(zeros, (2 + (stage * depth + slot) * rows + row) * stride)
                old = pointer(new, -depth * rows * stride)
                older = pointer(old, -depth * rows * stride) if stage > 1 else zeros
                rhs = row_of(b, block.rows[plane, row])
                if stage or from_zero:
                    _diagonal(block, plane, row, diagonal)
                if stage == 0 and from_zero:
                    for i in range(n):
                        new[i] = omega * real(b_in * rhs[i]) / diagonal[i]
                elif stage == 0:
                    given = row_of(x, block.rows[plane, row])
                    for i in range(n):
                        new[i] = x_in * given[i]
                else:
                    bands = block.along
                    _add_axis(
                        new, n, old, zeros, (REACH, WIDTH, -1), 1, _band_of(bands, plane, row), bands.shape[3] > 1
                    )
                    if rows > 1:
                        bands = block.between
                        _add_axis(
                            new, n, old, zeros, (row, rows, -1), stride, _band_of(bands, plane, row), bands.shape[3] > 1
                        )
                    if planes > 1:
                        bands = block.across
                        _add_axis(
                            new,
                            n,
                            old,
                            zeros,
                            (plane, planes, slot),
                            rows * stride,
                            _band_of(bands, plane, row),
                            bands.shape[3] > 1,
                        )
                    if stage <= last_sweep:
                        for i in range(n):
                            jacobi = (real(b_in * rhs[i]) - new[i]) / diagonal[i]
                            new[i] = old[i] + omega * (jacobi - old[i]) + momentum * (old[i] - older[i])
                for k in range(REACH):
                    new[-1 - k], new[n + k] = (new[(-1 - k) % n], new[k % n]) if block.wraps else (real(0), real(0))
                if not (0 <= plane - first_plane < own_planes and 0 <= row - first_row < own_rows):
                    continue
                start = ((plane - first_plane) * own_rows + row - first_row) * own_points - first_point
                if stage == last_sweep and len(out):
                    target = pointer(out, start)
                    for i in range(first_point, first_point + own_points):
                        target[i] = new[i] * (1 / x_in)
                elif stage > last_sweep:
                    target = pointer(residual, start)
                    for i in range(first_point, first_point + own_points):
                        target[i] = rhs[i] - magnitude * (new[i] + diagonal[i] * old[i])


@kernel((array(1, readonly=True), array(1, readonly=True), float64, array(1, dtype=float32), array(1, dtype=float32)))
def coefficients(shift: Array, diagonal: Array, unit: float, scaled: NDArray, damping: NDArray) -> None:
    """The shift in `unit`s, and the damping of interpolation: a large shift leaves no smooth error.

    A `diagonal` of one entry is constant.
    """
    inverse, step = 1 / unit, len(diagonal) > 1
    for i in range(len(shift)):
        share = np.float32(max(inverse * diagonal[i if step else 0], 1e-30))
        scaled[i] = value = np.float32(min(inverse * shift[i], 1e25))
        damping[i] = share / (share + value)
