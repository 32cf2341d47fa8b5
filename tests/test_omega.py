"""The Gaussian process, its file and its training."""

import json
import subprocess

import numpy as np
import pytest
from launch import ROOT
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import petsc_riesz as riesz
from petsc_riesz.relaxation import model
from petsc_riesz.relaxation.spectrum import Spectrum
from petsc_riesz.relaxation.weight import choose
from petsc_riesz.tuning.judging import RULES, judge
from petsc_riesz.tuning.systems import FAMILIES, Family

SHIPPED = model.load(model.SHIPPED)
FORMAT_1 = """{"format": 1, "settings": {}, "regressors": {"banded": {"features": ["n"], "prior": 0.7,
"amplitude": 0.01, "length_scales": [5], "noise": 1e-4, "inputs": [[10]], "offsets": [0.01]}}}"""


def train_omega(*arguments):
    subprocess.run([ROOT / "scripts/train_omega", *map(str, arguments)], check=True, timeout=120)


def solved_with(path, options, more=""):
    options(f"-riesz_omega_model {path} {more}")
    return riesz.solve(riesz.Problem(orders=(1.4, 1.6), source=1), (60, 60)).solver


@pytest.mark.parametrize("regressor", SHIPPED.values(), ids=SHIPPED)
def test_predictions_are_scikit_learns(regressor):
    kernel = regressor.amplitude**2 * RBF(regressor.length_scales)
    theirs = GaussianProcessRegressor(kernel, alpha=regressor.noise**2, optimizer=None)
    theirs.fit(regressor.inputs, regressor.offsets)
    points = np.array(regressor.inputs[:20]) * 1.1
    assert np.allclose(regressor.predict(points), theirs.predict(points, return_std=True), atol=1e-7)


def test_far_from_the_data_the_symbol_takes_over_and_the_cap_holds():
    near, far, hard = choose(
        SHIPPED["galerkin"],
        [
            Spectrum(0.55, 1.8, 1.5, 0, 2, 64),
            Spectrum(3, 9, 1.5, 0, 2, 64),
            Spectrum(0.01, 1.99, 2, 0, 2, 64),
        ],
    )
    assert near.source == "gpr" and 0 < near.uncertainty < 0.01 and not near.capped
    assert (far.source, far.omega) == ("symbol", 2 / 12)
    assert hard.capped and hard.omega == 1.9 / 1.99


@pytest.mark.slow
def test_the_prediction_is_near_the_best_omega():
    means = judge("galerkin", SHIPPED["galerkin"], Family(axes=(2,)), problems=4, seed=7)
    assert means["gpr"] <= 1.06 * means["best"]
    assert means["gpr"] < means["1"]


@pytest.mark.slow
def test_the_prediction_beats_every_fixed_rule_on_the_whole_family():
    means = judge("banded", SHIPPED["banded"], FAMILIES["banded"], problems=40, seed=7)
    assert means["gpr"] <= 0.97 * min(means[rule] for rule in RULES)
    assert means["gpr"] <= 1.05 * means["best"]


@pytest.mark.slow
def test_training_is_reproducible_and_its_model_can_be_selected(tmp_path, options):
    for name in "ab":
        train_omega(tmp_path / name, "--problems", 8, "--axes", 2, "--orders", 1.3, 1.7, "--anisotropy", 3)
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
    assert json.loads((tmp_path / "a").read_text())["settings"]["banded"]["orders"] == [1.3, 1.7]
    assert 0.8 < solved_with(tmp_path / "a", options, "-riesz_paper")["omega"][0] < 0.95


@pytest.mark.slow
def test_the_papers_recipe_returns_its_mean_for_large_n(tmp_path, options):
    train_omega(path := tmp_path / "paper.json", "--paper", "paper-5.1")
    regressor = model.load(path)["galerkin"]
    assert np.ravel(regressor.inputs).tolist() == list(range(5, 51, 5))
    assert regressor.predict(np.array([[512.0]]))[0] == pytest.approx(0, abs=1e-6)
    assert solved_with(path, options, "-riesz_paper")["omega"][0] == pytest.approx(regressor.prior, abs=0.02)


def test_format_1_opens(tmp_path, options):
    (path := tmp_path / "model.json").write_text(FORMAT_1, encoding="utf-8-sig", newline="\r\n")
    assert solved_with(path, options)["omega"][0] == pytest.approx(0.7)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"format": 1', '"format": 3', "format"),
        ("[0.01]", "[]", "do not match"),
        ("}}}", "", "truncated"),
        ("banded", "galerkin", "has no model for banded levels"),
    ],
)
def test_a_bad_model_is_refused(old, new, message, tmp_path, options):
    (path := tmp_path / "model.json").write_text(FORMAT_1.replace(old, new))
    with pytest.raises(riesz.InputError, match=message):
        solved_with(path, options)
