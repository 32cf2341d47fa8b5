"""Measurements that start processes, with no thread variable set."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

from .races import Rows

SCRIPTS = Path(__file__).resolve().parent.parent
EXAMPLES = SCRIPTS.parent / "examples"


def _launch(ranks: int, *command: object, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    line = map(str, ("timeout", 600, "mpiexec", "-n", ranks, *command))
    return subprocess.check_output(list(line), cwd=SCRIPTS, env=inherited | variables, text=True)


def work(ranks: int, *job: object, **variables: str) -> dict[str, float]:
    return json.loads(_launch(ranks, "python", "-m", "benchmarks.worker", *job, **variables))


def _timed(*command: object, **variables: str) -> float:
    start = perf_counter()
    _launch(1, *command, **variables)
    return perf_counter() - start


def start() -> Rows:
    """One-time costs, in seconds. FFT plans are estimated, and count as set-up in every other table."""
    yield "what", "seconds"
    command = "petsc-riesz", "solve", "paper-5.1", "-riesz_n", 64
    with tempfile.TemporaryDirectory() as cache:
        yield "the command on paper-5.1, N = 64: cold", f"{_timed(*command, NUMBA_CACHE_DIR=cache):.2f}"
        yield "the same, warm", f"{min(_timed(*command, NUMBA_CACHE_DIR=cache) for _ in range(5)):.2f}"
        imports = "python", "-c", "import gc; gc.disable(); from petsc_riesz import configure; gc.freeze()"
        yield "imports alone, warm", f"{min(_timed(*imports, NUMBA_CACHE_DIR=cache) for _ in range(5)):.2f}"


def memory() -> Rows:
    """The smooth workload as N grows. Memory is the whole process's peak, with the caller's vectors."""
    yield "problem", "N", "iterations", "ns per unknown", "bytes per unknown"
    jobs = [("smooth", "solve", n, n) for n in (1024, 2048, 4096)]
    jobs += [("isotropic", "isotropic", 4096), ("the gallery's isotropic disc", "disc", 4096)]
    for name, *job in jobs:
        run, n = work(1, *job, OMP_NUM_THREADS="1"), job[1]
        yield name, n, run["iterations"], f"{run['seconds'] * 1e9 / n**2:.0f}", f"{run['bytes']:.0f}"


def ranks() -> Rows:
    """The smooth workload on 1 and 2 ranks, and on the DMDA that PETSc chooses for 2, in seconds.

    The machine's gain is that of two separate solves side by side, which send no message.
    """
    yield "points", "1 rank", "2 ranks", "speed-up", "the machine's gain", "share of it", "2 ranks, DMDA"
    for shape in ((2048, 2048), (160, 160, 160)):
        jobs = [(1, "solve", *shape), (2, "solve", *shape), (2, "apart", *shape), (2, "solve", *shape, "-dmda")]
        rounds = [[work(*job)["seconds"] for job in jobs] for _ in range(5)]
        one, two, apart, dmda = map(min, zip(*rounds))
        figures = one, two, one / two, 2 * one / apart, apart / two / 2, dmda
        yield " x ".join(map(str, shape)), *(f"{figure:.2f}" for figure in figures)


def hosts() -> Rows:
    """The first KSPSolve of a process, from Python and from examples/c_host.c, in seconds."""
    yield "N", "Python", "C", "ratio"
    petsc = os.environ["PETSC_DIR"]
    with tempfile.TemporaryDirectory() as folder:
        flags = f"-I{petsc}/include", f"-L{petsc}/lib", f"-Wl,-rpath,{petsc}/lib", "-lpetsc"
        subprocess.run(["mpicc", "-O2", EXAMPLES / "c_host.c", "-o", f"{folder}/host", *flags], check=True)
        for n in (200, 1024, 1900):
            host = (
                f"{folder}/host",
                "-options_file",
                EXAMPLES / "riesz.options",
                "-size",
                n * n,
                "-riesz_n",
                n,
            )
            rounds = [(work(1, "host", n)["seconds"], float(_launch(1, *host).split()[-2])) for _ in range(7)]
            python, c = map(min, zip(*rounds))
            yield n, f"{python:.3f}", f"{c:.3f}", f"{c / python:.2f}"


def messages() -> Rows:
    """What the busiest rank sends in one CG iteration. These are counts, not times, and need 14 GB of memory."""
    crowded = {"MPIR_CVAR_POLLS_BEFORE_YIELD": "1"}
    jobs = [((1024, 1024), 8), *(((128,) * 3, count) for count in (2, 8, 16, 64)), ((32,) * 3, 64)]
    for number, (shape, count) in enumerate(jobs):
        run = {name: f"{value:.7g}" for name, value in work(count, "messages", *shape, **crowded).items()}
        if not number:
            yield "points", "ranks", *(name.lower() for name in run)
        yield " x ".join(map(str, shape)), count, *run.values()
