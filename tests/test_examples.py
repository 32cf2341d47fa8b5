"""The examples that embed the package, on 1 to 3 ranks."""

import os
import subprocess

import dense
import numpy as np
import pytest
from launch import ROOT, run

import petsc_riesz as riesz

EXAMPLES = ROOT / "examples"
OPTIONS = ("-options_file", EXAMPLES / "riesz.options")


def words(ranks, *command):
    done = run(ranks, *command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


@pytest.fixture(scope="module", params=["c_host.c", "fortran_host.F90"])
def host(request, tmp_path_factory):
    folder, petsc = tmp_path_factory.mktemp("host"), os.environ["PETSC_DIR"]
    compiler = ["mpicc"] if request.param.endswith(".c") else ["mpifort", "-ffree-line-length-none"]
    flags = [f"-I{petsc}/include", f"-L{petsc}/lib", f"-Wl,-rpath,{petsc}/lib", "-lpetsc"]
    subprocess.run([*compiler, EXAMPLES / request.param, "-o", "host", *flags], cwd=folder, check=True)
    return folder / "host"


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_host_gets_the_dense_solution(host, ranks, tmp_path):
    grid, file = riesz.Grid((31, 23)), tmp_path / "u.bin"
    matrix = dense.matrix(grid, (1.4, 1.8), shift=100 * np.arange(grid.size) / grid.size)
    expected = np.linalg.solve(matrix, np.ones(grid.size))
    sizes = ("-size", grid.size, "-riesz_n", "31,23")
    printed = words(ranks, host, *OPTIONS, *sizes, "-ksp_view_solution", f"binary:{file}")
    assert float(printed[1]) == pytest.approx(np.linalg.norm(expected), rel=1e-8)
    assert dense.error(np.frombuffer(file.read_bytes()[-8 * grid.size :], ">f8"), expected) < 1e-8


def test_host_with_the_wrong_size_is_told_so(host):
    done = run(2, host, *OPTIONS, "-size", 100, seconds=60)
    assert done.returncode not in (0, 124)
    assert "the Mat is 100 by 100, but the grid 63 x 63 has 3969 points" in done.stderr


@pytest.mark.parametrize("ranks", [1, 2])
def test_own_ts_reaches_the_steady_state(ranks):
    assert float(words(ranks, "python", EXAMPLES / "dmda_own_ts.py")[1]) < 1e-4


@pytest.mark.parametrize("ranks", [1, 2])
def test_two_species(ranks):
    printed = words(ranks, "python", EXAMPLES / "two_species_fieldsplit.py")
    assert float(printed[1]) < 2e-9
    assert int(printed[3]) < 20


@pytest.mark.parametrize("ranks", [1, 2])
def test_eigenvalues_are_those_of_the_cauchy_process(ranks):
    printed = words(ranks, "python", EXAMPLES / "lowest_eigenvalues.py")
    assert list(map(float, printed[1:])) == pytest.approx([1.15777, 2.75475, 4.31680], rel=5e-4)
