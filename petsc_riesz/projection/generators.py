"""The operators whose powers span a Krylov space.

With A for the operator over the capacity, that is A itself where nothing is stiff. Otherwise it is the inverse of
A + pole, whose space needs a number of vectors that does not grow with the stiffness (van den Eshof and Hochbruck,
SIAM J. Sci. Comput. 27, 2006).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from ..implicit.shifted import Shifted
from ..implicit.solvers import Solvers
from ..numerics.grid import Array
from .linear import Linear

ROUNDING = 1e-15
_SMALL = 3000  # points, on which a whole orthogonalization costs no more than the calls of a product


class Generator(ABC):
    """All methods are collective."""

    name: str
    recalled: int | None = None  # how many of the latest vectors a new one is made orthogonal to, if not all
    passes = 1  # of that orthogonalization
    most = 1000  # vectors that a space of it should have
    bounded = False  # whether the residual of a response bounds its error

    @abstractmethod
    def apply(self, x: Array, out: Array, accuracy: float) -> float:
        """It gives the relative error that it has left, which is infinite if it failed."""

    @abstractmethod
    def rates(self, eigenvalues: NDArray) -> NDArray:
        """Those of A, from its own."""

    @abstractmethod
    def sensitivity(self, first_column: Array, duration: float) -> float:
        """The factor by which its relative errors show in a response that lasts so long, in units of a rate."""


class Powers(Generator):
    """Under symmetry two vectors suffice for the recurrence, as in Lanczos's method.

    Without it they leave the basis oblique. One species can bear that, and on a large grid it saves much.
    """

    name, bounded = "products", True

    def __init__(self, linear: Linear) -> None:
        self._linear, equation = linear, linear.equation
        if linear.balanced or (len(equation.names) == 1 and equation.domain.grid.size > _SMALL):
            self.recalled = 2

    def apply(self, x: Array, out: Array, accuracy: float) -> float:
        self._linear.decay(x, out)
        return ROUNDING

    def rates(self, eigenvalues: NDArray) -> NDArray:
        return eigenvalues

    def sensitivity(self, first_column: Array, duration: float) -> float:
        return 1 + self._linear.fastest * duration


class Inverses(Generator):
    name, passes = "solves", 2

    def __init__(self, linear: Linear, solvers: Solvers, pole: float) -> None:
        self._capacity, self.pole = linear.capacity, pole
        self._system = Shifted(solvers, pole * linear.capacity, linear.slopes)

    def apply(self, x: Array, out: Array, accuracy: float) -> float:
        error = self._system.solve(self._capacity * x, out, accuracy)
        return max(error, ROUNDING) if error < 1 else math.inf

    def rates(self, eigenvalues: NDArray) -> NDArray:
        return 1 / eigenvalues - self.pole

    def sensitivity(self, first_column: Array, duration: float) -> float:
        """Only the smooth part of the first vector, which is what a solve leaves of it, has errors that last."""
        return max(self.pole * duration, 1) * min(self.pole * float(np.linalg.norm(first_column)), 1)
