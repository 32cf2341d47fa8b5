"""Runs that version 0.2.0 left unfinished go on to the answer of an unbroken one."""

import shutil
from dataclasses import replace
from pathlib import Path

import dense
import pytest

import petsc_riesz as riesz

# It wrote tests/data/0.2.0/NAME.chk for each after five steps: for the decay, after five of the second try.
LINEAR = riesz.Problem(orders=1.5, shape=15, scheme="centered", initial="sin(pi*x)", diffusivity=0.1, end=1)
PROBLEMS = {
    "linear": replace(LINEAR, source="sin(9*t)"),
    "decay": replace(LINEAR, diffusivity=5, reaction="-u^2"),
    "caputo": replace(LINEAR, order=0.5),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_controlled_run_goes_on_within_its_tolerance(name, folder):
    if dense.WORLD.rank == 0:
        shutil.copy(Path(__file__).parents[1] / "data" / "0.2.0" / f"{name}.chk", folder)
    dense.WORLD.Barrier()
    output = riesz.Output(checkpoint=folder / f"{name}.chk")
    result = riesz.solve(PROBLEMS[name], observers=[output])
    assert 0 < output.resumed_at < result.time == 1
    assert dense.error(result.array(), riesz.solve(replace(PROBLEMS[name], tolerance=1e-5)).array()) < 1e-3
