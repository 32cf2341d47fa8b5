"""Problem files as people save them, and as they break them."""

import random
from dataclasses import replace

import numpy as np
import pytest
from launch import ROOT

import petsc_riesz as riesz
from petsc_riesz.problems import gallery

CLEAN = """orders = [1.5, 2.0]
shape = [5, 4]
bounds = [[-1.0, 1.0], [0.0, 2.0]]
diffusivity = 2.0
capacity = { file = "d.npy" }
initial = "x*y"
source = 1.0
reaction = "-u^3"
inside = "x + y < 2"

[time]
end = 1.0
steps = 2
"""
STUDY = """orders = ["a", 0.7]
shape = [5, 4]
edges = ["absorbing", "periodic"]
skew = [0.5, "x - 0.5"]
form = "pointwise"
tempering = [0, 2]
velocity = ["k*y", 1]
diffusivity = "1 + x"
isotropic = false
scheme = "fitted"
exterior = "x < 0"
[parameters]
a = 1.5
k = 2
[species.v]
reaction = "w - v"
[species.w]
diffusivity = 0
reaction = "v - w"
[probes]
well = [0.5, 0.5]
[[releases]]
at = [0.3, 0.6]
mass = 2
time = 0.05
species = "v"
[time]
end = 0.1
order = 0.8
times = [0.02]
tolerance = 0.1
"""
CAPACITY = np.arange(1.0, 21).reshape(5, 4)


@pytest.fixture
def solved(tmp_path):
    folder = tmp_path / "données d'été"
    folder.mkdir()
    np.save(folder / "d.npy", CAPACITY)
    np.save(folder / "é.npy", np.asfortranarray(CAPACITY.astype(">i4")))
    np.save(folder / "objects.npy", np.array([None]), allow_pickle=True)
    (folder / "table.csv").write_text("1,2\n")

    def solve(content):
        (folder / "p.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return riesz.solve(riesz.load_problem(folder / "p.toml")).array()

    return solve


def test_a_file_equals_the_same_problem_in_python(solved):
    problem = riesz.Problem(
        orders=(1.5, 2),
        diffusivity=2,
        capacity=CAPACITY,
        initial=lambda x, y: x * y,
        source=1,
        reaction=lambda u: -(u**3),
        inside=lambda y, x: x + y < 2,
        end=1,
        steps=2,
    )
    expected = riesz.solve(problem, riesz.Grid((5, 4), [(-1, 1), (0, 2)])).array()
    np.testing.assert_allclose(solved(CLEAN), expected, rtol=1e-7)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "# Lévy, γ = 1.5\n" + CLEAN.replace("d.npy", "é.npy"),
        ("# Lévy\n" + CLEAN).encode("cp1252"),
        CLEAN.replace(".0", ""),
        CLEAN.replace("steps = 2", "steps = 2.0").replace("source = 1.0", 'source = "1"'),
    ],
    ids=["mark", "windows", "accents", "ansi", "integers", "reals"],
)
def test_saved_another_way_it_gives_the_same(content, solved):
    np.testing.assert_array_equal(solved(content), solved(CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("source", "sorce", "unknown key 'sorce': did you mean source"),
        ("steps", "step", r"\[time\]: unknown key 'step': did you mean steps"),
        ("steps = 2", "exact = 0", r"move it above \[time\]"),
        ("[time]", "", r"move it below \[time\]"),
        ("end = 1.0", "", "end is missing"),
        ("end = 1.0", "end = nan", "end is nan"),
        ("steps = 2", "steps = 2.5", "steps: it must be a whole number"),
        ("steps = 2", 'method = "bfd"', "did you mean bdf"),
        ("orders = [1.5, 2.0]", "", "orders is missing"),
        ("[1.5, 2.0]", "[1.5, 2.5]", "order 2.5 on axis y"),
        ("shape = [5, 4]", "", "no shape"),
        ("[5, 4]", "[5, 0]", "size 0 on axis y"),
        ("[5, 4]", "[4, 5]", r"capacity: the array has shape \(5, 4\)"),
        ("[5, 4]", "[1000000000, 1000000000]", "needs at least"),
        ("[5, 4]", f"[5, {10**400}]", "no machine can hold"),
        ('"x*y"', "x*y", "line 6"),
        ('"x*y"', '"x*z"', "initial: unknown name 'z'"),
        ('"x*y"', '"log(x)"', "initial: value = NaN at x = -0.666667, y = 0.4"),
        ('"-u^3"', "1e308", "reaction: value = 1e[+]308 at .*choose other units"),
        ('"x*y"', "[1, 2]", "initial: it must be a number, a formula"),
        ("d.npy", "e.npy", "capacity: cannot read .*e.npy"),
        ("d.npy", "table.csv", "capacity: .*numpy.save"),
        ("d.npy", "objects.npy", "capacity: .*numpy.save"),
        ("source = 1.0", "source = " + "[" * 2000, "nested too deeply"),
        ("source = 1.0", "a" + ".a" * 20000 + " = 1", "5000 in a line"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_named_with_its_file(old, new, message, solved):
    with pytest.raises(riesz.InputError, match=f"p.toml: .*{message}"):
        solved(CLEAN.replace(old, new))


ODD_VALUES = """0 -1 1 3 0.5 1e308 -1e308 5e-324 nan inf true "" "x" "t" "u" "1/0" "\\u0000"
    [] [[]] [1] [1,2] [[1,2],3] [[2,1],[0,1]] [[-1e308,1e308],[0,5e-324]] [1,2,3,4] ["a"]
    {} {file=1} {file=""} {file="\\u0000"} {file="."}
    1979-05-27 07:32:00 99999999999999999999999999 [9007199254740992,9007199254740992]""".split()  # noqa: SIM905


def mutated(text, rng):
    lines = text.splitlines()
    for _ in range(rng.randint(1, 2)):
        i, kind = rng.randrange(len(lines)), rng.random()
        if kind < 0.7:
            lines[i] = f"{lines[i].partition(' =')[0]} = {rng.choice(ODD_VALUES)}"
        elif kind < 0.8:
            lines.insert(rng.randrange(len(lines)), lines.pop(i))
        else:
            at = rng.randint(0, len(lines[i]))
            lines[i] = lines[i][:at] + rng.choice("[]{}\"',.=#-\\\0é ") + lines[i][at + rng.randint(0, 2) :]
    return "\n".join(lines)


@pytest.mark.slow
@pytest.mark.seeds(1)
@pytest.mark.parametrize("text, count", [(CLEAN, 400), (STUDY, 150)], ids=["plain", "study"])
def test_a_mutated_file_is_solved_or_refused(text, count, seed, solved):
    rng = random.Random(seed)
    for _ in range(count):
        content = mutated(text, rng)
        try:
            assert np.isfinite(solved(content)).all(), content
        except (riesz.InputError, riesz.ConvergenceError) as error:
            assert "p.toml" in str(error), content


@pytest.mark.parametrize("source", [*gallery.FILES, *sorted(ROOT.glob("examples/*.toml"))], ids=str)
@pytest.mark.slow
def test_the_gallery_and_the_examples_solve(source):
    problem = riesz.load_problem(source)
    u = riesz.solve(replace(problem, shape=[15] * problem.stiffness.grid.ndim)).array()
    assert 1e-4 < np.abs(u).max() < 1e2
