"""Drift with sharp changes, without divergence, and at inlets and outlets, against the equations."""

import dense
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import erfc, erfcx

import petsc_riesz as riesz


def solved(**keys):
    result = riesz.solve(riesz.Problem(**{"orders": 2, **keys}))
    return result.coordinates[0], result.array()


def test_a_drift_that_stops_piles_u_up_where_it_stops():
    keys = {"edges": "reflecting", "velocity": "x < 0.5", "initial": 1, "end": 40}
    x, u = solved(shape=100, diffusivity=1e-4, **keys)
    assert np.interp(0.55, x, u) == pytest.approx(4.81, rel=5e-3)
    x, u = solved(shape=200, diffusivity=0, **keys)
    assert u[x > 0.505] == pytest.approx(1, abs=1e-3) and u.mean() == pytest.approx(1, abs=1e-4) and u.min() > -1e-6


def test_a_drift_that_slows_down_keeps_its_flux():
    x, u = solved(shape=99, diffusivity=1e-4, velocity="where(x < .505, 1, 0.1)", exterior="x < 0.5")
    assert u[x < 0.505] == pytest.approx(1, abs=1e-3) and u[(x > 0.505) & (x < 0.98)] == pytest.approx(10, rel=1e-3)


CELLS = ["sin(pi*x)*cos(pi*y)", "-cos(pi*x)*sin(pi*y)"]
# The curl of the stream function exp(x) sin(πx) sin(2πy), which no difference takes exactly.
CURL = ["2*pi*exp(x)*sin(pi*x)*cos(2*pi*y)", "-exp(x)*(sin(pi*x) + pi*cos(pi*x))*sin(2*pi*y)"]


@pytest.mark.parametrize(
    "keys",
    [
        {"velocity": CELLS, "shape": (64, 64)},
        {"velocity": CELLS, "orders": 1.6},
        {"velocity": CELLS, "scheme": "grunwald"},
        {"velocity": CURL, "diffusivity": 0, "end": 0.2},
        {"velocity": CURL, "edges": "open", "bounds": [(0.1, 0.8), (0.2, 1.1)], "end": 0.2},
        {"velocity": ["sign(0.41 - y)", 0], "edges": ["periodic", "reflecting"]},
    ],
)
def test_a_flow_without_divergence_keeps_a_constant(keys):
    u = solved(**{"shape": (29, 34), "edges": "reflecting", "diffusivity": 1e-3, "initial": 1, "end": 2} | keys)[1]
    assert np.abs(u - 1).max() < 1e-7


@pytest.mark.parametrize("inside", [None, "hypot(x - 0.1, y) < 0.83"])
def test_so_does_one_that_enters_with_that_constant(inside):
    keys = {"bounds": [(-1, 1)] * 2, "velocity": ["2*y*(1 - x^2)", "-2*x*(1 - y^2)"], "inside": inside}
    assert np.abs(solved(shape=(63, 63), diffusivity=0.005, exterior=1, **keys)[1] - 1).max() < 1e-6


def orders_of(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


@pytest.mark.parametrize(
    "keys",
    [
        {"diffusivity": 1e-6, "exterior": "x < 0.5", "edges": "absorbing"},
        {"diffusivity": 0, "exterior": "x < 0.5", "edges": [["absorbing", "open"]]},
        {"diffusivity": 0, "flux": 1, "edges": [["reflecting", "open"]]},
        {"diffusivity": 0, "exterior": "x < 0.5", "bounds": (-0.1013, 1.0871), "inside": "0 < x < 1"},
    ],
)
def test_second_order_from_the_inlet_to_the_outlet_without_diffusion(keys):
    for n in (99, 199, 399):
        x, u = solved(shape=n, velocity=1, reaction="-5*u", **keys)
        assert np.abs(u - np.exp(-5 * x))[(x > 0) & (x < 1)].max() < 0.4 * (5 * (x[1] - x[0])) ** 2


def central_differences(n, h, diffusivity, velocity):
    """The textbook matrix between absorbing ends, and what the value 1 at the low end adds."""
    behind, ahead = diffusivity / h**2 + velocity / (2 * h), diffusivity / h**2 - velocity / (2 * h)
    return (behind + ahead) * np.eye(n) - behind * np.eye(n, k=-1) - ahead * np.eye(n, k=1), behind * np.eye(n)[0]


@pytest.mark.slow
@pytest.mark.parametrize("diffusivity, end", [(0.05, 0.5), (0.2, 0.15), (0.01, 1)])
def test_ogata_and_banks_column(diffusivity, end):
    errors, width = [], np.sqrt(4 * diffusivity * end)
    for n in (149, 299):
        keys = {"bounds": (0, 3), "exterior": "x < 1", "end": end, "tolerance": 1e-6}
        x, u = solved(shape=n, diffusivity=diffusivity, velocity=1, **keys)
        exact = (erfc((x - end) / width) + np.exp(-(((x - end) / width) ** 2)) * erfcx((x + end) / width)) / 2
        matrix, load = central_differences(n, x[0], diffusivity, 1)
        steady = np.linalg.solve(matrix, load)
        errors.append(np.abs(u - exact).max())
        assert errors[-1] < 1.5 * np.abs(steady - expm(-end * matrix) @ steady - exact).max()
    assert orders_of(errors) > 1.9


@pytest.mark.parametrize("diffusivity", [0.3, 0.05, 0.02])
@pytest.mark.slow
def test_a_resolved_layer_at_the_outlet(diffusivity):
    errors = []
    for n in (99, 399, 1599, 3199):
        x, u = solved(shape=n, diffusivity=diffusivity, velocity=1, exterior="x < 0.5")
        exact = np.expm1((x - 1) / diffusivity) / np.expm1(-1 / diffusivity)
        errors.append(np.abs(u - exact).max())
        central = np.linalg.solve(*central_differences(n, x[0], diffusivity, 1))
        assert errors[-1] < 1.5 * np.abs(central - exact).max()
    assert orders_of(errors)[-1] > 1.9


def test_a_drift_into_a_wall_settles_to_its_exponential():
    errors = []
    for n in (50, 100):
        x, u = solved(shape=n, diffusivity=0.1, velocity=1, edges="reflecting", initial=1)
        errors.append(dense.error(u, 10 * np.exp(10 * x) / np.expm1(10)))
    assert errors[1] < 3e-3 and orders_of(errors) > 1.8


def test_a_velocity_from_an_array_is_of_second_order():
    errors = []
    for n in (60, 120):
        (x,) = riesz.Grid(n, edges="periodic").axes()
        velocity = 2 + np.sin(2 * np.pi * x)
        u = solved(shape=n, edges="periodic", diffusivity=0, velocity=velocity, initial=1)[1]
        errors.append(dense.error(u, np.sqrt(3) / velocity))
    assert errors[1] < 1e-3 and orders_of(errors) > 1.8
