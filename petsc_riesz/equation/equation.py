"""The equation capacity u' + K u = source + reaction on the grid, for all species together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..numerics.grid import Array
from ..parallel.agree import on_any_rank, together
from ..parallel.partition import Partition
from ..plugin.layout import zero_vector
from ..plugin.operator import Operator
from ..problems.history import History
from ..problems.problem import Problem
from ..transport.assembly import Transport
from .fields import Agreement, Fields, domain_of
from .reaction import Reaction

_DIAGONAL = 0.64  # of the highest eigenvalue: 2/π at order 1, and less above it


class Equation:
    """Arrays are indexed [species, z, y, x], and a Vec holds one such array. All methods are collective."""

    def __init__(self, problem: Problem, partition: Partition) -> None:
        self.partition, self.comm, self.agreed = partition, partition.comm, Agreement(partition.comm)
        self.problem, self.names, self.domain = problem, problem.names, domain_of(problem, partition)
        self.shape, self.outside = (len(self.names), *partition.local_shape), self.domain.outside
        self.fields = [Fields(own, self.domain, self.names, self.agreed) for own in problem.components().values()]
        self.reaction = Reaction(self.fields, self.names, self.agreed)
        self.timed = any(own.timed for own in self.fields)  # whether any field depends on t
        self._operators: list[Operator] = []
        self._transports: list[Transport] = []  # as the fields gave them
        self.keeps_tails = False
        self._latest: dict[str, tuple[float, Any]] = {}
        self._transport_moves = any(own.moment(1.0, *own.coefficients) for own in self.fields)
        self._capacity_moves = any(own.moment(1.0, "capacity") for own in self.fields)
        self.moves = self._transport_moves or self._capacity_moves
        lowest, highest = np.transpose([operator.transport.bounds for operator in self.operators(0.0)])
        self.highest = self.per_species(highest)
        # Where nothing leaves, the lowest eigenvalue is 0, and a small share of the next one stands in for it.
        self.lowest = self.per_species(np.maximum(lowest, 1e-4 * highest / max(partition.shape) ** 2))

    def _kept(self, name: str, moment: float, make: Callable[[], Any]) -> Any:
        if name not in self._latest or self._latest[name][0] != moment:
            self._latest[name] = moment, make()
        return self._latest[name][1]

    def operators(self, t: float) -> list[Operator]:
        """K for each species. They stay the same objects while their coefficients do not change."""
        if self._operators and not self._transport_moves:
            return self._operators
        transports = [own.transport(t) for own in self.fields]
        if transports != self._transports:
            self._transports = transports
            if self.keeps_tails:
                transports = [transport.keeping_tails() or transport for transport in transports]
            self._operators = list(map(Operator, transports))
        return self._operators

    def keep_tails(self) -> None:
        """From now on, take products that keep the relative accuracy of tiny values, where there are such."""
        if not self.keeps_tails:
            self.keeps_tails, self._transports, self._operators = True, [], []

    def per_species(self, values: Sequence[float] | Array | float) -> Array:
        """Numbers, shaped to broadcast against a state."""
        return np.reshape(values, (-1, *[1] * (len(self.shape) - 1)))

    def vector(self) -> PETSc.Vec:
        """Zeros, for the caller to destroy."""
        local, total = self.partition.sizes
        return zero_vector((len(self.names) * local, len(self.names) * total), self.comm)

    def read(self, vec: PETSc.Vec) -> Array:
        return vec.array_r.reshape(self.shape)

    def write(self, vec: PETSc.Vec) -> Array:
        return vec.array.reshape(self.shape)

    def at(self, key: str, t: float) -> Array:
        """A field of every species, which broadcasts against a state."""
        return self._kept(key, self.moment(key, t), lambda: self._stacked(lambda own: own.at(key, t)))

    @property
    def drifts(self) -> bool:
        """Whether skew or a velocity carries some species along."""
        return not all(operator.transport.traits.balanced for operator in self.operators(0.0))

    def supply(self, t: float) -> Array:
        """The sources, with what comes in from outside the domain."""
        return self._kept("supply", t * self.timed, lambda: self._stacked(lambda own: own.supply(t)))

    def initial(self) -> Array:
        return self._stacked(Fields.initial)

    def _stacked(self, field: Callable[[Fields], Array]) -> Array:
        arrays = [np.array(field(own), copy=None, ndmin=len(self.shape) - 1) for own in self.fields]
        return arrays[0][None] if len(arrays) == 1 else np.stack(np.broadcast_arrays(*arrays))

    def inertia(self, t: float, span: float) -> Array:
        """Roughly what the derivative in time does to a u that changes over this span."""
        return self.at("capacity", t) / span**self.problem.order

    def moment(self, key: str, t: float) -> float:
        """Equal at two times if this field is sure to be."""
        if key == "capacity":
            return t * self._capacity_moves
        return max(own.moment(t, key) for own in self.fields)

    def diffuse(self, t: float, u: Array, out: Array) -> None:
        """out = K u."""
        rows = len(u), self.partition.sizes[0]
        for operator, own, image in zip(self.operators(t), u.reshape(rows), out.reshape(rows)):
            operator.apply(own, image)

    def slope(self, t: float, u: Array, out: Array, reacting: bool = True) -> Array:
        """u', or 0 where there is no capacity."""
        self.diffuse(t, u, out)
        if self.reaction and reacting:
            self.supplied(t, np.subtract(self.reaction(t, u), out, out=out))
        else:
            np.subtract(self.supply(t), out, out=out)
        return self.per_capacity(t, out)

    def supplied(self, t: float, force: Array) -> Array:
        """The same array, with the supply added."""
        if self._kept("supplied", 0.0, lambda: self.timed or bool(self.supply(t).any())):
            force += self.supply(t)
        return force

    def reaction_slope(self, t: float, u: Array, out: Array) -> Array:
        """What the reaction gives to u'."""
        return self.per_capacity(t, self.reaction(t, u, out))

    def per_capacity(self, t: float, force: Array) -> Array:
        """The same array, divided by the capacity."""
        if (factor := self._kept("per capacity", t * self._capacity_moves, partial(self._reciprocal, t))) is not None:
            force *= factor
        return force

    def _reciprocal(self, t: float) -> Array | None:
        """Of the capacity, and 0 where there is none. None stands for 1."""
        capacity = self.at("capacity", t)
        if (capacity == 1).all():
            return None
        return np.divide(1, capacity, out=np.zeros_like(capacity), where=capacity > 0)

    def lacks_capacity(self, t: float) -> bool:
        """Whether any point inside the domain does."""

        def anywhere() -> bool:
            none = self.at("capacity", t) == 0
            return on_any_rank(none if self.outside is None else none & ~self.outside, self.comm)

        return self._kept("lacks capacity", t * self._capacity_moves, anywhere)

    @np.errstate(all="ignore")
    def fastest(self, t: float) -> float:
        """A rough bound on the rates of the transport: the size of the eigenvalues of K over the capacity.

        A fit to a curved edge raises the diagonal of a few rows beyond its usual share of the operator's own bound.
        """
        rates = []
        for operator, capacity in zip(self.operators(t), self.at("capacity", t)):
            highest = operator.transport.bounds[1]
            rows = highest + np.maximum(operator.diagonal.reshape(self.shape[1:]) - _DIAGONAL * highest, 0)
            rates.append(np.max(rows / capacity, where=capacity > 0, initial=0))
        return self.comm.allreduce(float(max(rates)), MPI.MAX)

    def history(self, end: float, u: Array) -> History:
        """How the fields change in time, on all ranks' points."""
        unknowns = dict(zip(self.names, u))
        with together(self.comm):
            histories = [history for own in self.fields for history in own.histories(end, unknowns)]
        histories = [history for some in self.comm.allgather(histories) for history in some]
        return History(
            switches=sorted({time for history in histories for time in history.switches}),
            peaks=sorted({peak for history in histories for peak in history.peaks}),
            rough=any(history.rough for history in histories),
        )
