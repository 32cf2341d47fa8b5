"""The response of a mode to a push, against closed forms and series."""

import numpy as np
import pytest
from scipy.special import gamma, wofz

from petsc_riesz.numerics.responses import Push, Responses
from petsc_riesz.numerics.signals import Signal

TIMES = np.array([1e-6, 0.03, 0.4, 1.3, 2.0])
RATES = np.array([0, 1e-9, 0.7, -0.8, 0.3 + 0.9j, 0.01 - 1.1j])


def mittag_leffler(order, second, z):
    powers = np.arange(160)
    return np.sum(z[..., None] ** powers / gamma(order * powers + second), axis=-1)


def fitted(function, *knots):
    return Signal.fitted(function, np.array([0, *knots, 2.0]), np.linspace(1e-4, 2, 999), 1e-10)


@pytest.mark.parametrize("order", [0.4, 0.75, 0.999, 1])
def test_a_jump_and_a_ramp_give_mittag_lefflers_functions(order):
    z = -np.outer(TIMES**order, RATES)
    assert Responses(Push(0), TIMES, order, 1e-11)(RATES) == pytest.approx(mittag_leffler(order, 1, z), abs=1e-9)
    expected = TIMES[:, None] ** (order + 1) * mittag_leffler(order, order + 2, z)
    assert Responses(Push(0, fitted(lambda t: t)), TIMES, order, 1e-11)(RATES) == pytest.approx(expected, abs=1e-9)


def test_stiff_modes_keep_the_relative_accuracy_of_their_tails():
    rates = np.array([3, 1e3, 1e8, 1e4 + 3e4j])
    expected = wofz(1j * np.outer(np.sqrt(TIMES), rates))
    assert Responses(Push(0), TIMES, 0.5, 1e-11)(rates) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("order", [0.5, 1])
def test_a_source_that_switches_on_acts_as_a_later_push(order):
    switched = Responses(Push(0, fitted(lambda t: 1.0 * (t > 0.4), 0.4)), TIMES, order, 1e-11)(RATES)
    ages = np.maximum(TIMES - 0.4, 0)[:, None]
    assert switched == pytest.approx(ages**order * mittag_leffler(order, order + 1, -(ages**order) * RATES), abs=1e-9)


def test_a_signal_finds_a_jump_and_a_wave_that_nobody_announced():
    convolved = fitted(lambda t: np.cos(40 * t) + (t > 1 / 3)).convolver(0, [2.0])(np.array([-1.0]))
    expected = ((np.exp(80j) - np.exp(-2)) / (1 + 40j)).real + 1 - np.exp(1 / 3 - 2)
    assert convolved.item() == pytest.approx(expected, abs=1e-9)


def test_a_signal_that_is_not_finite_has_no_fit():
    assert fitted(lambda t: np.where(t > 1.5, np.nan, t)) is None
