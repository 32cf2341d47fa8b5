"""The Krylov space of one field, by Arnoldi's method, and the modes of the operator in it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from scipy.linalg.blas import dgemv, idamax

from ..numerics.grid import Array
from .generators import Generator
from .linear import Linear

_EXHAUSTED = 1e-13  # a new vector that keeps less of its length lies in the space already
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
        self._linear, self.generator, self.most = linear, generator, most
        self._shape, self._comm = linear.equation.shape, linear.equation.comm
        self.basis = np.empty((most + 1, math.prod(self._shape)))
        self._hessenberg = np.zeros((most + 1, most))
        self.peaks, self.masses = np.zeros((most, self._shape[0])), np.zeros(most)
        self.witnesses: set[int] = set()
        self.errors: list[float] = []
        self._modes: dict[int, Modes] = {}
        uniform = linear.capacity.size == 1 and linear.equation.outside is None
        self._weights = None if self._comm.allreduce(bool(uniform), MPI.LAND) else linear.capacity
        self.size, self.basis[0] = 0, start.ravel()
        self.length = self._normalise(self.basis[0], unit=self._comm.allreduce(np.abs(start).max(initial=0), MPI.MAX))
        self.exhausted = not self.length

    def _weighted(self, vector: Array) -> Array:
        return vector if self._weights is None else (vector.reshape(self._shape) * self._weights).ravel()

    def _summed(self, parts: Array) -> Array:
        self._comm.Allreduce(MPI.IN_PLACE, parts)
        return parts

    def _normalise(self, vector: Array, unit: float = 1.0) -> float:
        """It gives the length. In the `unit` the vector's squares neither overflow nor vanish."""
        if unit not in (0, 1):
            vector /= unit
        length = math.sqrt(self._summed(np.array([vector @ self._weighted(vector)]))[0])
        if length:
            vector *= 1 / length
        return length * unit

    def extend(self, accuracy: float) -> bool:
        """By one vector. False if that failed."""
        generator, last = self.generator, self.size
        new, column = self.basis[last + 1], self._hessenberg[:, last]
        self._survey(last)
        self.errors.append(generator.apply(self.basis[last].reshape(self._shape), new.reshape(self._shape), accuracy))
        recalled = slice(max(last + 1 - (generator.recalled or self.most), 0), last + 1)
        for _ in range(generator.passes):
            overlaps = self._summed(self.basis[recalled] @ self._weighted(new))
            if new.size:
                dgemv(-1, self.basis[recalled].T, overlaps, 1, new, overwrite_y=True)
            column[recalled] += overlaps
        column[last + 1] = self._normalise(new)
        self.size += 1
        self.exhausted = column[last + 1] <= _EXHAUSTED * np.abs(column).max()
        return math.isfinite(column[last + 1] + self.errors[-1])

    def _survey(self, number: int) -> None:
        vector = self.basis[number]
        species, peaks = vector.reshape(self._shape[0], -1), self.peaks[number]
        places = [idamax(own) for own in species] if vector.size else []
        mine = [abs(own[place]) for own, place in zip(species, places)]
        peaks[: len(mine)] = mine
        self._comm.Allreduce(MPI.IN_PLACE, peaks, MPI.MAX)
        self.witnesses.update(place for place, own, peak in zip(places, mine, peaks) if own > _TIED * peak)
        if self._linear.conserves:
            self.masses[number] = self._summed(np.array([self._weighted(vector).sum()]))[0]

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
