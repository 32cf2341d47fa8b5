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

from .jit import Array, Pointer, array, helper, kernel, pointer, prefetch
from .lanes import LANES, Lanes, like, load, store

REACH = 3  # neighbours on each side
WIDTH = 2 * REACH + 1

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


class Pass(NamedTuple):
    """What one call of `relax` does."""

    sweeps: Array  # for each (ω, m): x += ω D⁻¹ (b - A x) + m (x - the x before)
    from_zero: bool  # whether x begins as 0, and is not read
    magnitude: float  # of b. Dividing by it keeps single precision in range
    out: Array  # for the rank's own points of the new x. It may be x's own array, or empty
    residual: Array  # for those of b - A x after the sweeps, or empty


class _Axis(NamedTuple):
    """The stencil along one axis, for one row."""

    neighbours: tuple[Pointer, ...]  # the rows of u at the lags -3, -2, -1, 1, 2 and 3
    band: Pointer  # [lag, point]
    points: int  # of the band: 1 if it is the same all along the row


class _Row(NamedTuple):
    """Where one stage of one row reads and writes. The first three lie in the ring."""

    new: Pointer
    old: Pointer  # the stage before
    older: Pointer
    b: Pointer
    x: Pointer
    shift: Pointer
    result: Pointer  # in `out` or in `residual`
    points: int


def _signature(real: object) -> tuple:
    bands, shift = array(4, dtype=real), UniTuple(array(1, dtype=float32), 2)
    block = Record(
        (array(2, dtype=int64), int64, boolean, UniTuple(int64, 6), bands, bands, bands, shift, float64), Block
    )
    job = Record((array(2), boolean, float64, array(1), array(1)), Pass)
    return block, job, FIELD, FIELD, array(1, dtype=real)


def ring_size(block: Block, stages: int) -> int:
    """A row of zeros, and a few planes for each stage. Rows start on a cache line, and have padding between them."""
    planes, rows = block.rows.shape
    return (1 + stages * min(planes, WIDTH) * rows) * (block.points + 2 * LANES) + 3 * LANES


@helper
def row_of(field: Field, start: int) -> Pointer:
    return pointer(field[0], start) if start >= 0 else pointer(field[1], ~start)


@helper
def _axis(bands: NDArray, at: tuple[int, int], u: Pointer, zeros: Pointer, step: int, where: tuple) -> _Axis:
    """`at` is the plane and the row, and neighbours along the axis lie `step` apart in the ring."""
    planes, rows, _, points = bands.shape
    band = pointer(bands, ((at[0] if planes > 1 else 0) * rows + (at[1] if rows > 1 else 0)) * WIDTH * points)
    place, count, slot = where  # the row's place among so many. With a slot, they go round a ring of WIDTH

    def neighbour(lag: int) -> Pointer:
        turn = 0 if slot < 0 else WIDTH if slot + lag < 0 else -WIDTH if slot + lag >= WIDTH else 0
        return pointer(u, (lag + turn) * step) if 0 <= place + lag < count else zeros

    neighbours = neighbour(-3), neighbour(-2), neighbour(-1), neighbour(1), neighbour(2), neighbour(3)
    return _Axis(neighbours, band, points)


@helper
def _off_diagonal(axis: _Axis, i: int) -> Lanes:
    (m3, m2, m1, p1, p2, p3), c, n = axis
    a, b, d = load(m3, i, LANES), load(m2, i, LANES), load(m1, i, LANES)
    e, f, g = load(p1, i, LANES), load(p2, i, LANES), load(p3, i, LANES)
    if n == 1:
        return (c[0] * a + c[1] * b + c[2] * d) + (c[4] * e + c[5] * f + c[6] * g)
    behind = load(c, i, n - i) * a + load(c, n + i, n - i) * b + load(c, 2 * n + i, n - i) * d
    return behind + (load(c, 4 * n + i, n - i) * e + load(c, 5 * n + i, n - i) * f + load(c, 6 * n + i, n - i) * g)


@helper
def _request(row: Pointer, i: int) -> None:
    """Rows are too short for the processor to see by itself which memory will be needed."""
    prefetch(pointer(row, i))
    prefetch(pointer(row, i + LANES // 2))


@helper
def _diagonal(along: _Axis, shift: Lanes, i: int) -> Lanes:
    _, c, n = along
    return shift + c[REACH] if n == 1 else shift + load(c, REACH * n + i, n - i)


@helper
def _begin(row: _Row, along: _Axis, job: Pass, unit: float, omega: float) -> None:
    """Stage 0 loads x, or is the first sweep from zero."""
    n = row.points
    for i in range(0, n, LANES):
        if job.from_zero:
            b = like(row.new, (1 / job.magnitude) * load(row.b, i, n - i))
            store(row.new, i, LANES, omega * b / _diagonal(along, load(row.shift, i, n - i), i))
        else:
            store(row.new, i, LANES, (unit / job.magnitude) * load(row.x, i, n - i))


@helper
def _apply(row: _Row, axes: tuple[_Axis, ...], block: Block, job: Pass, weights: tuple, stage: int) -> None:
    """A later stage is a sweep with the `weights` (ω, m) or, if ω is 0, the product A x."""
    (planes, rows), n, (along, between, across), (omega, momentum) = block.rows.shape, row.points, axes, weights
    coming = (REACH * stage + 1) * rows * n  # from a row to the one that stage 0 will read next
    for i in range(0, n, LANES):
        _request(pointer(row.b if stage == 1 else row.x, coming), i)
        _request(pointer(row.shift, coming), i)
        _request(row.result, i)
        u, others = load(row.old, i, LANES), _off_diagonal(along, i)
        if rows > 1:
            others += _off_diagonal(between, i)
        if planes > 1:
            others += _off_diagonal(across, i)
        diagonal = _diagonal(along, load(row.shift, i, n - i), i)
        if omega:
            jacobi = (like(row.new, (1 / job.magnitude) * load(row.b, i, n - i)) - others) / diagonal
            store(row.new, i, LANES, u + omega * (jacobi - u) + momentum * (u - load(row.older, i, LANES)))
        else:
            store(row.new, i, LANES, others + diagonal * u)


@helper
def _deliver(row: _Row, start: int, stop: int, job: Pass, unit: float, residual: bool) -> None:
    """The rank's own points of the new x, or of b - A x."""
    for i in range(start, stop, LANES):
        new = load(row.new, i, stop - i)
        if residual:
            store(row.result, i, stop - i, load(row.b, i, stop - i) - job.magnitude * new)
        elif len(job.out):
            store(row.result, i, stop - i, (job.magnitude / unit) * new)


@kernel(_signature(float32), _signature(float64))
def relax(block: Block, job: Pass, x: Field, b: Field, ring: NDArray) -> None:
    """A front moves across the planes, and each stage trails the one before by REACH planes.

    The stages hand their rows on through the `ring`, which stays in the cache, and whose type sets the precision.
    """
    (planes, rows), n, real = block.rows.shape, block.points, ring.dtype.type
    first_plane, first_row, first_point, own_planes, own_rows, own_points = block.own
    last_sweep = len(job.sweeps) - job.from_zero
    last = last_sweep + (len(job.residual) > 0)
    depth, stride = min(planes, WIDTH), (n + 2 * LANES - 1) // LANES * LANES
    ring[: stride + 3 * LANES] = 0
    zeros = pointer(ring, 2 * LANES + -(ring.ctypes.data // ring.itemsize) % LANES)  # stands for all rows outside

    for front in range(planes + REACH * last):
        for stage in range(last + 1):
            z, spare = front - REACH * stage, REACH * (last - stage)  # later stages need so many around their own
            if not max(first_plane - spare, 0) <= z < min(first_plane + own_planes + spare, planes):
                continue
            slot, sweep, omega, momentum = z % depth, stage - 1 + job.from_zero, real(0), real(0)
            if 0 <= sweep < len(job.sweeps):
                omega, momentum = real(job.sweeps[sweep, 0]), real(job.sweeps[sweep, 1])
            results = pointer(job.residual, 0) if stage > last_sweep else pointer(job.out, 0)

            for y in range(max(first_row - spare, 0), min(first_row + own_rows + spare, rows)):
                new, start = pointer(zeros, (1 + (stage * depth + slot) * rows + y) * stride), block.rows[z, y]
                old = pointer(new, -depth * rows * stride)
                older = pointer(old, -depth * rows * stride) if stage > 1 else zeros
                result = pointer(results, ((z - first_plane) * own_rows + y - first_row) * own_points - first_point)
                row = _Row(new, old, older, row_of(b, start), row_of(x, start), row_of(block.shift, start), result, n)
                along = _axis(block.along, (z, y), old, zeros, 1, (REACH, WIDTH, -1))
                if stage == 0:
                    _begin(row, along, job, block.unit, omega)
                else:
                    between = _axis(block.between, (z, y), old, zeros, stride, (y, rows, -1))
                    across = _axis(block.across, (z, y), old, zeros, rows * stride, (z, planes, slot))
                    _apply(row, (along, between, across), block, job, (omega, momentum), stage)
                for k in range(REACH):
                    new[-1 - k], new[n + k] = (new[(-1 - k) % n], new[k % n]) if block.wraps else (real(0), real(0))
                if stage >= last_sweep and 0 <= z - first_plane < own_planes and 0 <= y - first_row < own_rows:
                    _deliver(row, first_point, first_point + own_points, job, block.unit, stage > last_sweep)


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
