"""The Krylov space of one field, by Arnoldi's method, and the modes of the operator in it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from scipy.linalg.blas import dgemv, idamax

from ..numerics.grid import Array
from .generators import Generator
from .linear import Linear

_EXHAUSTED = 1e-13  # a new vector that keeps less of its length lies in the space already
_SHORT = 20  # vectors, whose modes are not to blame for any noise
_KEPT = 0.75  # the share of its vectors that a shortened space keeps
_TIED = 1 - 1e-9  # values within this factor of a peak are that peak, whatever the rounding on this many ranks


class Modes(NamedTuple):
    """The first field is Σ_k vectors[:, k] in the basis, and each term decays at its own rate."""

    rates: NDArray
    vectors: NDArray


class Space:
    """Its basis is orthonormal under the capacity, or nearly so. All methods are collective.

    Attributes:
        size: The number of vectors whose images are known.
        exhausted: Whether it is invariant, so that it holds the response exactly.
        peaks: For each vector, the greatest size of each species.
        witnesses: This rank's points at which some vector has such a peak.
        masses: For each vector, the sum of capacity times it.
        errors: For each vector, the relative error of its image.
    """

    def __init__(self, linear: Linear, generator: Generator, start: Array, most: int) -> None:
        """It can hold `most` vectors, and takes the memory of each when it gets there."""
        self._linear, self.generator, self.most = linear, generator, min(most, generator.most)
        self._shape, self._comm = linear.equation.shape, linear.equation.comm
        self._is_shared = self._comm.size > 1
        self.basis = np.empty((most + 1, math.prod(self._shape)))
        self._hessenberg = np.zeros((most + 1, most))
        self.peaks, self.masses = np.zeros((most + 1, self._shape[0])), np.zeros(most + 1)
        self.witnesses: set[int] = set()
        self.errors: list[float] = []
        self._modes: dict[int, Modes] = {}
        self._weights = None if linear.is_uniform else linear.capacity
        self.size, self.basis[0] = 0, start.ravel()
        self.length = self._normalise(self.basis[0], unit=self._comm.allreduce(np.abs(start).max(initial=0), MPI.MAX))
        self.exhausted = not self.length
        self._surveyed = 0

    def _weighted(self, vector: Array) -> Array:
        return vector if self._weights is None else (vector.reshape(self._shape) * self._weights).ravel()

    def _summed(self, parts: Any) -> Any:
        return self._comm.allreduce(parts) if self._is_shared else parts

    def _normalise(self, vector: Array, unit: float = 1.0) -> float:
        """It gives the length. In the `unit` the vector's squares neither overflow nor vanish."""
        if unit not in (0, 1):
            vector /= unit
        length = math.sqrt(self._summed(vector.dot(self._weighted(vector))))
        if length:
            vector *= 1 / length
        return length * unit

    def extend(self, size: int, accuracy: float) -> bool:
        """To this size, as far as it can. False if an image could not be found."""
        worked = True
        while worked and self.size < min(size, self.most) and not self.exhausted:
            worked = self._add_vector(accuracy)
        self._survey()
        return worked

    def _add_vector(self, accuracy: float) -> bool:
        generator, last = self.generator, self.size
        new, column = self.basis[last + 1], self._hessenberg[:, last]
        self.errors.append(generator.apply(self.basis[last].reshape(self._shape), new.reshape(self._shape), accuracy))
        first = max(last + 1 - (generator.recalled or self.most), 0)
        recalled, overlaps = self.basis[first : last + 1], 0.0
        for _ in range(generator.passes):
            found = self._summed(recalled.dot(self._weighted(new)))
            if new.size:
                dgemv(-1, recalled.T, found, 1, new, overwrite_y=True)
            overlaps = found + overlaps
        column[first : last + 1], column[last + 1] = overlaps, self._normalise(new)
        self.size += 1
        self.exhausted = column[last + 1] <= _EXHAUSTED * abs(column[last])
        return math.isfinite(column[last + 1] + self.errors[-1])

    def _survey(self) -> None:
        """Of the vectors that are new."""
        new, self._surveyed = slice(self._surveyed, self.size + 1), self.size + 1
        rows = self.basis[new].reshape(self.peaks[new].size, math.prod(self._shape[1:]))
        places = np.array(list(map(idamax, rows)) if rows.size else [], int)
        mine = np.abs(rows[range(len(places)), places])
        peaks = self.peaks[new].reshape(-1)
        peaks[: len(mine)] = mine
        self._comm.Allreduce(MPI.IN_PLACE, peaks, MPI.MAX)
        self.witnesses.update(places[mine > _TIED * peaks[: len(mine)]].tolist())
        if self._linear.conserves:
            self.masses[new] = self._summed(self.basis[new] @ self._weighted(np.ones(self.basis.shape[1])))

    def shorten(self) -> bool:
        """Drop its latest vectors for good, since the modes of fewer are better conditioned. False if it is short."""
        if self.size <= _SHORT:
            return False
        self.size = self.most = self.generator.most = int(_KEPT * self.size)
        return True

    @property
    def remainder(self) -> float:
        """The multiple of the next vector that the image of the last one holds."""
        return self._hessenberg[self.size, self.size - 1]

    def modes(self, size: int) -> Modes:
        """In the space of its first so many vectors. They are NaN if the operator has no such modes there."""
        if size not in self._modes:
            self._modes[size] = self._comm.bcast(self._diagonalised(size) if self._comm.rank == 0 else None)
        return self._modes[size]

    @np.errstate(all="ignore")
    def _diagonalised(self, size: int) -> Modes:
        try:
            eigenvalues, vectors = np.linalg.eig(self._hessenberg[:size, :size])
            shares = np.linalg.solve(vectors, np.eye(1, size)[0])
        except np.linalg.LinAlgError:
            return Modes(np.full(size, np.nan), np.full((size, size), np.nan))
        return Modes(self.generator.rates(eigenvalues), vectors * (self.length * shares))

    def noise(self, duration: float) -> float:
        """What the errors of its images add to a response of size 1, in the basis. The later ones count less."""
        return self.length * self.errors[0] * self.generator.sensitivity(self._hessenberg[:, 0], duration)
