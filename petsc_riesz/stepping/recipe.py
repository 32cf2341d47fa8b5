"""A Runge-Kutta method as weights on the fields that a step keeps, so that each sum is one product of matrices."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numerics.grid import Array
from .tableaux import Method


class Recipe(NamedTuple):
    """The rows are u, and then `width` for each stage. An additive method's second is the slope of the reaction.

    The first row of an explicit stage is its slope. That of an implicit stage is its solution U. The slope there
    takes no product and no pass: it is (U - known) / (diagonal · size), and `known` is a sum of earlier rows.

    Attributes:
        stages: For each stage, the weights of what is known of it.
        ends: Those of the new state, and of its error.
        last_slope: Those of the slope at the new state times the size, if the last stage is that state.
        is_slope: For each row, whether its weights are to be multiplied by the size of the step.
    """

    stages: Array
    ends: Array
    last_slope: Array | None
    is_slope: NDArray[np.bool_]
    width: int
    diagonal: float


@cache
def recipe_of(method: Method, reacts: bool) -> Recipe:
    tableau = method.tableau
    own = tableau.implicit if method.implicit_transport else tableau.explicit
    assert own is not None
    is_additive = reacts and method.implicit_transport and not method.implicit_reaction
    parts = [own, tableau.explicit] if is_additive else [own]
    width, diagonal = len(parts), own[-1, -1]
    on_slopes = np.stack(parts, axis=-1).reshape(tableau.stages, -1)
    rows = np.eye(1 + on_slopes.shape[1])
    state, slopes = rows[0], rows[1:].copy()  # each slope times the size, in terms of the rows
    is_slope, stages = np.arange(len(rows)) > 0, []
    for number, weights in enumerate(on_slopes):
        first = number * width
        stages.append(state + weights[:first] @ slopes[:first])
        if number and diagonal:
            slopes[first], is_slope[1 + first] = (slopes[first] - stages[-1]) / diagonal, False
    new, error = (np.repeat(weights, width) for weights in (tableau.b, tableau.b - tableau.embedded))
    last_slope = slopes[-1] if np.array_equal(on_slopes[-1], new) else None
    ends = np.array([state + new @ slopes, error @ slopes])
    return Recipe(np.array(stages), ends, last_slope, is_slope, width, diagonal)
