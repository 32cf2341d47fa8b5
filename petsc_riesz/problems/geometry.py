"""Where a field jumps in space, by the best means that its kind allows."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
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

    One whose value at a point depends on the other points has values only on the grid, and so it has no jumps.

    Attributes:
        axes: Those on which the field depends.
        may_jump: False if it is sure to have no jump.
        moves: Whether its jumps may move in time.
        is_sampled: Whether they must be found from its values.
    """

    def __init__(self, term: Term, grid: Grid, constants: Mapping[str, Any], unknowns: Collection[str] = ()) -> None:
        """The term's variables are the coordinates, the `constants`, t and the `unknowns`."""
        self.axes, self._constants = axes_of(term), constants
        tree: Term | None = term
        trial = {**constants, **_trial(grid, unknowns)}
        if term.opaque:
            tree = traced(term, term.variables - constants.keys(), trial) if self.axes else None
        self._tree = tree if tree and POINTS not in tree.variables else None
        self._switches = switches_of(self._tree, frozenset(unknowns)) if self._tree else {}
        levels = [switch.level for some in self._switches.values() for switch in some]
        if not all(rule_for(part.function) for level in levels for part in level.parts() if part.operands):
            self._tree = None
        self.is_sampled = self._tree is None and bool(self.axes) and _is_pointwise(term, trial)
        self.may_jump = self.is_sampled or bool(self._tree and levels)
        self.moves = any("t" in part.variables for part in ([term] if self.is_sampled else levels))

    def jumps(self, values: Callable[[Points], Array], t: float | None) -> Jumps:
        """For the field that has these values at time t. Unless they move, None gives the jumps of all times."""
        if self._tree:
            time = {} if t is None else {"t": np.float64(t)}
            return FormulaJumps(self._tree, self._switches, {**self._constants, **time})
        return SampledJumps(values, self.axes) if self.is_sampled else Jumps()


def field_of(function: Callable[..., Any], grid: Grid) -> SpatialField:
    """For a function that takes all the coordinates by position, x first."""
    names = AXIS_NAMES[: grid.ndim]
    term = Term(lambda known: function(*(known[name] for name in names)), variables=frozenset(names), opaque=True)

    @np.errstate(all="ignore")
    def values(coordinates: Points) -> Array:
        return np.array(function(*coordinates), float)

    geometry = Geometry(term, grid, {})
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
