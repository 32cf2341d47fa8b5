"""Species, memory in time, parameters, probes and releases."""

import csv
from dataclasses import replace
from pathlib import Path

import dense
import dense_studies
import numpy as np
import pytest
import random_studies
import xarray
from dense import WORLD
from mpi4py import MPI
from scipy.integrate import quad
from scipy.stats import levy_stable

import petsc_riesz as riesz


@pytest.mark.seeds(10, quick=[0, 3])
def test_a_random_study(seed, folder):
    study = random_studies.draw(seed)
    exact, doubt = dense_studies.reference(study)
    if doubt > 5e-4 or np.abs(exact).max(axis=-1).min() < 1e-11:
        pytest.skip("the reference is itself in doubt")
    observers = [riesz.Output(checkpoint=folder / "run.chk")] * (seed % 3 == 0)
    if observers and WORLD.rank == 0:  # it begins on one rank, and goes on on all
        settings = riesz.Settings(petsc={"ts_run_steps": 3})
        riesz.solve(study.problem, comm=MPI.COMM_SELF, observers=observers, settings=settings)
    WORLD.Barrier()
    riesz.solve(study.problem, observers=[*observers, seen := dense_studies.Checked(study)])
    assert dense_studies.distance(seen.states, exact) < study.problem.tolerance


@pytest.mark.slow
@pytest.mark.parametrize("hard", [703, 528], ids=["a first step explodes", "an activator on a closed domain"])
def test_a_hard_study(hard, folder):
    test_a_random_study(hard, folder)


@pytest.mark.slow
def test_a_mild_reaction_stays_explicit_and_a_stiff_one_does_not():
    patterns = riesz.load_problem(Path(__file__).parents[2] / "examples/gray_scott.toml")
    assert "explicit" in riesz.solve(replace(patterns, end=300, steps=None), (48, 48)).stepping["stepper"]
    stiff = riesz.solve(riesz.Problem(orders=1.5, shape=9, reaction="-3e4*(u + u^3 - x)", end=1))
    assert stiff.stepping["stepper"].endswith("ARK4(3)6L") and stiff.steps < 100


def mittag_leffler(order, z):
    """E(-z), as a mixture of exponentials."""

    def density(r):
        return np.exp(-((r * z) ** (1 / order))) / (r * r + 2 * r * np.cos(order * np.pi) + 1)

    return np.sin(order * np.pi) / (order * np.pi) * quad(density, 0, 50 / z, points=[min(1, 1 / z)], epsabs=1e-13)[0]


@pytest.mark.parametrize("tolerance", [1e-3, 1e-5])
@pytest.mark.parametrize("order", [0.2, 0.5, 0.9])
def test_each_mode_decays_as_the_mittag_leffler_function(order, tolerance):
    keys = {"orders": 1.4, "scheme": "centered", "initial": "x < 0.45", "end": 2, "tolerance": tolerance}
    result = riesz.solve(riesz.Problem(order=order, **keys), 17)
    rates, modes = np.linalg.eigh(dense.matrix(result.grid, 1.4))
    decays = [mittag_leffler(order, rate * 2**order) for rate in rates]
    assert dense.error(result.array(), modes @ (decays * (modes.T @ (result.coordinates[0] < 0.45)))) < tolerance


def test_the_memory_grows_as_the_logarithm_of_the_steps():
    class Modes(riesz.Observer):
        def finish(self, run, result):
            self.count = len(run.stepper.state()["stepper"]["memory"][2])

    problem = riesz.Problem(orders=2, shape=1, diffusivity=1 / 8, initial=1, end=1, order=0.5, method="bdf")
    seen = Modes(), Modes()
    results = [riesz.solve(replace(problem, steps=n), observers=[modes]) for n, modes in zip((50, 500), seen)]
    assert results[1].array() == pytest.approx(0.4275835762, abs=2e-4)
    assert seen[0].count < seen[1].count <= seen[0].count + 7


def test_a_breakthrough_curve_is_the_stable_density():
    keys = {"skew": 0.8, "diffusivity": 0.5, "velocity": 1, "bounds": (-40, 160), "end": 30, "shape": 799}
    problem = riesz.Problem(orders=1.6, releases=[{"at": 0.1, "mass": 2}], probes={"well": 15.2}, **keys)
    series = riesz.solve(problem).series
    t = series["t"][1:]
    expected = 2 * levy_stable.pdf(15.1 - t, 1.6, 0.8, scale=(0.5 * t) ** (1 / 1.6))
    assert np.abs(series["well"][1:] - expected).max() < 0.01 * expected.max()
    assert series["total"][0] == pytest.approx(2, rel=1e-14) and np.diff(t).max() <= 0.61


@pytest.mark.parametrize("stepping", [{}, {"steps": 7, "method": "beuler"}, {"order": 0.6}])
def test_releases_put_in_their_mass_when_and_where_they_say(stepping):
    releases = [{"at": [0.33, 0.99], "mass": 2}, {"at": [0.02, 0.5], "mass": 3, "time": 0.31}]
    problem = riesz.Problem(orders=1.5, edges=["periodic", "reflecting"], releases=releases, end=1, **stepping)
    series = riesz.solve(problem, (9, 7)).series
    assert 0.31 in series["t"] and series["total"] == pytest.approx(2 + 3 * (series["t"] >= 0.31), rel=1e-11)


def test_probes_are_of_second_order_up_to_the_edge():
    keys = dict.fromkeys(("exterior", "exact"), "exp(x)*cos(y)")
    probes = {"middle": [0.437, 0.61], "edge": [0.001, 0.3], "corner": [1, 1]}
    series = riesz.solve(riesz.Problem(orders=2, probes=probes, **keys), (63, 50)).series
    for name, (x, y) in probes.items():
        assert series[name] == pytest.approx([np.exp(x) * np.cos(y)], abs=1e-4)


TRACER = {
    "mobile": {"initial": "sin(pi*x)", "reaction": "-k*(mobile - still)"},
    "still": {"diffusivity": 0, "reaction": "k*(mobile - still)"},
}


@pytest.mark.parametrize("rate", [1e2, 1e8])
@pytest.mark.parametrize("diffusivity", [0, 0.3])
def test_stiff_coupling_takes_few_iterations(rate, diffusivity):
    species = TRACER | {"still": TRACER["still"] | {"diffusivity": diffusivity}}
    keys = {"end": 0.1, "steps": 3, "method": "beuler", "capacity": "1 + y", "parameters": {"k": rate}}
    result = riesz.solve(riesz.Problem(orders=(1.3, 1.8), species=species, **keys), (60, 47))
    assert max(result.iterations) <= 14 and "field split" in result.solver["method"]
    assert dense.error(result.array("still"), result.array("mobile")) < 30 / rate


@pytest.mark.slow
def test_a_mild_reaction_spares_newtons_method():
    species = TRACER | {"still": {"diffusivity": 0, "reaction": "k*(mobile - still - still^3)"}}
    problem = riesz.Problem(orders=1.5, species=species, parameters={"k": 1}, end=1, shape=130)
    mild, stiff = riesz.solve(problem), riesz.solve(problem, settings=riesz.Settings(parameters={"k": 1e5}))
    assert mild.stepping["stepper"].endswith("the reaction explicit") and set(mild.iterations) == {1}
    assert stiff.stepping["stepper"].endswith("ARK4(3)6L") and stiff.steps < 500


def test_a_steady_problem_of_two_species():
    species = {"a": {"source": 1, "reaction": "-a*b"}, "b": {"diffusivity": 0, "reaction": "a - b"}}
    both = riesz.solve(riesz.Problem(orders=1.2, species=species), (13, 9))
    alone = riesz.solve(riesz.Problem(orders=1.2, source=1, reaction="-u^2"), (13, 9))
    assert dense.error(both.array("b"), alone.array()) < 1e-7


def test_the_usual_tools_open_the_files(folder, options):
    probes = {"well $1, <b>": 4 / 13}
    problem = riesz.Problem(
        orders=1.5, species=TRACER, parameters={"k": 1}, probes=probes, end=1, times=[0.25], shape=12
    )
    options("-riesz_set k=3")
    files = [folder / name for name in ("u.h5", "u.csv", "u.png", "u.vti", "u.npy")]
    result = riesz.solve(problem, observers=[riesz.Output(*files, curves=folder / "curves.svg")])
    with xarray.open_dataset(folder / "u.h5") as data:
        assert data.still.dims == ("t", "x") and '"k": 3' in data.attrs["problem"] and data.attrs["version"]
        assert np.array_equal(data.still.sel(t=1), result.array("still"))
        row = result.series["t"] == 0.25
        assert data.mobile.sel(t=0.25).values[3] == pytest.approx(result.series["mobile.well $1, <b>"][row][0])
    header, *rows = csv.reader(Path(files[1]).read_text("utf-8").splitlines())
    assert header == list(result.series) and np.array_equal(np.array(rows, float).T, list(result.series.values()))
    assert "well $1, &lt;b&gt;" in (folder / "curves.svg").read_text("utf-8")
    assert np.array_equal(np.load(files[4])[:, 1], result.array("still"))


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"species": {"a": {"reaction": "b"}}}, "species.a: reaction: unknown name 'b'"),
        ({"parameters": {"x": 1}}, "parameters: x is already the name of a coordinate"),
        ({"species": {"exp": {}}}, "species: exp is already the name of a function"),
        ({"probes": {"far": [2, 0.5]}}, "probes: far: the point .* lies outside the domain"),
        ({"probes": {"hole": [0.5, 0.5]}, "inside": "hypot(x - 0.5, y - 0.5) > 0.01"}, "probes: hole: .*outside"),
        ({"probes": {"=1+1": [0.5, 0.5]}}, "cannot head a column"),
        ({"releases": [{"at": 0.5}]}, "releases: 0.5 is not a point"),
        ({"releases": [{"at": [0.5, 0.5]}], "capacity": 0}, "releases: the capacity is 0"),
        ({"order": 0.5, "method": "cn"}, "no form for an order below 1"),
        ({"capacity": 0, "edges": "periodic"}, "nothing fixes the level of u"),
    ],
)
def test_bad_input_names_its_key(keys, message):
    with pytest.raises(riesz.InputError, match=message):
        riesz.solve(riesz.Problem(orders=1.5, end=1, **keys), (8, 8))
