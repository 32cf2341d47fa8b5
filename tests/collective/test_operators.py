"""Skew, tempering, drift, walls and the isotropic operator, against the equations that they stand for."""

import dense
import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator, eigs
from scipy.special import gamma
from scipy.stats import levy_stable

import petsc_riesz as riesz


def symbol(xi, order, skew=0.0, tempering=0.0, velocity=0.0):
    def one_sided(z):
        return (tempering + z) ** order - tempering**order - (order > 1) * order * tempering ** max(order - 1, 0) * z

    both = (1 + skew) * one_sided(1j * xi) + (1 - skew) * one_sided(-1j * xi)
    return both / (2 * np.cos(np.pi * order / 2)) + 1j * xi * velocity


@pytest.mark.parametrize(
    "keys",
    [
        {"order": 1.4, "skew": 0.7},
        {"order": 0.6, "skew": -1},
        {"order": 1.7, "tempering": 2.0},
        {"order": 1.3, "skew": 1, "tempering": 0.5, "velocity": -2.0},
        {"order": 0.7, "skew": 0.4, "tempering": 3.0},
    ],
)
def test_second_order_on_a_fourier_wave(keys):
    def exact(x):
        return sum((np.exp(1j * k * x) / (1 + symbol(k, **keys))).real for k in (1, 3))

    named = {"orders" if key == "order" else key: value for key, value in keys.items()}
    wave = {"source": "cos(x) + cos(3*x)", "reaction": "-u", "bounds": (0, 2 * np.pi), "edges": "periodic"}
    coarse, fine = (riesz.solve(riesz.Problem(**named, **wave, exact=exact), n).error_max for n in (250, 500))
    assert fine < 1e-3 and coarse / fine > 3.7


def test_second_order_of_the_isotropic_operator_between_walls():
    keys = {"source": "cos(2*x)*cos(3*y)", "exact": "cos(2*x)*cos(3*y)/13^0.6", "edges": ["periodic", "reflecting"]}
    problem = riesz.Problem(orders=1.2, isotropic=True, bounds=[(0, np.pi), (0, np.pi)], **keys)
    coarse, fine = (riesz.solve(problem, shape).error_max for shape in ((21, 34), (42, 68)))
    assert fine < 1e-3 and coarse / fine > 3.9


@pytest.mark.slow
@pytest.mark.parametrize("order, skew", [(1.5, 0.8), (1.2, -1), (1.8, 0)])
def test_second_order_against_levy_stable(order, skew):
    def density(x, t):
        return levy_stable.pdf(x, order, skew, scale=t ** (1 / order))

    errors = []
    for n in (599, 1199):
        keys = {"releases": [{"at": 0}], "bounds": (-60, 60), "end": 1, "tolerance": 1e-5}
        result = riesz.solve(riesz.Problem(orders=order, skew=skew, **keys), n)
        near = slice(n // 2 - (n + 1) // 20, n // 2 + (n + 1) // 20, (n + 1) // 200)
        errors.append(np.abs(result.array()[near] - density(result.coordinates[0][near], 1)).max())
    assert errors[1] < 4e-3 and errors[0] / errors[1] > 3.5


@pytest.mark.parametrize(
    "keys", [{"orders": 1.1, "skew": 1}, {"orders": 1.4, "skew": -1}, {"velocity": 40, "orders": 1.9}]
)
def test_a_plume_of_four_points_does_not_undershoot(keys):
    problem = riesz.Problem(**keys, diffusivity=0.3, bounds=(-300, 300), initial="exp(-x^2/32)", end=1.5, shape=599)
    result = riesz.solve(problem)
    assert result.array().min() > -1e-3 * result.array().max() and result.undershoot is None


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"orders": 1.1, "skew": 1}, {"velocity": 40, "orders": 1.9}])
def test_a_sharper_plume_is_reported_and_grunwald_keeps_it_positive(keys):
    keys = {"diffusivity": 0.3, "bounds": (-100, 100), "initial": "x == 0", "end": 1, "shape": 199, **keys}
    assert riesz.solve(riesz.Problem(**keys)).undershoot > 1e-3
    assert riesz.solve(riesz.Problem(**keys, scheme="grunwald")).array().min() > -1e-6


@pytest.mark.parametrize("intervals, error", [(10, 0.1417), (20, 0.0571), (40, 0.0249)])
def test_meerschaert_and_tadjerans_example(intervals, error, options):
    options(f"-riesz_steps {intervals}")
    result = riesz.solve(riesz.load_problem("meerschaert-tadjeran"), intervals - 1)
    assert result.error_max == pytest.approx(error, abs=5e-5)


@pytest.mark.parametrize(
    "ndim, n, order, lowest",
    [(2, 95, 0.5, 1.34372911), (2, 95, 1, 2.00611903), (2, 95, 1.5, 3.27593754), (3, 27, 1, 2.75475474)],
)
def test_the_lowest_isotropic_eigenvalue(ndim, n, order, lowest):
    grid = riesz.Grid([n] * ndim, [(-1, 1)] * ndim)
    mat = riesz.create_operator(
        grid, order, scheme="fitted", isotropic=True, inside=lambda *x: sum(np.square(xi) for xi in x) < 1
    )
    product = LinearOperator(mat.size, lambda x: dense.applied(mat.mult, mat, x))
    found = eigs(product, 1, which="SR", v0=np.ones(grid.size), tol=1e-6)[0]
    assert found.real == pytest.approx(lowest, rel=1e-3 if ndim == 2 else 5e-3)


@pytest.mark.parametrize("order, n, error", [(0.5, 255, 1e-3), (1.5, 223, 1e-4)])
def test_the_isotropic_disc(order, n, error, options):
    options(f"-riesz_orders {order}")
    result = riesz.solve(riesz.load_problem("isotropic-disc"), n)
    assert result.error_l2 < error and result.iterations[0] <= 12
    assert result.array().max() == pytest.approx(1 / (2**order * gamma(1 + order / 2) ** 2), rel=1e-3)


CLOSED = [
    {"orders": [1.3, 0.6], "edges": "reflecting", "diffusivity": "1 + 99*(x > y)", "velocity": ["y", -1]},
    {"orders": [1.2, 1.9], "edges": ["periodic", "reflecting"], "skew": [1, 0], "diffusivity": "1 + 99*(x > y)"},
    {"orders": 1.1, "edges": ["periodic", "reflecting"], "isotropic": True, "tempering": 3},
    {"orders": 1.5, "edges": "periodic"},
]


@pytest.mark.parametrize("keys", CLOSED)
def test_closed_edges_keep_the_mass(keys):
    u = riesz.solve(riesz.Problem(**keys, initial="x < 0.5", end=0.05), (22, 15)).array()
    assert u.mean() == pytest.approx(0.5, abs=2e-5) and np.ptp(u[:11]) > 1e-3


@pytest.mark.parametrize(
    "keys", [*CLOSED, {"orders": 1.5, "edges": "reflecting", "form": "pointwise", "diffusivity": "1 + y"}]
)
@pytest.mark.slow
@pytest.mark.usefixtures("either_solver")
def test_a_singular_steady_problem(keys):
    keys = keys | {"shape": (22, 15), "initial": 2}
    u = riesz.solve(riesz.Problem(**keys, source="cos(2*pi*x)")).array()
    late = riesz.solve(riesz.Problem(**keys, source="cos(2*pi*x)", end=100, tolerance=1e-6)).array()
    assert np.abs(u - late).max() < 1e-4 * np.abs(late).max()
    with pytest.raises(riesz.InputError, match="no steady state.*sum to 0"):
        riesz.solve(riesz.Problem(**keys, source="x"))


@pytest.mark.seeds(8)
def test_a_step_in_the_diffusivity_leaves_a_skewed_operator_stable(seed):
    random = np.random.default_rng(seed)
    steps = np.where(np.sin(np.arange(30) * random.uniform(0.2, 1)) > 0, 10 ** random.uniform(1, 3), 1)
    keys = {"orders": random.choice([0.6, 0.8, 1.15, 1.3]), "skew": random.choice([-1, 1]), "scheme": "fitted"}
    mat = riesz.create_operator(
        grid := riesz.Grid(30), diffusivity=lambda x: np.interp(x, grid.axes()[0], steps), **keys
    )
    matrix = np.array([dense.applied(mat.mult, mat, column) for column in np.eye(30)]).T
    assert np.linalg.eigvals(matrix).real.min() > 0
    assert dense.error(dense.applied(mat.multTranspose, mat, steps), matrix.T @ steps) < 1e-11


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"orders": 1, "skew": 0.5}, "no skewed derivative of order 1"),
        ({"isotropic": True, "skew": 0.5}, "no favoured direction"),
        ({"edges": [["periodic", "open"], "open"]}, "both must be periodic or neither"),
        ({"isotropic": True, "orders": [1.2, 1.3]}, "orders differs between the axes"),
        ({"diffusivity": "x - 0.5"}, "diffusivity reaches -0.4 on axis x: it must not be negative"),
        ({"skew": "2*x", "form": "pointwise"}, "skew reaches 1.8"),
    ],
)
def test_a_combination_without_meaning_is_refused(keys, message):
    with pytest.raises(riesz.InputError, match=message):
        riesz.solve(riesz.Problem(**{"orders": 1.5, **keys}, source=1), (9, 9))


@pytest.mark.parametrize("choice", ["-riesz_levels galerkin", "-pc_python_type petsc_riesz.TauPC"])
def test_a_method_that_cannot_take_the_operator_says_so(choice, options):
    options(choice)
    with pytest.raises(riesz.InputError, match="cannot take .*skew or drift"):
        riesz.solve(riesz.Problem(orders=1.5, skew=0.5, source=1), (40, 40))
