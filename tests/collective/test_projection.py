"""Linear problems without steps, against closed forms and dense exponentials."""

import signal
from dataclasses import replace

import dense
import h5py
import numpy as np
import pytest
from scipy.linalg import expm

import petsc_riesz as riesz

PLAIN = riesz.Problem(orders=(1.3, 1.8), shape=(23, 14), scheme="centered", initial="x < 0.45", end=0.2)
# It needs several windows.
PLUME = riesz.Problem(
    orders=1.6, skew=1, diffusivity=0.05, velocity=1, shape=700, bounds=(0, 100), initial="exp(-(x - 9)^2)", end=70
)


def is_projected(result):
    return result.stepping["stepper"].startswith("projection")


class States(riesz.Observer):
    def __init__(self):
        self.at = {}

    def record(self, run):
        assert run.time not in self.at
        self.at[run.time] = run.result().array().T.ravel()


@pytest.mark.parametrize("tolerance", [1e-3, 1e-8])
@pytest.mark.parametrize(("diffusivity", "kind"), [(0.1, "products"), (30, "solves")])
def test_every_recorded_state_is_within_the_tolerance(diffusivity, kind, tolerance):
    problem = replace(PLAIN, diffusivity=diffusivity, capacity="1 + x", source=3, tolerance=tolerance, times=[0.013])
    result = riesz.solve(problem, observers=[states := States()])
    x = dense.sample(result.grid, lambda x, y: x)
    matrix = dense.matrix(result.grid, problem.orders, diffusivity)
    steady = np.linalg.solve(matrix, 3 + 0 * x)
    errors = [
        dense.error(u, steady + expm(-t * matrix / (1 + x)[:, None]) @ ((x < 0.45) - steady))
        for t, u in states.at.items()
    ]
    assert result.stepping["stepper"] == f"projection by {kind}" and 0.013 in states.at
    assert max(errors) < tolerance and errors[-1] < 3 * result.time_error < 3 * tolerance


def test_a_mode_keeps_its_relative_accuracy_as_it_decays():
    problem = riesz.Problem(orders=2, scheme="centered", shape=49, initial="sin(pi*x) + sin(3*pi*x)", end=6)
    result, rate = riesz.solve(problem), (100 * np.sin(np.pi / 100)) ** 2
    assert is_projected(result)
    assert dense.error(result.array(), np.exp(-6 * rate) * np.sin(np.pi * result.coordinates[0])) < 1e-3


@pytest.mark.parametrize(
    "source",
    [
        lambda x, t: np.interp(t, np.linspace(0, 1, 1000), np.arange(1000) % 7) * np.cos(np.pi * x) ** 2,
        lambda t: (np.arange(1000) % 7)[np.searchsorted(np.linspace(0, 1, 1000), t)] / 2,
    ],
    ids=["joined", "held"],
)
def test_a_thousand_readings_take_no_steps_and_keep_their_total(source):
    result = riesz.solve(riesz.Problem(orders=1.5, shape=30, edges="reflecting", source=source, end=1))
    readings = np.arange(1000) % 7
    total = np.trapezoid(readings) if "x" in source.__code__.co_varnames else readings[1:].sum()
    assert is_projected(result) and result.steps < 20
    assert result.series["total"][-1] == pytest.approx(total / 999 / 2, rel=1e-9)


def test_a_release_is_kept_though_its_time_differs_from_another_by_rounding():
    keys = {"orders": 1.5, "shape": 21, "edges": "periodic", "end": 3, "times": np.linspace(0, 3, 11)[1:]}
    for more in ({}, {"order": 0.7}, {"reaction": "0*u^2"}, {"steps": 10, "method": "beuler"}):
        result = riesz.solve(riesz.Problem(releases=[{"at": 0.5, "time": 0.9}], **keys, **more))
        assert result.series["total"][-1] == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize(
    "keys",
    [{"capacity": "1 + t"}, {"velocity": "t"}, {"source": "sin(x*t)"}, {"reaction": "t*u"}, {"capacity": "x > 0.3"}],
    ids=str,
)
def test_what_does_not_fit_is_stepped(keys):
    assert not is_projected(riesz.solve(replace(PLAIN, shape=(7, 5), **keys)))


def test_more_spaces_than_the_memory_allows_are_stepped(monkeypatch):
    problem = replace(PLAIN, order=0.6, shape=(7, 5), releases=[{"at": [0.5, 0.5], "time": t} for t in (0.05, 0.1)])
    projected = riesz.solve(problem)
    monkeypatch.setattr("petsc_riesz.projection.projector._SMALL", 0)
    monkeypatch.setattr("petsc_riesz.projection.projector.MOST_FIELDS", 30)
    stepped = riesz.solve(problem)
    assert is_projected(projected) and not is_projected(stepped)
    assert dense.error(projected.array(), stepped.array()) < 1e-3


@pytest.mark.slow
def test_windows_follow_a_plume_as_petscs_own_steps_do():
    result = riesz.solve(PLUME)
    assert is_projected(result) and result.stepping["steps_taken"] == 12
    stepped = riesz.solve(replace(PLUME, method="arkimex", steps=450))
    assert dense.error(result.array(), stepped.array()) < 1e-3


class Signal(riesz.Observer):
    def __init__(self, step):
        self.step = step

    def record(self, run):
        if run.step == self.step and dense.WORLD.rank == 0:
            signal.raise_signal(signal.SIGTERM)

    def rewind(self, run):
        pass


@pytest.mark.parametrize("problem", [PLUME, replace(PLAIN, order=0.5, source="t")], ids=["windows", "caputo"])
def test_it_stops_on_a_signal_and_resumes_with_its_frames(problem, folder):
    def run(*observers):
        output = riesz.Output(folder / "u.h5", checkpoint=folder / "run.chk")
        return riesz.solve(problem, observers=[*observers, output]), output.resumed_at

    whole = riesz.solve(problem, observers=[riesz.Output(folder / "whole.h5")])
    with pytest.raises(SystemExit):
        run(Signal(5))
    result, resumed_at = run()
    assert resumed_at == whole.series["t"][5] and is_projected(result)
    with h5py.File(folder / "whole.h5") as expected, h5py.File(folder / "u.h5") as file:
        assert np.array_equal(file["t"], expected["t"])
        assert max(map(dense.error, file["u"], expected["u"])) < 1e-3


def test_a_tighter_tolerance_or_other_options_can_follow_a_checkpoint(folder):
    def run(problem, **petsc):
        output = riesz.Output(checkpoint=folder / "run.chk")
        return riesz.solve(problem, settings=riesz.Settings(petsc=petsc), observers=[output])

    exact = riesz.solve(replace(PLAIN, tolerance=1e-9)).array()
    assert run(replace(PLAIN, tolerance=0.1), ts_max_steps=3).steps == 3
    assert dense.error(run(replace(PLAIN, tolerance=1e-7)).array(), exact) < 1e-7
    stepped = run(PLAIN, snes_linesearch_type="basic")
    assert not is_projected(stepped) and dense.error(stepped.array(), exact) < 1e-3


def test_steps_that_start_anew_and_are_killed_leave_the_checkpoint_of_a_projection_whole(folder):
    class Kill(riesz.Observer):
        def watch(self, run):
            if run.step == 2:
                raise KeyboardInterrupt

    def run(*observers, **petsc):
        output = riesz.Output(folder / "u.h5", checkpoint=folder / "run.chk")
        riesz.solve(PLAIN, settings=riesz.Settings(petsc=petsc), observers=[output, *observers])
        return output.resumed_at

    run(ts_max_steps=3)
    with pytest.raises(KeyboardInterrupt):
        run(Kill(), snes_linesearch_type="basic")
    assert run() == pytest.approx(PLAIN.end / 4)
