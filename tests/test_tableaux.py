"""The Runge-Kutta methods as data: their orders, their stability, and the weights that a step uses."""

import numpy as np
import pytest

from petsc_riesz.stepping.recipe import recipe_of
from petsc_riesz.stepping.tableaux import ADDITIVE, DORMAND_PRINCE, KENNEDY_CARPENTER, KETCHESON, METHODS

TABLEAUX = [DORMAND_PRINCE, KETCHESON, KENNEDY_CARPENTER]


def order_of(b, a, other):
    """By Butcher's conditions up to order 4, with the two matrices of an additive pair mixed."""
    c = a.sum(axis=1)
    conditions = [
        [(b.sum(), 1)],
        [(b @ c, 1 / 2)],
        [(b @ c**2, 1 / 3), (b @ a @ c, 1 / 6)],
        [(b @ c**3, 1 / 4), (b * c @ a @ c, 1 / 8), (b @ a @ c**2, 1 / 12), (b @ a @ other @ c, 1 / 24)],
        [(b @ c**4, 1 / 5), (b @ a @ a @ a @ c, 1 / 120)],
        [(0, 1)],
    ]
    return next(order for order, pairs in enumerate(conditions) if not np.allclose(*zip(*pairs), rtol=0, atol=1e-13))


def amplification(a, b, z):
    return np.array([1 + each * b @ np.linalg.solve(np.eye(len(b)) - each * a, np.ones(len(b))) for each in z])


@pytest.mark.parametrize("tableau", TABLEAUX, ids=lambda tableau: tableau.name)
def test_a_tableau_has_its_orders(tableau):
    parts = [part for part in (tableau.explicit, tableau.implicit) if part is not None]
    for a in parts:
        assert np.allclose(a.sum(axis=1), tableau.c)
        for other in parts:
            assert order_of(tableau.b, a, other) == tableau.order
            assert order_of(tableau.embedded, a, other) == tableau.order - 1


@pytest.mark.parametrize("tableau", TABLEAUX, ids=lambda tableau: tableau.name)
def test_a_tableau_is_stable_within_its_reach_and_not_far_beyond(tableau):
    line, circle = np.linspace(0, -tableau.reach, 200), np.exp(np.linspace(0, np.pi * 1j, 200)) - 1
    for z in (line, circle * tableau.round_reach / 2):
        assert np.abs(amplification(tableau.explicit, tableau.b, z)).max() <= 1 + 1e-12
    assert abs(amplification(tableau.explicit, tableau.b, [-1.03 * tableau.reach])) > 1


@pytest.mark.parametrize("name", METHODS)
def test_a_recipe_takes_the_step_of_its_tableau(name):
    method, transport, reaction, size = METHODS[name], -3.0, 0.7, 0.4
    tableau, recipe = method.tableau, recipe_of(method, reacts=True)
    own = tableau.implicit if method.implicit_transport else tableau.explicit
    a = transport * own + reaction * (tableau.explicit if method is ADDITIVE else own)
    stages = np.linalg.solve(np.eye(tableau.stages) - size * a, np.ones(tableau.stages))
    rates = [transport, reaction] if method is ADDITIVE else [transport + reaction]
    rows = np.r_[1, np.outer(stages, rates).ravel() * size]
    rows[~recipe.is_slope] = stages[: (~recipe.is_slope).sum()]
    expected = [1, 0] + size * (transport + reaction) * np.array([tableau.b, tableau.b - tableau.embedded]) @ stages
    assert recipe.ends @ rows == pytest.approx(expected, abs=1e-13)
