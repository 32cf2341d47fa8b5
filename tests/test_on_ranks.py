"""Reruns tests/collective on several ranks; pytest itself runs them on one."""

import pytest
from launch import ROOT, run


# With more ranks than cores each message waits for a turn, so three ranks leave out the slow tests.
# Four ranks add a DMDA that is split along two axes, and little else.
@pytest.mark.parametrize(
    "ranks, markers",
    [
        (2, "layout"),
        pytest.param(2, "not layout and not (slow and seeds)", marks=pytest.mark.slow),
        pytest.param(3, "not slow", marks=pytest.mark.slow),
        pytest.param(4, "layout", marks=pytest.mark.slow),
    ],
)
def test_collective_tests_pass(ranks, markers):
    pytest_on_each_rank = ["python", "-m", "mpi4py", "-m", "pytest", "-xq", "-p", "no:cacheprovider"]
    done = run(ranks, *pytest_on_each_rank, "tests/collective", "-m", markers, seconds=500, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
