"""One measurement in a process of its own: python -m benchmarks.worker JOB NUMBER… prints JSON."""

from __future__ import annotations

import json
import math
import resource
import sys
from dataclasses import replace
from time import perf_counter

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

import petsc_riesz as riesz
from petsc_riesz.parallel.events import traffic
from petsc_riesz.parallel.partition import Partition

from .cases import SMOOTH_3D, WORLD, Case, workload


def _case(shape: tuple[int, ...]) -> Case:
    return workload("smooth", *shape) if len(shape) == 2 else replace(SMOOTH_3D, shape=shape)


def solve(*shape: int) -> dict[str, float]:
    """The best of four solves of the smooth workload, and the peak memory of the first. -dmda uses PETSc's own."""
    workload("smooth", 40).solve()
    runs, dm = [], PETSc.DMDA().create(shape) if "-dmda" in sys.argv else None
    for _ in range(4):
        seconds, iterations = _case(shape).solve(dm)[:2]
        runs.append((seconds, _peak() / math.prod(shape)))
    return {"seconds": min(runs)[0], "iterations": iterations, "bytes": runs[0][1]}


def _peak() -> int:
    return WORLD.allreduce(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) * 1024


def isotropic(n: int) -> dict[str, float]:
    """One linear solve on a box."""
    began = perf_counter()
    mat = riesz.create_operator(riesz.Grid((n, n)), 1.5, shift=np.add, isotropic=True)
    ksp, (x, b) = PETSc.KSP().create(), mat.createVecs()
    b.set(1)
    ksp.setOperators(mat)
    riesz.configure(ksp)
    ksp.solve(b, x)
    return {"seconds": perf_counter() - began, "iterations": ksp.getIterationNumber(), "bytes": _peak() / n**2}


def disc(n: int) -> dict[str, float]:
    """The gallery's isotropic disc, through `solve`."""
    result = riesz.solve(riesz.load_problem("isotropic-disc"), n)
    return {"seconds": result.seconds, "iterations": result.iterations[0], "bytes": _peak() / n**2}


def apart(*shape: int) -> dict[str, float]:
    """As `solve`, but each rank has the whole problem to itself. The slowest rank counts."""
    workload("smooth", 40).solve()
    runs = [_case(shape).solve(comm=MPI.COMM_SELF)[0] for _ in range(4)]
    return {"seconds": min(WORLD.allreduce(seconds, MPI.MAX) for seconds in runs)}


def latency() -> dict[str, float]:
    """Of a short message between two ranks."""
    word, other, began = np.zeros(1), 1 - WORLD.rank, perf_counter()
    for _ in range(20_000):
        WORLD.Sendrecv_replace(word, other, source=other)
    return {"seconds": (perf_counter() - began) / 20_000}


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


def messages(*shape: int) -> dict[str, float]:
    """What the busiest rank sends for one product and one cycle, which is one iteration of CG.

    The vectors lie on a DMDA that is split as `solve` splits a grid or, with -slabs, in natural order.
    """
    grid = riesz.Grid(shape)
    dm = None if "-slabs" in sys.argv else PETSc.DMDA().create(shape, proc_sizes=Partition.best(WORLD, shape).ranks)
    mat = riesz.create_operator(grid, 1.5, dm=dm)
    ksp, (x, b) = PETSc.KSP().create(), mat.createVecs()
    b.set(1)
    ksp.setOperators(mat)
    riesz.configure(ksp, riesz.Settings(levels="banded"))
    ksp.solve(b, x)  # which also fetches the coefficients' halos
    totals = []
    ksp.setMonitor(lambda *_: totals.append(traffic.copy()))
    ksp.solve(b, x)
    sent = totals[2] - totals[1]
    figures = {f"{name} {unit}": sent[name, unit] for name in ("Transpose", "Halo") for unit in ("messages", "bytes")}
    figures["shares of a vector"] = sum(sent[key] for key in sent if key[1] == "bytes") * WORLD.size / (8 * grid.size)
    figures = {name: WORLD.allreduce(value, MPI.MAX) for name, value in figures.items()}
    busy = WORLD.allreduce(int(mat.getPythonContext().operator.partition.sizes[0] > 0))
    return figures | {"ranks with work": busy, "iterations": ksp.getIterationNumber(), "norm": x.norm()}


if __name__ == "__main__":
    PETSc.Sys.Print(json.dumps(globals()[sys.argv[1]](*map(int, filter(str.isdigit, sys.argv[2:])))))
