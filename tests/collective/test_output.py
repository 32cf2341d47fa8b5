"""Output files, read back by programs that share no code with the writers; and restarts."""

import errno
import json
import os
import signal
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from xml.etree import ElementTree

import dense
import h5py
import numpy as np
import pytest
from PIL import Image

import petsc_riesz as riesz

PROBLEM = riesz.Problem(
    orders=(1.4, 1.7),
    shape=(11, 7),
    capacity="1 + x*t",
    initial=lambda x, y: x * np.sin(3 * y),
    source="cos(9*t)*y",
    end=1,
    steps=10,
    method="beuler",
)


def on_one_rank(action):
    dense.WORLD.Barrier()
    if dense.WORLD.rank == 0:
        action()
    dense.WORLD.Barrier()


class States(riesz.Observer):
    def __init__(self):
        self.times, self.arrays = [], []

    def record(self, run):
        self.times.append(run.time)
        self.arrays.append(run.result().array())


class Crash(riesz.Observer):
    def __init__(self, step):
        self.step = step

    def record(self, run):
        if run.step == self.step:
            raise KeyboardInterrupt


def read_vti(path):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXML import vtkXMLImageDataReader

    reader = vtkXMLImageDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    image = reader.GetOutput()
    return vtk_to_numpy(image.GetPointData().GetArray("u")).reshape(image.GetDimensions()[::-1]).T, image


@pytest.mark.parametrize("shape", [(2,), (9,), (5, 3), (4, 1), (3, 4, 5)], ids=str)
def test_fields_hold_the_solution(shape, folder):
    grid = riesz.Grid(shape, [(-1, 1), (0, 3), (2, 2.5)][: len(shape)])
    problem = riesz.Problem(orders=1.5, initial=dense.random(grid.size).reshape(shape), end=0.05, steps=5)
    names, states = ["u.h5", "a&b.pvd", "u.npy", "u.vti"], States()
    riesz.solve(problem, grid, observers=[riesz.Output(*(folder / n for n in names), every=2), states])
    dense.WORLD.Barrier()
    times, arrays = (np.array(values)[[0, 2, 4, 5]] for values in (states.times, states.arrays))

    assert sorted(path.name for path in folder.iterdir()) == sorted([*names, "a&b_vti"])
    np.testing.assert_array_equal(np.load(folder / "u.npy"), arrays[-1], strict=True)
    with h5py.File(folder / "u.h5") as file:
        np.testing.assert_array_equal([frame.T for frame in file["u"]], arrays, strict=True)
        for name, values in zip("txyz", [times, *grid.axes()]):
            np.testing.assert_array_equal(file[name], values)
    values, image = read_vti(folder / "u.vti")
    np.testing.assert_array_equal(values.reshape(shape), arrays[-1])
    assert image.GetBounds()[: 2 * len(shape)] == pytest.approx([x[i] for x in grid.axes() for i in (0, -1)])
    listed = ElementTree.parse(folder / "a&b.pvd").findall("Collection/DataSet")
    assert [float(entry.get("timestep")) for entry in listed] == list(times)
    np.testing.assert_array_equal([read_vti(folder / e.get("file"))[0].reshape(shape) for e in listed], arrays)


def test_a_map_is_the_right_way_up_and_titles_stay_text(folder):
    problem = replace(PROBLEM, initial="(x < 0.5)*(y > 0.5)", capacity=1e9, steps=2, name=r"$\nonsense{$")
    riesz.solve(problem, observers=[riesz.Output(folder / "u.png", folder / "u.gif")])
    pixels = np.array(Image.open(folder / "u.png").convert("RGB"))
    rows, columns = np.nonzero(np.abs(pixels - np.array([253, 231, 37])).sum(axis=2) < 6)  # viridis at its top
    assert np.median(rows) < 0.45 * pixels.shape[0] and np.median(columns) < 0.4 * pixels.shape[1]
    assert Image.open(folder / "u.gif").n_frames == 3


def test_a_failed_run_keeps_earlier_output_and_its_own_steps(folder):
    def observers():
        return [riesz.Output(folder / "u.h5", folder / "u.npy"), riesz.Report(folder / "report.json")]

    riesz.solve(PROBLEM, observers=observers())
    before = [(folder / name).read_bytes() for name in ("u.h5", "u.npy")]
    with pytest.raises(riesz.ConvergenceError, match="at t = 0.2"):
        riesz.solve(replace(PROBLEM, source="1e200*(t > 0.25)"), observers=observers())
    assert [(folder / name).read_bytes() for name in ("u.h5", "u.npy")] == before
    assert json.loads((folder / "report.json").read_text())["converged"] is False
    with h5py.File(folder / "u.partial.h5") as file:
        assert file["t"][:] == pytest.approx([0, 0.1, 0.2])


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing/u.h5", "No such file"), ("u.hdf", "unknown kind"), ("d.npy", "not a plain file")],
)
def test_a_bad_output_path_is_refused_before_any_step(name, message, folder):
    (folder / "d.npy").mkdir(exist_ok=True)
    with pytest.raises(riesz.InputError, match=message):
        riesz.solve(PROBLEM, observers=[riesz.Output(folder / name), Crash(0)])


def test_a_finished_run_is_not_lost_if_its_output_cannot_be_written(folder):
    (folder / "u_vti").touch()
    with pytest.raises(riesz.InputError, match="(?s)cannot write.*remain as .npy files"):
        riesz.solve(PROBLEM, observers=[riesz.Output(folder / "u.pvd")])
    assert dense.error(np.load(folder / "u.pvd.frames/frame-10.npy"), riesz.solve(PROBLEM).array()) < 1e-12


def checkpointed(folder, problem=PROBLEM, *observers):
    output = riesz.Output(folder / "u.h5", every=3, checkpoint=folder / "run.chk", checkpoint_seconds=0)
    return riesz.solve(problem, observers=[output, *observers])


@pytest.mark.parametrize(
    ("stepping", "reaction"),
    [
        ("", None),
        ("-ts_type bdf", "u - u^3"),
        ("-ts_type bdf -ts_bdf_order 4", None),
        ("-ts_type arkimex", None),
        ("-ts_type bdf -ts_adapt_type basic -ts_atol 3e-2", None),
        ("-ts_type cn -ts_adapt_type basic -ts_atol 0.1", None),
    ],
)
def test_an_interrupted_run_ends_as_an_unbroken_one(stepping, reaction, folder, options):
    options(stepping)
    problem = replace(PROBLEM, reaction=reaction)
    whole = riesz.solve(problem, observers=[riesz.Output(folder / "whole.h5", every=3)])
    for step in (1, 2, 7):
        with pytest.raises(KeyboardInterrupt):
            checkpointed(folder, problem, Crash(step))
    for _ in range(2):  # the second time there is nothing left to do, and the series must stay whole
        result = checkpointed(folder, problem, Crash(6))
        assert whole.steps == result.steps <= len(result.iterations)
        with h5py.File(folder / "whole.h5") as expected, h5py.File(folder / "u.h5") as file:
            assert dense.error(file["t"][:], expected["t"][:]) < 1e-5
            assert dense.error(file["u"][:], expected["u"][:]) < (1e-5 if "adapt" in stepping else 1e-7)


class Signal(riesz.Observer):
    """Raises a signal after so many steps of any try, recorded or not."""

    def __init__(self, number, steps):
        self.number, self.left = number, steps

    def watch(self, run):
        self.left -= 1
        if self.left == 0 and dense.WORLD.rank == dense.WORLD.size - 1:
            signal.raise_signal(self.number)


DECAY = riesz.Problem(orders=(1.5, 1.8), shape=(9, 7), initial="x*y", source="30*(t < 0.1)", end=3, times=[0.4])
# The first try does not see that the errors of a tiny departure from 1/2 matter.
ESCAPE = replace(DECAY, edges="periodic", initial="0.5 + 1e-7*x", source=0, reaction="20*(u - 0.5)*u*(1 - u)")


@pytest.mark.parametrize("steps", [None, 3])
@pytest.mark.slow
def test_a_controlled_run_resumes_through_its_tries(steps, folder):
    problem, stops = replace(ESCAPE, steps=steps), 0
    whole = riesz.solve(problem, observers=[riesz.Output(folder / "whole.h5")])
    for number in cycle([signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]):
        output = riesz.Output(folder / "u.h5", checkpoint=folder / "run.chk")
        try:
            result = riesz.solve(problem, observers=[Signal(number, 8), output])
            break
        except (KeyboardInterrupt, SystemExit) as stop:
            assert getattr(stop, "code", 130) == 128 + number
            stops += 1
    assert stops >= 3 and result.stepping["passes"] == whole.stepping["passes"] > 1
    assert result.time_error == pytest.approx(whole.time_error, rel=0.1)
    with h5py.File(folder / "whole.h5") as expected, h5py.File(folder / "u.h5") as file:
        assert 0.4 in file["t"][:] and (np.diff(file["t"]) > 0).all()
        assert dense.error(file["u"][-1], expected["u"][-1]) < 1e-4


@pytest.mark.slow
def test_a_finished_run_meets_a_tighter_tolerance_or_says_why_not(folder):
    def resumed(problem, *files, **settings):
        output = riesz.Output(*files, checkpoint=folder / f"{problem.method}.chk")
        return riesz.solve(problem, settings=riesz.Settings(**settings), observers=[output])

    loose = resumed(replace(DECAY, tolerance=1e-2))
    assert resumed(replace(DECAY, tolerance=1e-6)).time_error < 1e-6 < loose.time_error
    resumed(PROBLEM)
    with pytest.raises(riesz.InputError, match="tighter -ksp_rtol would be ignored"):
        resumed(PROBLEM, petsc={"ksp_rtol": 1e-12})
    riesz.solve(PROBLEM, observers=[riesz.Output(folder / "a.h5")])
    before = (folder / "a.h5").read_bytes()
    with pytest.raises(riesz.InputError, match="holds no frames"):
        resumed(PROBLEM, folder / "a.h5")
    assert (folder / "a.h5").read_bytes() == before


def test_a_failed_write_leaves_the_earlier_series_whole(folder, monkeypatch):
    def series():
        listed = ElementTree.parse(folder / "u.pvd").findall("Collection/DataSet")
        return [(folder / entry.get("file")).read_bytes() for entry in listed]

    def full_disk(descriptor, start, size):
        if "000006.vti" in os.readlink(f"/proc/self/fd/{descriptor}"):
            raise OSError(errno.ENOSPC, "No space left on device")

    riesz.solve(PROBLEM, observers=[riesz.Output(folder / "u.pvd")])
    before = series()
    with monkeypatch.context() as patch, pytest.raises(riesz.InputError, match="No space left"):
        patch.setattr(os, "posix_fallocate", full_disk)
        riesz.solve(replace(PROBLEM, source=5), observers=[riesz.Output(folder / "u.pvd")])
    assert series() == before
    riesz.solve(replace(PROBLEM, steps=3), observers=[riesz.Output(folder / "u.pvd")])
    dense.WORLD.Barrier()
    assert len(series()) == len(list((folder / "u_vti").iterdir())) == 4


def test_two_runs_cannot_share_an_output(folder):
    class Intruder(riesz.Observer):
        def record(self, run):
            with pytest.raises(riesz.InputError, match="another run is writing it"):
                riesz.solve(PROBLEM, observers=[riesz.Output(folder / "other.npy", folder / "u.h5")])

    riesz.solve(PROBLEM, observers=[riesz.Output(folder / "u.h5"), Intruder()])
    with h5py.File(folder / "u.h5") as file:
        assert len(file["t"]) == 11


def test_a_series_can_be_read_while_it_grows(folder):
    class Reader(riesz.Observer):
        def record(self, run):
            if run.step == 1:
                with h5py.File(folder / "u.partial.h5") as file:
                    seen.append(file["u"][0].T)

    seen = []
    riesz.solve(PROBLEM, observers=[riesz.Output(folder / "u.h5", preview_seconds=0), Reader(), states := States()])
    dense.WORLD.Barrier()
    np.testing.assert_array_equal(seen, states.arrays[:1])
    assert [path.name for path in folder.iterdir()] == ["u.h5"]


def test_a_finished_run_can_be_extended(folder):
    checkpointed(folder)
    longer = replace(PROBLEM, end=1.5, steps=15)
    assert dense.error(checkpointed(folder, longer, Crash(9)).array(), riesz.solve(longer).array()) < 1e-7
    with pytest.raises(riesz.InputError, match="past the end"):
        checkpointed(folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shape": (7, 11)}, "shape"),
        ({"orders": 1.4}, "orders"),
        ({"steps": 20}, "time step"),
        ({"method": "bdf"}, "method"),
        ({"source": "cos(9*t)*y + (t > 5)"}, "formula for source"),
        ({"capacity": lambda x, t: 1 + 1.000001 * x * t}, "capacity"),
        ({"initial": lambda x, y: (1 - x) * np.sin(3 * y)}, "initial"),
        ({"reaction": "u"}, "reaction"),
        ({"inside": "x < 0.9"}, "(inside|initial)"),
    ],
)
def test_a_checkpoint_of_another_problem_is_refused(changes, cause, folder):
    with pytest.raises(KeyboardInterrupt):
        checkpointed(folder, PROBLEM, Crash(1))
    before = (folder / "run.chk").read_bytes()
    with pytest.raises(riesz.InputError, match=f"another problem: its {cause}"):
        checkpointed(folder, replace(PROBLEM, **changes))
    assert (folder / "run.chk").read_bytes() == before


@pytest.mark.parametrize("name", ["run.chk", "run.chk.frames/frame-3.npy"])
def test_damage_is_refused(name, folder):
    checkpointed(folder)
    whole = (folder / name).read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 128]) + whole[i + 1 :] for i in (3, 24, 60, -300, -1, -8)]
    for content in [b"", whole[:50], whole[:-8], *flipped]:
        on_one_rank(lambda content=content: (folder / name).write_bytes(content))
        with pytest.raises(riesz.InputError, match="damaged|not a checkpoint"):
            checkpointed(folder)


def test_format_1_still_opens_and_a_later_one_is_refused(folder):
    stored = (Path(__file__).parent.parent / "data" / "format-1.chk").read_bytes()
    problem, path = replace(PROBLEM, steps=None, method=None, reaction="-u^3", inside="x + y < 1.5"), folder / "run.chk"
    on_one_rank(lambda: path.write_bytes(stored))
    result = riesz.solve(problem, observers=[output := riesz.Output(checkpoint=path)])
    earlier = {"steps": 10, "method": "bdf", "scheme": "centered"}
    assert output.resumed_at == pytest.approx(0.5)
    assert dense.error(result.array(), riesz.solve(replace(problem, **earlier)).array()) < 1e-6
    on_one_rank(lambda: path.write_bytes(stored.replace(b"checkpoint 1", b"checkpoint 99")))
    with pytest.raises(riesz.InputError, match="format 99.*upgrade"):
        riesz.solve(problem, observers=[output])
