"""Runs in time whose data spans many orders of magnitude, or whose grid has next to no points."""

from dataclasses import replace

import dense
import dense_studies
import numpy as np
import pytest
import random_families
from mpi4py import MPI

import petsc_riesz as riesz

# Nothing moves, so each point has a closed form.
STILL = riesz.Problem(orders=1.5, shape=3, diffusivity=0, edges="periodic", end=1)


@pytest.mark.parametrize(
    ("keys", "time", "exact"),
    [
        ({"source": "exp(40*t)"}, 0.01, np.expm1(0.4) / 40),
        ({"source": "exp(-40*t)", "reaction": "-200*u"}, 1, np.exp(-40) / 160),
        ({"source": "1 + 1e18*x*(t > 0.2)"}, 0.1, 0.1),
        ({"source": "1 + x*(t < 0.5)*1e18*(t > 0.2)"}, 0.1, 0.1),
        ({"source": "t^-0.9"}, 1, 10),
        ({"reaction": "1e90 - 3*u"}, 1, -1e90 * np.expm1(-3) / 3),
    ],
    ids=str,
)
def test_a_source_counts_where_it_is_far_below_its_greatest_value(keys, time, exact):
    series = riesz.solve(replace(STILL, times=[time], **keys)).series
    assert series["max"][series["t"] == time] == pytest.approx([exact], rel=1e-3, abs=0)


def test_a_source_without_an_integral_gives_no_answer():
    with pytest.raises(riesz.InputError, match="must be finite"):
        riesz.solve(replace(STILL, source="1/(t - 0.5)"))


def test_a_first_step_is_found_though_its_error_hardly_falls_with_its_size():
    problem = riesz.Problem(
        orders=1.5, shape=31, initial="sin(pi*x) + (x < 0.3)", diffusivity=0.1, capacity="1e-8 + (x > 0.5)", end=1
    )
    stepped = riesz.solve(replace(problem, diffusivity="0.1*(1 + 1e-13*t)"))
    assert "ARK4" in stepped.stepping["stepper"]
    assert dense.error(stepped.array(), riesz.solve(problem).array()) < 1e-3


@pytest.mark.parametrize("shape", [1, 2, 4])
@pytest.mark.parametrize("keys", [{"reaction": "-u^2"}, {"source": "t*x"}], ids=["stepped", "projected"])
def test_ranks_with_one_point_or_none_do_as_a_single_rank_does(shape, keys):
    problem = riesz.Problem(
        orders=1.5, shape=shape, edges="reflecting", capacity="1e-6 + (x > 0.4)", initial="1 + x", end=1, **keys
    )
    shared, alone = riesz.solve(problem), riesz.solve(problem, comm=MPI.COMM_SELF)
    assert shared.series["total"] == pytest.approx(alone.series["total"], rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [81, 1000, 421], ids=["below the rounding", "near the rounding", "not an answer of 0"])
def test_what_a_drift_leaves_behind_has_its_own_digits(seed):
    study = random_families.draw("washout", seed)
    riesz.solve(study.problem, observers=[seen := dense_studies.Checked(study)])
    assert dense_studies.distance(seen.states, dense_studies.reference(study)[0]) < study.problem.tolerance
