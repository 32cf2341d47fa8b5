"""The range that the maximum principle guarantees, and reactions that would amplify an undershoot."""

from math import inf

import numpy as np
import pytest
from mpi4py import MPI

import petsc_riesz as riesz
from petsc_riesz.equation.equation import Equation
from petsc_riesz.equation.maximum_principle import guaranteed_range
from petsc_riesz.parallel.partition import Partition

SKEWED = {"orders": 1.2, "skew": 1, "diffusivity": 0.1, "shape": 400, "bounds": [(0, 200)], "end": 10}
DRIFTING = {
    "orders": 2,
    "velocity": 1,
    "diffusivity": 0.01,
    "shape": 21,
    "initial": "x<0.5",
    "reaction": "u*(1-u)",
    "end": 1,
}
UPPER = {"reaction": "u*(u-1)"}  # its unstable state is the upper one
EPIDEMIC = {
    "s": {"initial": 1, "reaction": "-2*s*i"},
    "i": {"initial": "0.5*(90<x<95)", "reaction": "2*s*i - 0.5*i"},
    "r": {"reaction": "0.5*i"},
}


def equation_of(keys):
    problem = riesz.Problem(**keys)
    return Equation(problem, Partition.best(MPI.COMM_WORLD, problem.grid.shape))


def range_of(equation):
    return guaranteed_range(equation, equation.history(1, equation.initial()), 1)


def borders(keys):
    found = range_of(equation_of(keys))
    return found and list(zip(found.low.ravel(), found.high.ravel()))


def pair(first, second):
    species = {"a": {"initial": "x<0.5", "reaction": first}, "b": {"initial": "x>0.3", "reaction": second}}
    return {"initial": 0, "reaction": None, "species": species}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [(0, 1)]),
        ({"initial": "0.5*(x<0.5)"}, [(0, inf)]),
        ({"initial": "0.5 + 0.5*(x<0.5)", "edges": "periodic", "reaction": "(u-0.5)*(1-u)"}, [(0.5, 1)]),
        ({"initial": "0.5 + 0.5*(x<0.5)", "edges": "periodic", "reaction": "u*(0.2-u)"}, [(0, 1)]),
        ({"reaction": "-u-u^3"}, None),
        (pair("-a-a^3", "a+a^3 - b"), None),
        ({"exterior": "2*(x<0)"}, [(0, 2)]),
        (UPPER | {"exterior": "-1*(x<-3)", "orders": 1.5}, [(-1, 1)]),
        ({"velocity": "1-x"}, [(0, inf)]),
        ({"edges": "reflecting"}, [(0, inf)]),
        ({"edges": "reflecting", "flux": -1}, None),
        ({"source": "1*(x<0.1)"}, [(0, inf)]),
        (UPPER | {"source": "-1*(0.5001<t<0.5002)"}, [(-inf, 1)]),
        (UPPER | {"source": "-exp(-((t-0.3)/0.0005)^2)"}, [(-inf, 1)]),
        ({"reaction": "u*(u-1) - (0.5001<t<0.5002)"}, [(-inf, 1)]),
        ({"releases": [{"at": [0.5], "mass": 1}]}, [(0, inf)]),
        (UPPER | {"releases": [{"at": [0.5], "mass": -1}]}, [(-inf, 1)]),
        ({"initial": "0.3*sin(9*x)", "reaction": "u-u^3"}, None),
        ({"reaction": "3*u"}, None),
        ({"scheme": "grunwald"}, None),
        ({"velocity": 0}, None),
        (pair("a*(1-a) - a*b", "a*b - 0.5*b"), [(0, 1), (0, inf)]),
        (pair("a - a^3 - b", "a - b"), None),
    ],
)
def test_a_border_is_found_only_where_the_equation_keeps_it(keys, expected):
    assert borders(DRIFTING | keys) == expected


def test_the_reaction_changes_only_where_it_drives_u_further_out():
    equation = equation_of(DRIFTING)
    equation.reaction.keep_within(range_of(equation))
    for u, expected in [(0.3, 0.21), (1.5, -0.75), (-0.5, 0)]:
        assert np.allclose(equation.reaction(0, np.full(equation.shape, u)), expected, atol=1e-5)
    # A checkpoint knows its problem by these values, whatever range a release of the package finds.
    assert np.allclose(equation.reaction.at_points(0, np.full(equation.shape, -0.5)), -0.75)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"initial": "90<x<95", "reaction": "u*(1-u)"},
        {"initial": "1 - (90<x<95)", "exterior": 1, "reaction": "-u*(1-u)"},
    ],
    ids=["below", "above"],
)
def test_an_unstable_state_does_not_amplify_what_the_scheme_puts_beyond_it(keys):
    u = riesz.solve(riesz.Problem(**SKEWED, **keys)).array()
    assert u.min() > -1e-3 and u.max() < 1 + 1e-3
    assert u.max() - u.min() > 0.99


@pytest.mark.slow
def test_species_stay_positive_and_keep_their_total():
    result = riesz.solve(riesz.Problem(**SKEWED | {"end": 6}, edges="periodic", species=EPIDEMIC))
    s, i, r = map(result.array, "sir")
    assert min(s.min(), i.min(), r.min()) > -1e-3
    assert (s + i + r).sum() / 2 == pytest.approx(200 + 2.5, rel=1e-8)
