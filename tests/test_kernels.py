"""The sums and the limits of a kernel's entries, and its flux."""

import numpy as np
import pytest

from petsc_riesz import Grid
from petsc_riesz.numerics.mean_flux import MeanFlux
from petsc_riesz.numerics.stiffness import Stiffness

KERNELS = [
    {"order": 1.3},
    {"order": 1.8, "skew": 0.6},
    {"order": 1.2, "skew": -1, "scheme": "grunwald"},
    {"order": 1.5, "skew": 1, "tempering": 0.3},
    {"order": 1.6, "scheme": "centered4"},
]


def kernel(order, skew=0.0, edges="absorbing", **keys):
    return Stiffness.on(Grid(50, edges=edges), order, skew=skew, **keys).kernel(0, skew)


@pytest.mark.parametrize("keys", [*KERNELS, {"order": 0.4, "skew": 0.5}, {"order": 2}])
def test_the_two_tails_and_the_middle_sum_to_zero(keys):
    jumps = kernel(**keys)
    for lag in (1, 2, 7, 300):
        tails = sum(jumps.tails(side, range(lag, lag + 1))[0] for side in (1, -1))
        assert abs(tails + jumps.entries(range(1 - lag, lag)).sum()) < 1e-13 * jumps.centre


@pytest.mark.parametrize("keys", KERNELS)
@pytest.mark.parametrize("edges", ["periodic", "open"])
def test_the_flux_differs_between_faces_by_the_derivative_and_a_constant_has_none(keys, edges):
    jumps = kernel(**keys, edges=edges)
    derivative, flux = jumps.dense(), MeanFlux.of(jumps).dense()
    assert np.abs((flux + derivative / 2)[:-1] - (flux - derivative / 2)[1:]).max() < 1e-13 * jumps.centre
    assert np.abs(flux.sum(axis=1)).max() < 1e-12 * jumps.centre


@pytest.mark.parametrize("keys", KERNELS)
@pytest.mark.parametrize("kind", [lambda jumps: jumps, MeanFlux.of], ids=["jumps", "flux"])
def test_long_lags_have_the_continuous_rate(keys, kind):
    own, lags = kind(kernel(**keys)), np.array([-2000, 2000])
    entries = np.array([own.entries(range(lag, lag + 1))[0] for lag in lags])
    assert (
        np.abs(entries / own.spacing + own.far_rate(lags * own.spacing)).max()
        < 2e-2 * np.abs(entries / own.spacing).max()
    )
