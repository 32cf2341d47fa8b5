"""How a line of points sits in a longer, periodic one, on which an FFT multiplies it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


def fast_length(least: int) -> int:
    """The first length from `least` up that FFTW is fast at: a power of two times 1, 5 or, if long, 3."""
    odds = (1, 3, 5) if least > 512 else (1, 5)
    return min(odd << (max(-(-least // odd), 1) - 1).bit_length() for odd in odds)


class Embedding(NamedTuple):
    """The n points come first. The others are 0, but for the line's mirror image, if it has one."""

    n: int
    length: int
    image_start: int | None = None
    parity: int = 1  # the image's sign

    @classmethod
    def padded(cls, n: int, symmetric: bool) -> Embedding:
        """For a Toeplitz matrix. The two ends of a symmetric column may share their last entry."""
        return cls(n, fast_length(2 * n - 1 - symmetric))

    def image(self, index: NDArray) -> NDArray:
        """The places of these points' mirror images."""
        assert self.image_start is not None
        return self.image_start + self.n - 1 - index

    def embedded(self, values: NDArray, axis: int) -> NDArray:
        """A copy of the values, with this `length` along an axis."""
        lines = np.moveaxis(values, axis, 0)
        longer = np.zeros((self.length, *lines.shape[1:]))
        longer[: self.n] = lines
        if self.image_start is not None:
            longer[self.image(np.arange(self.n))] = lines
        return np.moveaxis(longer, 0, axis)
