"""A field as the user gave it, sampled on one block of the grid."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial, reduce
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError, suggestion
from ..numerics.cells import Boxes, Points
from ..numerics.grid import AXIS_NAMES, Array, Box, Grid
from ..numerics.spatial import SpatialField
from .formula import parse
from .geometry import Geometry
from .history import History, scan
from .labels import labelled
from .linearity import is_affine
from .separation import separated
from .terms import Term
from .tracing import traced

# A number, a formula, a .npy file, an array indexed [x, y, z], or a function.
Field = float | str | Path | ArrayLike | Callable[..., ArrayLike]
Rules = Mapping[str, Callable[[Array], NDArray[np.bool_]]]  # each in words, with its test of the values
FINITE: Rules = {"it must be finite": np.isfinite}


class Sampler:
    """Gives arrays that broadcast against the block, which is indexed [z, y, x]. Nothing communicates."""

    def __init__(
        self,
        label: str,
        field: Field,
        grid: Grid,
        box: Box,
        constants: Mapping[str, float],
        unknowns: Collection[str] = (),
        outside: NDArray[np.bool_] | None = None,
        cells: Boxes | None = None,
    ) -> None:
        """The field may use the coordinates, the `constants` and the `unknowns`; it is 0 `outside`.

        `cells` are where it is wanted for the points of the box, if not in their own cells.
        """
        self.label, self._outside, self._unknowns = label, outside, set(unknowns) - {"t"}
        self._shape = tuple(map(len, box[::-1]))
        self._cells = cells or Boxes.around(grid.coordinates(box), grid.spacing)
        self._coordinates: dict[str, Array] = dict(zip(AXIS_NAMES, self._cells.centres))
        self._constants = {name: np.float64(value) for name, value in constants.items()}
        self._known = {**self._coordinates, **self._constants}
        with labelled(label), np.errstate(all="ignore"):
            self._whole = term = _as_term(field, [*self._known, *unknowns], self._unknowns, grid, box)
            self.timed = "t" in unknowns and "t" in term.variables
            self._term = term.given(self._known) if all(self._shape) else Term.constant(np.zeros(self._shape))
        self.variables = term.variables
        self.gridded = not (isinstance(field, str) or callable(field)) and np.ndim(term({})) > 0
        self._field, self._grid = field, grid

    @property
    def is_smooth(self) -> bool:
        """Whether it is sure to be, as a function of the unknowns."""
        return self._whole.is_smooth_in(self._unknowns)

    def __call__(self, t: float = 0.0, **unknowns: Array) -> Array:
        """The values, which may be infinite or NaN."""
        return self.at_points(t, **unknowns)

    @property
    def formula(self) -> Term | None:
        """What gives its values inside the domain, in t and the unknowns alone. None if it takes means over cells."""
        with np.errstate(all="ignore"):
            return self._term.given(self._known, room=count(1))

    def averaged(self, t: float) -> NDArray[np.bool_]:
        """Where a value is a mean over the cell, and not that at the point."""
        return np.zeros((), bool)

    def at_points(self, t: float = 0.0, **unknowns: Array) -> Array:
        """The values at the points themselves, whatever the scheme takes for their cells."""
        values = self._evaluated(self._term, {"t": np.float64(t), **unknowns, **self._known}, self._shape)
        return values if self._outside is None else np.where(self._outside, 0.0, values)

    def elsewhere(self, coordinates: Points, t: float = 0.0, **unknowns: Array) -> Array:
        """The values at other points. A `gridded` field has those of the nearest one, and 0 beyond the grid."""
        shape = np.broadcast(*coordinates).shape
        if not all(shape):
            return np.zeros(shape)
        if self.gridded:
            grid, whole = self._grid, _open(self._field) if isinstance(self._field, Path) else np.asarray(self._field)
            indices = [np.rint((x - grid.position(a, 0)) / grid.spacing[a]) for a, x in enumerate(coordinates)]
            nearest = [index.clip(0, n - 1).astype(int) for index, n in zip(indices, grid.shape)]
            return np.where(reduce(np.logical_and, map(np.equal, indices, nearest)), whole[*nearest], 0.0)
        values = {**self._known, **dict(zip(AXIS_NAMES, coordinates)), "t": np.float64(t), **unknowns}
        return self._evaluated(self._whole, values, shape)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(self._whole, self._grid, self._constants, self._unknowns)

    def in_space(self, t: float = 0.0) -> SpatialField:
        """The field at this time, between the points too, and also `outside`. A `gridded` one has no jumps."""
        values = partial(self.elsewhere, t=t)
        axes = frozenset(range(self._grid.ndim)) if self.gridded else self.geometry.axes
        return SpatialField(values, axes, self.geometry.jumps(values, t), self._grid)

    @cached_property
    def products(self) -> list[tuple[Sampler, Sampler]]:
        """Fields of time alone and of space alone whose products sum to this one; none unless that is plain."""
        tree = self.geometry.tree if self.geometry.axes else self._whole
        first_point = (range(1),) * self._grid.ndim
        sampler = partial(Sampler, self.label, grid=self._grid, box=first_point, constants=self._constants)
        products = separated(tree, self._constants) if tree else []
        return [(sampler(timed, unknowns=["t"]), sampler(spatial)) for timed, spatial in products]

    def signals(self, end: float, **unknowns: Array) -> list[Callable[[Array], Array]] | None:
        """Functions of time, such that the field is a sum of them times fields that are fixed, plus multiples of the
        `unknowns` that are fixed too. None unless that is plain."""
        term, names = self._term, self._term.variables & {"t", *self._unknowns}
        if not names:
            return []
        if term.opaque:
            trial = {**self._known, **unknowns, "t": np.float64(end / np.pi)}
            term = traced(term, names, trial) or term
        if not (is_affine(term, self._unknowns) and (products := separated(term, self._constants))):
            return None
        return [partial(self._in_time, timed) for timed, _ in products if "t" in timed.variables]

    @np.errstate(all="ignore")
    def _in_time(self, term: Term, times: Array) -> Array:
        if not term.opaque:
            return np.asarray(term({**self._constants, "t": times}), float)
        return np.vectorize(lambda t: np.asarray(term({**self._constants, "t": np.float64(t)}), float).item())(times)

    def between_points(self, t: float = 0.0) -> SpatialField | None:
        """The same, unless the field has values only on the grid."""
        return self.in_space(t) if not self.gridded and self.geometry.is_pointwise else None

    def history(self, end: float, **unknowns: Array) -> History:
        """How the field changes from t = 0 to `end`."""
        if not (self.timed and all(self._shape)):
            return History()
        return scan(self._term, {**unknowns, **self._known}, self._shape, end)

    def _evaluated(self, term: Term, variables: Mapping[str, Any], shape: tuple[int, ...]) -> Array:
        with np.errstate(all="ignore"):  # a function may fill the same array at each call, hence the copy
            values = np.array(term(variables), copy=self._whole.opaque or None)
        if values.dtype.kind not in "biuf":
            raise InputError(f"{self.label}: its values have type {values.dtype}, but must be real numbers")
        if values.ndim and (values.ndim != len(shape) or any(n not in (1, m) for n, m in zip(values.shape, shape))):
            raise InputError(
                f"{self.label}: the function returned shape {values.shape}, but its arguments broadcast to {shape}"
            )
        return values.astype(float, copy=False)

    def finite(self, t: float = 0.0, **unknowns: Array) -> Array:
        return self.checked(FINITE, t, **unknowns)

    def checked(self, rules: Rules, t: float = 0.0, **unknowns: Array) -> Array:
        """The values, unless one inside the domain breaks a rule."""
        values = self(t, **unknowns)
        for words, holds in rules.items():
            self.require(holds(values), words, values, t)
        return values

    def require(self, valid: NDArray[np.bool_], rule: str, values: Array, t: float) -> None:
        """Refuse the first point inside the domain that is not valid."""
        valid = valid if self._outside is None else valid | self._outside
        if not valid.all():
            self._refuse(np.broadcast_to(valid, self._shape), rule, values, self._coordinates, t)

    def _refuse(self, valid: NDArray[np.bool_], rule: str, values: Array, points: Mapping[str, Any], t: float) -> None:
        """The same for any points, whose coordinates broadcast against `valid`."""
        if valid.all():
            return
        point = np.unravel_index(np.argmin(valid), valid.shape)
        found: dict[str, Any] = {"value": values, **{name: points[name] for name in self._coordinates}}
        found |= {"t": t} if self.timed else {}
        value, *place = (f"{k} = {np.broadcast_to(v, valid.shape)[point]:g}" for k, v in found.items())
        raise InputError(f"{self.label}: {value.replace('nan', 'NaN')} at {', '.join(place)}: {rule}")


def _as_term(field: Field, names: list[str], unknowns: Collection[str], grid: Grid, box: Box) -> Term:
    if isinstance(field, str):
        return parse(field, names, unknowns)
    if isinstance(field, Term):
        return field
    if callable(field):
        used = _parameters(field, names)
        return Term(lambda values: field(*map(values.get, used)), variables=frozenset(used), opaque=True)
    array = _open(field) if isinstance(field, Path) else np.asarray(field)
    if array.shape not in ((), grid.shape):
        raise InputError(f"the array has shape {array.shape}, but the grid has shape {grid.shape}, indexed [x, y, z]")
    block = array[tuple(slice(part.start, part.stop) for part in box)] if array.ndim else array
    return Term.constant(np.array(block.T, order="C"))


def _parameters(function: Callable[..., Any], names: list[str]) -> list[str]:
    """The variables that a function asks for, by the names of its parameters."""
    used = []
    for name, parameter in inspect.signature(function).parameters.items():
        positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if name in names and positional:
            used.append(name)
        elif parameter.default is parameter.empty:
            raise InputError(f"the function takes {parameter}: {suggestion(name, names)}")
        else:
            break
    return used


def _open(path: Path) -> NDArray:
    """Mapped, so that only the block is read."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # NumPy passes on whatever a damaged header makes its parser raise
        raise InputError(f"{path} is not an array of numbers as numpy.save writes it: {error}") from None
