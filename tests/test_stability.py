"""Random operators with rough coefficients have no growing mode where the equation has none, and keep its mass."""

import itertools

import numpy as np
import pytest
import random_operators

BATCH = 50


@pytest.mark.seeds(40, quick=range(3))
def test_fifty_random_operators(seed):
    cases = (random_operators.draw([seed, number]) for number in itertools.count())
    for case in itertools.islice((case for case in cases if not case.may_grow), BATCH):
        matrix = case.matrix()
        size = np.abs(matrix).max()
        assert np.linalg.eigvals(matrix).real.min() >= -1e-10 * size, case
        assert not case.keeps_mass or np.abs(matrix.sum(axis=0)).max() <= 1e-13 * size, case
