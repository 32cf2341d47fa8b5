"""A steady problem in which nothing leaves the domain and nothing decays, so that K is singular."""

from __future__ import annotations

import math

import numpy as np
from petsc4py import PETSc

from ..config.settings import Settings
from ..errors import InputError
from ..numerics.grid import Array
from ..plugin.configure import apply_settings
from ..plugin.convergence import check_converged
from ..plugin.matrix import new_mat
from .equation import Equation


class Closed:
    """For one species. The answer is where a run in time from `initial` would end. All methods are collective."""

    def __init__(self, equation: Equation, species: int) -> None:
        self._equation, self._species, fields = equation, species, equation.fields[species]
        transport = equation.operators(0.0)[species].transport
        self._rest = self._null_vector(transposed=False, constant=transport.traits.keeps_constants)
        self._measure = self._null_vector(transposed=True, constant=transport.traits.keeps_mass)
        self._mass = self._total(fields.initial())
        source, grid = fields.supply(0.0), equation.domain.grid
        net, gross = self._total(source), self._total(np.abs(source))
        # The sum over the points of a source whose integral is 0 is of the order h².
        if abs(net) > gross * min(4 / min((n for n in grid.shape if n > 1), default=1) ** 2, 0.01):
            weighted = "" if transport.traits.keeps_mass else ", weighted as the pointwise form weights the mass,"
            raise InputError(
                f"{fields.problem.name}: there is no steady state: no edge absorbs, so the source{weighted} must "
                f"sum to 0, but its integral is {net * math.prod(grid.spacing):.3g}"
            )
        self.excess = net / self._total(1.0)  # of the source at each point

    def _total(self, values: Array | float) -> float:
        return self._equation.comm.allreduce(float(np.sum(self._measure * values)))

    def _null_vector(self, transposed: bool, constant: bool) -> Array:
        """That with the mean 1."""
        partition = self._equation.partition
        if constant:
            return np.ones(partition.local_shape)
        mat = new_mat(self._equation.operators(0.0)[self._species], partition.sizes, partition)
        ksp, (x, b) = PETSc.KSP().create(partition.comm), mat.createVecs()
        try:
            x.set(-1)
            (mat.multTranspose if transposed else mat.mult)(x, b)
            if b.norm() > 1e-12 * mat.getDiagonal().norm():
                ksp.setOperators(mat)
                apply_settings(ksp, Settings(rtol=1e-11))
                (ksp.solveTranspose if transposed else ksp.solve)(b, x)
                check_converged(ksp)
            return (1 + x.array_r - x.sum() / x.size).reshape(partition.local_shape)
        finally:
            for owned in (ksp, x, b, mat):
                owned.destroy()

    def restore_mass(self, u: Array) -> None:
        own = u[self._species]
        own += (self._mass - self._total(own)) / self._total(self._rest) * self._rest
