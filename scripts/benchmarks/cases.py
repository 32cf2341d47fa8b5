"""Linear systems, stated once for the baseline and for petsc_riesz."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter

import baseline
import numpy as np
import pyfftw
from mpi4py import MPI
from petsc4py import PETSc

import petsc_riesz as riesz
from petsc_riesz.numerics.grid import Array
from petsc_riesz.parallel.partition import Partition

RTOL, WORLD = 1e-7, MPI.COMM_WORLD


def forget_plans() -> None:
    """So that a repeated solve does all the work of a first one."""
    pyfftw.forget_wisdom()
    for name, module in list(sys.modules.items()):
        for function in vars(module).values() if name.startswith("petsc_riesz.numerics") else ():
            getattr(function, "cache_clear", list)()


@dataclass(frozen=True)
class Case:
    """One backward Euler step on the unit box. In 2D the right-hand side is the baseline's."""

    name: str
    shape: tuple[int, ...]
    orders: tuple[float, ...]
    step: float
    capacity: Callable[..., Array]

    def fields(self, *x: Array) -> list[Array]:
        """The shift and the right-hand side."""
        shift = self.capacity(*x) / self.step
        b = shift * math.prod(c * (1 - c) for c in x) + np.exp(x[0]) * np.cos(3 * x[-1])
        return [np.ascontiguousarray(field) for field in np.broadcast_arrays(shift, b)]

    def for_baseline(self) -> tuple[baseline.System, Array]:
        shift, b = self.fields(*np.meshgrid(*riesz.Grid(self.shape).axes(), indexing="ij", sparse=True))
        return baseline.System(list(map(baseline.grunwald_column, self.orders, self.shape)), shift), b

    def solve(self, dm: PETSc.DMDA | None = None, comm: MPI.Comm = WORLD) -> tuple[float, int, Array]:
        """Seconds from the fields to the solution, iterations, and this rank's solution."""
        grid = riesz.Grid(self.shape)
        box = tuple(range(*ends) for ends in dm.getRanges()) if dm else Partition.slabs(comm, self.shape).box
        fields = self.fields(*grid.coordinates(box))
        shift, b = (PETSc.Vec().createWithArray(field.ravel(), comm=comm) for field in fields)
        x = PETSc.Vec().createWithArray(solution := np.full(b.local_size, 0.0), comm=comm)
        WORLD.Barrier()
        start = perf_counter()
        mat = riesz.create_operator(grid, self.orders, shift=shift, scheme="grunwald", comm=comm, dm=dm)
        ksp = PETSc.KSP().create(comm)
        ksp.setOperators(mat)
        ksp.setTolerances(rtol=RTOL)
        riesz.configure(ksp)
        ksp.solve(b, x)
        seconds, iterations = perf_counter() - start, ksp.getIterationNumber()
        riesz.check_converged(ksp)
        for owned in (ksp, mat, shift, b, x):
            owned.destroy()
        return seconds, iterations, solution


def workload(name: str, *shape: int) -> Case:
    orders, step, capacity = baseline.WORKLOADS[name]
    return Case(name, shape * (2 // len(shape)), orders, step, capacity)


SMOOTH_3D = Case("3D smooth", (128,) * 3, (1.4, 1.5, 1.6), 0.25, lambda x, y, z: np.log1p(x) * (1 + y) * (1 + z))

# Other sizes and coefficients. The baseline is at its best where n + 1 is smooth.
OTHERS = [
    workload("smooth", 256),
    workload("anisotropic", 299),
    workload("smooth", 359),
    workload("constant", 383),
    workload("smooth", 511),
    workload("anisotropic", 511),
    workload("constant", 639),
    workload("anisotropic", 719),
    workload("small-step", 769),
    workload("constant", 1023),
    workload("smooth", 1023),
    workload("anisotropic", 1031),
    workload("smooth", 2000, 300),
    Case("waves", (700, 900), (1.25, 1.65), 0.02, lambda x, y: 1 + np.sin(9 * x) * np.cos(5 * y)),
    Case("layers", (1200, 450), (1.95, 1.15), 0.1, lambda x, y: 1 + 300.0 * (np.sin(20 * y) > 0)),
    Case("1D smooth", (100_000,), (1.5,), 0.25, np.log1p),
    Case("1D constant", (131_071,), (1.5,), 0.25, lambda x: 1 + 0 * x),
    SMOOTH_3D,
    replace(SMOOTH_3D, shape=(127,) * 3),
    Case("3D constant", (128,) * 3, (1.5,) * 3, 0.25, lambda x, y, z: 1 + 0 * x),
]
