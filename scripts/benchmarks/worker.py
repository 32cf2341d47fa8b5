"""One measurement in a process of its own: python -m benchmarks.worker JOB NUMBER… prints JSON."""

from __future__ import annotations

import json
import resource
import sys
from time import perf_counter

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

import petsc_riesz as riesz
from petsc_riesz.parallel.events import traffic

from .cases import workload


def solve(nx: int, ny: int, default_dmda: int = 0) -> dict[str, float]:
    """The best of four solves of the smooth workload, and the peak memory of the first."""
    workload("smooth", 40).solve()
    runs, dm = [], PETSc.DMDA().create((nx, ny)) if default_dmda else None
    for _ in range(4):
        seconds, iterations = workload("smooth", nx, ny).solve(dm)[:2]
        runs.append((seconds, MPI.COMM_WORLD.allreduce(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)))
    return {"seconds": min(runs)[0], "iterations": iterations, "bytes": runs[0][1] * 1024 / (nx * ny)}


def apart(nx: int, ny: int) -> dict[str, float]:
    """As `solve`, but each rank has the whole problem to itself. The slowest rank counts."""
    workload("smooth", 40).solve()
    runs = [workload("smooth", nx, ny).solve(comm=MPI.COMM_SELF)[0] for _ in range(4)]
    return {"seconds": min(MPI.COMM_WORLD.allreduce(seconds, MPI.MAX) for seconds in runs)}


def host(n: int) -> dict[str, float]:
    """What examples/c_host.c times."""
    mat = riesz.create_operator(riesz.Grid((n, n)), (1.4, 1.8), shift=100 * np.arange(n * n) / n**2)
    ksp, (x, b) = PETSc.KSP().create(), mat.createVecs()
    b.set(1)
    ksp.setOperators(mat)
    riesz.configure(ksp)
    start = perf_counter()
    ksp.solve(b, x)
    return {"seconds": perf_counter() - start}


def messages(n: int) -> dict[str, int]:
    """What the busiest rank sends for one product and one cycle, which is one iteration of CG."""
    mat = riesz.create_operator(riesz.Grid((n, n)), 1.5)
    pc, (x, b) = PETSc.PC().createPython(riesz.MultigridPC()), mat.createVecs()
    pc.setOperators(mat)
    pc.apply(b, x)  # which also fetches the coefficients' halos
    traffic.clear()
    pc.apply(b, x)
    mat.mult(x, b)
    keys = [(name, unit) for name in ("Transpose", "Halo") for unit in ("messages", "bytes")]
    return {" ".join(key): MPI.COMM_WORLD.allreduce(traffic[key], MPI.MAX) for key in keys}


if __name__ == "__main__":
    PETSc.Sys.Print(json.dumps(globals()[sys.argv[1]](*map(int, sys.argv[2:]))))
