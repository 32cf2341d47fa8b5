"""Formulas: their values, and all that they must refuse."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from petsc_riesz import InputError
from petsc_riesz.problems.formula import FUNCTIONS, MAX_DEPTH, MAX_LENGTH, parse


def value(text, x=3.0):
    with np.errstate(all="ignore"):
        return parse(text, ["x"])({"x": np.float64(x)})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2 + 1", 19),
        ("-x^2", -9),
        ("2^x^2", 512),
        ("2^-1 + x**2", 9.5),
        ("1/2 + 7 % x", 1.5),
        ("1 < x <= 3", 1),
        ("1 < x < 2", 0),
        ("-(x > 1) + (x > 1) + (x == 3)", 1),
        ("x > 5 or not x < 1 and x != 2", 1),
        ("where(x > 5, 1, max(x, 4)) + min(x, 1)", 5),
        ("gamma(x + 1) + ln(e) + cos(pi)", 6),
        ("  1 +\n\tx ", 4),
        ("9^9^9^9", math.inf),
    ],
)
def test_values(text, expected):
    assert value(text) == pytest.approx(expected)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if hasattr(math, name)])
def test_functions_agree_with_the_standard_library(name):
    arguments = (1.5,) if name == "acosh" else (0.4, 0.7)[: FUNCTIONS[name][1]]
    assert value(f"{name}{arguments}") == pytest.approx(getattr(math, name)(*arguments))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sinn(x)", "did you mean sin"),
        ("2*pii", "did you mean pi"),
        ("2x", "cannot read"),
        ("0,5*x", "decimal point"),
        ("x + 1 # + 2", "comments"),
        ("sin(x, x)", "takes 1"),
        ("x > 1 & x < 2", "not allowed"),
        ("__import__('os')", "unknown function"),
        *((text, "not allowed") for text in ["x.real", "x[0]", "'a'", "1j", "lambda: 1", "(y := 1)", "sin(x=1)"]),
        ("1" + "0" * 400, "too large"),
        ("x" + " " * MAX_LENGTH, "the limit is 4000"),
        ("x" + "+x" * (MAX_DEPTH + 1), "nests more than"),
        ("-" * 3999 + "x", "nests more than"),
        ("(" * 1500 + "x" + ")" * 1500, "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        value(text)


def test_the_deepest_formulas_work():
    assert value("x" + "+x" * MAX_DEPTH) == 3 * (MAX_DEPTH + 1)
    assert value("(0<" * 100 + "x" + "<4)" * 100) == 1


def test_parts_without_time_are_evaluated_once():
    x = np.linspace(0, 1, 5)
    term = parse("t*sin(x) + x^2", ["x", "t"]).given({"x": x})
    np.testing.assert_allclose(term({"t": 2.0}), 2 * np.sin(x) + x**2)


TOKENS = [
    *"xt0129.+-*/^%()<>=,!&#[]'_ \n\0é²\\:",
    "**",
    " and ",
    "not ",
    " if ",
    "1e999",
    "sin(",
    "where(",
    "pi",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | st.text(max_size=20))
def test_any_text_gives_a_number_or_a_clear_error(text):
    try:
        assert np.asarray(value(text)).dtype == float
    except InputError as error:
        assert "\n" not in str(error) and len(str(error)) < 400
