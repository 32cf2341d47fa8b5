"""The equation capacity u' + K u = source + reaction on the grid, for all species together."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from petsc4py import PETSc

from ..numerics.grid import Array
from ..parallel.agree import together
from ..parallel.slabs import Slabs
from ..plugin.layout import zero_vector
from ..plugin.operator import Operator
from ..problems.history import History
from ..problems.problem import Problem
from .fields import Agreement, Fields
from .reaction import Reaction


class Equation:
    """Arrays are indexed [species, z, y, x], and a Vec holds one such array. All methods are collective."""

    def __init__(self, problem: Problem, slabs: Slabs) -> None:
        self.slabs, self.comm, self.agreed = slabs, slabs.comm, Agreement(slabs.comm)
        species = {"u": problem}
        self.names = list(species)
        self.shape = (len(species), *slabs.local_shape)
        self.fields = [Fields(own, slabs, self.names, self.agreed) for own in species.values()]
        self.reaction = Reaction(self.fields, self.names, self.agreed)
        self.operators = [Operator.of(own.problem.stiffness, self.comm, own.outside) for own in self.fields]
        self.lowest = self.per_species([operator.stiffness.lowest for operator in self.operators])
        self.highest = self.per_species([operator.stiffness.highest for operator in self.operators])
        self.outside = self.fields[0].outside

    def per_species(self, values: Sequence[float] | Array) -> Array:
        """Numbers, shaped to broadcast against a state."""
        return np.reshape(values, (-1, *[1] * (len(self.shape) - 1)))

    def vector(self) -> PETSc.Vec:
        """Zeros, for the caller to destroy."""
        local, total = self.slabs.sizes
        return zero_vector((len(self.names) * local, len(self.names) * total), self.comm)

    def read(self, vec: PETSc.Vec) -> Array:
        return vec.array_r.reshape(self.shape)

    def write(self, vec: PETSc.Vec) -> Array:
        return vec.array.reshape(self.shape)

    def at(self, key: str, t: float) -> Array:
        """A field of every species, which broadcasts against a state."""
        return self._stacked(lambda own: own.at(key, t))

    def initial(self) -> Array:
        return self._stacked(Fields.initial)

    def _stacked(self, field: Callable[[Fields], Array]) -> Array:
        arrays = [np.array(field(own), copy=None, ndmin=len(self.shape) - 1) for own in self.fields]
        return arrays[0][None] if len(arrays) == 1 else np.stack(np.broadcast_arrays(*arrays))

    def moment(self, key: str, t: float) -> float:
        return max(own.moment(key, t) for own in self.fields)

    def diffuse(self, u: Array, out: Array) -> None:
        """out = K u."""
        for operator, own, image in zip(self.operators, u, out):
            operator.apply(own.reshape(-1), image.reshape(-1))

    @np.errstate(all="ignore")
    def force(self, t: float, u: Array, reacting: bool = True) -> Array:
        """capacity u'."""
        self.diffuse(u, force := np.empty(self.shape))
        np.subtract(self.at("source", t), force, out=force)
        if self.reaction and reacting:
            force += self.reaction(t, u)
        return force

    def history(self, end: float, u: Array) -> History:
        """How the fields change in time, on all ranks' points."""
        unknowns = dict(zip(self.names, u))
        with together(self.comm):
            histories = [
                sampler.history(end, **unknowns)
                for own in self.fields
                for key, sampler in own.samplers.items()
                if key != "exact"
            ]
        histories = [history for some in self.comm.allgather(histories) for history in some]
        return History(
            switches=sorted({time for history in histories for time in history.switches}),
            peaks=sorted({peak for history in histories for peak in history.peaks}),
            rough=any(history.rough for history in histories),
        )
