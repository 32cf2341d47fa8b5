"""The command, run as users run it."""

import json
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import termios
import time

import h5py
import numpy as np
import psutil
import pytest
from launch import ENVIRONMENT, ROOT, mpiexec, run
from memory_use import needs_glibc


@pytest.fixture
def command(tmp_path):
    def launch(line, ranks=1, status=0):
        done = run(ranks, "petsc-riesz", *shlex.split(line), cwd=tmp_path)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return launch


@pytest.mark.slow
def test_summary_and_report_on_any_number_of_ranks(command, tmp_path):
    (tmp_path / "options").write_text("-riesz_n 9\n-riesz_steps 4\n-riesz_report r.json\n")
    reports = []
    for ranks in (1, 3):
        done = command("solve paper-5.1 -options_file options -riesz_n 64 -riesz_paper -riesz_omega 1", ranks)
        headings = [line.split()[0] for line in done.stdout.splitlines()]
        assert headings == ["problem", "steps", "time", "solver", "iterations", "omega", "error", "time", "wrote"]
        reports.append(json.loads((tmp_path / "r.json").read_text()))
    assert reports[0]["converged"] and reports[0]["iterations"] == reports[1]["iterations"]
    assert abs(reports[0]["iterations"][0] - 27) <= 1  # the paper's first table
    assert reports[0]["error_max"] == pytest.approx(reports[1]["error_max"]) and len(reports[0]["iterations"]) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solv paper-5.1", "did you mean solve?"),
        ("solve", "usage: petsc-riesz solve PROBLEM"),
        ("solve paper-51", "did you mean paper-5.1?"),
        ("solve paper-5.1 -riesz_step 3", "did you mean -riesz_steps?"),
        ("solve paper-5.1 -riesz_orders 1.4, 1.8", "stray word '1.8'"),
        ("solve paper-5.1 -riesz_orders 0.8 -riesz_paper", "grunwald scheme needs 1 < order"),
        ("solve paper-5.1 -riesz_n -3", "size -3 on axis x"),
        ("solve paper-5.1 -ksp_type gc", "KSP type gc"),
        ("solve paper-5.1 -riesz_orders 1", "source: value = "),
        ("solve paper-5.1 -ts_type rk", "-ts_type is 'rk'"),
        ("solve paper-3.1 -ts_type cn", "needs a positive capacity"),
        ("solve paper-5.1 -options_file none", "cannot read the options file none"),
        ("solve paper-5.1 -riesz_output no/u.h5", "cannot write no/u.h5"),
        (
            "solve paper-5.1 -riesz-n 7",
            "-riesz-n would be ignored, since nothing in this run reads it: did you mean -riesz_n?",
        ),
        ("solve paper-5.1 -reisz_output u.h5", "did you mean -riesz_output?"),
        ("solve paper-5.1 -ksp_rtol=1e-12", "put a space between"),
        ("solve exit-time -ksp_rtoll 1", "-ksp_rtoll would be ignored"),
        ("solve exit-time -ts_type bdf", "steady, so -ts_type has no meaning"),
        ("solve paper-5.1 -riesz_tolerance 1e-5", "-riesz_tolerance would be ignored"),
        ("solve paper-5.1 -riesz_output x.npy -riesz_output y.h5", "join the files by commas"),
        ("solve paper-5.1 -riesz_orders '1.3 1.7'", "it takes numbers joined by commas"),
        ("compare paper-5.1 -pc_type jacobi", "compare chooses the methods"),
        ("compare paper-5.1 -riesz_output u.h5", "does not take -riesz_output"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(line, message, command):
    done = command(line, ranks=2, status=2)
    assert message in done.stderr and len(done.stderr.splitlines()) == 1 and done.stdout == ""


@pytest.mark.slow
def test_no_output_replaces_another_file(command, tmp_path):
    files = {"notes": "mine", "p.toml": 'orders = 1.5\nshape = 3\ncapacity = { file = "d.npy" }\n[time]\nend = 1'}
    for name, text in (files | {"options": "-riesz_steps 2"}).items():
        (tmp_path / name).write_text(text)
    np.save(tmp_path / "d.npy", np.ones(3))
    for more, role in [
        ("-riesz_report p.toml", "the problem file"),
        ("-riesz_output ./d.npy", "the capacity"),
        ("-riesz_output u.h5 -riesz_report u.h5", "another output"),
        ("-options_file options -riesz_report options", "the options file"),
    ]:
        assert f"is {role}" in command(f"solve p.toml {more}", status=2).stderr
    command("solve p.toml -riesz_report 'notes 2.json' -riesz_output '${HOME}.h5'")
    assert all((tmp_path / name).read_text() == text for name, text in files.items())
    assert len(list(tmp_path.iterdir())) == 6 and json.loads((tmp_path / "notes 2.json").read_text())["converged"]
    with h5py.File(tmp_path / "${HOME}.h5") as file:
        assert file["t"][-1] == 1


@pytest.mark.slow
def test_output_past_the_limit_on_file_sizes_gets_a_message(tmp_path):
    line = "ulimit -f 16384; petsc-riesz solve plume -riesz_n 255 -riesz_steps 40 -ts_type beuler -riesz_output u.h5"
    done = run(1, "bash", "-c", line, cwd=tmp_path)
    assert (
        done.returncode == 2 and "cannot write u.h5: File too large" in done.stderr and "Traceback" not in done.stderr
    )


@pytest.mark.slow
def test_petscs_options_for_times_are_obeyed(command, tmp_path):
    line = (
        "solve plume -riesz_n 9 -riesz_steps 4 -riesz_output u.h5 -ts_eval_times 0.3,0.7 -ts_run_steps 4 -options_left"
    )
    assert "no unused options" in command(f"{line} -ts_view_solution :last.txt").stdout
    assert (tmp_path / "last.txt").read_text().startswith("Vec Object")
    with h5py.File(tmp_path / "u.h5") as file:
        assert file["t"][:].tolist() == [0, 0.3, 0.5, 0.7, 1]


@pytest.mark.slow
def test_a_failed_solve_gets_status_1(command, tmp_path):
    done = command("solve paper-5.1 -ksp_max_it 1 -riesz_report r.json", ranks=2, status=1)
    assert "-ksp_max_it" in done.stderr and len(done.stderr.splitlines()) == 1
    assert json.loads((tmp_path / "r.json").read_text())["converged"] is False


@pytest.mark.slow
def test_help_and_unused_options(command):
    ours = command("--help").stdout
    assert "compare PROBLEM" in ours and "-riesz_checkpoint FILE" in ours and "-riesz_omega" in ours
    both = command("solve paper-5.1 -riesz_n 8 -help").stdout
    assert all(name in both for name in ("-riesz_output", "-riesz_omega", "-ksp_rtol", "-ts_type"))
    assert "no unused options" in command("solve plume -riesz_n 8 -riesz_steps 2 -options_left").stdout


@pytest.mark.slow
def test_a_gallery_file_starts_a_convergence_study(command, tmp_path):
    assert "Lévy flight" in command("gallery").stdout
    command("gallery paper-3.1 mine.toml", ranks=2)
    assert "File exists" in command("gallery plume mine.toml", status=2).stderr
    assert "observed order: 2.0" in command("convergence mine.toml -riesz_report r.json", ranks=2).stdout
    assert len(json.loads((tmp_path / "r.json").read_text())["levels"]) == 4


@pytest.mark.slow
def test_compare_races_every_method(command, tmp_path):
    done = command("compare paper-5.1 -riesz_paper -riesz_steps 4 -riesz_report r.json", ranks=2)
    entries = json.loads((tmp_path / "r.json").read_text())
    assert len(entries) == 6 and all(name in done.stdout and not e["failure"] for name, e in entries.items())
    assert entries["CG"]["iterations"] == pytest.approx(97, rel=0.04)  # the paper's first table
    assert entries["V-cycle, GPR"]["iterations"] < entries["V-cycle, omega = 1"]["iterations"]
    assert (tmp_path / "paper-5.1-compare.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_compare_takes_gmres_for_an_unsymmetric_operator(command):
    assert re.search(r"^GMRES, multigrid +\d ", command("compare aquifer -riesz_n 63,9").stdout, re.MULTILINE)


@pytest.mark.slow
def test_what_release_0_1_0_stored_resumes_to_its_own_answer(command, tmp_path):
    shutil.copytree(ROOT / "tests/data/0.1.0", tmp_path, dirs_exist_ok=True)
    command("solve plume.toml -riesz_n 9,5 -riesz_output u.h5 -riesz_every 10 -riesz_checkpoint run.chk", ranks=2)
    with h5py.File(tmp_path / "u.h5") as file:
        assert file["t"][:] == pytest.approx([0, 0.5, 1, 1.5, 2])
        np.testing.assert_allclose(file["u"][-1].T, np.load(tmp_path / "whole.npy"), rtol=1e-6)


LONG = "solve plume -riesz_n 47,31 -riesz_steps 150 -ts_type bdf -riesz_every 7"


@pytest.mark.slow
def test_a_killed_run_resumes_on_other_ranks(command, tmp_path):
    command(f"{LONG} -riesz_output whole.h5")
    line = f"{LONG} -riesz_output u.h5 -riesz_checkpoint run.chk"
    for ranks, how, more in [
        (2, signal.SIGTERM, ""),
        (2, signal.SIGUSR1, ""),
        (2, signal.SIGINT, ""),
        (1, signal.SIGKILL, "1e-9"),
    ]:
        frames = [int(path.stem.split("-")[1]) for path in tmp_path.glob("run.chk.frames/frame-*.npy")]
        frame = max(frames, default=0) // 7 * 7 + 14  # one that only this run can write, however far the last one got
        words = mpiexec(ranks, "petsc-riesz", *line.split(), "-riesz_checkpoint_seconds", more or "600")
        process = subprocess.Popen(words, cwd=tmp_path, env=ENVIRONMENT, stdin=subprocess.DEVNULL)
        while not (tmp_path / f"run.chk.frames/frame-{frame}.npy").exists() and process.poll() is None:
            time.sleep(0.002)
        for child in psutil.Process(process.pid).children(recursive=True):
            if child.name() == "petsc-riesz":  # a batch system signals the ranks themselves
                child.send_signal(how)
        assert process.wait(60) == 128 + how or how == signal.SIGKILL
        assert (tmp_path / "run.chk").exists() and not (tmp_path / "u.h5").exists()
    assert "resumed" in command(line, ranks=3).stdout
    with h5py.File(tmp_path / "whole.h5") as expected, h5py.File(tmp_path / "u.h5") as file:
        np.testing.assert_allclose(file["t"], expected["t"])
        np.testing.assert_allclose(file["u"], expected["u"], atol=1e-5)


@pytest.mark.slow
def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log():
    code = """import petsc_riesz as r
r.solve(r.Problem(orders=2, end=1, steps=4, method="beuler"), 5, observers=[r.Progress(0)])"""
    assert run(2, "python", "-c", code).stderr.splitlines()[1].startswith("step 2, t = 0.5 of 1")
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run(["python", "-c", code], stderr=terminal, check=True, timeout=60)
    assert b"25%|" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)


MEMORY = """
import memory_use
import petsc_riesz as riesz

class Readings(riesz.Observer):
    def record(self, run):
        if run.step % (steps // 5) == 0:
            readings.append(memory_use.held())

for reaction, steps in [(None, 1000), ("-u^3", 400)]:
    readings, fields = [], {"capacity": "1 + x*t", "source": "sin(9*t)", "reaction": reaction}
    problem = riesz.Problem(orders=1.5, end=1, steps=steps, method="beuler", **fields)
    riesz.solve(problem, (48, 40), observers=[Readings()])
    size, _ = memory_use.growth(readings, steps // 5)
    assert size < 1000, readings  # bytes in a step, with its row of the series; the smallest Vec takes 3,000
"""


@pytest.mark.slow
@needs_glibc
def test_memory_stays_flat_over_1000_steps():
    variables = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "0"}
    done = run(2, "python", "-m", "mpi4py", "-c", MEMORY, cwd=ROOT / "tests", env=variables)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_python_example(ranks, tmp_path):
    done = run(ranks, "python", ROOT / "examples" / "problem_from_python.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert 0.9 < float(done.stdout.split()[-1]) < 1 and (tmp_path / "colony.png").exists()
