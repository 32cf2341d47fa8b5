"""Probes and releases near an edge."""

import numpy as np
import pytest
from scipy.special import gamma

import petsc_riesz as riesz


def probed(places, **keys):
    probes = {f"p{number}": at for number, at in enumerate(places)}
    series = riesz.solve(riesz.Problem(probes=probes, **keys)).series
    return np.array([series[name][-1] for name in probes])


def test_a_release_beside_an_absorbing_end_mostly_leaves():
    value = probed([0.5], orders=2, shape=49, releases=[{"at": 0.003}], end=0.05)
    assert value == pytest.approx(0.010842, rel=5e-3)


@pytest.mark.parametrize("order, skew", [(0.8, 0), (1.5, 0), (1.6, 0.7), (1.6, -1)])
@pytest.mark.parametrize("at", [0.003, 0.031])
@pytest.mark.slow
def test_so_does_one_under_fractional_jumps_as_on_a_grid_that_resolves_it(order, skew, at):
    keys = {"orders": order, "skew": skew, "releases": [{"at": at}], "end": 0.1}
    coarse, fine = (probed([0.5], shape=n, **keys) for n in (49, 1999))
    assert coarse == pytest.approx(fine, rel=0.02 if order > 1 else 0.15)  # the next term of the root is distance^order


@pytest.mark.parametrize("edge", [0.097, 0.09])
def test_and_one_beside_the_edge_of_a_mask(edge):
    keys = {"orders": 2, "releases": [{"at": edge + 0.002}], "end": 0.05}
    masked = probed([0.5], shape=49, inside=f"x > {edge}", **keys)
    assert masked == pytest.approx(probed([0.5], shape=399, bounds=(edge, 1), **keys), rel=5e-3)


def test_a_release_at_an_inlet_that_the_flow_sweeps_away_is_kept_whole():
    keys = {"orders": 2, "diffusivity": 1e-6, "velocity": 1, "releases": [{"at": 0.004}], "end": 0.01}
    assert riesz.solve(riesz.Problem(shape=49, **keys)).series["total"][0] == pytest.approx(1)


def test_probes_follow_a_curved_edge():
    places = np.array([[0.7, 0.7], [-0.99, 0.1], [0.01, -0.9999], [0.31, 0.2]])
    keys = {"orders": 2, "shape": (31, 31), "bounds": [(-1, 1)] * 2, "inside": "x^2 + y^2 < 1", "source": 4}
    exact = 1 - (places**2).sum(axis=1)
    assert probed(places, **keys) == pytest.approx(exact, abs=2e-3)
    assert probed(places, exterior="x - 2*y", **keys) == pytest.approx(exact + places @ [1, -2], abs=2e-3)


@pytest.mark.parametrize("inside", [None, "abs(x) < 1", np.abs(np.arange(-23, 24)) < 16])
def test_probes_follow_the_root_at_an_edge(inside):
    x = np.array([-1 + 1 / 32, 1 - 1 / 160, 0.9])
    keys = {"shape": 31, "bounds": (-1, 1)} if inside is None else {"shape": 47, "bounds": (-1.5, 1.5)}
    values = probed(x, orders=0.8, source=1, inside=inside, **keys)
    assert values == pytest.approx((1 - x**2) ** 0.4 / gamma(1.8), rel=0.025)


def test_a_probe_does_not_look_through_a_thin_wall():
    keys = {"orders": 2, "shape": 49, "inside": "abs(x - 0.51) > 0.001", "source": "100*(x > 0.51)"}
    left, right = probed([0.508, 0.512], **keys)
    assert abs(left) < 1e-7 and right == pytest.approx(50 * 0.001 * 0.488, rel=0.05)


@pytest.mark.parametrize("skew", [1, -1])
def test_by_an_edge_toward_which_u_does_not_fall(skew):
    """Under full skew below order 1, one edge has the exponent 0."""
    keys = {"orders": 0.6, "skew": skew, "shape": 199, "source": 1, "probes": {"low": 0.0212, "high": 0.9788}}
    result = riesz.solve(riesz.Problem(**keys))
    between = np.interp([0.0212, 0.9788], result.coordinates[0], result.array())
    assert [result.series[name][-1] for name in ("low", "high")] == pytest.approx(between, rel=5e-3)
