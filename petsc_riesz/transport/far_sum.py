"""The sum of exterior data over the shells around a box, refined piece by piece until it is accurate.

Each piece is summed by one rule for each axis, and again with a rival rule on each axis in turn. The differences
estimate its error, and tell which axis needs a finer rule. The rules are kept for the data of the next instant.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ..errors import InputError
from ..numerics import panels, peaks
from ..numerics.cells import Boxes
from ..numerics.far_field import Shells
from ..numerics.far_pieces import Batch, Flags
from ..numerics.grid import Array
from ..numerics.jumps import FLAT, spread
from ..numerics.spatial import SpatialField
from ..numerics.subdivision import cut_boxes
from ..parallel.agree import together

# Errors are relative to the size of the answer. The goal is 1/n² for n points on an axis, like the scheme's error.
_ACCEPTABLE = 2e-4  # a fifth of the default tolerance
_LOOSEST, _TIGHTEST = 5e-5, 1e-7  # goals
_CANCELLED = 1e-4  # of the sum of the data's size: an answer that cancels to less counts as so large
_NEGLIGIBLE = 1e-3  # of the error that is allowed

# Samples, in all and for each point of the grid, whichever is more.
_AMPLE = 4e6, 16  # so many are spent on the goal
_UTMOST = 2e8, 2000  # and so many, with all trials, on an acceptable error
_IN_ONE_PIECE = 2**24, 8
_ON_ONE_AXIS = 2**19
_AT_ONCE = 2**20
_BLIND = 2**12  # in each of the first shells' pieces, to begin with, for data that has no enclosures
_FIRST_SHELLS = 6
_WEIGHING = 8  # samples that it costs to weigh a point of a rule
_JUMPY = 6  # samples that one costs if its cell is searched for jumps

_WORST = 1 / 8  # pieces are refined together if their errors are within this share of the greatest
_RIVALLING = 1 / 4  # of a piece's greatest error. Of the axes with as much, one is refined


@dataclass(frozen=True)
class _Plan:
    """For some members of one family: the rule, and its rivals for each axis on which the data depends."""

    family: int
    numbers: NDArray
    rule: Batch
    rivals: list[list[Batch]]


class FarSum:
    """For fields that depend on the same axes. All methods are collective."""

    def __init__(self, shells: Shells, comm: MPI.Comm, field: SpatialField) -> None:
        self._shells, self._comm, grid = shells, comm, shells.grid
        self._varying = [axis for axis in shells.axes if axis in field.axes]
        self._rivals = (1, 2) if len(self._varying) == 1 else (1,)  # a single one would too often agree by chance
        self._line_count = math.prod(grid.shape[axis] for axis in field.axes - set(shells.axes))
        self._lines = shells.lines(field.axes)
        self._goal = float(np.clip(max(grid.shape) ** -2.0, _TIGHTEST, _LOOSEST))
        self._sample_cost = _JUMPY if field.jumps else 1
        count = len(shells.pieces)
        self._rungs = np.zeros((count, len(self._varying)), int)
        self._searched = np.zeros(self._rungs.shape, bool)  # the axes along which jumps and peaks are sought
        self._doubts = np.zeros(count)
        self._sums: dict[int, Array] = {}  # for each family
        self._errors, self._sizes, self._amounts = np.zeros(self._rungs.shape), np.zeros(count), np.zeros(count)
        if field.enclosure(shells.boxes) is None and self._varying:
            self._start_blind()
        self._plans: list[_Plan] = []
        self._spent = 0.0  # samples, on the present field

    def __call__(self, field: SpatialField, level: float) -> tuple[Array, Array]:
        """At this rank's points: the rate at which the data arrives, and its mean over the first shell.

        `level` is the size of the answer, as far as it is known from the data nearby.
        """
        self._plans = self._plans or list(self._planned(np.ones(len(self._rungs), bool)))
        self._evaluate(field, self._plans)
        self._spent = self._costs(self._rungs).sum()
        # How wrong a piece's sum could be at worst.
        bounds = peaks.ranges(field, self._shells.boxes).clip(max=peaks.VAST) * self._shells.masses
        wanted, examined = np.zeros(self._rungs.shape, bool), np.zeros(len(bounds), bool)
        while True:
            own = self._errors.sum(axis=1) + bounds * np.where(self._unsampled, 1, self._doubts)
            remainder = self._shells.remainder(self._sizes, own)
            total = self._shells.total(self._sums, remainder.weights)
            size = self._size(total, level)
            negligible = _NEGLIGIBLE * self._goal * size
            if remainder.diverging > negligible or math.isinf(size):
                raise InputError("it grows too fast to sum: far away it must grow more slowly than distance^order")
            if (fresh := (bounds > negligible) & ~self._unsampled & ~examined).any():
                wanted[fresh] = self._lattices_wanted(field, self._shells.boxes.chosen(np.flatnonzero(fresh)))
                examined |= fresh
            errors = remainder.sensitivities * (own + bounds * self._unseen(wanted))
            if not self._refine(field, errors, wanted, size):
                break
        error = math.hypot(*errors, remainder.error)
        if not error <= _ACCEPTABLE * size:
            raise InputError(self._refusal(errors, remainder.error, error / size if size else math.inf))
        return self._shells.on_grid(total), self._shells.on_grid(self._shells.innermost_mean(self._sums))

    @property
    def _unsampled(self) -> Flags:
        """The pieces that have a single sample, although the data may vary along the jumps."""
        return np.any(self._rungs == 0, axis=1)

    def _budget(self, budget: tuple[float, float]) -> float:
        return max(budget[0], budget[1] * self._shells.grid.size)

    def _greatest(self, values: Array) -> Array:
        self._comm.Allreduce(MPI.IN_PLACE, values, MPI.MAX)
        return values

    def _start_blind(self) -> None:
        """Nothing bounds the data between the samples, so the nearer shells begin with many."""
        self._rungs[:] = 1
        first = np.array([piece.shell < _FIRST_SHELLS for piece in self._shells.pieces])
        while (finer := first & (self._samples(self._rungs + 1) <= _BLIND * self._line_count**0.5)).any():
            self._rungs[finer] += 1

    def _counts(self, rungs: NDArray) -> NDArray:
        """The points of these rules: [piece, axis]."""
        return panels.counts(self._shells.panels[:, self._varying], rungs)

    def _samples(self, rungs: NDArray) -> Array:
        """How many each piece has with these rules, on all lines together."""
        return self._line_count * self._counts(rungs).prod(axis=1, dtype=float)

    def _costs(self, rungs: NDArray) -> Array:
        """Those of each piece's rule and its rivals, in samples."""
        points = self._counts(rungs).sum(axis=1)
        return (1 + len(self._varying) * len(self._rivals)) * (
            self._sample_cost * self._samples(rungs) + _WEIGHING * points
        )

    def _planned(self, chosen: Flags) -> Iterator[_Plan]:
        alike, samples = defaultdict(list), self._samples(self._rungs)
        for number in np.flatnonzero(chosen):
            alike[self._shells.family_of[number], tuple(self._searched[number]), *self._rungs[number]].append(number)
        for (family, _, *rungs), numbers in alike.items():
            at_once = max(int(_AT_ONCE / samples[numbers[0]]), 1)
            for first in range(0, len(numbers), at_once):
                some = np.array(numbers[first : first + at_once])
                ladder = dict(zip(self._varying, map(int, rungs)))
                rivals = [
                    [self._batch(some, ladder, axis, rival) for rival in self._rivals]
                    for axis, rung in ladder.items()
                    if rung
                ]
                yield _Plan(family, some, self._batch(some, ladder), rivals)

    def _batch(self, numbers: NDArray, rungs: dict[int, int], changed: int = 0, rival: int = 0) -> Batch:
        """With a `rival` of the rule on the axis that is `changed`."""
        family = self._shells.families[self._shells.family_of[numbers[0]]]
        rules: dict[int, panels.Rule] = {axis: panels.Polynomial(count, 1) for axis, count in family.panels.items()}
        rules |= {
            axis: panels.rule(family.panels[axis], rung, rival * (axis == changed)) for axis, rung in rungs.items()
        }
        searched = np.compress(self._searched[numbers[0]], self._varying).tolist()
        return Batch(family, self._shells.place_of[numbers], rules, self._lines, searched)

    def _evaluate(self, field: SpatialField, plans: Sequence[_Plan]) -> None:
        with together(self._comm), np.errstate(over="ignore", invalid="ignore"):
            for plan in plans:
                sums, amounts, doubts, scatter = plan.rule.sum(field)
                if plan.family not in self._sums:
                    members = np.count_nonzero(self._shells.family_of == plan.family)
                    self._sums[plan.family] = np.zeros((members, *sums.shape[1:]))
                self._sums[plan.family][self._shells.place_of[plan.numbers]] = sums
                self._sizes[plan.numbers], self._amounts[plan.numbers] = _largest(sums), _largest(amounts)
                self._doubts[plan.numbers] = _largest(doubts)
                for place, rivals in enumerate(plan.rivals):
                    difference = np.max([np.abs(rival.sum(field).arrivals - sums) for rival in rivals], 0)
                    self._errors[plan.numbers, place] = _largest(np.maximum(difference - scatter, 0))
        table = self._greatest(np.ascontiguousarray(np.c_[self._sizes, self._amounts, self._doubts, self._errors]))
        self._sizes, self._amounts, self._doubts, self._errors = table[:, 0], table[:, 1], table[:, 2], table[:, 3:]

    def _size(self, total: Array, level: float) -> float:
        """That of the answer, as a rate of arrivals."""
        masses = self._shells.masses
        own = self._greatest(_largest(total[None])).item()
        return max(own, level * self._shells.greatest_rate, _CANCELLED * float(self._amounts @ masses))

    def _lattices_wanted(self, field: SpatialField, boxes: Boxes) -> Flags:
        """For the boxes of some pieces: on which axes it takes a lattice to find their jumps and peaks."""
        wanted = np.zeros((*boxes.shape, len(self._varying)), bool)
        if not self._varying:
            return wanted
        cut = cut_boxes(field.jumps, boxes)
        uncut = np.setdiff1d(np.arange(len(wanted)), cut)
        if len(uncut):
            wanted[uncut] = peaks.narrow_axes(field, boxes.chosen(uncut))[:, self._varying]
        if len(cut):
            moments = field.jumps.normals(boxes.chosen(cut)).moments
            wanted[cut] = (spread(moments) > FLAT)[:, None]
            # Lines along a single axis cannot miss jumps that are flat and lie across it.
            wanted[cut, np.diagonal(moments)[:, self._varying].argmax(axis=1)] = True
        return wanted

    def _unseen(self, wanted: Flags) -> Flags:
        """The pieces whose present rules could miss a jump or a peak."""
        return np.any(wanted & ~self._searched, axis=1)

    def _refine(self, field: SpatialField, errors: Array, wanted: Flags, size: float) -> bool:
        """Give the worst pieces finer rules, unless that is needless or too dear."""
        error = math.hypot(*errors)
        if error <= self._goal * size or not self._varying:
            return False
        matter = errors > self._goal * size / math.sqrt(len(errors))
        unsampled, unseen = matter & self._unsampled, matter & self._unseen(wanted)
        worst = matter & (errors >= _WORST * errors.max()) & ~unsampled & ~unseen
        rungs = self._rungs.copy()
        rungs[unsampled] = 1
        rungs[unseen] = np.maximum(rungs, panels.FIRST_LATTICE * wanted)[unseen]
        rungs[worst, self._coarse_axes()[worst]] += 1
        chosen, costs = unsampled | unseen | worst, self._costs(rungs)
        self._spent += costs[chosen].sum()
        enough = error <= _ACCEPTABLE / 2 * size and costs.sum() > self._budget(_AMPLE)
        if enough or not chosen.any() or not self._affordable(rungs):
            return False
        self._rungs, self._searched, self._plans = rungs, self._searched | (wanted & unseen[:, None]), []
        self._evaluate(field, list(self._planned(chosen)))
        return True

    def _coarse_axes(self) -> NDArray:
        """For each piece, the axis to refine. A single fine one cancels a wave, but jumps want compact cells."""
        rivalling = self._errors >= _RIVALLING * self._errors.max(axis=1, keepdims=True)
        preference = np.where(self._searched.all(axis=1, keepdims=True), -self._rungs, self._rungs)
        return np.argmax(np.where(rivalling, preference, -np.inf), axis=1)

    def _affordable(self, rungs: NDArray) -> bool:
        fits = self._samples(rungs).max() <= self._budget(_IN_ONE_PIECE) and self._counts(rungs).max() <= _ON_ONE_AXIS
        return bool(fits and self._spent <= self._budget(_UTMOST))

    def _refusal(self, errors: Array, beyond: float, share: float) -> str:
        if beyond > errors.max():
            cause = "it does not settle to a power of the distance, however far away"
        else:
            cause = (
                f"it varies too finely at a distance of about {2 * self._shells.pieces[errors.argmax()].distance:.0e}"
            )
        return (
            f"it cannot be summed accurately: {cause}, which leaves an error of {share:.0e} of the answer; "
            "far from the domain, replace it by its mean"
        )


def _largest(values: NDArray) -> Array:
    """For each entry on the first axis, the greatest size. NaN counts as infinite."""
    sizes = np.abs(values).max(axis=tuple(range(1, values.ndim)), initial=0)
    return np.where(np.isnan(sizes), np.inf, sizes)
