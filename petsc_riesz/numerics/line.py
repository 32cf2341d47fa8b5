"""From the entries of a kernel on the whole line to its matrix between the ends of an axis."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from ..loops.embedding import Embedding
from .ends import Ends
from .grid import Array


class Line(ABC):
    """The matrix on n points is a part of a circulant one, plus a column for each open end.

    Between absorbing ends it is a Toeplitz matrix, and on a periodic axis all lags wrap around. A wall mirrors the
    jumps that pass it, or with `mirrors_values` it gives the places beyond it the values of their mirror images. For
    a symmetric kernel the two are the same.

    The lags or the points are the last index of an array, so that one object may hold a family of kernels.
    """

    n: int
    ends: Ends
    mirrors_values: bool
    parity: ClassVar[int] = 1  # -1 if what it gives has a direction, as a flux has, which a wall turns round

    @property
    @abstractmethod
    def symmetric(self) -> bool:
        """Whether opposite lags have the same entry."""

    @abstractmethod
    def entries(self, lags: range) -> Array:
        """The entry of lag k acts from point j on point j + k."""

    @abstractmethod
    def symbol(self, theta: ArrayLike) -> NDArray:
        """What it does to the wave exp(iθj), for θ from 0 to π at least. It is real if the kernel is symmetric."""

    @abstractmethod
    def tails(self, side: int, lags: range) -> Array:
        """For each of these lags k >= 1: the sum of the entries from lag side·k outward. `side` is 1 or -1."""

    @property
    def self_adjoint(self) -> bool:
        """Whether the matrix is symmetric."""
        return self.symmetric and not self.ends.open

    @property
    def folds_arrivals(self) -> bool:
        """Whether a product adds up the arrivals at each point and at its image, and does not mirror its input."""
        return not (self.mirrors_values or self.symmetric)

    @property
    def longest_wave(self) -> float:
        return self.ends.longest_wave(self.n)

    @property
    def even(self) -> bool:
        """Whether the column is. Beside a single wall that would take a longer one."""
        return self.symmetric and (self.ends.closed or not self.ends.walled)

    @cached_property
    def embedding(self) -> Embedding:
        return self.ends.embedding(self.n, self.even)._replace(parity=self.parity)

    @cached_property
    def column(self) -> Array:
        """The first of the circulant matrix."""
        return self._new_column()

    def _new_column(self) -> Array:
        length, n, reach = self.embedding.length, self.n, self.ends.reach(self.n)
        if self.ends.closed:
            return self.wrapped(length)
        far_lags_are_positive = self.ends.low.mirrors != self.folds_arrivals
        lags = range(1 - n, reach) if far_lags_are_positive else range(1 - reach, n)
        entries = self.entries(lags)
        column = np.zeros((*entries.shape[:-1], length))
        column[..., np.arange(lags.start, lags.stop)] = entries
        return column

    def wrapped(self, length: int) -> Array:
        """For each lag below this period, the sum of the entries of all lags that differ from it by whole periods."""
        return np.fft.irfft(self.symbol(2 * np.pi * np.arange(length // 2 + 1) / length), length)

    def eigenvalues(self) -> NDArray:
        """Those of the circulant matrix. The column is not kept, since caches hold kernels long after their use."""
        values = np.fft.fft(self._new_column())
        return values.real if self.even else values

    def end_columns(self, points: range) -> dict[int, Array]:
        """These rows of what the places beyond an open end add, by the index of the point whose value they have."""
        n, start, stop = self.n, points.start, points.stop
        columns: dict[int, Array] = {}
        # For the points and for their images in a wall at the other end: how many lags it is to the first such place.
        low = 0, 1, range(start + 1, stop + 1), range(2 * n + 1 - stop, 2 * n + 1 - start)
        high = n - 1, -1, range(n + 1 - stop, n + 1 - start), range(n + 1 + start, n + 1 + stop)
        for end, (last, side, lags, image_lags) in zip(self.ends, (low, high)):
            if end.repeats:
                column = self.tails(side, lags)[..., ::side]
                if self.ends.walled:
                    column = (
                        column
                        + self.parity * self.tails(side if self.folds_arrivals else -side, image_lags)[..., ::-side]
                    )
                columns[last] = columns.get(last, 0) + column
        return columns

    def _mirrored(self, rows: NDArray, columns: NDArray) -> Array:
        """What the wall adds to these entries."""
        image = self.embedding.image
        lags = image(rows) - columns if self.folds_arrivals else rows - image(columns)
        return self.parity * self.column[..., lags % self.embedding.length]

    def diagonal(self, points: range) -> Array:
        """At these points; a single entry if all are equal."""
        index = np.arange(points.start, points.stop)
        total = self.column[..., :1] if self.ends.closed else self.entries(range(1))
        if self.ends.walled:
            total = total + self._mirrored(index, index)
        for last, column in self.end_columns(points).items():
            total = total + column * (index == last)
        return total

    def dense(self) -> Array:
        index = np.arange(self.n)
        diagonals = self.column[..., np.arange(self.n - 1, -self.n, -1)]
        matrix = sliding_window_view(diagonals, self.n, axis=-1)[..., ::-1, :].copy()
        if self.ends.walled:
            matrix += self._mirrored(index[:, None], index)
        for last, column in self.end_columns(range(self.n)).items():
            matrix[..., last] += column
        return matrix
