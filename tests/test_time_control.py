"""Answers under the defaults: the error in time, forcing, Newton's method and rounding."""

from dataclasses import replace

import dense
import numpy as np
import pytest
import random_problems
from random_problems import Case, error_in_time
from scipy.integrate import solve_ivp
from scipy.linalg import expm, solve_banded

import petsc_riesz as riesz


def problem(**keys):
    return riesz.Problem(**{"orders": 1.5, "shape": 63, "end": 1, "scheme": "centered"} | keys)


def solved(petsc=None, **keys):
    return riesz.solve(problem(**keys), settings=riesz.Settings(petsc=petsc or {}))


WELLS = {"diffusivity": 0.001}
HARD = {
    "decay": Case(problem(orders=(1.5, 1.8), shape=(15, 15), initial="sin(pi*x)*sin(pi*y)"), []),
    "long decay": Case(problem(orders=2, shape=15, initial="x*(1 - x)", end=5), []),
    "growth": Case(
        problem(shape=255, bounds=(-50, 50), diffusivity=0.05, initial="0.01*exp(-x^2)", reaction="u*(1-u)", end=12), []
    ),
    "pulse": Case(problem(diffusivity=0.01, source="100*(t < 0.01)"), [0.01]),
    "tides": Case(problem(shape=9, diffusivity=0.01, source="max(sin(2*pi*t), 0)", end=100), np.arange(1, 200) / 2),
    "late pulse": Case(
        problem(shape=255, bounds=(-300, 300), diffusivity=0.14, source="exp(-x^2)*(10 < t)*(t < 12)", end=500),
        [10, 12],
    ),
    "sine wells": Case(problem(initial=1.6, reaction="1000*sin(u)", **WELLS), []),
    "cubic wells": Case(problem(initial=5, reaction="100*u*(1 - u^2)", method="bdf", **WELLS), []),
    "quench": Case(problem(initial=1, reaction="-1e4*u^2", method="bdf", **WELLS), []),
    "no capacity": Case(problem(capacity="1*(x < 0.5)", initial=1, source="1*(t > 0.1)", end=0.3, times=[0.11]), [0.1]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD)
def test_hard_problems_meet_the_tolerance(name):
    case = HARD[name]
    expected = random_problems.reference(case)[-1]
    assert dense.error(riesz.solve(case.problem).array().T.ravel(), expected) < 1e-3


def test_a_tiny_departure_from_an_unstable_state_grows():
    result = solved(shape=9, diffusivity=1e-15, initial=0.5 + 1e-7, reaction="64*(u - 0.5)*u*(1 - u)")
    assert result.array() == pytest.approx(0.5 + (4 + 1e14 * np.exp(-32)) ** -0.5, rel=1e-3)


def test_the_error_follows_the_tolerance():
    case = Case(problem(shape=15, diffusivity=0.1, initial="sin(pi*x)/20", reaction="6*u*(1 - u)"), [])
    shares = [error_in_time(case, tolerance)[0] for tolerance in (1e-3, 1e-4, 1e-5, 1e-6)]
    assert all(0.003 < share < 1 for share in shares)


@pytest.mark.parametrize(
    "source",
    [
        "1e4*(0.4321 < t <= 0.4322)",
        "1e8*(abs(t - 0.4321) < 5e-9)",
        "1e4/sqrt(pi)*exp(-((t - 0.4321)/1e-4)^2)",
        "1e4/sqrt(pi)*exp(-((t - 0.4321 - 0*x)/1e-4)^2)",
        lambda t: 1e4 * (0.4321 < t <= 0.4322),
        lambda x, t: np.where(np.abs(t - 0.4321) < 5e-5, 1e4 + 0 * x, 0),
        lambda t: np.interp(t, [0.432, 0.4321, 0.4322], [0, 1e4, 0]),
    ],
    ids=range(7),
)
def test_no_pulse_is_missed(source):
    result = solved(shape=9, diffusivity=0.01, source=source)
    expected = expm(-(1 - 0.4321) * dense.matrix(result.grid, 1.5, 0.01)).sum(axis=1)
    assert dense.error(result.array(), expected) < 1e-3


def test_petscs_own_adaptivity_lands_on_switches_too():
    keys = {"diffusivity": 0.05, "source": "10*(1 < t <= 1.1)", "end": 2}
    for more in ({}, {"steps": 10, "method": "bdf"}):
        assert solved({"ts_adapt_type": "basic"}, **keys, **more).array().max() == pytest.approx(0.9159, rel=3e-3)


def test_steps_alone_are_recorded_once_each_and_times_too():
    class Times(riesz.Observer):
        def record(self, run):
            times.append(run.time)

    times = []
    result = riesz.solve(
        replace(HARD["long decay"].problem, reaction="-u^3", steps=5, times=[0.3]), observers=[Times()]
    )
    assert times == [0, 0.3, 1, 2, 3, 4, 5] and result.steps == 6
    assert result.stepping["passes"] > 1 and result.stepping["steps_taken"] > 50


@pytest.mark.parametrize(("method", "steps"), [("beuler", 2), ("beuler", 20), ("beuler", 200), ("bdf", 60), ("cn", 12)])
def test_named_steps_come_with_an_estimate_of_their_error(method, steps):
    case = Case(problem(diffusivity=0.1, initial="sin(pi*x)", source="cos(3*t)", steps=steps, method=method), [])
    result = riesz.solve(case.problem)
    error = dense.error(result.array(), random_problems.reference(case)[-1])
    assert result.steps == steps and 0.5 < result.time_error / error < 2.5


def test_the_estimate_sees_a_pulse_that_named_steps_miss():
    result = solved(diffusivity=0.01, source="100*(t < 0.01)", steps=100, method="beuler")
    assert not result.array().any() and result.time_error > 0.5


@pytest.mark.slow
def test_a_good_guess_lets_no_error_pile_up():
    rise = solved({"pc_type": "mg"}, diffusivity=1e-12, initial=300, source=0.002, steps=1000, method="beuler")
    assert rise.array()[31] - 300 == pytest.approx(0.002, rel=1e-4)
    result = solved({"pc_type": "mg"}, shape=3, diffusivity=0.01, initial="sin(pi*x)", steps=10_000, method="bdf")
    expected = expm(-dense.matrix(result.grid, 1.5, 0.01)) @ np.sin(np.pi * result.coordinates[0])
    assert dense.error(result.array(), expected) < 1e-8


@pytest.mark.parametrize(
    "keys",
    [
        {"source": 1, "reaction": "-u^4", "initial": 300},
        {"orders": 1.6, "shape": 99, "source": "40*(x < 0.17)", "reaction": "-13*(x > 1/3)*u/(u + 6e-4)", "initial": 1},
        {"diffusivity": 0.01, "source": 0.1, "reaction": "u - u^3", "initial": 0.01},  # where Newton's method fails
    ],
)
def test_steady_problems_reach_a_root(keys):
    result = solved(end=None, **keys)
    assert result.array().min() > 0
    assert random_problems.distance_from_a_root(Case(result.problem, []), result.array()) < 1e-7


def test_a_fine_grid_does_not_stop_newton_early():
    coarse, fine = (solved(end=None, orders=1.8, shape=n, reaction="10*u*(1-u)", initial=1) for n in (2047, 262_143))
    assert fine.array().max() == pytest.approx(coarse.array().max(), rel=3e-3)


def test_a_steady_problem_without_a_solution_fails():
    with pytest.raises(riesz.ConvergenceError, match="no stable solution"):
        solved(end=None, shape=9, reaction="100*exp(u)")


@pytest.mark.slow
@pytest.mark.parametrize(
    "reaction", ["5*(u > 0.3)*(1 - u)", lambda u: 5 * (u > 0.3) * (1 - u)], ids=["text", "function"]
)
def test_a_reaction_that_jumps_with_the_flow(reaction):
    result = solved(shape=15, diffusivity=0.01, initial="exp(-60*(x - 0.5)^2)", reaction=reaction)
    matrix, start = dense.matrix(result.grid, 1.5, 0.01), np.exp(-60 * (result.coordinates[0] - 0.5) ** 2)
    expected = solve_ivp(lambda t, u: 5 * (u > 0.3) * (1 - u) - matrix @ u, (0, 1), start, rtol=1e-9, atol=1e-10)
    assert dense.error(result.array(), expected.y[:, -1]) < 1e-3


@pytest.mark.slow
def test_a_reaction_that_jumps_against_the_flow_holds_u_at_the_jump():
    keys = {"shape": 15, "diffusivity": 0.1, "initial": "exp(-100*(x - 0.5)^2)", "reaction": "-(u > 0)"}
    early = solved(end=0.2, **keys)
    u, matrix = np.exp(-100 * (early.coordinates[0] - 0.5) ** 2), dense.matrix(early.grid, 1.5, 0.1)
    for _ in range(20_000):
        u = np.maximum(u - 1e-5 * (matrix @ u + 1), 0)
    assert dense.error(early.array(), u) < 1e-3
    assert np.abs(solved(**keys).array()).max() < 1e-6


@pytest.mark.slow
def test_a_reaction_that_cannot_be_followed_is_named():
    with pytest.raises(riesz.ConvergenceError, match="the reaction jumps"):
        solved(shape=3, diffusivity=1e-3, initial="x", reaction="1e3*sign(sin(1e9*u*(1 + t)))")


@pytest.mark.slow
@pytest.mark.parametrize(("reaction", "end"), [("u*(1 - u)", 40), ("max(u, 0)*(1 - u)", 50)])
def test_noise_seeds_nothing_ahead_of_a_front(reaction, end):
    keys = {"orders": 2, "shape": 399, "bounds": (0, 400), "initial": "x < 5"}
    result = solved(**keys, reaction=reaction, end=end, steps=10 * end, method="beuler")
    u = 1.0 * (result.coordinates[0] < 5)
    for _ in range(10 * end):  # a tridiagonal solve keeps the tiny values right
        old = u
        for _ in range(5):
            bands = [-np.ones(399), 11 + 2 * u, -np.ones(399)]
            u = solve_banded((1, 1), bands, 10 * old + u**2)
    assert dense.error(result.array(), u) < 1e-3


def test_rounding_flips_no_comparison():
    steps = {"diffusivity": 0.05, "steps": 10, "method": "beuler"}
    expected = solved(source="8*(t < 0.35)", **steps).array()
    for source in ("8*(t <= 0.3)", "8*(3*t - 0.9 <= 0)", "8*(ceil(t/0.1) < 4)", lambda t: 8 * (t <= 0.3)):
        np.testing.assert_allclose(solved(source=source, **steps).array(), expected, rtol=1e-9)
    for initial in (
        "(x == 0.3)*(y == 0.7)",
        "(x + y == 1)*(sin(pi*(y + 0.3)) == 0)",
        lambda x, y: (x == 0.3) * (y == 0.7),
    ):
        u = solved(shape=(9, 9), initial=initial, end=1e-9).array()
        assert np.argwhere(u > 0.5).tolist() == [[2, 6]]


def test_a_field_that_the_grid_misses_is_named():
    for n in (63, 64):
        assert solved(shape=n, initial="exp(-1e6*(x - 0.5)^2)", source="x < 0.5", end=0.01).unresolved == ["initial"]


@pytest.mark.parametrize("kind", ["658a", "es648sa", "es7510sa"])
def test_methods_of_high_order_keep_it(kind):
    keys = {"shape": 3, "diffusivity": 0.01, "capacity": "1 + x", "source": "cos(5*t)", "method": "dirk"}
    petsc = {"ts_dirk_type": kind, "ksp_rtol": 1e-13, "pc_type": "mg"}
    coarse, middle, fine = (solved(petsc, steps=steps, **keys).array() for steps in (4, 8, 16))
    assert dense.error(coarse, middle) > 2**5 * dense.error(middle, fine)
