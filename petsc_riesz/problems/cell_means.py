"""A field that enters by its true amount: its mean over each cell that a jump cuts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..numerics.cells import Leaves, Points, picked
from ..numerics.grid import AXIS_NAMES, Array
from ..numerics.jumps import JointJumps, Jumps
from ..numerics.spatial import SpatialField
from ..numerics.subdivision import Allowance, cut_boxes, divided, gauss_points
from .fields import Rules, Sampler
from .history import History, scan
from .terms import Term

_SOME_STATE = 0.618  # the u at which the jumps of a reaction are sought, if only its values can show them


@dataclass(frozen=True)
class _Quadrature:
    """For the cells that are cut.

    Attributes:
        leaves: Each is a node with its weight.
        shape: That of the cells. It broadcasts against the block.
        known: The constants, and the coordinates of the nodes.
        term: The field, with the parts that depend on those alone evaluated.
    """

    leaves: Leaves
    shape: tuple[int, ...]
    known: Mapping[str, Any]
    term: Term


class CellSampler(Sampler):
    """All other cells keep the value at their point. A field that names u takes the cell's own u all over it.

    A cell is one spacing wide, and has its point at the centre.
    """

    def __init__(
        self, *arguments: Any, inside: SpatialField | None = None, density: SpatialField | None = None
    ) -> None:
        """Only the part of a cell counts where `inside` is not 0, and it counts in proportion to `density`."""
        super().__init__(*arguments)
        self._inside = inside
        self._density = density if density and density.jumps else None
        self._latest: tuple[float | None, _Quadrature] | None = None

    def __call__(self, t: float = 0.0, **unknowns: Array) -> Array:
        values = self.at_points(t, **unknowns)
        if not (rule := self._quadrature(t)):
            return values
        with np.errstate(all="ignore"):
            means = rule.leaves.mean(self._at_nodes(rule, t, unknowns))
        return rule.leaves.placed(means, values, rule.shape)

    def checked(self, rules: Rules, t: float = 0.0, **unknowns: Array) -> Array:
        """The rules hold between the points too, where a mean could hide a value that breaks one."""
        if rule := self._quadrature(t):
            values = self._at_nodes(rule, t, unknowns)
            for words, holds in rules.items():
                self._refuse(np.broadcast_to(holds(values), len(rule.leaves)), words, values, rule.known, t)
        return super().checked(rules, t, **unknowns)

    @property
    def formula(self) -> Term | None:
        return None if self.geometry.may_jump else super().formula

    def averaged(self, t: float) -> np.ndarray:
        rule = self._quadrature(t)
        return rule.leaves.placed(np.ones(()), np.zeros(()), rule.shape) > 0 if rule else super().averaged(t)

    def history(self, end: float, **unknowns: Array) -> History:
        """That of the means, which the points alone do not show: a narrow well may hold none of them."""
        at_points = super().history(end, **unknowns)
        if not (self.timed and self.geometry.may_jump and all(self._shape)):
            return at_points
        if self.geometry.moves and self.geometry.is_formula:
            # A mean bends when a jump passes a face of the cell, and not when it passes the point.
            corners = {**self._constants, **dict(zip(AXIS_NAMES, self._cells.high))}
            with np.errstate(all="ignore"):
                at_corners = scan(self._whole.given(corners), {**unknowns, **corners}, self._shape, end)
            return at_corners | History(peaks=at_points.peaks)
        if not (rule := self._quadrature(0.0)):
            return at_points
        variables = {**self._own_states(rule, unknowns), **rule.known}
        return at_points | scan(rule.term, variables, (len(rule.leaves),), end)

    def _at_nodes(self, rule: _Quadrature, t: float, unknowns: Mapping[str, Array]) -> Array:
        variables = {"t": np.float64(t), **self._own_states(rule, unknowns), **rule.known}
        return self._evaluated(rule.term, variables, (len(rule.leaves),))

    def _own_states(self, rule: _Quadrature, unknowns: Mapping[str, Array]) -> dict[str, Array]:
        """The unknowns that the field names, at each node."""
        return {
            name: picked([unknowns[name]], rule.shape, rule.leaves.cut)[0, rule.leaves.owner]
            for name in self._unknowns & self.variables
        }

    def _quadrature(self, t: float) -> _Quadrature | None:
        """None if no cell is cut. It is planned again only if the jumps have moved."""
        if not (self.geometry.may_jump and all(self._shape)):
            return None
        moment = t if self.geometry.moves else None
        if self._latest is None or self._latest[0] != moment:
            self._latest = moment, self._planned(moment)
        return self._latest[1] if len(self._latest[1].leaves) else None

    @cached_property
    def _axes(self) -> frozenset[int]:
        """Those along which the means can differ."""
        if self._outside is not None or self._unknowns & self.variables:
            return frozenset(range(self._grid.ndim))
        return self.geometry.axes | (self._density.axes if self._density else frozenset())

    def _planned(self, t: float | None) -> _Quadrature:
        cells = self._cells.seen_along(self._axes)
        jumps = self.geometry.jumps(partial(self._at_some_state, t or 0.0), t)
        cut = cut_boxes(jumps, cells)
        if self._outside is not None:
            cut = cut[picked([self._outside], cells.shape, cut)[0] == 0]
        leaves = Leaves.whole(cells, cut)
        if len(leaves):
            leaves = self._weighted(self._nodes(jumps, leaves))
        known = {**self._constants, **dict(zip(AXIS_NAMES, leaves.nodes))}
        with np.errstate(all="ignore"):
            return _Quadrature(leaves, cells.shape, known, self._whole.given(known) if len(leaves) else self._whole)

    def _at_some_state(self, t: float, points: Points) -> Array:
        state = np.broadcast_to(_SOME_STATE, np.broadcast_shapes(*map(np.shape, points)))
        return self.elsewhere(points, t, **dict.fromkeys(self._unknowns, state))

    def _nodes(self, own: Jumps, cells: Leaves) -> Leaves:
        members = [own]
        members += [self._inside.jumps.of_support()] if self._inside else []
        members += [self._density.jumps] if self._density else []
        jumps = JointJumps(members)
        allowance = Allowance.on(self._grid, jumps)
        return gauss_points(jumps, divided(jumps, cells, allowance), self.geometry.axes, allowance)

    @np.errstate(all="ignore")
    def _weighted(self, leaves: Leaves) -> Leaves:
        """Without the nodes outside the domain. A cell with no density anywhere is weighted evenly."""
        if self._inside:
            leaves = leaves.kept(np.broadcast_to(self._inside(leaves.nodes) != 0, len(leaves)))
        if self._density is None:
            return leaves
        density = np.nan_to_num(self._density(leaves.nodes), posinf=0).clip(min=0)
        empty = leaves.total(density)[leaves.owner] == 0
        return replace(leaves, weight=leaves.weight * np.where(empty, 1, density))
