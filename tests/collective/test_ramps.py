"""Sizes of states, and the ramps of reactions that jump."""

import numpy as np
import pytest
from mpi4py import MPI

from petsc_riesz.equation.ramps import Ramps
from petsc_riesz.equation.states import sizes

COMM = MPI.COMM_WORLD


def test_sizes_see_the_values_of_all_ranks():
    u = np.zeros((4, 37))
    if COMM.rank == COMM.size - 1:
        u[:, 35] = -3, np.nan, -np.inf, -0.0
    assert sizes(u, COMM).tolist() == [3, np.inf, np.inf, 0]
    assert sizes(u[:, :0], COMM).tolist() == [0] * 4


@pytest.mark.parametrize(
    ("function", "jumps"),
    [(np.sign, True), (lambda u: np.exp(u) + 2 * (u > 0.3), True), (np.abs, False), (np.cbrt, False), (np.exp, False)],
    ids=["sign", "step on a curve", "corner", "root", "smooth"],
)
def test_only_a_jump_is_taken_for_one(function, jumps):
    start = np.linspace(-0.7, -0.1, 5)[None]
    found = Ramps.if_it_jumps(function, start, start + 1.03, COMM)
    assert (found is not None) == jumps


def test_a_ramp_changes_the_reaction_only_at_its_jump():
    def reaction(u):
        return np.array([3 * u[0] - (u[0] > 0)])

    ramps = Ramps(np.array([width := 2.0**-20]))
    u = np.array([[-0.3, width / 4, 0.3]])
    assert np.allclose(ramps.value(reaction, u, 0), 3 * u[0] - [0, 0.25, 1])
    assert np.allclose(ramps.slopes(reaction, u, 0), [3, 3 - 1 / width, 3])
