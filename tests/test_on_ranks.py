"""Reruns tests/collective on several ranks; pytest itself runs them on one."""

import pytest
from launch import ROOT, run


# Two ranks run every quick case. The slow tests judge convergence, and their cases differ in the numbers far more than
# in what the ranks do, so a sample serves. With more ranks than cores each message waits for a turn, so three ranks run
# a sample of the quick ones. Four add a DMDA that is split along two axes, and little else.
@pytest.mark.parametrize(
    "ranks, markers, every",
    [
        (2, "layout", 1),
        pytest.param(2, "not layout and not slow", 1, marks=pytest.mark.slow),
        pytest.param(2, "not layout and slow and not seeds", 7, marks=pytest.mark.slow),
        pytest.param(3, "not slow", 3, marks=pytest.mark.slow),
        pytest.param(4, "layout", 1, marks=pytest.mark.slow),
    ],
)
def test_collective_tests_pass(ranks, markers, every):
    pytest_on_each_rank = ["python", "-m", "mpi4py", "-m", "pytest", "-xq", "-p", "no:cacheprovider"]
    chosen = ["tests/collective", "-m", markers, f"--every={every}"]
    one_thread = {"OMP_NUM_THREADS": "1"}  # or the dense references of each rank would take all the cores
    done = run(ranks, *pytest_on_each_rank, *chosen, seconds=500, cwd=ROOT, env=one_thread)
    assert done.returncode == 0, done.stdout + done.stderr
