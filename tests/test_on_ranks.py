"""Reruns tests/collective on several ranks; pytest itself runs them on one."""

import pytest
from launch import ROOT, run

# With more ranks than cores each message waits for a turn, so three ranks leave out the runs of many steps.
LONG = "test_random_problems or hard_study or mild_reaction or random_study or plume or levy or tighter or mittag"


# Four ranks add a DMDA that is split along two axes, and little else.
@pytest.mark.parametrize(
    "ranks, names",
    [(2, "test"), (3, f"not ({LONG}) or random_study and 3"), (4, "product or levels_are or dmda")],
    ids=["2", "3", "4"],
)
def test_collective_tests_pass(ranks, names):
    pytest_on_each_rank = ["python", "-m", "mpi4py", "-m", "pytest", "-xq", "-p", "no:cacheprovider"]
    done = run(ranks, *pytest_on_each_rank, "tests/collective", "-k", names, seconds=500, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
