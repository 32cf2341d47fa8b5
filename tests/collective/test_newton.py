"""The parts of an implicit stage, each by itself."""

import math
from contextlib import closing

import numpy as np
import pytest
from mpi4py import MPI

import petsc_riesz as riesz
from petsc_riesz.equation.equation import Equation
from petsc_riesz.implicit.forcing import Forcing
from petsc_riesz.implicit.guess import Guess
from petsc_riesz.implicit.newton import Goal, Stage
from petsc_riesz.implicit.progress import Progress, Vicinity
from petsc_riesz.implicit.solver import StageSolver, Use
from petsc_riesz.parallel.partition import Partition

TIGHT = Goal(1e-10)


class Bench:
    """Stages u + K u = anchor + reaction(u) on a ring. A constant anchor gives a constant u, the root of one number."""

    def __init__(self, **keys):
        problem = riesz.Problem(orders=1.5, shape=12, edges="periodic", end=1, **keys)
        self.equation = Equation(problem, Partition.best(MPI.COMM_WORLD, problem.grid.shape))
        self.iterations, self.u = [], self.equation.vector()
        self.solver = StageSolver(self.equation, riesz.Settings(), Use(in_time=True), self.iterations)

    @property
    def values(self):
        return self.equation.read(self.u)

    def solve(self, anchor, start, goal=TIGHT):
        self.equation.write(self.u)[...] = start
        return self.solver.solve(Stage(0.0, np.ones_like(self.equation.lowest), anchor), self.u, goal)

    def close(self):
        self.solver.destroy()
        self.u.destroy()


@pytest.mark.parametrize(
    ("reaction", "anchor", "start", "root"),
    [
        ("-u^3", 10, 0, 2),
        ("-u^3", 10, 1000, 2),
        ("-sqrt(u)", 0.11, 5, 0.01),
        ("-u/(0.001 + u)", 0.501, 1, 0.001),
        ("1e4*(1 - exp(u))", 0.01, 0.01, 0.01 / (1 + 1e4)),
    ],
    ids=["near", "far", "beside a root", "beside a pole", "cancelling"],
)
def test_a_stage_ends_on_its_root(reaction, anchor, start, root):
    with closing(Bench(reaction=reaction)) as bench:
        assert bench.solve(anchor, start, Goal(1e-8)) is None
        assert np.allclose(bench.values, root, rtol=1e-6, atol=0)


def test_a_stage_comes_to_rest_on_a_jump():
    with closing(Bench(reaction="-(u > 0.3)")) as bench:
        assert bench.solve(0.8, 0.8) is None
        assert bench.equation.reaction.jumps and np.allclose(bench.values, 0.3, atol=1e-8)


def test_a_looser_goal_takes_less_work_and_is_met():
    work = []
    for share in (1e-2, 1e-6, 1e-12):
        with closing(Bench(reaction="-u^3")) as bench:
            bench.solve(10, 4, Goal(share))
            assert np.allclose(bench.values, 2, rtol=share, atol=0)
            work.append(len(bench.iterations))
    assert work[0] < work[1] < work[2]


def test_species_of_very_different_sizes_each_meet_the_goal():
    with closing(Bench(species={"a": {"reaction": "-a^3"}, "b": {"reaction": "1e-20*a - 1e20*b^2"}})) as bench:
        start = bench.equation.per_species([10, 4e-20])
        assert bench.solve(start, start) is None
        assert np.allclose(bench.values, bench.equation.per_species([2, 2e-20]), rtol=1e-9, atol=0)


def test_a_step_too_long_for_the_growth_fails_if_it_must_be_stable():
    with closing(Bench(reaction="3*u")) as bench:
        assert "indefinite" in bench.solve(1, 1, Goal(1e-6, stable=True))


def test_a_residual_that_is_not_finite_fails():
    with closing(Bench(reaction="log(u)")) as bench:
        assert bench.solve(1, -1)


def test_a_guess_continues_a_parabola_but_not_far():
    with closing(Bench()) as bench:
        guess = Guess(points=3)
        for t in (-1, 0, 1, 2):
            bench.u.set(t**2 if t >= 0 else 99)
            guess.add(t, bench.u)
        for t, expected in [(3, 9), (100, 4)]:
            guess.fill(t, bench.u)
            assert np.allclose(bench.values, expected)
        guess.destroy()


def test_a_linear_solve_is_no_more_exact_than_its_step_can_use():
    forcing, one = Forcing(loose=False), np.ones(1)
    assert 1e-9 < forcing.tolerance(one, 1e-8 * one) < 1e-8
    forcing.learn(one, norm=10, from_curvature=1e-4 * one)
    expected = forcing.expected_change(bound=one, norm=1)
    assert expected == pytest.approx(0.1)
    assert 1e-6 < forcing.tolerance(expected, 1e-8 * one) < 1e-5


def test_progress_is_measured_from_the_least_error():
    progress = Progress()
    assert list(map(progress.stalled_for, [10, 5, 20, 6, 4.9, 1, math.nan])) == [0, 0, 1, 2, 3, 0, 1]


@pytest.mark.parametrize(
    ("path", "near"),
    [([5, 6, 6.1], True), ([1.1, 1.4, 0.5], True), ([5, 8], False)],
    ids=["contracts", "stays", "leaves"],
)
def test_a_root_is_near_while_the_steps_contract_or_stay_close(path, near):
    vicinity, changes = Vicinity(np.ones((1, 2)), MPI.COMM_WORLD), np.abs(np.diff([1, *path]))
    assert all(vicinity.holds(np.full((1, 2), float(u)), np.array([c])) for u, c in zip(path, changes)) == near
