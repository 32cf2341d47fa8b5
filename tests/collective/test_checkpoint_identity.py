"""A checkpoint knows its problem by values at points, which no change in a scheme touches."""

from dataclasses import replace
from pathlib import Path

import dense
import numpy as np
import pytest

import petsc_riesz as riesz

# Version 0.2.0 wrote tests/data/0.2.0/NAME.chk for each, with Output(checkpoint=...), and at the end time.
JUMPS = riesz.Problem(
    orders=(1.4, 2),
    shape=(11, 7),
    inside="x + y < 1.5",
    diffusivity=[lambda x: 1 + (x < 0.43), 2],
    velocity=["y > 0.3", 0],
    capacity=lambda y: 1 + 3 * (y < 0.4),
    initial=lambda x, y: 1.0 * (np.hypot(x - 0.4, y - 0.5) < 0.2),
    source=lambda x, t: (x < 0.3) * (1 + t),
    reaction=lambda x, u: -u * (x > 0.52),
    exterior=lambda x: 1.0 * (x < 0),
    end=0.5,
    steps=2,
    method="beuler",
)
PROBLEMS = {"jumps": JUMPS, "release": replace(JUMPS, exterior=0, releases=[{"at": [0.5, 0.4], "mass": 1}])}


def resumed(folder, problem):
    output = riesz.Output(checkpoint=folder / "run.chk")
    riesz.solve(replace(problem, end=1, steps=4), observers=[output])
    return output.resumed_at


def copy_stored(name, folder):
    if dense.WORLD.rank == 0:
        (folder / "run.chk").write_bytes((Path(__file__).parents[1] / "data" / "0.2.0" / f"{name}.chk").read_bytes())
    dense.WORLD.Barrier()


@pytest.mark.parametrize("name", PROBLEMS)
def test_one_of_the_last_version_resumes_though_its_data_jumps(name, folder):
    copy_stored(name, folder)
    assert resumed(folder, PROBLEMS[name]) == 0.5


@pytest.mark.parametrize(
    ("name", "key", "field"),
    [
        ("jumps", "initial", 1),
        ("jumps", "source", lambda x, t: (x < 0.4) * (1 + t)),
        ("jumps", "exterior", 0),
        ("release", "exterior", 1),
    ],
)
def test_one_of_the_last_version_is_refused_for_other_data(name, key, field, folder):
    copy_stored(name, folder)
    with pytest.raises(riesz.InputError, match=f"another problem: its {key}"):
        resumed(folder, replace(PROBLEMS[name], **{key: field}))


def test_each_species_keeps_its_form(folder):
    species = {"a": {"form": "conservative"}, "b": {"form": "flux"}, "c": {}}
    problem = riesz.Problem(
        orders=1.4, shape=9, skew=1, diffusivity="1 + x", initial=1, species=species, end=0.5, steps=2, method="beuler"
    )
    riesz.solve(problem, observers=[riesz.Output(checkpoint=folder / "run.chk")])
    assert resumed(folder, problem) == 0.5


@pytest.mark.parametrize("exterior", [lambda x: 2.0 * (x < 0), lambda x: (x < 0) + 1.0 * (x > 5), 0])
def test_other_exterior_data_is_refused(exterior, folder):
    riesz.solve(JUMPS, observers=[riesz.Output(checkpoint=folder / "run.chk")])
    with pytest.raises(riesz.InputError, match="another problem: its exterior"):
        resumed(folder, replace(JUMPS, exterior=exterior))
    assert resumed(folder, JUMPS) == 0.5
