"""K, the operator in space: a sum of terms diag(left) · kernel · diag(right), drifts, and a diagonal."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from mpi4py import MPI

from ..errors import InputError
from ..numerics.grid import AXIS_NAMES, Array
from ..numerics.stiffness import COEFFICIENTS, Stiffness
from ..parallel.agree import extremes
from .domain import Domain
from .drift import Drift
from .local import Local
from .process import Coefficients, Plans, Process, Term, times
from .strands import ConservativeStrand, Strand, drift_strands

_RANGES = {
    "diffusivity": (0, 1e150, "it must not be negative, nor above 1e150"),
    "skew": (-1, 1, "it must lie between -1 and 1"),
    "velocity": (-1e100, 1e100, "its size must be at most 1e100; choose other units"),
}


class Transport:
    """It never changes. Fields are this rank's block, and all methods are collective.

    Points outside the domain are coupled to none: `Operator` gives their rows a diagonal entry.
    """

    def __init__(
        self, stiffness: Stiffness, domain: Domain, fields: Coefficients | None = None, plans: Plans | None = None
    ) -> None:
        """`fields` has the values of the coefficients that the stiffness leaves open."""
        self.stiffness, self.domain, self.partition = stiffness, domain, domain.partition
        self.plans = {} if plans is None else plans
        self._live = None if domain.outside is None else ~domain.outside
        self.values = values = {name: self._coefficient(name, fields or {}) for name in COEFFICIENTS}
        axes: list[int | None] = [None] if stiffness.couples_axes else list(range(stiffness.grid.ndim))
        self.processes = [
            Process(stiffness, domain, axis, values, self.plans)
            for axis in axes
            if stiffness.diffusivity[axis or 0] != 0
        ]
        self.terms = [term for process in self.processes[::-1] for term in process.terms]
        self.drifts = [
            Drift(domain, axis, values["velocity"][axis], stiffness.scheme.monotone)
            for axis, speed in enumerate(stiffness.velocity)
            if speed != 0
        ]
        self.local: list[Local] = [*self.drifts, *(part for process in self.processes for part in process.bridges)]
        self.gain: Any = sum(process.gain for process in self.processes)
        self._work: list[Array] = []

    def _coefficient(self, name: str, fields: Coefficients) -> list[Any]:
        values = list(getattr(self.stiffness, name))
        for axis in (axis for axis, value in enumerate(values) if value is None):
            field = np.array(fields[name][axis], float, copy=None, ndmin=self.stiffness.grid.ndim)
            least, most, rule = _RANGES[name]
            low, high = extremes(field, self.partition.comm, self._live)
            if low < least or high > most:
                raise InputError(f"{name} reaches {low if low < least else high:g} on axis {AXIS_NAMES[axis]}: {rule}")
            values[axis] = field = field if self._live is None else np.where(self._live, field, 0)
            differs = self.stiffness.isotropic and name == "diffusivity" and np.any(field != values[0])
            if self.partition.comm.allreduce(bool(differs), MPI.LOR):
                raise InputError("diffusivity differs between the axes: an isotropic operator takes one value")
        return values

    @property
    def plain(self) -> bool:
        """Whether the stiffness says all about it."""
        return self._live is None and all(None not in getattr(self.stiffness, name) for name in COEFFICIENTS)

    @property
    def balanced(self) -> bool:
        """Whether it is symmetric, or else fitted to a box, where CG does as well as if it were."""
        curved = self._live is not None and any(process.weighted for process in self.processes)
        return not (self.drifts or curved) and all(
            len(p.mixture) == 1 and p.mixture[0][0].symmetric and (p.conservative or p.terms[0].left is None)
            for p in self.processes
        )

    @property
    def symmetric(self) -> bool:
        return self.balanced and all(self.stiffness.orders[p.axis or 0] == 2 for p in self.processes if p.weighted)

    @property
    def mild(self) -> bool:
        """Whether nothing in it acts as a strong drift, as a skew does near order 1 or across a step in K."""
        skewed = [(p, kernel) for p in self.processes for kernel, _ in p.mixture if not kernel.symmetric]
        return not (self.drifts or self.domain.closed or any(p.conservative or k.order < 1.25 for p, k in skewed))

    @property
    def keeps_constants(self) -> bool:
        """On a closed domain."""
        walled = any(self.stiffness.grid.ends[drift.axis].walled for drift in self.drifts)
        skewed = any(process.conservative and not process.mixture[0][0].symmetric for process in self.processes)
        return not (walled or skewed or None in self.stiffness.velocity)

    @property
    def keeps_mass(self) -> bool:
        """On a closed domain."""
        return all(
            process.conservative or all(term.left is None for term in process.terms) for process in self.processes
        )

    @cached_property
    def conserves(self) -> bool:
        """Whether all its columns sum to 0."""
        return not (self.terms or self.local) or (self.domain.closed and self.keeps_mass)

    def apply(self, x: Array, y: Array, transposed: bool = False) -> None:
        """y = K x, but for the `gain` on the diagonal, and with any value outside the domain."""
        x, y = x.reshape(self.partition.local_shape), y.reshape(self.partition.local_shape)
        if self._live is not None and (transposed or self.drifts or not self.stiffness.scheme.fitted):
            x = np.multiply(x, self._live, out=self._spare(2))
        if not self.terms:
            y[...] = 0
        # A term whose lines can set out at once comes last, so that they travel while the others are at work.
        early = [term for term in self.terms if term.begin(x, transposed)]
        for number, term in enumerate([term for term in self.terms if term not in early] + early):
            self._apply(term, x, y, number > 0, transposed)
        for part in self.local:
            part.add(x, y, transposed)

    def _apply(self, term: Term, x: Array, y: Array, add: bool, transposed: bool) -> None:
        left, right = (term.right, term.left) if transposed else (term.left, term.right)
        source = x if right is None else np.multiply(right, x, out=self._spare(0))
        target = self._spare(1) if add and left is not None else y
        term.product.apply(source.reshape(-1), target.reshape(-1), add and left is None, transposed)
        if left is not None:
            target *= left
        if target is not y:
            y += target

    def _spare(self, number: int) -> Array:
        while len(self._work) <= number:
            self._work.append(np.empty(self.partition.local_shape))
        return self._work[number]

    @cached_property
    def diagonal(self) -> Array:
        """Flat, with one entry if it is constant. Outside the domain it is that of the mean coefficients."""
        parts = [
            self.gain,
            *(term.diagonal(self.partition.box) for term in self.terms),
            *(part.diagonal for part in self.local),
        ]
        total = sum(parts, np.zeros(()))
        if self._live is not None and (
            not (self.symmetric and self.terms) or None in self.stiffness.diffusivity or self.stiffness.scheme.fitted
        ):
            total = np.where(self._live, total, sum(s.mean * s.kernel.centre for s in self._strands(None)) or 1.0)
        return flat(total, self.partition.local_shape)

    @cached_property
    def rows(self) -> Array | None:
        """A factor that the rows of the pointwise form have in common. The strands are divided by it."""
        if self.stiffness.form != "pointwise" or None not in self.stiffness.diffusivity:
            return None
        mean = sum(self.values["diffusivity"]) / self.stiffness.grid.ndim
        if self.drifts:  # which does not vanish with the diffusivity
            return None
        return np.broadcast_to(
            np.maximum(mean, 1e-12 * extremes(mean, self.partition.comm)[1] or 1.0), self.partition.local_shape
        )

    @cached_property
    def strands(self) -> Sequence[Strand]:
        """The isotropic process becomes a sum over the axes, which is within a factor of 3 of it."""
        return self._strands(self.rows)

    def _strands(self, rows: Array | None) -> list[Strand]:
        strands, stiffness = [], self.stiffness
        for process in self.processes:
            weight = process.diffusivity if rows is None else process.diffusivity / rows
            if self._live is not None and isinstance(weight, np.ndarray):  # outside, any typical value will do
                inside = np.broadcast_to(weight, self._live.shape)[self._live]
                total, count = self.partition.comm.allreduce(np.array([inside.sum(), inside.size]))
                weight = np.where(self._live, weight, total / count)
            kind = ConservativeStrand if process.conservative else Strand
            for axis in process.axes:
                for kernel, share in process.mixture:
                    line = stiffness.kernel(axis) if process.axis is None else kernel
                    strands += kind.of(axis, line, times(weight, share), self.partition)
        for drift in self.drifts:
            velocity = self.values["velocity"][drift.axis]
            strands += drift_strands(stiffness.grid, drift.axis, velocity, velocity, self.partition)
        return strands

    @cached_property
    def edge_gain(self) -> Array | None:
        """What the fit adds to the diagonal on a domain that is not a box."""
        if self._live is None or not self.stiffness.scheme.fitted:
            return None
        gain = sum(process.diffusivity * np.maximum(process.edge_gain, 0) for process in self.processes) + np.zeros(
            self.partition.local_shape
        )
        return (gain if self.rows is None else gain / self.rows).ravel()

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """Estimates of the least and the greatest real part of an eigenvalue, the first on the low side."""
        lowest = highest = 0.0
        for process in self.processes:
            low, high = extremes(process.diffusivity, self.partition.comm, self._live)
            for kernel in map(self.stiffness.kernel, process.axes):
                lowest += low * float(kernel.symbol(kernel.longest_wave)) * kernel.ends.absorbs / len(process.axes)
                highest += high * float(kernel.symbol(np.pi))
        for drift in self.drifts:
            highest += 2 * extremes(np.abs(drift.diagonal), self.partition.comm)[1]
        return lowest, highest


def flat(values: Any, shape: tuple[int, ...]) -> Array:
    """A field as a flat array for a block of this shape, with one entry if it is a number."""
    values = np.asarray(values, float)
    return values.reshape(1) if values.size == 1 else np.ascontiguousarray(np.broadcast_to(values, shape)).reshape(-1)
