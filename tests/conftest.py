"""Fixtures that every test shares."""

import os
from collections import Counter

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    text = "run only every Nth case of each test, beginning with its first, unless it is marked layout"
    parser.addoption("--every", type=int, default=1, metavar="N", help=text)


@pytest.hookimpl(trylast=True)  # after -m and -k have chosen
def pytest_collection_modifyitems(config, items):
    seen, kept, dropped = Counter(), [], []
    for item in items:
        test = item.path, item.originalname
        wanted = seen[test] % config.getoption("every") == 0 or item.get_closest_marker("layout")
        (kept if wanted else dropped).append(item)
        seen[test] += 1
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_generate_tests(metafunc):
    """A test marked seeds(N) runs on N of them. STRESS_SEEDS=START:STOP chooses others.

    With seeds(N, quick=SEEDS), all other seeds are marked slow.
    """
    if mark := metafunc.definition.get_closest_marker("seeds"):
        seeds = range(*map(int, os.environ.get("STRESS_SEEDS", f"0:{mark.args[0]}").split(":")))
        quick = mark.kwargs.get("quick", seeds)
        cases = [seed if seed in quick else pytest.param(seed, marks=pytest.mark.slow) for seed in seeds]
        metafunc.parametrize("seed", cases)


@pytest.fixture
def options():
    """Sets PETSc options from a string; they are gone after the test."""
    from petsc4py import PETSc

    database = PETSc.Options()
    before = set(database.getAll())
    yield database.insertString
    for name in set(database.getAll()) - before:
        database.delValue(name)


@pytest.fixture
def unfactorised(monkeypatch):
    """Small grids get the cycle or the transform that large ones get."""
    for limit in ("_MOST_DENSE", "_LONGEST_BANDED"):
        monkeypatch.setattr(f"petsc_riesz.plugin.automatic.{limit}", 0)


@pytest.fixture(params=["default", "unfactorised"])
def either_solver(request):
    """The test runs twice, so that it covers those too."""
    if request.param == "unfactorised":
        request.getfixturevalue("unfactorised")


@pytest.fixture
def folder(tmp_path):
    """One folder for all ranks, with a name that XML and MPI-IO could misread."""
    from mpi4py import MPI

    shared = MPI.COMM_WORLD.bcast(tmp_path) / "é & <b>: 'x'"
    shared.mkdir(exist_ok=True)
    return shared
