"""Ends that differ, open ends, walls under skew, and what enters through a wall."""

import dense
import numpy as np
import pytest
from petsc4py import PETSc
from scipy.optimize import brentq
from scipy.special import gamma

import petsc_riesz as riesz

COLUMN = [["reflecting", "open"]]


def result_of(**keys):
    return riesz.solve(riesz.Problem(**{"orders": 2, **keys}))


def observed_order(sizes=(40, 80), **keys):
    coarse, fine = (result_of(shape=n, **keys).error_max for n in sizes)
    return np.log2(coarse / fine), fine


def test_the_first_point_lies_a_spacing_from_an_absorbing_end_and_half_of_one_from_any_other():
    grid = riesz.Grid((2, 3), [(0, 2.5), (0, 3.5)], [("absorbing", "open"), ("reflecting", "absorbing")])
    assert [x.tolist() for x in grid.axes()] == [[1, 2], [0.5, 1.5, 2.5]]
    assert riesz.Grid((2, 3), grid.bounds, ["absorbing", "open", "reflecting", "absorbing"]) == grid
    assert riesz.Problem(shape=5, bounds=(0, 1), edges=["reflecting", "open"]).grid.edges == (("reflecting", "open"),)
    assert riesz.Problem(shape=5, edges=["reflecting", "open"]).grid.edges == ("reflecting", "open")


@pytest.mark.parametrize("order", [0.5, 1.3, 1.9])
def test_a_wall_is_the_middle_of_an_interval_twice_as_long(order):
    exact = f"(1 - x^2)^{order / 2}/{gamma(order + 1)}"
    rate, error = observed_order(orders=order, edges=[["reflecting", "absorbing"]], source=1, exact=exact)
    assert error < 2e-3 and rate > 0.9 + order / 2


def test_so_it_is_for_the_isotropic_operator():
    keys = {"orders": 1.2, "isotropic": True, "source": "1 + x^2*y", "exterior": "exp(-x^2)"}
    half = result_of(shape=(15, 19), edges=[["reflecting", "absorbing"], "absorbing"], **keys).array()
    whole = result_of(shape=(30, 19), bounds=[(-1, 1), (0, 1)], **keys).array()
    assert dense.error(half, whole[15:]) < 1e-3


@pytest.mark.parametrize(
    "keys",
    [
        {"orders": [1.4, 0.6], "skew": [0.8, -1], "velocity": [2, -1]},
        {"orders": 1.3, "isotropic": True, "diffusivity": "1 + x*y"},
        {"orders": 1.5, "skew": 1, "diffusivity": "1 + x", "tempering": 2},
        {"orders": 0.8, "isotropic": True, "shape": (7, 5, 6)},
    ],
)
def test_open_ends_keep_a_constant(keys):
    u = result_of(**{"shape": (17, 12), "edges": "open", "initial": 2, "end": 1} | keys).array()
    assert np.abs(u - 2).max() < 1e-8


@pytest.mark.parametrize("order", [1.3, 1.8])
def test_beyond_an_open_end_u_has_its_value_there(order):
    """A front that is level at both ends moves as it does on the whole line, but for the tails that reach them."""
    keys = {"orders": order, "skew": 0.5, "diffusivity": 0.02, "velocity": 1, "initial": "tanh(x)", "end": 1}
    short = result_of(shape=200, bounds=(-10, 10), edges="open", tolerance=1e-5, **keys).array()
    long = result_of(shape=1999, bounds=(-99.95 - 0.1, 100 - 0.05), exterior="sign(x)", tolerance=1e-5, **keys).array()
    assert np.abs(short - long[900:1100]).max() < 1e-4


@pytest.mark.parametrize("keys", [{}, {"diffusivity": "1 + 9*(x > 0.4)"}, {"orders": 0.7, "skew": -0.6}])
def test_walls_keep_the_mass_under_skew(keys):
    keys = {"orders": 1.4, "skew": 1, "edges": "reflecting", "initial": "2*(x < 0.5)", "end": 0.3} | keys
    result = result_of(shape=60, **keys)
    assert result.series["total"] == pytest.approx(1, abs=1e-9) and np.ptp(result.array()) > 0.1


def test_a_wall_mirrors_skewed_jumps_as_a_random_walk_finds():
    from scipy.stats import levy_stable

    random, order, skew, steps = np.random.default_rng(0), 0.7, 0.8, 40
    x = random.uniform(0.2, 0.4, 20_000)
    for jumps in levy_stable.rvs(order, skew, scale=(0.3 / steps) ** (1 / order), size=(steps, len(x)), random_state=1):
        x = 1 - np.abs((x + jumps) % 2 - 1)
    u = result_of(shape=200, orders=order, skew=skew, edges="reflecting", initial="5*(0.2 < x < 0.4)", end=0.3).array()
    assert np.abs(np.cumsum(u)[19::20] / 200 - [np.mean(x < cut) for cut in np.arange(1, 11) / 10]).max() < 0.015


@pytest.mark.parametrize("keys", [{}, {"orders": 1.4, "skew": 1}, {"orders": 0.6}, {"capacity": "1 + x"}])
def test_what_enters_through_a_wall_is_the_flux(keys):
    flux = "0.8*(t < 0.5)*(x == 0)*(abs(y - 0.4) < 0.123)"
    result = result_of(shape=(21, 10), edges="reflecting", velocity=[1, 0], flux=flux, end=2, **keys)
    capacity = 1 + result.coordinates[0][:, None] * ("capacity" in keys)
    assert np.mean(capacity * result.array()) == pytest.approx(0.8 * 0.5 * 0.246, rel=1e-6)


def column_with_decay(diffusivity, decay):
    """u - K u' = 1 at 0, and u' = 0 at 1: Danckwerts's reactor."""
    roots = np.roots([diffusivity, -1, -decay])
    first, second = np.linalg.solve([1 - diffusivity * roots, roots * np.exp(roots)], [1, 0])
    return f"{first}*exp({roots[0]}*x) + {second}*exp({roots[1]}*x)"


@pytest.mark.parametrize("diffusivity", [0.5, 0.05])
def test_second_order_in_a_column_with_a_flux_inlet_and_an_open_outlet(diffusivity):
    keys = {"diffusivity": diffusivity, "velocity": 1, "flux": 1, "reaction": "-2*u", "edges": COLUMN}
    exact = column_with_decay(diffusivity, 2)
    rate, error = observed_order((80, 160), exact=exact, **keys)
    # Central differences on the same cells, with u level beyond the outlet.
    n, x = 160, (np.arange(160) + 0.5) / 160
    fluxes = (0.5 + diffusivity * n) * np.eye(n) + (0.5 - diffusivity * n) * np.eye(n, k=1)
    fluxes[-1, -1] = 1
    central = np.linalg.solve(n * (fluxes - np.eye(n, k=-1) @ fluxes) + 2 * np.eye(n), n * np.eye(n)[0])
    assert rate > 1.9 and error < 1.5 * np.abs(central - eval(exact, {"exp": np.exp, "x": x})).max()


@pytest.mark.slow
def test_second_order_under_robins_condition_in_time():
    root = brentq(lambda k: k * np.tan(k) - 3, 0, 1.5)
    mode = f"exp(-{root**2}*t)*cos({root}*x)"
    keys = {"bounds": (-1, 1), "edges": "reflecting", "flux": "-3*u", "end": 0.5, "tolerance": 1e-6}
    rate, error = observed_order(initial=mode, exact=mode, **keys)
    assert rate > 1.9 and error < 1e-4


@pytest.mark.parametrize("velocity", [0, 2, -2])
@pytest.mark.parametrize("loss", ["u", "u^4", "1e6*u"])
def test_second_order_under_robins_condition_with_drift(velocity, loss):
    """u = 1 + x² has the value 1 and the gradient 0 at the wall, so the flux there is the velocity."""
    flux = f"{velocity} + {loss.replace('u', '1')} - {loss}"
    keys = {"edges": [["reflecting", "absorbing"]], "exterior": 2, "velocity": velocity, "initial": 1}
    rate, error = observed_order(flux=flux, source=f"2*x*{velocity} - 2", exact="1 + x^2", **keys)
    assert error < 3e-4 and (rate > 1.8 or error < 1e-7)


def test_robins_condition_at_a_fractional_order_does_not_depend_on_the_grid():
    keys = {"orders": 1.5, "edges": "reflecting", "flux": "-2*u", "source": 1}
    means = [result_of(shape=n, **keys).array().mean() for n in (50, 400)]
    assert means[0] == pytest.approx(means[1], rel=2e-3)


def test_species_that_meet_on_a_wall():
    """a comes from the far end and turns into b on the wall, so both are straight lines."""
    species = {"a": {"exterior": 1, "flux": "-50*(a - b)"}, "b": {"diffusivity": 2, "flux": "50*(a - b)"}}
    result = result_of(shape=20, edges=[["reflecting", "absorbing"]], species=species, probes={"wall": 0})
    flux = 1 / (1 + 1 / 50 + 1 / 2)
    assert [result.series[f"{name}.wall"][-1] for name in "ab"] == pytest.approx([1 - flux, flux / 2], rel=1e-6)


def test_a_file_states_a_column(tmp_path):
    text = 'orders = 2\nshape = 30\nedges = [["reflecting", "open"]]\nvelocity = 2\nflux = "0.8*(t < 5)"\n'
    (path := tmp_path / "column.toml").write_text(text + "[time]\nend = 4.9\n")
    assert riesz.solve(riesz.load_problem(path)).array() == pytest.approx(0.4, rel=1e-3)


def test_options_give_a_hosts_mat_its_ends(options):
    options("-riesz_n 7,6 -riesz_orders 1.4,1.7 -riesz_skew 1,0 -riesz_edges reflecting,open,absorbing,reflecting")
    mat = PETSc.Mat().create()
    mat.setSizes(42)
    mat.setType("python")
    mat.setPythonType("petsc_riesz.RieszMat")
    mat.setUp()
    grid, x = riesz.Grid((7, 6), edges=[("reflecting", "open"), ("absorbing", "reflecting")]), dense.random(42)
    expected = dense.of_operator(grid, orders=(1.4, 1.7), skew=(1, 0)) @ x
    assert dense.error(dense.applied(mat.mult, mat, x), expected) < 1e-12


def test_refinement_on_an_axis_whose_ends_differ():
    problem = riesz.Problem(orders=2, shape=160, edges=[["open", "absorbing"]], source="cos(3*x)")
    assert riesz.refine(problem)[-1].order_max == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"flux": 1}, "flux: it enters through reflecting ends, and there is none"),
        ({"flux": "-u", "edges": "open"}, "flux: it enters through reflecting ends, and there is none"),
        ({"flux": "1/x", "edges": "reflecting"}, "flux: value = inf at x = 0: it must be finite"),
        ({"flux": "log(u)", "edges": "reflecting"}, "flux: value = -inf at x = 0: it must be finite"),
        ({"edges": [["periodic", "open"]]}, "both must be periodic or neither"),
        ({"edges": [["open", "opne"]]}, "did you mean open"),
        ({"edges": [["open"] * 3]}, "an axis has one name for both its ends, or a pair"),
    ],
)
def test_bad_ends_are_refused(keys, message):
    with pytest.raises(riesz.InputError, match=message):
        result_of(shape=9, end=1, **keys)


@pytest.mark.parametrize("ends", ["reflecting", ("reflecting", "absorbing"), ("absorbing", "open"), "open"])
@pytest.mark.parametrize("order, skew, most", [(2, 0, 10), (1.4, 0, 10), (1.4, 1, 18), (1.1, 1, 50)])
def test_any_ends_cost_few_iterations(ends, order, skew, most):
    keys = {"edges": [ends, "absorbing"], "source": "1 + y", "reaction": "-(1 + x)*u"}
    assert riesz.solve(riesz.Problem(orders=order, skew=[skew, 0], **keys), (101, 96)).iterations[0] <= most
