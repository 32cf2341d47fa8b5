"""Steady problems in which no edge absorbs end where a run in time would."""

import numpy as np
import pytest

import petsc_riesz as riesz

WELLS = {"shape": 400, "bounds": (-2, 2), "velocity": "x - x^3", "initial": "x < 0"}


def solved(**keys):
    return riesz.solve(riesz.Problem(**{"orders": 2, "edges": "reflecting", "shape": 40} | keys))


@pytest.mark.parametrize("diffusivity", [0.05, 0.02])
def test_two_equal_wells_share_the_mass(diffusivity):
    u = solved(**WELLS, diffusivity=diffusivity).array()
    assert [u[:200].mean(), u[200:].mean()] == pytest.approx([0.5, 0.5], rel=1e-5)


@pytest.mark.parametrize("diffusivity", [0.01, 0.005])
def test_two_deep_wells_share_the_mass_or_the_run_says_why_not(diffusivity):
    try:
        u = solved(**WELLS, diffusivity=diffusivity).array()
    except riesz.ConvergenceError as error:
        assert str(error).startswith("problem: ") and "the drift holds u in a well" in str(error)
    else:
        assert [u[:200].mean(), u[200:].mean()] == pytest.approx([0.5, 0.5], rel=2e-3)


@pytest.mark.parametrize(
    "capacity, level",
    [
        ("1 + 3*(x < 0.5)", 0.8),
        ("(1 + 3*(x < 0.5))*t", 0.8),
        (np.repeat([4.0, 1.0], 20), 0.8),
        ("x < 0.5", 1),
        ("1 - t", 0.5),
        (0, 0.5),
    ],
    ids=["step", "step times t", "array", "none in half", "t alone", "none"],
)
def test_the_capacity_weights_the_mass(capacity, level):
    np.testing.assert_allclose(solved(capacity=capacity, initial="x < 0.5").array(), level, rtol=1e-9)


def test_a_source_with_zero_sum_adds_no_stored_mass():
    result = solved(shape=200, capacity="1 + x", source="pi^2*cos(pi*x)")
    level = (2 / np.pi**2) / 1.5  # minus the mean of cos(pi x), weighted by 1 + x
    np.testing.assert_allclose(result.array(), np.cos(np.pi * result.grid.axes()[0]) + level, atol=1e-4)


@pytest.mark.parametrize(
    "keys",
    [
        {"orders": 1.5, "velocity": "1 + x"},
        {"orders": 1.5, "form": "pointwise", "diffusivity": "1 + x*(1 - x)", "edges": "periodic"},
        {"species": {"a": {}, "b": {"capacity": "2 - x"}}},
    ],
    ids=["drift", "pointwise", "species"],
)
def test_it_is_where_the_run_in_time_settles(keys):
    keys = {"capacity": "1 + 4*x", "initial": "x^2", "source": "sin(2*pi*x)"} | keys
    steady, late = solved(**keys), solved(**keys, end=40, steps=20, method="beuler")
    for name in steady.problem.names:
        np.testing.assert_allclose(steady.array(name), late.array(name), atol=1e-6)


def test_a_capacity_whose_profile_changes_is_refused():
    with pytest.raises(riesz.InputError, match="capacity: its profile changes with t"):
        solved(capacity="1 + x*t", initial="x")


def test_a_level_that_rests_on_rounding_is_refused():
    with pytest.raises(riesz.ConvergenceError, match="gathers where there is almost no capacity"):
        solved(shape=200, velocity=60, capacity="x < 0.2", initial=1)


def test_an_open_end_without_drift_keeps_the_mass_too():
    u = solved(edges=[["reflecting", "open"]], capacity="1 + 3*(x < 0.5)", initial="x < 0.5").array()
    np.testing.assert_allclose(u, 0.8, rtol=1e-9)


@pytest.mark.parametrize(
    "species, levels",
    [
        ({"a": {"reaction": "b - 2*a", "initial": 7}, "b": {"reaction": "2*a - b", "capacity": 3}}, [1, 2]),
        ({"a": {"initial": "x < 0.5", "capacity": "1 + 3*(x < 0.5)"}, "b": {"reaction": "a - b"}}, [0.8, 0.8]),
        ({"a": {"reaction": "2*(b - a^2)", "initial": "6*x"}, "b": {"reaction": "a^2 - b", "diffusivity": 0}}, [1, 1]),
        ({"a": {"reaction": "1e-6*(b - a)", "initial": "4*x"}, "b": {"reaction": "1e-6*(a - b)"}}, [1, 1]),
        ({"a": {"reaction": "b - a", "initial": 7}, "b": {"reaction": "1 + a - 2*b"}}, [1, 1]),
    ],
    ids=["exchange", "a tracer beside a reaction", "dimers", "slow exchange", "no total"],
)
def test_a_total_that_the_reactions_keep(species, levels):
    result = solved(species=species)
    for name, level in zip(species, levels):
        np.testing.assert_allclose(result.array(name), level, rtol=1e-4)


def test_a_total_that_grows_has_no_steady_state():
    with pytest.raises(riesz.ConvergenceError, match="the reactions keep a total.*no steady state"):
        solved(species={"a": {"reaction": "b - a", "source": 1}, "b": {"reaction": "a - b"}})
