"""What a long job on many ranks relies on."""

import json
import os
import re
import shutil

import pytest
from launch import ROOT, run

ROUNDS = """
import gc, psutil, petsc_riesz as riesz
from petsc4py import PETSc

gc.disable()  # nothing may wait for the collector
choices = ["MultigridPC", "MultigridPC -riesz_levels galerkin", "TauPC", "FastDiagonalizationPC"]
for round in range(240):
    PETSc.Options().delValue("riesz_levels")
    PETSc.Options().insertString(f"-pc_python_type petsc_riesz.{choices[round % 4]}")
    mat = riesz.create_operator(riesz.Grid((70, 61)), (1.3, 1.6), shift=lambda x, y: x + y)
    ksp, (x, b) = PETSc.KSP().create(), mat.createVecs()
    b.set(1)
    ksp.setOperators(mat)
    riesz.configure(ksp)
    ksp.solve(b, x)
    for owned in (ksp, mat, x, b):
        owned.destroy()
    if round in (39, 239):
        PETSc.Sys.Print(PETSc.COMM_WORLD.tompi4py().allreduce(psutil.Process().memory_info().rss))
"""


def output(*arguments, **keywords):
    done = run(*arguments, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_200_rounds_leave_memory_flat():
    before, after = map(int, output(2, "python", "-c", ROUNDS).split())
    assert after - before < 3 * 2**20


@pytest.mark.parametrize("ranks", [2, 8])
def test_messages_of_an_iteration_follow_the_model(ranks):
    n = 512
    sent = json.loads(output(ranks, "python", "-m", "benchmarks.worker", "messages", n, cwd=ROOT / "scripts"))
    assert sent["Transpose messages"] == 2 * (ranks - 1)
    assert sent["Transpose bytes"] == 2 * (ranks - 1) * 8 * (n // ranks) ** 2
    neighbours, shared_levels, merging = min(ranks - 1, 2), 3, 2**18
    assert 4 * shared_levels <= sent["Halo messages"] <= 5 * neighbours * shared_levels + ranks
    assert 24 * 8 * n < sent["Halo bytes"] < 25 * neighbours * 8 * 2 * n + merging


def test_ranks_use_one_blas_thread_unless_told_otherwise():
    code = """import petsc_riesz as riesz, threadpoolctl
comm = riesz.create_operator(riesz.Grid(9), 1.5).comm.tompi4py()
counts = comm.gather(max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
if comm.rank == 0:  # the ranks' own output would interleave
    print(*counts)"""
    unset = [word for name in os.environ if name.endswith("_NUM_THREADS") for word in ("-u", name)]
    assert output(2, "env", *unset, "python", "-c", code).split() == ["1", "1"]
    assert output(2, "env", *unset, "OMP_NUM_THREADS=2", "python", "-c", code).split() == ["2", "2"]


def test_ranks_start_together_where_no_cache_can_be_written(tmp_path):
    # Files in the place of folders, since permissions do not stop root.
    shutil.copytree(ROOT / "petsc_riesz", tmp_path / "petsc_riesz", ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := tmp_path / "petsc_riesz/numerics/__pycache__").touch()
    command = "python", "-m", "petsc_riesz", "solve", "paper-5.1"
    assert "multigrid" in output(2, *command, cwd=tmp_path, env={"XDG_CACHE_HOME": str(blocked)})


def test_log_view_shows_our_events_with_their_flops():
    log = output(2, "petsc-riesz", "solve", "paper-5.1", "-riesz_n", 200, "-riesz_steps", 2, "-log_view")
    flops = {name: float(count) for name, count in re.findall(r"^Riesz(\w+) +(?:\S+ +){4}(\S+)", log, re.M)}
    assert flops.keys() >= {"Transpose", "Halo"}
    assert all(flops[name] > 0 for name in ("FFT", "Smooth", "Transfer", "SetUp"))


def test_no_index_array_has_a_fixed_width():
    sources = [*(ROOT / "petsc_riesz").glob("plugin/**/*.py"), *(ROOT / "petsc_riesz").glob("parallel/*.py")]
    assert sources and not [path for path in sources if "int32" in path.read_text(encoding="utf-8")]
