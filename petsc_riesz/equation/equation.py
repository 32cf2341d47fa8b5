"""The equation capacity u' + K u = source + reaction on the grid, for all species together."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from petsc4py import PETSc

from ..numerics.grid import Array
from ..parallel.agree import together
from ..parallel.partition import Partition
from ..plugin.layout import zero_vector
from ..plugin.operator import Operator
from ..problems.history import History
from ..problems.problem import Problem
from .fields import Agreement, Fields, domain_of
from .reaction import Reaction


class Equation:
    """Arrays are indexed [species, z, y, x], and a Vec holds one such array. All methods are collective."""

    def __init__(self, problem: Problem, partition: Partition) -> None:
        self.partition, self.comm, self.agreed = partition, partition.comm, Agreement(partition.comm)
        self.problem, self.names, self.domain = problem, problem.names, domain_of(problem, partition)
        self.shape, self.outside = (len(self.names), *partition.local_shape), self.domain.outside
        self.fields = [Fields(own, self.domain, self.names, self.agreed) for own in problem.components().values()]
        self.reaction = Reaction(self.fields, self.names, self.agreed)
        self._operators: list[Operator] = []
        lowest, highest = np.transpose([operator.transport.bounds for operator in self.operators(0.0)])
        self.highest = self.per_species(highest)
        # Where nothing leaves, the lowest eigenvalue is 0, and a small share of the next one stands in for it.
        self.lowest = self.per_species(np.maximum(lowest, 1e-4 * highest / max(partition.shape) ** 2))

    def operators(self, t: float) -> list[Operator]:
        """K for each species. They stay the same objects while their coefficients do not change."""
        transports = [own.transport(t) for own in self.fields]
        if transports != [operator.transport for operator in self._operators]:
            self._operators = list(map(Operator, transports))
        return self._operators

    def per_species(self, values: Sequence[float] | Array) -> Array:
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
        return self._stacked(lambda own: own.at(key, t))

    def supply(self, t: float) -> Array:
        """The sources, with what comes in from outside the domain."""
        return self._stacked(lambda own: own.supply(t))

    def initial(self) -> Array:
        return self._stacked(Fields.initial)

    def _stacked(self, field: Callable[[Fields], Array]) -> Array:
        arrays = [np.array(field(own), copy=None, ndmin=len(self.shape) - 1) for own in self.fields]
        return arrays[0][None] if len(arrays) == 1 else np.stack(np.broadcast_arrays(*arrays))

    def inertia(self, t: float, span: float) -> Array:
        """Roughly what the derivative in time does to a u that changes over this span."""
        return self.at("capacity", t) / span**self.problem.order

    def moment(self, key: str, t: float) -> float:
        return max(own.moment(t, key) for own in self.fields)

    def diffuse(self, t: float, u: Array, out: Array) -> None:
        """out = K u."""
        for operator, own, image in zip(self.operators(t), u, out):
            operator.apply(own.reshape(-1), image.reshape(-1))

    @np.errstate(all="ignore")
    def force(self, t: float, u: Array, reacting: bool = True) -> Array:
        """capacity u'."""
        self.diffuse(t, u, force := np.empty(self.shape))
        np.subtract(self.supply(t), force, out=force)
        if self.reaction and reacting:
            force += self.reaction(t, u)
        return force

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
