"""Reruns tests/collective on several ranks; pytest itself runs them on one."""

import pytest
from launch import ROOT, run


# Four ranks add a DMDA that is split along two axes, and little else.
@pytest.mark.parametrize("ranks, names", [(2, "test"), (3, "test"), (4, "product or levels_are or dmda")])
def test_collective_tests_pass(ranks, names):
    pytest_on_each_rank = ["python", "-m", "mpi4py", "-m", "pytest", "-xq", "-p", "no:cacheprovider"]
    done = run(ranks, *pytest_on_each_rank, "tests/collective", "-k", names, seconds=500, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
