"""Exterior data that is small, far, wavy or growing, against Poisson kernels and exact solutions."""

import math

import numpy as np
import pytest
from mpi4py import MPI
from scipy.integrate import quad
from scipy.special import betainc

import petsc_riesz as riesz
from petsc_riesz.transport.exterior import Exterior

BALLS = {1: None, 2: "hypot(x, y) < 1", 3: "x^2 + y^2 + z^2 < 1"}
TIGHT = riesz.Settings(rtol=1e-10)


def poisson(r, order, ndim):
    """The density of the place at which a walk from the centre of the unit ball lands on leaving it."""
    factor = math.gamma(ndim / 2) * math.sin(math.pi * order / 2) / math.pi ** (ndim / 2 + 1)
    return factor * (r * r - 1) ** (-order / 2) / r**ndim


def at_centre(exterior, order, ndim, n, **keys):
    keys = {"inside": BALLS[ndim], "isotropic": True, "bounds": [(-1, 1)] * ndim, **keys}
    return riesz.solve(riesz.Problem(orders=order, exterior=exterior, **keys), n, settings=TIGHT).array()[
        (n // 2,) * ndim
    ]


@pytest.mark.parametrize("start", [1.2, 1.37, 5, -1e4])
def test_a_short_interval_counts_wherever_it_lies(start):
    expected = quad(lambda x: poisson(abs(x), 1.2, 1), start, start + 0.01)[0]
    assert at_centre(f"{start} < x < {start} + 0.01", 1.2, 1, 99) == pytest.approx(expected, rel=1e-3, abs=0)


@pytest.mark.parametrize("distance, radius", [(1.2, 0.003), (1.4, 0.003), (10, 0.1), (10, 0.25), (1e6, 0.01)])
def test_a_small_disc_counts_wherever_it_lies(distance, radius):
    def on_arc(r):
        half_angle = 2 * math.asin(math.sqrt((radius**2 - (r - distance) ** 2) / (4 * r * distance)))
        return 2 * half_angle * r * poisson(r, 1, 2)

    expected = quad(on_arc, distance - radius, distance + radius, epsabs=0, epsrel=1e-6)[0]
    exterior = f"hypot(x - 0.6*{distance}, y + 0.8*{distance}) < {radius}"
    assert at_centre(exterior, 1, 2, 127) == pytest.approx(expected, rel=1e-3, abs=0)


@pytest.mark.slow
def test_a_small_ball_counts():
    expected = quad(lambda r: poisson(r, 1, 3) * math.pi * r * (0.01 - (r - 5) ** 2) / 5, 4.9, 5.1)[0]
    assert at_centre("(x - 3)^2 + (y - 4)^2 + z^2 < 0.01", 1, 3, 31) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("ndim", [1, 2])
@pytest.mark.parametrize("distance, width", [(1.2, 1e-4), (1.4, 0.008), (10, 0.01), (1e4, 1e-4)])
def test_a_narrow_gaussian_counts_wherever_it_lies(ndim, distance, width):
    exterior = f"exp(-((x - {distance})^2{' + (y - 0.003)^2' * (ndim - 1)})/{width}^2)"
    expected = poisson(distance, 1.2, ndim) * (math.sqrt(math.pi) * width) ** ndim
    assert at_centre(exterior, 1.2, ndim, 127) == pytest.approx(expected, rel=1e-3, abs=0)


def test_a_peak_is_found_on_a_slope():
    exterior = "x + 1e7*exp(-((x + y - 14)^2 + (x - y + 2)^2)/2e-4)"
    assert at_centre(exterior, 1.2, 2, 63) == pytest.approx(1e3 * math.pi * poisson(10, 1.2, 2), rel=1e-3)


@pytest.mark.parametrize("direction", [(1, 0), (0.6, 0.8)])
@pytest.mark.slow
def test_a_narrow_ridge_counts_along_its_whole_length(direction):
    exterior = "exp(-(({}*x + {}*y - 9)/1e-3)^2)".format(*direction)
    along = quad(lambda y: poisson(math.hypot(9, y), 1.2, 2), -math.inf, math.inf)[0]
    assert at_centre(exterior, 1.2, 2, 63) == pytest.approx(1e-3 * math.sqrt(math.pi) * along, rel=1e-3)


@pytest.mark.parametrize("spot", ["(hypot({}) < {})", "exp(-(hypot({})/{})^2)"])
def test_a_spot_between_the_lines_of_the_grid_counts_by_its_area(spot):
    """With a periodic y, the mean over y solves the problem on an interval."""
    keys = {"orders": [1.2, 1.7], "bounds": [(-1, 1), (0, 1)], "edges": ["absorbing", "periodic"]}
    exterior = spot.format("x - 7, y - 0.5", 0.01) + " + " + spot.format("x + 1.2, y - 0.2", 0.002)
    u = riesz.solve(riesz.Problem(exterior=exterior, **keys), (199, 10), settings=TIGHT).array()
    expected = math.pi * (0.01**2 * poisson(7, 1.2, 1) + 0.002**2 * poisson(1.2, 1.2, 1))
    assert u[99].mean() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "exterior, ndim, n",
    [
        ("x + 0.3*y > 0", 2, 63),
        pytest.param("x + 0.3*y > z", 3, 15, marks=pytest.mark.slow),
        pytest.param(lambda x, y: np.asarray(x) + 0.3 * y > 0, 2, 63, marks=pytest.mark.slow, id="untraceable"),
    ],
)
def test_half_of_all_walks_land_in_a_half_space(exterior, ndim, n):
    assert at_centre(exterior, 0.7, ndim, n) == pytest.approx(0.5, abs=1e-3 if ndim == 3 else 2e-4)


@pytest.mark.parametrize("exterior, expected", [("x", 0), ("y > 0", 0.5)])
def test_data_that_is_constant_along_one_axis_of_jumps(exterior, expected):
    assert at_centre(exterior, 1.4, 2, 63, isotropic=False) == pytest.approx(expected, abs=1e-3)


def test_a_ring_has_its_true_width():
    assert at_centre("hypot(x, y) < 1.3", 1, 2, 127) == pytest.approx(1 - betainc(0.5, 0.5, 1.3**-2), abs=2e-4)


@pytest.mark.parametrize("exterior", ["abs(x) >= 1", "abs(x) > 1", "where(abs(x) > 1, 1, 1/x)"])
@pytest.mark.parametrize("order", [0.6, 2])
def test_a_jump_on_the_edge_is_seen_from_outside(exterior, order):
    for keys in ({"bounds": (-1, 1)}, {"bounds": (-1.23, 1.1), "inside": "abs(x) < 1"}):
        u = riesz.solve(riesz.Problem(orders=order, exterior=exterior, **keys), 40, settings=TIGHT)
        assert np.abs(u.array()[np.abs(u.coordinates[0]) < 1] - 1).max() < 1e-6


def test_a_patch_on_the_edge_between_two_points_counts_at_order_2():
    keys = {"orders": 2, "edges": ["absorbing", "reflecting"], "exterior": "x < 0.5 and 0.5 < y < 0.501"}
    u = riesz.solve(riesz.Problem(**keys), (9, 10), settings=TIGHT).array()
    assert u[4].mean() == pytest.approx(0.0005, rel=1e-6)


def wave_error(order, wave, n, **keys):
    """The symbol gives the source for which a plane wave is the solution."""
    exact = "cos(1 + " + " + ".join(f"{k}*{name}" for k, name in zip(wave, "xyz") if k) + ")"
    rate = np.linalg.norm(wave) ** order if keys.get("isotropic") else np.sum(np.abs(wave) ** order)
    keys |= {"bounds": [(-1, 1)] * len(wave), "source": f"{rate}*{exact}"}
    return riesz.solve(riesz.Problem(orders=order, exterior=exact, exact=exact, **keys), n, settings=TIGHT).error_max


@pytest.mark.slow
@pytest.mark.parametrize(
    "wave, n, isotropic",
    [
        ((10,), 1023, False),
        ((10, 0), 255, True),
        ((7, 7), 127, True),
        ((7, 3), 127, False),
        ((0, 6), 63, False),
        ((3, 2, 1), 15, True),
    ],
)
def test_waves_converge_at_second_order(wave, n, isotropic):
    coarse, fine = (wave_error(0.5, wave, m, isotropic=isotropic) for m in (n, 2 * n + 1))
    assert coarse > 3.2 * fine


@pytest.mark.slow
@pytest.mark.seeds(20)
def test_no_wavelength_deceives_the_lattices(seed):
    assert wave_error(0.2, [np.random.default_rng(seed).uniform(1, 5)], 127) < 2e-4


@pytest.mark.slow
@pytest.mark.parametrize("order", [0.3, 1.2])
def test_a_square_wave(order):
    alternating = sum((-1) ** k * quad(poisson, k, k + 1, (order, 1))[0] for k in range(1, 2000))
    expected = 2 * alternating + poisson(2000, order, 1)
    assert at_centre("sign(sin(pi*abs(x)))", order, 1, 399) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("ndim", [1, 2])
@pytest.mark.parametrize("order, power", [(0.1, 0.05), (0.5, 0.45), (1.5, 1.4)])
def test_data_that_grows_almost_too_fast(ndim, order, power):
    gammas = math.gamma((order - power) / 2) * math.gamma(1 - order / 2) / math.gamma(1 - power / 2)
    expected = gammas * math.sin(math.pi * order / 2) / math.pi
    radius = "abs(x)" if ndim == 1 else "hypot(x, y)"
    assert at_centre(f"{radius}^{power}", order, ndim, 127) == pytest.approx(expected, rel=4e-4)


@pytest.mark.parametrize("order, skew", [(0.6, 0.7), (1.5, 0), (0.4, -1)])
def test_tempering_tames_data_that_grows_exponentially(order, skew):
    ahead, behind = ((2 + sign * 1.3) ** order - 2**order for sign in (1, -1))
    rate = ((1 + skew) * ahead + (1 - skew) * behind) / (2 * math.cos(math.pi * order / 2))
    keys = dict.fromkeys(("exterior", "exact"), "exp(1.3*x)") | {"source": f"{rate}*exp(1.3*x)"}
    problem = riesz.Problem(orders=order, skew=skew, tempering=2, **keys)
    assert riesz.solve(problem, 255, settings=TIGHT).error_max < 2e-4


@pytest.mark.slow
@pytest.mark.parametrize("isotropic", [False, True])
@pytest.mark.parametrize("mirrored", [0, 1])
def test_a_wall_is_a_mirror(isotropic, mirrored):
    """On half of a box, with a wall through its middle, against the whole box with its data mirrored."""
    exterior = "cos(3*abs(x) + 2*abs(y)) + 1e4*(hypot(abs(x) - 3, abs(y) - 4) < 0.1)"
    keys = {"orders": 0.9, "isotropic": isotropic, "exterior": exterior}
    whole = riesz.solve(riesz.Problem(bounds=[(-1, 1)] * 2, **keys), (40, 40), settings=TIGHT).array()
    if mirrored:
        half = {"bounds": [(-1, 1), (-1, 0)], "edges": ["absorbing", ["absorbing", "reflecting"]], "shape": (40, 20)}
    else:
        half = {"bounds": [(0, 1), (-1, 1)], "edges": [["reflecting", "absorbing"], "absorbing"], "shape": (20, 40)}
    u = riesz.solve(riesz.Problem(**half, **keys), settings=TIGHT).array()
    assert u == pytest.approx(whole[:, :20] if mirrored else whole[20:], abs=5e-4)


@pytest.mark.parametrize("across", ["periodic", "reflecting", "open", ["reflecting", "open"]])
@pytest.mark.parametrize("tempering", [0, 0.3])
def test_data_that_is_level_across_a_channel_gives_the_answer_on_an_interval(across, tempering):
    keys = {"orders": 0.7, "exterior": "(3 < x < 3.1) + (x < -40) + 0*y", "isotropic": True, "tempering": tempering}
    channel = {"bounds": [(-1, 1), (0, 0.7)], "shape": (63, 9)}
    u = riesz.solve(riesz.Problem(edges=["absorbing", across], **channel, **keys), settings=TIGHT).array()
    if tempering:  # then the jumps' components along the channel follow another law
        expected = riesz.solve(riesz.Problem(edges=["absorbing", "periodic"], **channel, **keys)).array()[31, 0]
    else:
        expected = quad(poisson, 3, 3.1, (0.7, 1))[0] + quad(poisson, 40, math.inf, (0.7, 1))[0]
    assert u[31] == pytest.approx(np.full(9, expected), rel=1e-3)


@pytest.mark.parametrize(
    "keys",
    [
        {"orders": [0.4, 1.3], "skew": [0.6, 0], "edges": [["absorbing", "open"], ["reflecting", "absorbing"]]},
        {"orders": 0.5, "isotropic": True, "edges": [["open", "absorbing"], ["reflecting", "open"]]},
        {"orders": 0.05, "isotropic": True},
        {"orders": [1.1, 1.7], "skew": [0.5, 0], "form": "flux", "diffusivity": "1 + 3*x*y"},
        {"orders": 1.1, "isotropic": True, "tempering": 10, "bounds": [(0, 1), (0, 3)]},
    ],
)
def test_a_constant_stays_one_with_any_ends(keys):
    problem = riesz.Problem(exterior="3 + 0*x*y", **keys)
    assert np.abs(riesz.solve(problem, (23, 18), settings=TIGHT).array() - 3).max() < 1e-6


@pytest.mark.parametrize("skew", [-0.6, 0.8])
def test_a_wall_under_skew_mirrors_the_jumps_from_far_away(skew):
    """At first, the mass grows at the rate of all jumps from the set that pass the absorbing end, however long."""
    keys = {"orders": 0.6, "skew": skew, "edges": [["absorbing", "reflecting"]], "exterior": "-5.1 < x < -5"}
    problem = riesz.Problem(scheme="centered", end=1e-6, steps=1, method="beuler", **keys)
    mass = riesz.solve(problem, 200, settings=TIGHT).array().sum() / 200.5
    strength = (1 + skew) * math.gamma(1.6) * math.sin(0.3 * math.pi) / math.pi
    # A jump that is longer than there and back leaves again.
    rate = strength * quad(lambda y: (y**-0.6 - (y + 2) ** -0.6) / 0.6, 5, 5.1)[0]
    assert mass == pytest.approx(1e-6 * rate, rel=5e-3)


@pytest.mark.parametrize("skew", [0, 0.7])
def test_the_flux_form_feels_a_wave_from_far_away(skew):
    """Its flux is K times the derivative of order 0.6, so the source has two terms that are known."""
    symbol = 3**1.6 * (1 + 1j * skew * math.tan(0.8 * math.pi))
    amplitudes = symbol, symbol / 3j
    rate, flux = (f"{abs(z)}*cos(3*x + {np.angle(z)})" for z in amplitudes)
    keys = dict.fromkeys(("exterior", "exact"), "cos(3*x)") | {"source": f"(1 + 3*x)*{rate} + 3*{flux}"}
    problem = riesz.Problem(orders=1.6, skew=skew, form="flux", diffusivity="1 + 3*x", **keys)
    assert riesz.solve(problem, 255, settings=TIGHT).error_max < 1e-4


@pytest.mark.parametrize("isotropic", [False, True])
def test_the_result_does_not_depend_on_the_ranks(isotropic):
    exterior = "cos(4*x + y) + 9*(hypot(x - 1.1, y - 0.5) < 0.03) + 1e3*exp(-((x - 0.5)^2 + (y + 2)^2)/1e-4)"
    problem = riesz.Problem(orders=1.3, isotropic=isotropic, exterior=exterior, shape=(17, 14))
    alone, together = (riesz.solve(problem, settings=TIGHT, comm=c).array() for c in (MPI.COMM_SELF, MPI.COMM_WORLD))
    assert together == pytest.approx(alone, abs=1e-8)


def test_a_small_set_that_moves_is_found_at_each_time():
    keys = {"orders": 1.2, "bounds": (-1, 1), "capacity": 0, "end": 1, "steps": 2, "method": "beuler"}
    u = riesz.solve(riesz.Problem(exterior="abs(x - 2 - 500*t) < 0.005", **keys), 99, settings=TIGHT).array()
    assert u[49] == pytest.approx(0.01 * poisson(502, 1.2, 1), rel=1e-3, abs=0)


def test_functions_of_time_times_functions_of_space_are_summed_once(monkeypatch):
    loads, load = [], Exterior.load
    monkeypatch.setattr(Exterior, "load", lambda *arguments: loads.append(1) or load(*arguments))
    keys = {"orders": 1.4, "end": 1, "steps": 5, "method": "beuler", "shape": 31}
    formula = "where(x < 0.5, -sin({t})*x, 2)/(1 + {t}) - cos(x)"
    separate = riesz.solve(riesz.Problem(exterior=formula.format(t="t"), **keys), settings=TIGHT).array()
    assert len(loads) == 3
    entangled = riesz.solve(riesz.Problem(exterior=formula.format(t="abs(t + 0*x)"), **keys), settings=TIGHT).array()
    assert separate == pytest.approx(entangled, abs=1e-4)


@pytest.mark.parametrize(
    "order, exterior, message",
    [
        (0.5, "abs(x)^0.5", "it grows too fast to sum"),
        (1.2, "cos(32*pi*x)", "next to the domain it has waves that are too short for the grid: .* axis x"),
        (1.2, "5 + sin(333*x)", "next to the domain it has waves"),
        (0.05, "sin(log(abs(x)))", "it cannot be summed accurately: it does not settle"),
        pytest.param(0.5, "x*sin(x)", "it cannot be summed accurately: it varies too", marks=pytest.mark.slow),
        pytest.param(1, "abs(sin(3*x)) < 1e-6", "it cannot be summed accurately", marks=pytest.mark.slow),
    ],
)
def test_what_cannot_be_summed_is_refused(order, exterior, message):
    with pytest.raises(riesz.InputError, match=f"exterior: {message}"):
        at_centre(exterior, order, 1, 31)
