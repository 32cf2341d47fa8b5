"""What a long job on many ranks relies on."""

import json
import math
import os
import re
import shutil
from functools import partial

import pytest
from launch import ROOT, run
from memory_use import needs_glibc

import petsc_riesz as riesz
from petsc_riesz.parallel.partition import Partition
from petsc_riesz.plugin import machine

ROUNDS = """
import gc, memory_use, petsc_riesz as riesz
from petsc4py import PETSc

gc.disable()  # nothing may wait for the collector
choices = ["MultigridPC", "MultigridPC -riesz_levels galerkin", "TauPC", "FastDiagonalizationPC"]
readings = []
for round in range(201):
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
    if round % 40 == 0:
        readings.append(memory_use.held())
PETSc.Sys.Print(*map(max, zip(*PETSc.COMM_WORLD.tompi4py().allgather(memory_use.growth(readings, 40)))))
"""


def output(*arguments, **keywords):
    done = run(*arguments, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@needs_glibc
def test_200_rounds_leave_memory_flat():
    size, objects = map(float, output(2, "python", "-c", ROUNDS, cwd=ROOT / "tests").split())
    assert size < 1000  # bytes in a round; the smallest Vec takes 3,000
    assert objects < 0.2  # one in every fourth round is a leak of one preconditioner's


def messages(ranks, *shape):
    return json.loads(output(ranks, "python", "-m", "benchmarks.worker", "messages", *shape, cwd=ROOT / "scripts"))


@pytest.mark.slow
def test_the_transposes_of_an_iteration_send_each_point_there_and_back():
    sent = messages(4, 512, 512)
    assert (sent["Transpose messages"], sent["Transpose bytes"]) == (2 * 3, 2 * 3 * 8 * 128**2)
    assert 0 < sent["Halo bytes"] < 0.4 * sent["Transpose bytes"]


@pytest.mark.slow
def test_sixteen_ranks_send_at_most_five_shares_of_a_vector_in_3d():
    alone, shared = messages(1, 128, 128, 128), messages(16, 128, 128, 128)
    assert shared["shares of a vector"] <= 5
    assert shared["iterations"] == alone["iterations"] and shared["norm"] == pytest.approx(alone["norm"], rel=1e-9)


def test_more_ranks_than_planes_all_have_work():
    class Ranks:
        size = 64

    partition = Partition.best(Ranks(), (32, 32, 32))
    assert {math.prod(map(len, partition.box_of(rank))) for rank in range(64)} == {512}


@pytest.mark.slow
def test_the_hosts_threads_are_left_as_they_were():
    code = """import petsc_riesz as riesz, threadpoolctl
from petsc4py import PETSc

A, ksp, seen = riesz.create_operator(riesz.Grid((30, 30)), 1.5, shift=lambda x, y: 99 * x), PETSc.KSP().create(), []
threadpoolctl.threadpool_limits(4)

def note(*_):
    pools = threadpoolctl.threadpool_info()
    seen.append([max(pool["num_threads"] for pool in pools if pool["user_api"] == api) for api in ("blas", "openmp")])

ksp.setOperators(A)
riesz.configure(ksp)
ksp.setMonitor(note)
x, b = A.createVecs()
b.set(1)
ksp.solve(b, x)
note()
PETSc.Sys.Print(seen[0][0], *seen[-1])"""
    unset = [word for name in os.environ if name.endswith("_NUM_THREADS") for word in ("-u", name)]
    assert output(2, "env", *unset, "python", "-c", code).split() == ["1", "4", "4"]
    assert output(2, "env", *unset, "OMP_NUM_THREADS=2", "python", "-c", code).split() == ["4", "4", "4"]


@pytest.mark.slow
def test_unlike_processors_keep_their_kernels_in_files_of_their_own(tmp_path):
    for name in ("", "generic"):
        variables = {"NUMBA_CACHE_DIR": str(tmp_path)} | ({"NUMBA_CPU_NAME": name} if name else {})
        output(1, "python", "-c", "import petsc_riesz.loops.pointwise", env=variables)
    assert len(list(tmp_path.rglob("*add_columns*.nbi"))) == 2


@pytest.mark.parametrize(
    "line, file",
    [("0::/slurm/job/task", "slurm/job/memory.max"), ("4:memory:/slurm/job/task", "memory/memory.limit_in_bytes")],
)
def test_a_control_groups_limit_on_memory_is_respected(line, file, tmp_path, monkeypatch):
    (tmp_path / "slurm/job/task").mkdir(parents=True)
    (tmp_path / "slurm/job/task/memory.max").write_text("max\n")
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(f"{2**26}\n")
    (tmp_path / "cgroup").write_text(f"3:cpu:/\n{line}\n")
    monkeypatch.setattr(machine, "group_limits", partial(machine.group_limits, tmp_path / "cgroup", tmp_path))
    with pytest.raises(riesz.InputError, match="which has 0.0625 GiB"):
        riesz.create_operator(riesz.Grid((2000, 2000)), 1.5)


def test_a_checkout_whose_path_has_a_space_builds_its_environment_elsewhere(tmp_path):
    (scripts := tmp_path / "my work/scripts").mkdir(parents=True)
    shutil.copy(ROOT / "scripts/run", scripts)
    (scripts / "create_environment.py").touch()
    (scripts.parent / "environment.yml").touch()
    variables = {"PETSC_RIESZ_ENV": "", "XDG_CACHE_HOME": str(tmp_path)}
    prefix = output(1, scripts / "run", "printenv", "PETSC_DIR", env=variables)
    assert prefix.startswith(str(tmp_path)) and " " not in prefix


@pytest.mark.slow
def test_ranks_start_together_where_no_cache_can_be_written(tmp_path):
    # Files in the place of folders, since permissions do not stop root.
    shutil.copytree(ROOT / "petsc_riesz", tmp_path / "petsc_riesz", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in ("loops", "numerics"):
        (blocked := tmp_path / "petsc_riesz" / folder / "__pycache__").touch()
    command = "python", "-m", "petsc_riesz", "solve", "paper-5.1"
    assert "multigrid" in output(2, *command, cwd=tmp_path, env={"XDG_CACHE_HOME": str(blocked)})


@pytest.mark.slow
def test_log_view_shows_our_events_with_their_flops():
    log = output(2, "petsc-riesz", "solve", "paper-5.1", "-riesz_n", 200, "-riesz_steps", 2, "-log_view")
    flops = {name: float(count) for name, count in re.findall(r"^Riesz(\w+) +(?:\S+ +){4}(\S+)", log, re.M)}
    assert flops.keys() >= {"Transpose", "Halo"}
    assert all(flops[name] > 0 for name in ("FFT", "Smooth", "Transfer", "SetUp"))
