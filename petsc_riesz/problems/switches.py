"""The jumps of a formula in space, found by interval arithmetic, which misses none however thin."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise, product
from typing import Any

import numpy as np

from ..numerics.cells import Boxes
from ..numerics.grid import AXIS_NAMES, Array
from ..numerics.jumps import AxisBits, Jumps, Normals, spread
from .intervals import ANYTHING, Interval, rule_for, truth
from .terms import Chain, Function, Term, Truth

_ORDERS: set[Function] = {np.less, np.less_equal, np.greater, np.greater_equal}
_STEPS: set[Function] = {np.sign, np.floor, np.ceil, np.rint, np.trunc, np.heaviside}
_QUOTIENTS: set[Function] = {np.floor_divide, np.remainder}
_LOGICAL: set[Function] = {np.logical_and, np.logical_or, np.logical_not}
_STEPWISE = _ORDERS | _STEPS | _LOGICAL | {np.floor_divide, np.equal, np.not_equal}

_NONE = np.uint8(0)
# Normals are taken at the corners of a box, between which any kink must pass. Each corner is moved inward by
# these shares of the widths, which differ so that it lies on no diagonal, where a formula may have a kink.
_INSETS = 1e-5 * np.sqrt([2, 3, 5])
_NUDGE = 1e-6  # of a box's width: the step of the differences that give a normal


@dataclass(frozen=True, eq=False)
class Switch:
    """A test of some operands of a term, at which the term jumps.

    Attributes:
        test: A function that is constant between the jumps.
        places: Which of the term's operands it takes.
        term: The test of those operands.
        level: A term that is constant on each jump, so that its gradient is normal to it.
    """

    test: Function
    places: tuple[int, ...]
    term: Term
    level: Term

    @cached_property
    def bits(self) -> np.uint8:
        return np.uint8(sum(1 << axis for axis in axes_of(self.term)))

    def cuts(self, operands: Sequence[Interval]) -> Any:
        rule = rule_for(self.test)
        assert rule
        bounds = rule(*(operands[place] for place in self.places))
        return bounds.low < bounds.high


def axes_of(term: Term) -> frozenset[int]:
    return frozenset(axis for axis, name in enumerate(AXIS_NAMES) if name in term.variables)


def _tests(term: Term) -> Iterator[tuple[Function, tuple[int, ...], Term]]:
    """Each test that a term makes of its operands, with their places and its level.

    Equality is left out, so that x == 0 still picks a point.
    """
    function, operands = _plain(term.function), term.operands
    if isinstance(function, Chain) or function in _ORDERS:
        tests = function.tests if isinstance(function, Chain) else (function,)
        for test, (left, right) in zip(tests, pairwise(range(len(operands)))):
            if test in _ORDERS:
                yield test, (left, right), _unchecked(np.subtract, operands[left], operands[right])
    elif function in _STEPS:
        yield function, tuple(range(len(operands))), operands[0]
    elif function in _QUOTIENTS:
        yield np.floor_divide, (0, 1), _unchecked(np.divide, *operands)
    elif function in _LOGICAL or function is np.where:
        for place in range(1 if function is np.where else len(operands)):
            yield np.logical_not, (place,), operands[place]


def _plain(function: Function) -> Function:
    return function.test if isinstance(function, Truth) else function


def _unchecked(function: Function, *operands: Term) -> Term:
    """As `Term.of`, but it may be one level deeper than a formula."""
    return Term(function, operands, frozenset().union(*(operand.variables for operand in operands)))


def _is_stepwise(term: Term) -> bool:
    """Whether it is constant in space between the jumps of its parts."""
    function = _plain(term.function)
    if not axes_of(term) or isinstance(function, Chain) or function in _STEPWISE:
        return True
    return bool(term.operands) and all(map(_is_stepwise, term.operands))


def switches_of(term: Term, unknowns: frozenset[str]) -> dict[Term, list[Switch]]:
    """For each part of a term, those that depend on the coordinates and on none of the `unknowns`."""
    found: dict[Term, list[Switch]] = {}
    for part in dict.fromkeys(term.parts()):
        for test, places, level in _tests(part):
            if not (level.variables & unknowns or _is_stepwise(level)):
                alone = _unchecked(test, *(part.operands[place] for place in places))
                found.setdefault(part, []).append(Switch(test, places, alone, level))
    return found


@dataclass(frozen=True, eq=False)
class FormulaJumps(Jumps):
    """Variables that are neither coordinates nor `known` may have any value; no switch depends on them."""

    term: Term
    switches: Mapping[Term, Sequence[Switch]]
    known: Mapping[str, Any]

    @property
    def all(self) -> list[Switch]:
        return [switch for some in self.switches.values() for switch in some]

    def __bool__(self) -> bool:
        return bool(self.all)

    def cutting(self, boxes: Boxes) -> AxisBits:
        return np.asarray(self._bounded(boxes)[1])

    def enclosure(self, boxes: Boxes) -> tuple[Array, Array]:
        low, high = self._bounded(boxes)[0]
        return np.asarray(low), np.asarray(high)

    def separately(self) -> Sequence[Jumps]:
        return list(map(self._alone, self.all))

    def planes(self, axis: int) -> Sequence[Jumps]:
        return [self._alone(switch) for switch in self.all if switch.bits == 1 << axis]

    def parallel_to(self, axis: int) -> Jumps:
        switches = {part: [one for one in some if not one.bits >> axis & 1] for part, some in self.switches.items()}
        return replace(self, switches=switches)

    def of_support(self) -> Jumps:
        vanishes = _unchecked(np.logical_not, self.term)
        own = [] if _is_stepwise(self.term) else [Switch(np.logical_not, (0,), vanishes, self.term)]
        return FormulaJumps(vanishes, {**self.switches, vanishes: own}, self.known)

    @np.errstate(all="ignore")
    def normals(self, boxes: Boxes) -> Normals:
        moments, bend = super().normals(boxes)
        inner = boxes.shrunk()
        for switch in self.all:
            cut = np.flatnonzero(np.broadcast_to(self._alone(switch).cutting(inner), boxes.shape))
            if len(cut):
                own = self._moments(switch.level, boxes.chosen(cut))
                moments[..., cut] += np.nan_to_num(own)
                bend[cut] = np.maximum(bend[cut], spread(own))
        return Normals(moments, bend)

    def _alone(self, switch: Switch) -> FormulaJumps:
        itself = replace(switch, places=tuple(range(len(switch.places))))
        return FormulaJumps(switch.term, {switch.term: [itself]}, self.known)

    def _moments(self, level: Term, boxes: Boxes) -> Array:
        """The mean of n nᵀ over the corners of each box, where n is the direction of the level's gradient."""
        shares = np.transpose(list(product(*[(inset, 1 - inset) for inset in _INSETS[: boxes.ndim]])))

        def at(shift: Array) -> Array:
            points = boxes.within((shares + shift[:, None])[..., None])
            return np.asarray(level({**self.known, **dict(zip(AXIS_NAMES, points))}), float)

        gradient = np.array([at(_NUDGE * step) for step in np.eye(boxes.ndim)]) - at(np.zeros(boxes.ndim))
        normal = gradient / np.linalg.norm(gradient, axis=0)
        return np.einsum("ipn,jpn->ijn", normal, normal) / shares.shape[1]

    @np.errstate(all="ignore")
    def _bounded(self, boxes: Boxes) -> tuple[Interval, Any]:
        return self._visit(self.term, dict(zip(AXIS_NAMES, map(Interval, boxes.low, boxes.high))))

    def _visit(self, term: Term, coordinates: Mapping[str, Interval]) -> tuple[Interval, Any]:
        """Bounds of a term's values, and the axes of those switches in it that can make it jump."""
        if term.variables <= self.known.keys():
            value = np.float64(term(self.known))
            return Interval(value, value), _NONE
        if not term.operands:
            (name,) = term.variables
            return coordinates.get(name, ANYTHING), _NONE
        operands, inner = zip(*[self._visit(operand, coordinates) for operand in term.operands])
        rule = rule_for(term.function)
        bounds = rule(*operands) if rule else ANYTHING
        if term.function is np.where:
            holds = truth(operands[0])
            inner = inner[0], inner[1] * (holds.high > 0), inner[2] * (holds.low == 0)
        own = [switch.bits * switch.cuts(operands) for switch in self.switches.get(term, ())]
        sources = [bits for bits in (*inner, *own) if bits is not _NONE]
        if not sources:
            return bounds, _NONE
        return bounds, reduce(np.bitwise_or, sources) * (bounds.low < bounds.high)
