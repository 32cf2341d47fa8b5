"""Where a field jumps in space, by the best means that its kind allows."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..numerics.cells import Points
from ..numerics.grid import AXIS_NAMES, Array, Grid
from ..numerics.jumps import Jumps
from ..numerics.spatial import SpatialField
from .intervals import rule_for
from .sampled_jumps import SampledJumps
from .switches import FormulaJumps, axes_of, switches_of
from .terms import POINTS, Term
from .tracing import traced

_TRIALS = 61  # points at which a function is tried out: a prime, which few arrays of the user's broadcast against


class Geometry:
    """A formula is read, and so is a function that can be traced into one. Any other function is sampled.

    One that does with t what cannot be traced, such as to branch on it, is traced anew at each time. One whose
    value at a point depends on the other points has values only on the grid, and so it has no jumps.

    Attributes:
        axes: Those on which the field depends.
        is_formula: Whether one formula holds at all times.
        may_jump: False if it is sure to have no jump.
        moves: Whether its jumps may move in time.
    """

    def __init__(self, term: Term, grid: Grid, constants: Mapping[str, Any], unknowns: Collection[str] = ()) -> None:
        """The term's variables are the coordinates, the `constants`, t and the `unknowns`."""
        self.axes, self._term, self._unknowns = axes_of(term), term, frozenset(unknowns)
        self._constants, self._grid = constants, grid
        self._formula = self._read(constants)
        self.is_formula = self._formula is not None
        if self._formula is None:
            self.may_jump = bool(self.axes) and _is_pointwise(term, self._trial)
            self.moves = "t" in term.variables
        else:
            self.may_jump = bool(self._formula)
            self.moves = any("t" in switch.level.variables for switch in self._formula.all)

    @cached_property
    def _trial(self) -> dict[str, Any]:
        """Values at which a function is tried out. A formula needs none."""
        return {**_trial(self._grid, self._unknowns), **self._constants}

    @property
    def tree(self) -> Term | None:
        """The formula that holds at all times, if there is one."""
        return None if self._formula is None else self._formula.term

    @property
    def is_pointwise(self) -> bool:
        """Whether it can be asked for its values at any points."""
        return self.is_formula or self.may_jump

    def jumps(self, values: Callable[[Points], Array], t: float | None) -> Jumps:
        """For the field that has these values at time t. Unless they move, None gives the jumps of all times."""
        known = {**self._constants} if t is None else {**self._constants, "t": np.float64(t)}
        if self._formula is not None:
            return replace(self._formula, known=known)
        if not self.may_jump:
            return Jumps()
        formula = self._read(known) if self.moves else None
        return SampledJumps(values, self.axes) if formula is None else formula

    def _read(self, known: Mapping[str, Any]) -> FormulaJumps | None:
        """None unless the field is a formula in the other variables, with switches that can be bounded."""
        tree: Term | None = self._term
        if self._term.opaque and self.axes:
            tree = traced(self._term, self._term.variables - known.keys(), {**self._trial, **known})
        if tree is None or tree.opaque or POINTS in tree.variables:
            return None
        formula = FormulaJumps(tree, switches_of(tree, self._unknowns), known)
        parts = (part for switch in formula.all for part in switch.level.parts())
        return formula if all(rule_for(part.function) for part in parts if part.operands) else None


def field_of(function: Callable[..., Any], grid: Grid) -> SpatialField | None:
    """For a function that takes all the coordinates by position, x first. None if it has values only on the grid."""
    names = AXIS_NAMES[: grid.ndim]
    term = Term(lambda known: function(*(known[name] for name in names)), variables=frozenset(names), opaque=True)

    @np.errstate(all="ignore")
    def values(coordinates: Points) -> Array:
        return np.array(function(*coordinates), float)

    geometry = Geometry(term, grid, {})
    if not geometry.is_pointwise:
        return None
    return SpatialField(values, geometry.axes, geometry.jumps(values, None), grid)


def _trial(grid: Grid, unknowns: Collection[str]) -> dict[str, Any]:
    """Values for the variables: a list of points that are scattered over the box, and the same on all ranks."""
    random = np.random.default_rng(0)
    points = {name: random.uniform(*bounds, _TRIALS) for name, bounds in zip(AXIS_NAMES, grid.bounds)}
    return points | {name: random.uniform(size=_TRIALS) for name in sorted(unknowns)} | {"t": np.float64(1 / math.pi)}


@np.errstate(all="ignore")
def _is_pointwise(call: Term, trial: Mapping[str, Any]) -> bool:
    """Whether it takes a list of points, and gives for a part of the list what it gave for those points before."""

    def at(points: Sequence[int]) -> Array:
        known = {name: values[points] if np.ndim(values) else values for name, values in trial.items()}
        return np.array(np.broadcast_to(call(known), len(points)), float)

    try:
        every, some = np.arange(_TRIALS).tolist(), np.arange(_TRIALS)[::-3].tolist()
        return np.allclose(at(every)[some], at(some), rtol=1e-9, atol=0, equal_nan=True)
    except Exception:  # whatever the function makes of points that are not the grid's
        return False
