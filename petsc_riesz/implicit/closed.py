"""A steady problem in which nothing leaves the domain and nothing decays, so that K is singular."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from petsc4py import PETSc

from ..config.settings import Settings
from ..equation.equation import Equation
from ..equation.fields import Fields
from ..errors import ConvergenceError, InputError
from ..numerics.grid import AXIS_NAMES, Array
from ..parallel.agree import extremes
from ..plugin.configure import apply_settings
from ..plugin.convergence import check_converged
from ..plugin.matrix import new_mat

_TIMES = (1.3e-3, 0.37, 29.0)  # at which a capacity that names t is compared: far apart, and none of them round
_SAME_PROFILE = 1e-9  # well above the rounding of a formula
_NULL_RTOL = 1e-11  # of the solve for a null vector, whose errors the rest of the answer inherits
_NULL = 1e-12  # a product of this share of the diagonal is rounding
# The sum over n points of a source whose integral is 0 is of the order 1/n² of the sum of its sizes.
_QUADRATURE, _MOST_IMBALANCE = 4, 0.01
_LEAST_STORED = 1e-5  # of the mean capacity; the state at rest is known to about 1e-8, and this leaves three digits


class Closed:
    """For one species. All methods are collective.

    The answer is where a run in time from `initial` would end. That run keeps the sum of measure · capacity · u,
    where the measure is the null vector of K's transpose, and this sum fixes the share of K's own null vector.
    """

    def __init__(self, equation: Equation, species: int) -> None:
        self._equation, self._species, fields = equation, species, equation.fields[species]
        transport = equation.operators(0.0)[species].transport
        self._rest = self._null_vector(transposed=False, constant=transport.traits.keeps_constants)
        self._measure = self._null_vector(transposed=True, constant=transport.traits.keeps_mass)
        self._capacity = mass_weights([fields])[0]
        self._mass = self._total(self._capacity * fields.initial())
        self._mass_at_rest = self._total(self._capacity * self._rest)
        if self._mass_at_rest < _LEAST_STORED * self._total(self._capacity):
            raise ConvergenceError(
                f"{fields.problem.name}: rounding hides the level of u: it gathers where there is almost no capacity"
            )
        source, grid = fields.supply(0.0), equation.domain.grid
        net, gross = self._total(source), self._total(np.abs(source))
        fewest = min((n for n in grid.shape if n > 1), default=1)
        if abs(net) > gross * min(_QUADRATURE / fewest**2, _MOST_IMBALANCE):
            weighted = "" if transport.traits.keeps_mass else ", with the weights of the mass that is kept,"
            raise InputError(
                f"{fields.problem.name}: there is no steady state: no edge absorbs, so the source{weighted} must "
                f"sum to 0, but its integral is {net * math.prod(grid.spacing):.3g}"
            )
        # What a run in time would go on storing, at each point.
        self.excess = net / self._mass_at_rest * self._capacity * self._rest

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
            if b.norm() > _NULL * mat.getDiagonal().norm():
                ksp.setOperators(mat)
                apply_settings(ksp, Settings(rtol=_NULL_RTOL))
                (ksp.solveTranspose if transposed else ksp.solve)(b, x)
                self._check(ksp)
            return (1 + x.array_r - x.sum() / x.size).reshape(partition.local_shape)
        finally:
            for owned in (ksp, x, b, mat):
                owned.destroy()

    def _check(self, ksp: PETSc.KSP) -> None:
        try:
            check_converged(ksp)
        except ConvergenceError as error:
            name = self._equation.problem.name
            raise ConvergenceError(f"{name}: the state at rest could not be found: {error}") from None

    def restore_mass(self, u: Array) -> None:
        own = u[self._species]
        own += (self._mass - self._total(self._capacity * own)) / self._mass_at_rest * self._rest


def mass_weights(species: Sequence[Fields]) -> Array:
    """Collective. Their capacities, indexed [species, z, y, x], over the greatest of them; 1 if that is 0.

    A common factor that changes in time only changes the clock.
    """
    first, profiles = species[0], []
    samplers, shape = [own.samplers["capacity"] for own in species], first.domain.partition.local_shape
    uniform = len(species) == 1 and not (samplers[0].gridded or samplers[0].variables & set(AXIS_NAMES))
    timed = [sampler for sampler in samplers if sampler.timed]
    ones = np.ones((len(species), *shape))
    if uniform:
        return ones
    for t in _TIMES if timed else _TIMES[:1]:
        capacity = np.stack([np.broadcast_to(own.at("capacity", t), shape) for own in species])
        if greatest := extremes(capacity, first.comm)[1]:
            profiles.append(capacity / greatest)
    if any(extremes(np.abs(other - profiles[0]), first.comm)[1] > _SAME_PROFILE for other in profiles[1:]):
        raise InputError(
            f"{timed[0].label}: its profile changes with t, so no mass is kept that would fix the level of u where "
            "no edge absorbs; leave t out, or solve the problem in time"
        )
    return profiles[0] if profiles else ones
