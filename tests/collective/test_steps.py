"""The default stepper: its choice of method, fronts, species that start at 0, and options that only watch or limit."""

from dataclasses import replace

import dense
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import factorial

import petsc_riesz as riesz
from petsc_riesz.control.track import Track
from petsc_riesz.stepping.stepper import Failure

LOGISTIC = riesz.Problem(orders=1.5, shape=40, diffusivity=0.002, initial="x/10", reaction="u*(1 - u)", end=2)
FRONT = riesz.Problem(orders=2, scheme="centered", shape=599, bounds=(0, 300), diffusivity=0.5)


def solved(problem, **petsc):
    return riesz.solve(problem, settings=riesz.Settings(petsc=petsc))


@pytest.mark.parametrize(
    ("keys", "last"),
    [
        ({}, "explicit Dormand-Prince 5(4)"),
        ({"diffusivity": 30, "source": 30}, "ARK4(3)6L with the reaction explicit"),
        ({"reaction": "1e5*(x - u - u^3)"}, "ARK4(3)6L"),
    ],
    ids=["nothing", "transport", "reaction"],
)
def test_only_what_is_stiff_is_solved_for(keys, last):
    result = solved(replace(LOGISTIC, **keys))
    assert result.stepping["stepper"].endswith(last) and bool(result.iterations) == bool(keys)
    assert result.steps < 100
    assert dense.error(result.array(), solved(replace(result.problem, method="arkimex", tolerance=1e-5)).array()) < 1e-3


def fisher(t, u):
    return np.convolve(u, [2, -4, 2], "same") + 2 * u * (1 - u)


def front(x, rate, end):
    """By a stencil and explicit steps, which keep the relative accuracy of the tail."""
    return solve_ivp(rate, (0, end), x, "DOP853", rtol=1e-9, atol=1e-200, first_step=1e-3, t_eval=[end]).y[:, 0]


@pytest.mark.slow
@pytest.mark.parametrize("end", [60, 140])
def test_a_front_is_right_however_far_it_runs(end):
    result = riesz.solve(replace(FRONT, initial="x < 4", reaction="2*u*(1 - u)", end=end))
    assert dense.error(result.array(), front(1.0 * (result.coordinates[0] < 4), fisher, end)) < 1e-3


@pytest.mark.slow
def test_so_is_one_into_a_state_other_than_zero_through_a_restart(folder):
    problem = replace(FRONT, initial="0.3*(x >= 4)", reaction="2*u*(u/0.3 - 1)", exterior="0.3*(x > -1)", end=80)
    observers = [riesz.Output(checkpoint=folder / "run.chk")]
    riesz.solve(problem, settings=riesz.Settings(petsc={"ts_run_steps": 301}), observers=observers)
    result = riesz.solve(problem, observers=observers)
    assert dense.error(1 - result.array() / 0.3, front(1.0 * (result.coordinates[0] < 4), fisher, 80)) < 1e-3


@pytest.mark.slow
def test_a_front_with_tempered_jumps_is_seeded_by_no_rounding():
    keys = {"orders": 1.4, "tempering": 4, "scheme": "centered", "shape": 300, "bounds": (0, 150), "diffusivity": 0.3}
    problem = riesz.Problem(**keys, initial="x < 4", reaction="2*u*(1 - u)", end=45)
    operator = riesz.solve(replace(problem, end=1e-9), observers=[first := Matrix()], comm=dense.MPI.COMM_SELF)
    start = 1.0 * (operator.coordinates[0] < 4)
    expected = front(start, lambda t, u: 2 * u * (1 - u) - first.matrix @ u, 45)
    assert expected[-1] < 1e-9 and dense.error(riesz.solve(problem).array(), expected) < 1e-3


class Matrix(riesz.Observer):
    """The Toeplitz matrix of the scheme's entries, of which the far ones are far below the rounding of a transform."""

    def finish(self, run, result):
        kernel, n = run.problem.stiffness.kernel(0), run.grid.size
        entries = run.problem.diffusivity * kernel.entries(range(n))
        self.matrix = entries[np.abs(np.subtract.outer(range(n), range(n)))]


@pytest.mark.slow
def test_a_front_under_drift_stays_between_its_states():
    keys = {"shape": 799, "bounds": (0, 200), "diffusivity": 0.1, "velocity": 1, "initial": "exp(-(x - 20)^2/8)"}
    result = riesz.solve(riesz.Problem(orders=2, reaction="u*(1 - u)", end=40, **keys))
    u, (x,) = result.array(), result.coordinates
    assert u.min() > -1e-3 and u.max() == pytest.approx(1, abs=1e-3)
    # The tail exp(-d²/(8 + 4Kt) + t) reaches the size of u at this distance from where the drift takes the centre.
    assert x[u > 0.5][[0, -1]] == pytest.approx(60 + np.sqrt(40 * 24) * np.array([-1, 1]), abs=1)


def test_a_first_try_that_fails_is_tried_again(monkeypatch):
    def fails_once(track, stop, plan):
        return failures.pop() if failures and track.time > 1 else advance(track, stop, plan)

    expected, advance, failures = solved(LOGISTIC), Track.advance, [Failure("u went astray")]
    monkeypatch.setattr(Track, "advance", fails_once)
    result = solved(LOGISTIC)
    assert result.stepping["passes"] == 2 and dense.error(result.array(), expected.array()) < 1e-3


def test_a_true_blow_up_is_reported_with_its_time():
    with pytest.raises(riesz.ConvergenceError, match=r"blows up at t = 0\.(5|4999)"):
        solved(replace(LOGISTIC, shape=5, diffusivity=1e-9, initial=2, reaction="u^2"))


@pytest.mark.parametrize("bend", ["", " + 0*a^2"], ids=["projected", "stepped"])
def test_a_species_that_starts_at_zero_is_fed_by_another(bend):
    species = {"a": {"exterior": 1}, "b": {"diffusivity": 0, "reaction": "a" + bend}}
    result = riesz.solve(riesz.Problem(orders=2, shape=7, end=1, species=species))
    assert result.array("b")[3] == pytest.approx(0.875007, abs=5e-4)


@pytest.mark.parametrize("bend", ["", " + 0*c0^2"], ids=["projected", "stepped"])
def test_a_chain_of_twelve_takes_few_steps(bend):
    species = {f"c{n}": {"reaction": f"3*(c{n - 1} - c{n})"} for n in range(1, 12)}
    species = {"c0": {"initial": "exp(-40*(x - 0.4)^2)", "reaction": "-3*c0" + bend}} | species
    keys = {"orders": 1.7, "diffusivity": 1e-3, "velocity": 0.1, "shape": 199, "edges": "periodic", "end": 1}
    result = riesz.solve(riesz.Problem(species=species, **keys))
    for n, name in enumerate(species):  # all move alike, so each is Bateman's multiple of the first
        assert dense.error(result.array(name), 3**n / factorial(n) * result.array("c0")) < 1e-3
    assert result.stepping["steps_taken"] < 40


@pytest.mark.parametrize("problem", [LOGISTIC, replace(LOGISTIC, reaction="u")], ids=["stepped", "projected"])
@pytest.mark.parametrize(
    "petsc",
    [
        {"ts_max_steps": 1000},
        {"ts_rtol": 1e-4},
        {"ts_view_solution": ":/dev/null"},
        {"ts_monitor": ":/dev/null", "ksp_monitor": ":/dev/null", "snes_max_it": 9},
    ],
    ids=str,
)
@pytest.mark.parametrize("order", [1, 0.6])
def test_an_option_that_watches_or_limits_leaves_the_method_alone(problem, petsc, order):
    problem = replace(problem, order=order, shape=12)
    assert solved(problem, **petsc).stepping["stepper"] == solved(problem).stepping["stepper"]


@pytest.mark.parametrize("keys", [{}, {"reaction": None}, {"order": 0.5}], ids=str)
def test_limits_stop_any_run_and_its_ts_follows(keys):
    class Times(riesz.Observer):
        def watch(self, run):
            assert run.stepper.ts.getTime() == run.time and run.stepper.ts.getSolution() == run.u

    problem, settings = replace(LOGISTIC, **keys), riesz.Settings(petsc={"ts_max_steps": 2})
    assert riesz.solve(problem, settings=settings, observers=[Times()]).steps == 2
    assert solved(problem, ts_max_time=0.3).time == 0.3
