"""Problems against dense solves and closed forms."""

import math

import dense
import numpy as np
import pytest
from mpi4py import MPI

import petsc_riesz as riesz

ORDERS, DIFFUSIVITY = (1.3, 1.9, 0.7), (1, 0.3, 2)


def flat(result):
    return result.array().T.ravel()


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("shape", [(1,), (37,), (13, 2), (23, 17), (7, 4, 5)], ids=str)
def test_backward_euler_matches_dense(shape, masked):
    ndim = len(shape)
    grid = riesz.Grid(shape, [(0, 1), (0.1, 0.8), (0.2, 0.9)][:ndim])
    inside = dense.sample(grid, lambda *x: sum((c - 0.5) ** 2 for c in x) < (0.12 if masked else 9))
    start = dense.random(grid.size)
    problem = riesz.Problem(
        orders=ORDERS[:ndim],
        diffusivity=DIFFUSIVITY[:ndim],
        capacity="(x > 0.4)*(1 + t)*30",
        source=lambda x, t: np.sin(5 * x + t),
        initial=start.reshape(shape[::-1]).T,
        inside=inside.reshape(shape[::-1]).T if masked else None,
        end=0.7,
        steps=7,
        method="beuler",
        scheme="centered",
    )
    result = riesz.solve(problem, grid)

    stiffness = dense.matrix(grid, ORDERS[:ndim], DIFFUSIVITY[:ndim])[np.ix_(inside, inside)]
    x, u = dense.sample(grid, lambda x, *_: x)[inside], start[inside]
    for t in 0.1 * np.arange(1, 8):
        shift = (x > 0.4) * (1 + t) * 30 / 0.1
        u = np.linalg.solve(stiffness + np.diag(shift), shift * u + np.sin(5 * x + t))
    assert dense.error(flat(result)[inside], u) < 1e-6
    assert not flat(result)[~inside].any()
    assert (result.steps, result.time, len(result.iterations)) == (7, 0.7, 7)


@pytest.mark.parametrize("method", ["cn", "bdf"])
def test_a_reaction_in_time_is_the_same_on_one_rank(method):
    fields = {"capacity": "1 + t*x", "initial": "sin(7*x*y)", "source": "3*y", "reaction": "u - u^3"}
    problem = riesz.Problem(orders=ORDERS[:2], shape=(9, 3), end=0.5, steps=4, method=method, **fields)
    assert dense.error(flat(riesz.solve(problem)), flat(riesz.solve(problem, comm=MPI.COMM_SELF))) < 1e-7


def test_steady_reaction_on_a_disc_solves_the_dense_equation():
    grid = riesz.Grid((21, 18), [(-1, 1), (-1, 1)])
    problem = riesz.Problem(
        orders=(1.2, 1.8),
        inside="x^2 + y^2 < 1",
        source="20*sqrt(1 - x^2 - y^2)",
        reaction="u - u^3",
        scheme="centered",
    )
    u, square = flat(riesz.solve(problem, grid)), dense.sample(grid, lambda x, y: x**2 + y**2)
    inside = square < 1
    balance = (dense.matrix(grid, (1.2, 1.8)) @ u - u + u**3)[inside]
    assert dense.error(balance, 20 * np.sqrt(1 - square[inside])) < 1e-7
    assert not u[~inside].any()


@pytest.mark.parametrize("method", ["beuler", "bdf", "cn"])
def test_constant_things_are_computed_once(method):
    calls, operators = [], []

    class Watcher(riesz.Observer):
        def record(self, run):
            operators.append(run.ksp.getOperators()[0].getPythonContext().operator)

    def capacity(x):
        calls.append(x)
        return 1 + x

    problem = riesz.Problem(orders=1.5, capacity=capacity, source="t", end=0.3, steps=7, method=method)
    riesz.solve(problem, 9, observers=[Watcher()])
    assert len(calls) == 4  # once for the steps, twice to look for jumps, and once to see that the grid resolves it
    assert len(set(operators[2:])) == 1


def test_refinement_sees_second_order_without_an_exact_solution():
    problem = riesz.Problem(orders=2, shape=(31, 47), source="sin(pi*x)*sin(2*pi*y)")
    rows = riesz.refine(problem)
    assert [row.shape for row in rows] == [(3, 5), (7, 11), (15, 23), (31, 47)]
    assert rows[-1].order_l2 == pytest.approx(2, abs=0.05)


def test_result_gives_arrays_and_coordinates():
    problem = riesz.Problem(orders=1.5, initial="x + 10*y + 100*z", capacity=1e30, end=1, steps=1)
    result = riesz.solve(problem, (4, 3, 2))
    for values, (x, y, z) in [(result.array(), result.coordinates), (result.local, result.local_coordinates)]:
        np.testing.assert_allclose(values, x[:, None, None] + 10 * y[:, None] + 100 * z)
    assert result.array(root=0).size == (0 if dense.WORLD.rank else 24)


def test_each_rank_can_solve_on_its_own():
    result = riesz.solve(riesz.Problem(orders=2, source=8 * (1 + dense.WORLD.rank)), 9, comm=MPI.COMM_SELF)
    assert result.array()[4] == pytest.approx(1 + dense.WORLD.rank)


@pytest.mark.parametrize("key", ["source", "capacity", "reaction"])
def test_an_exception_on_one_rank_reaches_all(key):
    def field(x, t):
        if 0.4 < t < 0.6 and dense.WORLD.rank == dense.WORLD.size - 1:
            raise KeyError("no data")
        return 1 + x

    with pytest.raises(KeyError, match="no data"):
        riesz.solve(riesz.Problem(orders=1.5, end=1, steps=4, **{key: field}), 9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"capacity": "0.8 - y"}, "capacity: value = -0.1 at x = 0.2, y = 0.9: it must not be negative"),
        ({"capacity": math.inf}, "capacity: value = inf"),
        ({"source": "sqrt(0.85 - y*t)"}, "source: value = NaN at x = 0.2, y = 0.9, t = 1"),
        ({"source": "u"}, "source: unknown name 'u'"),
        ({"source": lambda x, time: x}, "source: the function takes time"),
        ({"source": lambda x: x.ravel()}, "source: the function returned shape"),
        ({"source": lambda x: 1j * x}, "must be real numbers"),
        ({"source": "t", "end": None}, "unknown name 't'"),
        (
            {"initial": np.ones((9, 4))},
            r"initial: the array has shape \(9, 4\), but the grid has shape \(4, 9\)",
        ),
        ({"reaction": "log(u)"}, "reaction: value = -inf"),
        ({"inside": "x > 2"}, "inside: the domain is empty"),
        ({"capacity": "y < 0.85", "method": "cn"}, "the stepper cn needs a positive capacity"),
        ({"orders": (1.5, 1.5, 1.5)}, "orders has 3 values"),
        ({"shape": (10**6, 10**6)}, "needs at least"),
    ],
)
def test_bad_input_is_refused_on_every_rank(changes, message):
    with pytest.raises(riesz.InputError, match=message):
        riesz.solve(riesz.Problem(**{"orders": 1.5, "shape": (4, 9), "end": 1} | changes))


@pytest.mark.parametrize("end", [None, 1])
def test_a_failed_solve_raises(end, options):
    options("-ksp_max_it 2 -pc_type none")
    with pytest.raises(riesz.ConvergenceError, match="-ksp_max_it"):
        riesz.solve(riesz.Problem(orders=1.5, source=1, end=end), 50)
