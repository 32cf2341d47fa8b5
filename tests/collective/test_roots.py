"""Steady problems with several solutions: which one is found, and what is said of it."""

import json

import numpy as np
import pytest
from scipy.optimize import brentq

import petsc_riesz as riesz
from petsc_riesz.output.report import summary

SOLITON = {"orders": 2, "bounds": (-10, 10), "reaction": "u^3 - u", "initial": "1.5/cosh(x)"}


def solved(**keys):
    result = riesz.solve(riesz.Problem(**keys))
    assert not result.pseudo_steps and "root" not in summary(result)
    return result


@pytest.mark.parametrize(("n", "error"), [(127, 5e-3), pytest.param(50_000, 3e-4, marks=pytest.mark.slow)])
def test_an_unstable_solitary_wave(n, error):
    result = solved(**SOLITON, shape=n)
    assert np.abs(result.array() - np.sqrt(2) / np.cosh(result.coordinates[0])).max() < error
    assert len(result.iterations) <= 5 and sum(result.iterations) < 30


@pytest.mark.parametrize("edges", ["absorbing", "periodic"])
def test_a_wave_that_is_free_to_shift_stays_where_it_starts(edges):
    result = solved(**SOLITON | {"bounds": (-30, 30), "initial": "1.5/cosh(x - 1.33)"}, shape=1000, edges=edges)
    assert np.abs(result.array() - np.sqrt(2) / np.cosh(result.coordinates[0] - 1.33)).max() < 1e-3


@pytest.mark.parametrize(("half_width", "start"), [(7, 0.37), (9, 1.5)])
def test_a_wave_that_feels_the_edges_goes_to_the_middle(half_width, start):
    keys = {"bounds": (-half_width, half_width), "initial": f"1.5/cosh(x - {start})"}
    result = solved(**SOLITON | keys, shape=300)
    x, u = result.coordinates[0], result.array()
    centre = np.sum(x * u**2) / np.sum(u**2)
    assert abs(centre) < 0.1
    assert np.abs(u - np.sqrt(2) / np.cosh(x - centre)).max() < 5e-3


@pytest.mark.parametrize("start", [0, 0.37])
def test_the_wave_of_benjamin_and_ono(start):
    result = solved(orders=1, shape=1999, bounds=(-50, 50), reaction="u^2 - u", initial=f"2*exp(-(x - {start})^2)")
    x, u = result.coordinates[0], result.array()
    centre = np.sum(x * u**2) / np.sum(u**2)
    assert -1e-3 < centre < start + 1e-3
    assert np.abs(u - 2 / (1 + (x - centre) ** 2)).max() < 3e-3


def test_the_line_search_of_petsc_needs_no_other_option(options):
    options("-snes_linesearch_type bt")
    assert solved(**SOLITON, shape=127).array().max() == pytest.approx(np.sqrt(2), rel=2e-3)


def test_the_profile_of_townes():
    keys = {"bounds": [(-8, 8)] * 2, "initial": "2.2/cosh(1.3*hypot(x, y))"}
    result = solved(**SOLITON | keys, shape=(127, 101))
    assert result.array().max() == pytest.approx(2.2062, rel=1e-2)
    assert np.square(result.array()).sum() * np.prod(result.grid.spacing) == pytest.approx(11.7009, rel=1e-2)


def test_a_wave_of_two_species():
    species = {
        "a": {"reaction": "a*(a^2 + b^2/200) - a", "initial": "1.3/cosh(x)"},
        "b": {"reaction": "b*(b^2/100 + a^2/2) - b", "initial": "10/cosh(x)"},
    }
    result = solved(orders=2, bounds=(-10, 10), shape=255, species=species)
    wave = np.sqrt(4 / 3) / np.cosh(result.coordinates[0])
    assert np.abs(result.array("a") - wave).max() < 2e-3
    assert np.abs(result.array("b") - 10 * wave).max() < 2e-2


@pytest.mark.parametrize(("height", "bracket"), [(0, (0, 4)), (4, (4, 20))], ids=["stable", "unstable"])
def test_the_start_selects_the_branch_of_bratu(height, bracket):
    theta = brentq(lambda theta: theta - np.sqrt(2) * np.cosh(theta / 4), *bracket)
    result = solved(orders=2, shape=199, reaction="exp(u)", initial=f"{height}*sin(pi*x)")
    assert result.array().max() == pytest.approx(2 * np.log(np.cosh(theta / 4)), rel=1e-4)


def test_linear_growth_beyond_several_eigenvalues():
    result = solved(orders=2, shape=999, reaction="400*u", source=400)
    expected = np.cos(20 * (result.coordinates[0] - 0.5)) / np.cos(10) - 1
    assert np.abs(result.array() - expected).max() < 1e-3


def test_leaving_for_another_root_is_reported(folder):
    problem = riesz.Problem(orders=2, shape=63, diffusivity=1e-3, reaction="u - u^3", initial="0.9*sin(pi*x)")
    result = riesz.solve(problem, observers=[riesz.Report(path := folder / "report.json")])
    assert result.array().max() == pytest.approx(1, abs=1e-6) and result.array().min() > 0
    assert f"{result.pseudo_steps} steps in a pseudo-time" in summary(result)["root"]
    result.partition.comm.Barrier()
    assert json.loads(path.read_text())["pseudo_steps"] == result.pseudo_steps > 0
