"""Random operators with rough coefficients have no growing mode where the equation has none, and keep its mass."""

import itertools

import dense
import numpy as np
import pytest
import random_operators

import petsc_riesz as riesz

BATCH = 50


@pytest.mark.seeds(40, quick=range(3))
def test_fifty_random_operators(seed):
    cases = (random_operators.draw([seed, number]) for number in itertools.count())
    for case in itertools.islice((case for case in cases if not case.may_grow), BATCH):
        matrix = case.matrix()
        size = np.abs(matrix).max()
        assert np.linalg.eigvals(matrix).real.min() >= -1e-10 * size, case
        assert not case.keeps_mass or np.abs(matrix.sum(axis=0)).max() <= 1e-13 * size, case


@pytest.mark.parametrize("order", [0.9, 0.97, 1.03, 1.08])
def test_a_velocity_against_the_drift_of_a_skew(order):
    own = np.tan(np.pi * order / 2)
    for velocity in -own * np.linspace(0.1, 1.3, 9):
        matrix = dense.of_operator(riesz.Grid((27,)), orders=order, skew=1, velocity=velocity, scheme="fitted")
        assert np.linalg.eigvals(matrix).real.min() > 0, velocity
