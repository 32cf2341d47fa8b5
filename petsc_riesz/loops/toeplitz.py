"""Products of a Toeplitz matrix with many lines, through FFTs.

The matrix sits in a circulant one. That is real, so two real lines travel as one complex line.
Lines go in batches that stay in the cache from packing to unpacking.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyfftw
from numba import boolean, complex128, float64, int64
from numpy.typing import NDArray

from .embedding import Embedding
from .jit import Array, Pointer, array, helper, kernel, pointer, prefetch

_BATCH_POINTS = 16384
_GAP = 4  # keeps the lines of a batch out of each other's cache sets
_LONGEST_FFT = 2560  # past the first-level cache FFTW's plans slow down, so longer ones are halved first
_AHEAD = 12  # rows to prefetch in a walk down columns
_PACK, _UNPACK, _ADD = range(3)

# Measured plans are barely faster at these lengths, and cost more than a solve to make.
FLAGS = ("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT")


class Piece(NamedTuple):
    """A stretch of every line. Arrays are indexed [outer, along the line, inner], with no inner stride."""

    source: Array
    target: Array
    add: bool = False  # add the product to the target, or overwrite it


def circulant_eigenvalues(entries: Callable[[range], Array], n: int, length: int, symmetric: bool) -> NDArray:
    """Of the circulant matrix of this length that holds the Toeplitz matrix of n points with these entries."""
    column, ahead = np.zeros(length), entries(range(n))
    column[length - n + 1 :] = ahead[:0:-1] if symmetric else entries(range(1 - n, 0))
    column[:n] = ahead
    values = np.fft.fft(column)
    return values.real if symmetric else values


class LineProduct:
    """The planned product for `lines` lines at a time. `set_eigenvalues` gives it its matrix."""

    def __init__(self, embedding: Embedding, lines: int, folds_arrivals: bool = False) -> None:
        """With an image, the product mirrors its input or else `folds_arrivals`, and its transpose does the other."""
        self.length = length = embedding.length
        self.lines, self._embedding, self._folds_arrivals = lines, embedding, folds_arrivals
        fewest = 8 if length <= 4096 else 4  # four pairs side by side fill a cache line
        batches = max(-(-lines // (2 * max(_BATCH_POINTS // length, fewest))), 1)
        pairs = min(-(-lines // (8 * batches)) * 4, (lines + 1) // 2) or 1
        signal, spectrum = (pyfftw.zeros_aligned((pairs, length + _GAP), complex) for _ in range(2))
        self._signal, self._spectrum = signal.view(float), spectrum.view(float)
        steps = min((-(-length // _LONGEST_FFT) - 1).bit_length(), (length & -length).bit_length() - 1)
        halves = [length >> step + 1 for step in range(steps)]
        self._twiddles = [np.exp(-1j * np.pi * np.arange(half) / half) for half in halves]
        blocks = [values[:, :length].reshape(pairs, 2**steps, -1) for values in (signal, spectrum)]
        self._fft = pyfftw.FFTW(*blocks, flags=FLAGS).execute
        self._inverse = pyfftw.FFTW(*blocks[::-1], direction="FFTW_BACKWARD", flags=FLAGS).execute
        # Each radix-2 step puts the even frequencies before the odd ones.
        self.frequencies = np.arange(length)[None]
        for _ in halves:
            self.frequencies = self.frequencies.reshape(len(self.frequencies), -1, 2).swapaxes(1, 2)
            self.frequencies = self.frequencies.reshape(2 * len(self.frequencies), -1)
        self.frequencies = self.frequencies.ravel()

    def set_eigenvalues(self, eigenvalues: NDArray) -> None:
        """Those of the circulant matrix, in the order of `frequencies`, over its length. The array is kept.

        There is one row for all lines. Or there is a row for each pair, which is then one complex line.
        """
        self._eigenvalues = np.ascontiguousarray(np.atleast_2d(eigenvalues))

    def _forward(self) -> None:
        for twiddles in self._twiddles:
            _butterflies(self._signal, self.length, twiddles, False)
        self._fft()

    def _backward(self) -> None:
        self._inverse()
        for twiddles in self._twiddles[::-1]:
            _butterflies(self._signal, self.length, twiddles, True)

    @property
    def flops(self) -> float:
        return self.lines * self.length * (5 * math.log2(self.length) + 1)

    def apply(self, pieces: Sequence[Piece], transposed: bool = False) -> None:
        """Multiply the lines that these pieces make up, end to end."""
        pieces = [piece for piece in pieces if piece.source.size]
        starts = list(accumulate((piece.source.shape[1] for piece in pieces), initial=0))
        placed = list(zip(pieces, starts, starts[1:]))
        n, _, image, parity = self._embedding
        folds = self._folds_arrivals != transposed
        for first in range(0, self.lines, 2 * len(self._signal)):
            for piece, start, stop in placed:
                _pack(piece.source, first, start, self._signal, stop == starts[-1])
            if image and not folds:
                _mirror(self._signal, n, image, parity, False)
            self._forward()
            if np.iscomplexobj(self._eigenvalues):
                _turn(self._spectrum, self._eigenvalues.view(float), first // 2, -1.0 if transposed else 1.0)
            else:
                _scale(self._spectrum, self._eigenvalues, first // 2)
            self._backward()
            if image and folds:
                _mirror(self._signal, n, image, parity, True)
            for piece, start, _ in placed:
                _unpack(self._signal, first, start, piece.target, piece.add)


@helper
def _move(line: Pointer, signal: Pointer, mode: int) -> None:
    if mode == _PACK:
        signal[0] = line[0]
    else:
        line[0] = signal[0] + (line[0] if mode == _ADD else 0.0)


@helper
def _move_lines(lines: Array, first: int, start: int, signal: Array, mode: int) -> None:
    """Line first + t is the real (t even) or imaginary part of row t // 2, from point `start` on."""
    outer, n, inner = lines.shape
    across, along, width = lines.strides[0] // 8, lines.strides[1] // 8, signal.shape[1]
    count, t = min(2 * len(signal), outer * inner - first), 0
    while t < count:
        o, c = divmod(first + t, inner)
        line, row = pointer(lines, o * across + c), pointer(signal, t // 2 * width + 2 * start + t % 2)
        pairs = 0 if t % 2 else min(count - t, inner - c) // 2
        if pairs:  # lines side by side
            for j in range(n):
                for k in range(0, 2 * pairs + 7, 8):
                    prefetch(pointer(line, (j + _AHEAD) * along + k))
                for k in range(pairs):
                    _move(pointer(line, j * along + 2 * k), pointer(row, k * width + 2 * j), mode)
                    _move(pointer(line, j * along + 2 * k + 1), pointer(row, k * width + 2 * j + 1), mode)
        elif inner == along == 1 and t % 2 == 0 and t + 1 < count:  # two lines, one after the other
            pairs = 1
            for j in range(n):
                _move(pointer(line, j), pointer(row, 2 * j), mode)
                _move(pointer(line, across + j), pointer(row, 2 * j + 1), mode)
        else:
            for j in range(n):
                _move(pointer(line, j * along), pointer(row, 2 * j), mode)
        t += 2 * pairs or 1


@kernel((array(3, "A", readonly=True), int64, int64, array(2), boolean))
def _pack(source: Array, first: int, start: int, signal: Array, last: bool) -> None:
    _move_lines(source, first, start, signal, _PACK)
    if last:
        outer, n, inner = source.shape
        for row in range(len(signal)):
            padding = pointer(signal, row * signal.shape[1] + 2 * (start + n))
            for j in range(signal.shape[1] - 2 * (start + n)):
                padding[j] = 0
        for t in range(outer * inner - first, 2 * len(signal)):
            signal[t // 2, t % 2 :: 2] = 0


@kernel((array(2), int64, int64, float64, boolean))
def _mirror(signal: Array, n: int, image_start: int, sign: float, back: bool) -> None:
    """Copy each line's n points to their image or, going `back`, add the image to them."""
    for row in range(len(signal)):
        points = pointer(signal, row * signal.shape[1])
        last = pointer(points, 2 * (image_start + n - 1))
        if back:
            for j in range(n):
                points[2 * j] += sign * last[-2 * j]
                points[2 * j + 1] += sign * last[1 - 2 * j]
        else:
            for j in range(n):
                last[-2 * j], last[1 - 2 * j] = sign * points[2 * j], sign * points[2 * j + 1]


@kernel((array(2), int64, int64, array(3, "A"), boolean))
def _unpack(signal: Array, first: int, start: int, target: Array, add: bool) -> None:
    if add:
        _move_lines(target, first, start, signal, _ADD)
    else:
        _move_lines(target, first, start, signal, _UNPACK)


@kernel((array(2), int64, array(1, dtype=complex128), boolean))
def _butterflies(signal: Array, length: int, twiddles: NDArray, back: bool) -> None:
    """A radix-2 step, which turns each FFT of 2 len(twiddles) points into two of half as many."""
    half = len(twiddles)
    for row in range(len(signal)):
        points = signal[row].view(np.complex128)
        for start in range(0, length, 2 * half):
            low, high = pointer(points, start), pointer(points, start + half)
            if back:
                for j in range(half):
                    turned = high[j] * twiddles[j].conjugate()
                    low[j], high[j] = low[j] + turned, low[j] - turned
            else:
                for j in range(half):
                    low[j], high[j] = low[j] + high[j], (low[j] - high[j]) * twiddles[j]


@kernel((array(2), array(2), int64))
def _scale(spectrum: Array, eigenvalues: Array, first: int) -> None:
    for pair in range(len(spectrum)):
        row, factors = spectrum[pair], eigenvalues[min(first + pair, len(eigenvalues) - 1)]
        for j in range(len(factors)):
            row[2 * j] *= factors[j]
            row[2 * j + 1] *= factors[j]


@kernel((array(2), array(2), int64, float64))
def _turn(spectrum: Array, eigenvalues: Array, first: int, sign: float) -> None:
    """As `_scale`, by complex eigenvalues, or with `sign` -1 by their conjugates."""
    for pair in range(len(spectrum)):
        row, factors = spectrum[pair], eigenvalues[min(first + pair, len(eigenvalues) - 1)]
        for j in range(len(factors) // 2):
            real, imaginary = factors[2 * j], sign * factors[2 * j + 1]
            row[2 * j], row[2 * j + 1] = (
                row[2 * j] * real - row[2 * j + 1] * imaginary,
                row[2 * j] * imaginary + row[2 * j + 1] * real,
            )
