"""Kernels of the banded cycle: fused Jacobi sweeps, and linear interpolation with its transpose.

They see a block of shape (planes, rows, points) with zeros all around it, and know nothing of ranks.
An input comes in three flat parts that meet between rows: a halo, the rank's own slab, a halo.
Coefficients are stored in single precision, which changes the preconditioner and not the solution.
The transfers need three rows and four more numbers as `scratch`.
"""

from __future__ import annotations

from numba import boolean, float32, float64, int64
from numba.types import UniTuple
from numpy.typing import NDArray

from .bands import REACH
from .grid import Array
from .jit import Pointer, array, helper, kernel, pointer

Parts = tuple[NDArray, NDArray, NDArray]
Triple = tuple[int, int, int]

_VECTOR, _SINGLES = array(1, readonly=True), array(1, dtype=float32, readonly=True)
_PARTS, _SINGLE_PARTS, _TRIPLE = UniTuple(_VECTOR, 3), UniTuple(_SINGLES, 3), UniTuple(int64, 3)
_DEPTH = 2 * REACH + 1
_LINE = 16  # singles in a cache line. The rows of the ring start on one, with zeros between them


def ring_size(shape: Triple, products: int) -> int:
    planes, rows, n = shape
    return (2 + (products + 1) * min(planes, _DEPTH) * rows) * (n + 2 * _LINE) + 3 * _LINE


@helper
def _open(parts: Parts) -> tuple[Pointer, Pointer, Pointer, int, int]:
    own, above = len(parts[0]), len(parts[0]) + len(parts[1])
    return pointer(parts[0], 0), pointer(parts[1], -own), pointer(parts[2], -above), own, above


@helper
def _row(opened: tuple[Pointer, Pointer, Pointer, int, int], start: int) -> Pointer:
    return pointer(opened[0] if start < opened[3] else opened[1] if start < opened[4] else opened[2], start)


@helper
def _neighbour(centre: Pointer, zeros: Pointer, k: int, where: Triple, step: int) -> Pointer:
    """k steps on from place `place` of `count`. With a `slot`, the places lie in a ring."""
    place, count, slot = where
    if not 0 <= place + k < count:
        return zeros
    if slot >= 0:
        k += _DEPTH if slot + k < 0 else -_DEPTH if slot + k >= _DEPTH else 0
    return pointer(centre, k * step)


@helper
def _add_axis(total: Pointer, n: int, centre: Pointer, zeros: Pointer, where: Triple, step: int, band: Pointer) -> None:
    """The off-diagonal part of one axis. The axis along the row, whose step is 1, starts the sum."""
    c1, c2, c3, c4 = band[1], band[2], band[3], band[4]
    m1, p1 = _neighbour(centre, zeros, -1, where, step), _neighbour(centre, zeros, 1, where, step)
    m2, p2 = _neighbour(centre, zeros, -2, where, step), _neighbour(centre, zeros, 2, where, step)
    m3, p3 = _neighbour(centre, zeros, -3, where, step), _neighbour(centre, zeros, 3, where, step)
    m4, p4 = _neighbour(centre, zeros, -4, where, step), _neighbour(centre, zeros, 4, where, step)
    for i in range(n):
        value = c1 * (m1[i] + p1[i]) + c2 * (m2[i] + p2[i]) + c3 * (m3[i] + p3[i]) + c4 * (m4[i] + p4[i])
        total[i] = value if step == 1 else value + total[i]


@kernel(
    *(
        (_PARTS, _PARTS, _SINGLE_PARTS, _TRIPLE, _VECTOR, _VECTOR, boolean, float64, float64, int64, array(1))
        + (array(1, dtype=real),)
        for real in (float32, float64)
    )
)
def relax(
    x: Parts,
    b: Parts,
    shift: Parts,
    shape: Triple,
    bands: Array,
    omegas: Array,
    from_zero: bool,
    unit: float,
    magnitude: float,
    first: int,
    out: Array,
    ring: NDArray,
) -> None:
    """One Jacobi sweep on A x = b for each ω; with no ω, the product A x.

    A / unit is diag(shift) plus the Kronecker sum of the three `bands`. `out` gets the result from
    point `first` on, and may be part of x. Each sweep trails the one before by REACH planes, through
    a `ring` that stays in the cache, so all of them together pass over memory once. The arithmetic
    has the ring's precision; dividing by the `magnitude` of b keeps it in range.
    """
    (planes, rows, n), real = shape, ring.dtype.type
    products = len(omegas) - from_zero if len(omegas) else 1
    depth, stride = min(planes, _DEPTH), (n + 2 * _LINE - 1) // _LINE * _LINE
    ring[: len(bands)], ring[len(bands) : stride + 3 * _LINE] = bands, 0
    zeros = pointer(ring, 2 * _LINE + -(ring.ctypes.data // ring.itemsize) % _LINE)  # all rows outside
    diagonal = real(bands[:: REACH + 1].sum())
    b_in, x_in, result = 1 / magnitude, unit / magnitude, magnitude / unit if len(omegas) else magnitude
    xs, bs, shifts = _open(x), _open(b), _open(shift)
    for front in range(planes + REACH * products):
        for stage in range(products + 1):
            plane, spare = front - REACH * stage, REACH * (products - stage)
            wanted = first < (plane + spare + 1) * rows * n and (plane - spare) * rows * n < first + len(out)
            if not (0 <= plane < planes and wanted):
                continue
            slot, omega = plane % depth, real(omegas[stage - 1 + from_zero] if len(omegas) else 0)
            for row in range(rows):
                start = (plane * rows + row) * n
                new = pointer(zeros, (1 + (stage * depth + slot) * rows + row) * stride)
                extra, rhs = _row(shifts, start), _row(bs, start)
                for k in range(REACH):
                    new[-1 - k] = new[n + k] = 0
                if stage == 0 and from_zero:
                    for i in range(n):
                        new[i] = omega * real(b_in * rhs[i]) / (diagonal + extra[i])
                elif stage == 0:
                    given = _row(xs, start)
                    for i in range(n):
                        new[i] = x_in * given[i]
                else:
                    old = pointer(new, -depth * rows * stride)
                    _add_axis(new, n, old, zeros, (REACH, _DEPTH, -1), 1, pointer(ring, 2 * (REACH + 1)))
                    if rows > 1:
                        _add_axis(new, n, old, zeros, (row, rows, -1), stride, pointer(ring, REACH + 1))
                    if planes > 1:
                        _add_axis(new, n, old, zeros, (plane, planes, slot), rows * stride, pointer(ring, 0))
                    if len(omegas):
                        for i in range(n):
                            jacobi = (real(b_in * rhs[i]) - new[i]) / (diagonal + extra[i])
                            new[i] = old[i] + omega * (jacobi - old[i])
                    else:
                        for i in range(n):
                            new[i] += (diagonal + extra[i]) * old[i]
                if stage == products:
                    target = pointer(out, start - first)
                    for i in range(max(first - start, 0), min(first + len(out) - start, n)):
                        target[i] = result * new[i]


@kernel((_VECTOR, float64, float64, array(1, dtype=float32), array(1, dtype=float32)))
def coefficients(shift: Array, diagonal: float, unit: float, scaled: NDArray, damping: NDArray) -> None:
    """The shift in `unit`s, and the damping of interpolation: a large shift leaves no smooth error."""
    share, inverse = float32(max(diagonal / unit, 1e-30)), 1 / unit
    for i in range(len(shift)):
        scaled[i] = value = float32(min(inverse * shift[i], 1e25))
        damping[i] = share / (share + value)


@kernel((_PARTS, _SINGLE_PARTS, _TRIPLE, _TRIPLE, _TRIPLE, array(1), array(1)))
def restrict(
    fine: Parts, damping: Parts, shape: Triple, halve: Triple, coarse: Triple, out: Array, scratch: Array
) -> None:
    """out = P^T (damping fine), with the weights [1/2 1 1/2] along each halved axis."""
    planes, rows, n = shape
    total, fines, dampings = pointer(scratch, 0), _open(fine), _open(damping)
    for plane in range(coarse[0]):
        for row in range(coarse[1]):
            for i in range(n + 1):
                total[i] = 0
            centre_plane, centre_row = (plane << halve[0]) + halve[0], (row << halve[1]) + halve[1]
            for p in range(centre_plane - halve[0], min(centre_plane + halve[0] + 1, planes)):
                for r in range(centre_row - halve[1], min(centre_row + halve[1] + 1, rows)):
                    weight = (1.0 if p == centre_plane else 0.5) * (1.0 if r == centre_row else 0.5)
                    values, factors = _row(fines, (p * rows + r) * n), _row(dampings, (p * rows + r) * n)
                    for i in range(n):
                        total[i] += weight * factors[i] * values[i]
            target = pointer(out, (plane * coarse[1] + row) * coarse[2])
            if halve[2]:
                for i in range(coarse[2]):
                    target[i] = total[2 * i + 1] + 0.5 * (total[2 * i] + total[2 * i + 2])
            else:
                for i in range(n):
                    target[i] = total[i]


@kernel((_PARTS, _SINGLES, _TRIPLE, _TRIPLE, _TRIPLE, _TRIPLE, array(1), array(1)))
def interpolate(
    coarse: Parts,
    damping: NDArray,
    shape: Triple,
    halve: Triple,
    fine: Triple,
    offset: Triple,
    out: Array,
    scratch: Array,
) -> None:
    """out += damping (P coarse), for the block `fine` that starts `offset` points into P's range."""
    planes, rows, n = shape
    total, spread, coarses = pointer(scratch, 1), pointer(scratch, n + 2), _open(coarse)
    for plane in range(fine[0]):
        for row in range(fine[1]):
            for i in range(-1, n + 1):
                total[i] = 0
            # A point has one coarse neighbour on each side, or sits on a coarse point that is both.
            below, above = (plane + offset[0] - halve[0]) >> halve[0], (plane + offset[0]) >> halve[0]
            front, back = (row + offset[1] - halve[1]) >> halve[1], (row + offset[1]) >> halve[1]
            weight = 1 / ((above - below + 1) * (back - front + 1))
            for p in range(max(below, 0), min(above + 1, planes)):
                for r in range(max(front, 0), min(back + 1, rows)):
                    values = _row(coarses, (p * rows + r) * n)
                    for i in range(n):
                        total[i] += weight * values[i]
            if halve[2]:
                for i in range(n + 1):
                    spread[2 * i], spread[2 * i + 1] = 0.5 * (total[i - 1] + total[i]), total[i]
            line = pointer(spread, offset[2]) if halve[2] else total
            start = (plane * fine[1] + row) * fine[2]
            target, factors = pointer(out, start), pointer(damping, start)
            for i in range(fine[2]):
                target[i] += factors[i] * line[i]
