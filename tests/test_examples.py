"""The examples that embed the package, on 1 to 3 ranks."""

import os
import subprocess

import dense
import numpy as np
import pytest
from launch import ROOT, run
from PIL import Image
from scipy.linalg import expm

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


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_host_gets_the_dense_solution(host, ranks, tmp_path):
    grid, file = riesz.Grid((31, 23)), tmp_path / "u.bin"
    matrix = dense.matrix(grid, (1.4, 1.8), shift=100 * np.arange(grid.size) / grid.size)
    expected = np.linalg.solve(matrix, np.ones(grid.size))
    sizes = ("-size", grid.size, "-riesz_n", "31,23")
    printed = words(ranks, host, *OPTIONS, *sizes, "-ksp_view_solution", f"binary:{file}")
    assert float(printed[1]) == pytest.approx(np.linalg.norm(expected), rel=1e-8)
    assert dense.error(np.frombuffer(file.read_bytes()[-8 * grid.size :], ">f8"), expected) < 1e-8


@pytest.mark.slow
def test_host_with_the_wrong_size_is_told_so(host):
    done = run(2, host, *OPTIONS, "-size", 100, seconds=60)
    assert done.returncode not in (0, 124)
    assert "the Mat is 100 by 100, but the grid 63 x 63 has 3969 points" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_own_ts_reaches_the_steady_state(ranks):
    assert float(words(ranks, "python", EXAMPLES / "dmda_own_ts.py")[1]) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_two_species(ranks):
    printed = words(ranks, "python", EXAMPLES / "two_species_fieldsplit.py")
    assert float(printed[1]) < 2e-9
    assert int(printed[3]) < 20


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_eigenvalues_are_those_of_the_cauchy_process(ranks):
    printed = words(ranks, "python", EXAMPLES / "lowest_eigenvalues.py")
    assert list(map(float, printed[1:])) == pytest.approx([1.15777, 2.75475, 4.31680], rel=5e-4)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_obstacle(ranks):
    printed = words(ranks, "python", EXAMPLES / "obstacle.py")
    assert float(printed[1]) < 1e-6 and int(printed[4]) <= 15


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 3])
def test_adjoint_gradient(ranks):
    printed = words(ranks, "python", EXAMPLES / "adjoint_gradient.py")
    assert float(printed[1].rstrip(",")) == pytest.approx(float(printed[-1]), rel=1e-6)


@pytest.mark.slow
def test_the_fit_recovers_the_order():
    printed = words(1, "python", EXAMPLES / "fit_breakthrough.py")
    assert (float(printed[1]), float(printed[4])) == pytest.approx((1.6, 0.5), abs=0.01)


@pytest.mark.slow
def test_gray_scott_grows_a_pattern(tmp_path):
    files = "-riesz_plot", tmp_path / "v.gif", "-riesz_output", tmp_path / "v.npy"
    words(2, "petsc-riesz", "solve", EXAMPLES / "gray_scott.toml", "-riesz_n", 96, *files)
    v = np.load(tmp_path / "v.npy")[..., 1]
    assert Image.open(tmp_path / "v.gif").n_frames == 41
    assert 0.2 < np.mean(v > 0.15) < 0.9 and v.std() > 0.05


def test_the_mobile_immobile_tracer_matches_its_fourier_integral():
    series, xi = riesz.solve(riesz.load_problem(EXAMPLES / "mobile_immobile.toml")).series, np.arange(0.001, 8, 0.002)
    rates = np.zeros((len(xi), 2, 2), complex) + [[-0.05, 0.05], [0.1, -0.1]]
    rates[:, 0, 0] -= 0.2 * (1j * xi) ** 1.7 / np.cos(0.85 * np.pi) + 1j * xi
    later = series["t"] > 10
    expected = [0.002 / np.pi * (expm(t * rates)[:, 0, 0] @ np.exp(20j * xi)).real for t in series["t"][later][::4]]
    assert dense.error(series["mobile.well"][later][::4], np.array(expected)) < 0.01
