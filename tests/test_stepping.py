"""Accuracy and robustness of the steppers and of Newton's method."""

import math
from dataclasses import replace

import dense
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import petsc_riesz as riesz


@pytest.mark.parametrize("order", [0.5, 1, 1.5, 2])
def test_exit_time_converges_to_its_closed_form(order):
    errors = []
    for n in (63, 255):
        result = riesz.solve(riesz.Problem(orders=order, bounds=(-1, 1), source=1), n)
        (x,) = result.coordinates
        errors.append(np.abs(result.array() - (1 - x**2) ** (order / 2) / math.gamma(order + 1)).max())
    assert errors[1] < max(1.05 * errors[0] / 4 ** (order / 2), 1e-7)


def time_error(method, steps, reaction):
    """u = cos(3t) sin(πx) solves the equation on the grid exactly, so all its error comes from time."""
    grid = riesz.Grid(15)
    wave = np.sin(np.pi * grid.axes()[0])
    pushed = dense.matrix(grid, 1.4) @ wave

    def exact(x, t):
        return np.cos(3 * t) * np.sin(np.pi * x)

    def source(x, t):
        rate = -3 * np.sin(3 * t) * np.sin(np.pi * x)
        diffusion = np.cos(3 * t) * np.interp(x, grid.axes()[0], pushed)
        return (2 + x + np.sin(2 * t)) * rate + diffusion + reaction * exact(x, t) ** 3

    problem = riesz.Problem(
        orders=1.4,
        scheme="centered",
        capacity="2 + x + sin(2*t)",
        initial=exact,
        source=source,
        reaction="-u^3" if reaction else None,
        exact=exact,
        end=1,
        steps=steps,
        method=method,
    )
    return riesz.solve(problem, grid).error_max


@pytest.mark.parametrize("reaction", [False, True])
@pytest.mark.parametrize(
    ("method", "order"), [("beuler", 1), ("cn", 2), ("bdf", 2), ("theta", 2), ("arkimex", 3), ("dirk", 2)]
)
@pytest.mark.slow
def test_order_in_time(method, order, reaction):
    observed = math.log2(time_error(method, 20, reaction) / time_error(method, 40, reaction))
    assert observed == pytest.approx(order, abs=0.25)


@pytest.mark.parametrize("method", ["bdf", "cn", "arkimex"])
def test_adaptive_steps_meet_their_tolerance(method, options):
    options(f"-ts_type {method} -ts_adapt_type basic -ts_rtol 1e-4 -ts_atol 1e-4")
    problem = riesz.Problem(
        orders=1.5, diffusivity=0.1, initial="x/10", reaction="9*u*(1 - u)", end=1, steps=1, scheme="centered"
    )
    result = riesz.solve(problem, 12)
    stiffness, (x,) = dense.matrix(result.grid, 1.5, 0.1), result.coordinates
    reference = solve_ivp(lambda t, u: 9 * u * (1 - u) - stiffness @ u, (0, 1), x / 10, rtol=1e-9, atol=1e-9)
    assert result.time == 1 and 5 < result.steps < 150
    assert dense.error(result.array(), reference.y[:, -1]) < 1e-3


def test_a_step_too_long_for_newton_is_taken_in_parts():
    problem = riesz.Problem(
        orders=1.5, diffusivity=1e-3, initial=0.01, reaction="u*(1 - u)", end=30, steps=3, method="beuler"
    )
    result = riesz.solve(problem, 15)
    assert result.time == 30 and result.steps > 3
    assert result.array()[7] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("time", [{}, {"end": 1, "steps": 3, "method": "bdf"}], ids=["steady", "steps"])
def test_preonly_passes_only_where_the_preconditioner_solves(time, options):
    problem = riesz.Problem(orders=(1.3, 1.8), source=1, **time)
    expected = riesz.solve(problem, (31, 24)).array()
    options("-ksp_type preonly")
    assert dense.error(riesz.solve(problem, (31, 24)).array(), expected) < 1e-8
    options("-pc_type mg")
    with pytest.raises(riesz.ConvergenceError, match="needs a direct solver"):
        riesz.solve(problem, (31, 24))


@pytest.mark.parametrize("reaction", [None, "u*(1 - u)"])
@pytest.mark.parametrize("chosen", ["-pc_type mg", "-snes_ksp_ew", "-snes_lag_jacobian 5 -snes_lag_jacobian_persists"])
def test_solver_options_leave_the_answer_alone(chosen, reaction, options):
    problem = riesz.Problem(
        orders=1.4, source=1, capacity="1 + x*y*t", reaction=reaction, end=1, steps=3, method="beuler"
    )
    expected = riesz.solve(problem, (33, 26)).array()
    options(chosen)
    assert dense.error(riesz.solve(problem, (33, 26)).array(), expected) < 1e-6


@pytest.mark.parametrize("chosen, cause", [("-pc_type sor", "method SOR"), ("-snes_mf_operator", "is known")])
def test_options_that_need_another_kind_of_matrix_are_refused(chosen, cause, options):
    options(chosen)
    with pytest.raises(riesz.InputError, match=cause):
        riesz.solve(riesz.Problem(orders=1.4, source=1, end=1, steps=1), 20)


def test_blow_up_is_reported_with_its_time():
    problem = riesz.Problem(orders=1.5, diffusivity=1e-9, initial=2, reaction="u^2", end=1, method="cn", steps=50)
    with pytest.raises(riesz.ConvergenceError, match=r"blows up at t = 0\.(49|50)"):
        riesz.solve(problem, 5)


@pytest.mark.parametrize(("method", "steps"), [("beuler", 20), ("bdf", 100)])
def test_newton_does_not_jump_across_a_pole_of_the_reaction(method, steps):
    uptake = riesz.Problem(orders=1.5, initial=1, reaction="-10*u/(0.01 + u)", end=1, steps=steps, method=method)
    assert np.abs(riesz.solve(uptake, 16).array()).max() < 1e-6


def test_newton_lets_a_zero_move_freely():
    problem = riesz.Problem(
        orders=1.8, initial="sin(2*pi*x)", source=9, reaction="u - u^3", end=0.1, steps=10, method="beuler"
    )
    result = riesz.solve(problem, 500)
    assert result.steps == 10 and len(result.iterations) <= 40


def test_adaptive_steps_pass_a_jump_where_there_is_no_capacity(options):
    problem = riesz.Problem(orders=1.5, capacity="x < 0.5", initial=1, source="t > 0.1", end=0.3, method="bdf")
    fine = riesz.solve(replace(problem, steps=300), 9)
    options("-ts_adapt_type basic")
    assert dense.error(riesz.solve(problem, 9).array(), fine.array()) < 0.01


def test_a_solution_that_collapses_is_not_buried_by_the_guess():
    problem = riesz.Problem(
        orders=1.5, capacity="1e-9*(1 + x)", initial=1, end=6, steps=6, method="beuler", scheme="centered"
    )
    result = riesz.solve(problem, 40)
    shift, u = 1e-9 * (1 + result.coordinates[0]), np.ones(40)
    for _ in range(6):
        u = np.linalg.solve(dense.matrix(result.grid, 1.5, shift=shift), shift * u)
    assert dense.error(result.array(), u) < 1e-6


def test_earlier_steps_save_iterations_except_under_the_papers_method(options):
    problem = replace(riesz.load_problem("paper-5.1"), shape=33, steps=24)
    counts = riesz.solve(problem).iterations
    assert counts[-1] <= counts[0] / 2
    options("-riesz_paper")
    result = riesz.solve(problem)
    assert result.iterations[-1] >= result.iterations[0] - 2 and result.problem.scheme == "grunwald"


@pytest.mark.parametrize("name", ["paper-3.1", "paper-3.1-steep", "paper-5.1", "paper-5.2"])
def test_the_papers_sources_follow_the_orders(name, options):
    options("-riesz_orders 1.25,1.85 -riesz_n 31,23 -riesz_steps 32 -ts_type bdf")
    result = riesz.solve(riesz.load_problem(name))
    assert result.error_max < 0.01 * np.abs(result.array()).max()
