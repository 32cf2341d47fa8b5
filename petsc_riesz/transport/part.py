"""What the operator asks of each of its parts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from ..numerics.edge_fit import EdgeFit
from ..numerics.factors import multiplied
from ..numerics.grid import Array
from .domain import Domain, Side
from .stencil import Stencil
from .strands import Strand
from .terms import AnyKernel, Term


class Traits(NamedTuple):
    """What solvers need to know of a part. The operator has a trait if all its parts do."""

    symmetric: bool = True
    balanced: bool = True  # it is symmetric, or else fitted to a box, where CG does as well as if it were
    mild: bool = True  # nothing in it acts as a strong drift, so BiCGStab will not break down
    keeps_constants: bool = True  # where no edge absorbs, its rows sum to 0
    keeps_mass: bool = True  # where no edge absorbs, its columns sum to 0
    has_symbol: bool = True  # for constant coefficients on a closed grid, waves are its eigenvectors

    def common(self, other: Traits) -> Traits:
        return Traits(*map(all, zip(self, other)))


class EdgeData(NamedTuple):
    """For each point, the exterior data at the nearest edge on one side of it along one axis."""

    value: Array
    continued: Array  # from the edge to the point, along a straight line
    slope: Array  # of that line, inward, for each spacing


class Profile(NamedTuple):
    """Near an absorbing edge, a solution goes like distance^exponent."""

    exponent: float = 1.0
    fit: EdgeFit | None = None  # if the scheme weights the points there


class Outside(Protocol):
    """The exterior data at one time."""

    edges: Sequence[Sequence[EdgeData]]  # by axis, low and high

    def distances(self, axis: int) -> tuple[Array, Array]:
        """As the domain gives them."""

    def arrivals(self, axis: int | None, kernel: AnyKernel) -> Array:
        """Collective. Minus the kernel's product with the data: the rate at which that jumps onto each point."""


class Part(ABC):
    """A summand of the operator. Its matrix is the sum of its `terms`, its `stencils` and diag(`gain`).

    Fields broadcast against this rank's block, and all methods are collective.
    """

    domain: Domain
    traits: Traits
    terms: Sequence[Term] = ()
    stencils: Sequence[Stencil] = ()
    gain: Any = 0.0
    row_factor: Any = None  # a field or a number of which each row is a multiple, if there is one

    @abstractmethod
    def strands(self, divisor: Array | None) -> list[Strand]:
        """What a preconditioner takes in its place, with each row over the `divisor`."""

    @property
    def edge_gain(self) -> Any:
        """What its fit to a curved edge adds to the diagonal of those."""
        return 0.0

    @abstractmethod
    def symbol(self, lengths: Sequence[int], frequencies: Sequence[NDArray]) -> NDArray:
        """If it has one: its eigenvalues at these frequencies of periodic axes of these lengths, as [z, y, x]."""

    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """Estimates of the least and the greatest real part of an eigenvalue, the first on the low side."""

    def rate(self, axis: int, side: Side) -> Any:
        """At which its jumps bring u to each point from the neighbour, or the edge, on one side."""
        total = sum(stencil.rate(side.direction) for stencil in self.stencils if stencil.axis == axis)
        for term in self.terms:
            if term.axis in (axis, None):
                right = None if term.right is None else self.domain.beside(term.right, axis, side, term.right)
                total = total - multiplied(term.scale * term.kernel.adjacent(axis, side.direction), term.left, right)
        return total

    def velocity(self, axis: int, side: Side) -> Any:
        """At which it carries u through the face on one side of each point."""
        return 0.0

    def wall_conductance(self, axis: int) -> Any:
        """The flux that it carries from a wall to the point beside it, for each unit by which u falls on the way."""
        return 0.0

    def edge_profile(self, axis: int, direction: int, adjoint: bool) -> Profile | None:
        """How it makes u, or the solution of the adjoint equation, rise from an absorbing edge on one side."""
        return None

    def convergence(self) -> float:
        """The greatest rate at which it piles up a u that is level, if it may hold that in a well."""
        return 0.0

    def load(self, outside: Outside) -> Any:
        """What the exterior data adds to the source through it."""
        return sum(
            rate * edge.value
            for stencil in self.stencils
            for rate, edge in zip(stencil.inflow, outside.edges[stencil.axis])
        )
