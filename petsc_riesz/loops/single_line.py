"""The product of a circulant matrix with one line, through a real FFT."""

from __future__ import annotations

import math

import numpy as np
import pyfftw
from numpy.typing import NDArray

from .embedding import Embedding
from .jit import Array
from .toeplitz import FLAGS


class SingleLine:
    """A `LineProduct` would pair the line with one of zeros, and spend longer on its batches than on a short FFT."""

    def __init__(self, embedding: Embedding, eigenvalues: NDArray, folds_arrivals: bool) -> None:
        """The arguments are those of a `LineProduct`, with the eigenvalues in their natural order and size."""
        n, length, image, self._parity = embedding
        self.flops = length * (5 * math.log2(length) + 1)
        self._folds_arrivals = folds_arrivals
        signal, result = pyfftw.zeros_aligned(length), pyfftw.zeros_aligned(length)
        self._spectrum = pyfftw.zeros_aligned(length // 2 + 1, complex)
        # This plan leaves its input alone, so the padding stays 0.
        self._forward = pyfftw.FFTW(signal, self._spectrum, flags=("FFTW_ESTIMATE",)).execute
        self._backward = pyfftw.FFTW(self._spectrum, result, direction="FFTW_BACKWARD", flags=FLAGS).execute
        self._eigenvalues = np.array(eigenvalues[: len(self._spectrum)] / length, complex)
        self._signal, self._result = signal[:n], result[:n]
        self._images = [values[image : image + n][::-1] for values in (signal, result)] if image else None

    def apply(self, x: Array, y: Array, add: bool, transposed: bool) -> None:
        folds = self._folds_arrivals != transposed
        self._signal[:] = x
        if self._images:
            self._images[0][:] = 0 if folds else self._parity * x
        self._forward()
        self._spectrum *= self._eigenvalues.conj() if transposed else self._eigenvalues
        self._backward()
        if self._images and folds:
            self._result += self._parity * self._images[1]
        if add:
            y += self._result
        else:
            y[:] = self._result
