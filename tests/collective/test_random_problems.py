"""Seeded random problems under the defaults, against SciPy on dense matrices."""

import dense_studies
import pytest
import random_families
import random_problems

import petsc_riesz as riesz


@pytest.mark.seeds(12, quick=range(3))
def test_a_problem_in_time_meets_its_tolerance(seed):
    error, _ = random_problems.error_in_time(random_problems.in_time(seed))
    if error is None:
        pytest.skip("the reference is itself sensitive")
    assert error < 1


@pytest.mark.seeds(3, quick=[0])
@pytest.mark.parametrize("family", random_families.FAMILIES)
def test_each_family_meets_its_tolerance_at_all_checks(family, seed):
    study = random_families.draw(family, seed)
    exact, doubt = dense_studies.reference(study)
    if doubt > study.problem.tolerance / 5:
        pytest.skip("the reference is itself in doubt")
    riesz.solve(study.problem, observers=[seen := dense_studies.Checked(study)])
    assert dense_studies.distance(seen.states, exact) < study.problem.tolerance


@pytest.mark.slow
@pytest.mark.parametrize("stiff", [392, 462])
def test_a_stiff_reaction_on_little_capacity_takes_few_steps(stiff):
    assert riesz.solve(random_problems.in_time(stiff).problem).stepping["steps_taken"] < 2000


@pytest.mark.seeds(12)
def test_a_steady_problem_is_solved_from_a_poor_guess(seed):
    case = random_problems.steady(seed)
    assert random_problems.distance_from_a_root(case, riesz.solve(case.problem).array().T.ravel()) < 1e-6
