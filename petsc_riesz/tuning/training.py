"""Fitting regressors with scikit-learn: ours, and the paper's."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from petsc4py import PETSc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from ..config.settings import Settings
from ..problems.problem import Problem
from ..relaxation.model import Feature, Regressor
from ..studies.contest import first_system
from .systems import Family
from .trial import USES, Trial

FEATURES: dict[str, list[Feature]] = {
    "galerkin": ["low", "high", "order", "load", "halved"],
    "banded": ["low", "high", "order", "load", "halved", "odd", "jump", "sweeps"],
}
PAPER_SIZES = range(5, 51, 5)


def fit(features: Sequence[Feature], inputs: Any, offsets: Any, prior: Any, noise: Any) -> Regressor:
    """The kernel's settings maximise the marginal likelihood. `noise` is a pair of bounds."""
    inputs, offsets = np.round(inputs, 4), np.round(offsets, 4)
    spans = np.ptp(inputs, axis=0).clip(min=0.1)
    kernel = ConstantKernel(1e-3, (1e-8, 1)) * RBF(spans / 2, np.outer(spans, [0.1, 2]))
    kernel += WhiteKernel(noise[1] ** 2, np.square(noise))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # a setting at its bound
        fitted = GaussianProcessRegressor(kernel).fit(inputs, offsets).kernel_
    return Regressor(
        features=list(features),
        prior=prior,
        amplitude=_rounded(fitted.k1.k1.constant_value**0.5),
        length_scales=[_rounded(scale) for scale in np.ravel(fitted.k1.k2.length_scale)],
        noise=_rounded(fitted.k2.noise_level**0.5),
        inputs=inputs.tolist(),
        offsets=offsets.tolist(),
    )


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def train(kind: str, family: Family, problems: int, seed: int) -> Regressor:
    """On random problems. A coarse level is like the finest of another problem, so only the finest is sampled."""
    random, inputs, offsets = np.random.default_rng(seed), [], []
    for _ in range(problems):
        with Trial(*family.draw(random), USES[kind]) as trial:
            spectrum = trial.spectra[0]
            inputs.append([getattr(spectrum, name) for name in FEATURES[kind]])
            factor = trial.middle_factor() if kind == "banded" else trial.best_factor()
            offsets.append(spectrum.omega * (factor - 1))
    return fit(FEATURES[kind], inputs, offsets, "symbol", noise=(1e-3, 0.2))


def train_as_in_paper(problem: Problem) -> Regressor:
    """On N alone, for one problem. The prior mean is constant: with zero, ω would vanish for large N."""
    omegas = []
    for n in PAPER_SIZES:
        small = replace(problem, shape=[n] * problem.stiffness.grid.ndim, scheme="grunwald")
        mat, definite, b = first_system(small, Settings(), PETSc.COMM_SELF.tompi4py())
        definite.destroy()
        with Trial(mat, b, USES["galerkin"].updated(petsc={"pc_mg_levels": 2})) as trial:
            omegas.append(trial.best_factor() * trial.spectra[0].omega)
    mean = round(float(np.mean(omegas)), 4)
    return fit(["n"], np.c_[PAPER_SIZES], np.subtract(omegas, mean), mean, noise=(1e-4, 1e-4))
