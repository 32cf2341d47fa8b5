"""Reactions in one compiled pass, against NumPy."""

import numpy as np
import pytest
from random_problems import evaluate

from petsc_riesz.problems.formula import parse
from petsc_riesz.problems.kinetics import Kinetics, is_arithmetic
from petsc_riesz.problems.linearity import is_affine

SHAPE = (7, 53)  # more than one block, and no whole number of them
X = np.linspace(0.1, 1, SHAPE[1])[None]


def term(text):
    return parse(text, ["a", "b", "x", "t"], ["a", "b"]).given({"x": X})


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "texts",
    [("a*(1 - a) - a*b^2", "-b^3/(0.1 + abs(a))"), ("b", "3"), ("sin(x*t)*a^4", "exp(-t)*(a - x)"), ("a*b", "a")],
)
def test_it_gives_what_numpy_does(texts, masked):
    a, b = u = np.random.default_rng(0).normal(size=(2, *SHAPE))
    outside = a > 1 if masked else None
    kinetics, out = Kinetics(list(map(term, texts)), ["a", "b"], SHAPE, outside), np.empty_like(u)
    for t in (0.3, 1.7):
        kinetics(t, u, out)
        expected = [evaluate(text, a=a, b=b, x=X, t=t) + 0 * a for text in texts]
        np.testing.assert_allclose(out, np.where(outside, 0, expected), rtol=1e-14)


def test_other_functions_of_the_unknowns_are_left_to_numpy():
    assert [is_arithmetic(term(text), "ab") for text in ("a*sin(x)", "sin(a)", "a > 0", "a^1.5")] == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*(a - x*b)/3 + sin(t)", True),
        ("where(x > 0.5, -a, cos(t)*x)", True),
        ("a*b", False),
        ("t*a", False),
        ("1/a", False),
        ("where(t > 1, a, 0)", False),
        ("abs(a)", False),
    ],
)
def test_a_reaction_is_linear_only_with_slopes_that_never_change(text, expected):
    assert is_affine(term(text), {"a", "b"}) == expected
