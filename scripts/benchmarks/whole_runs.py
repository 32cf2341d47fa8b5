"""Whole calls of `solve` against plain loops over our own Mat. Times are of the processor, warm, and taken in turns."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from statistics import geometric_mean
from time import process_time
from typing import Any

import numpy as np
from petsc4py import PETSc
from scipy.linalg import expm

import petsc_riesz as riesz
from petsc_riesz.numerics.grid import Array
from petsc_riesz.problems.formula import parse

from . import plain_loops
from .entrants import GALLERY, OTHERS, UNSEEN, Entrant
from .races import Rows

_LOOP_TOLERANCE = 1e-4  # a loop bounds only the error of each step, and needs this to end within our 1e-3
_TIGHT = 1e-7
_LEAST_TURNS, _MOST_TURNS = 2, 9
_BUDGET = 1.5  # seconds for further turns
_READINGS = 1000


def whole(rows: Iterable[str] = ()) -> Rows:
    """The default `solve` against a plain loop over our own Mat, on the same grid, in seconds.

    The loop's time includes the creation of the Mat, but not the sampling of the fields.
    """
    return _race(GALLERY | OTHERS, rows)


def unseen(rows: Iterable[str] = ()) -> Rows:
    """The same on problems to which nothing was tuned."""
    return _race(UNSEEN, rows)


def _race(entrants: Mapping[str, Entrant], names: Iterable[str]) -> Rows:
    if unknown := set(names) - set(entrants):
        raise SystemExit(f"there is no row {unknown.pop()!r}: choose from {', '.join(entrants)}")
    yield "problem", "points", "loop", "its time", "its error", "petsc_riesz", "its error", "steps", "ratio"
    ratios = []
    for name in names or entrants:
        *cells, ratio = _row(entrants[name])
        ratios.append(ratio)
        yield name, *cells, f"{ratio:.2f}"
    yield "geometric mean", *[""] * 7, f"{geometric_mean(ratios):.2f}"


def _row(entrant: Entrant) -> tuple:
    problem, loop = entrant.problem, _Loop(entrant)
    exact = loop(_TIGHT)
    (theirs, u), (ours, result) = _in_turns(lambda: loop(_LOOP_TOLERANCE), lambda: riesz.solve(problem))
    return (
        problem.grid,
        "exponential" if entrant.exponential else "explicit",
        *(f"{theirs:.4f}", f"{_error(u, exact):.0e}"),
        *(f"{ours:.4f}", f"{_error(_state(result), exact):.0e}"),
        result.stepping["steps_taken"],
        theirs / ours,
    )


def _in_turns(*calls: Callable[[], Any]) -> list[tuple[float, Any]]:
    """The best time of each call, and what it returns."""
    best, began = [(math.inf, None)] * len(calls), process_time()
    for turn in range(_MOST_TURNS):
        if turn >= _LEAST_TURNS and process_time() - began > _BUDGET:
            break
        for index, call in enumerate(calls):
            start = process_time()
            value = call()
            best[index] = min(best[index][0], process_time() - start), value
        if turn == 0:  # it may have compiled kernels
            began = process_time()
    return best


def _state(result: riesz.Result) -> Array:
    """Indexed [species, point], with x fastest."""
    return np.array([result.array(name).T.ravel() for name in result.problem.names])


def _error(u: Array, exact: Array) -> float:
    return float(np.max(np.abs(u - exact).max(axis=1) / np.abs(exact).max(axis=1)))


class _Started(Exception):
    pass


class _FirstState(riesz.Observer):
    def record(self, run: riesz.Run) -> None:
        self.state = _state(run.result())
        raise _Started

    def rewind(self, run: riesz.Run) -> None:
        pass


def _first_state(problem: riesz.Problem) -> Array:
    with suppress(_Started):
        riesz.solve(problem, observers=[first := _FirstState()])
    return first.state


def _sampled(problem: riesz.Problem, key: str) -> Array:
    """A field at t = 0 as `solve` sees it: with its means in the cells that a jump cuts, and 0 outside the domain."""
    stand_ins = (replace(own, initial=getattr(own, key), capacity=1, reaction=None) for own in _components(problem))
    return np.concatenate(list(map(_first_state, stand_ins)))


def _components(problem: riesz.Problem) -> list[riesz.Problem]:
    return list(problem.components().values())


def _operator(problem: riesz.Problem) -> PETSc.Mat:
    """The Mat of a problem with one species."""

    def as_function(field: Any) -> Any:
        if isinstance(field, list | tuple):
            return list(map(as_function, field))
        if not isinstance(field, str):
            return field
        term = parse(field, [*"xyz", *problem.parameters])
        return lambda *x: term(dict(zip("xyz", x)) | dict(problem.parameters))

    fields = {key: as_function(getattr(problem, key)) for key in ("diffusivity", "skew", "velocity", "inside")}
    choices = {key: getattr(problem, key) for key in ("scheme", "tempering", "isotropic", "form")}
    return riesz.create_operator(problem.grid, problem.orders, **fields, **choices)


class _Loop:
    """A user's script for one problem. It leaves out each term that the problem does not have."""

    def __init__(self, entrant: Entrant) -> None:
        self._entrant, problem = entrant, entrant.problem
        self._initial, self._species = _first_state(problem), _components(problem)
        capacity = _sampled(problem, "capacity")
        capacity[capacity == 0] = 1  # outside the domain, where u stays 0
        self._capacity = None if (capacity == 1).all() else capacity
        self._source = (_sampled(problem, "source") / capacity).ravel()

    def __call__(self, tolerance: float) -> Array:
        moving = {index: own for index, own in enumerate(self._species) if own.diffusivity or own.velocity}
        mats = {index: _operator(own) for index, own in moving.items()}
        u, unforced = self._initial.ravel(), self._unforced(mats)
        for span in pairwise([0, *self._entrant.switches, self._entrant.problem.end]):
            u = self._across(span, unforced, u, tolerance)
        for mat in mats.values():
            mat.destroy()
        return u.reshape(self._initial.shape)

    def _unforced(self, mats: Mapping[int, PETSc.Mat]) -> Callable[[Array], Array]:
        """u' without the source."""
        shape, reaction, capacity = self._initial.shape, self._entrant.reaction, self._capacity
        argument, image = np.zeros(shape), np.zeros(shape)
        products = [(mat, *(PETSc.Vec().createWithArray(a[i]) for a in (argument, image))) for i, mat in mats.items()]

        def unforced(u: Array) -> Array:
            argument[:] = u.reshape(shape)
            for mat, x, y in products:
                mat.mult(x, y)
            force = np.subtract(reaction(*argument), image) if reaction else -image
            if capacity is not None:
                force /= capacity
            return force.ravel()

        return unforced

    def _across(self, span: tuple[float, float], unforced: Callable, u: Array, tolerance: float) -> Array:
        timing, source = self._entrant.timing or (lambda t: 1), self._source
        if self._entrant.exponential:
            length = span[1] - span[0]
            return plain_loops.exponential_with_source(unforced, timing(np.mean(span)) * source, u, length, tolerance)
        if source.any():
            return plain_loops.explicit(lambda t, u: unforced(u) + timing(t) * source, u, span, tolerance)
        return plain_loops.explicit(lambda t, u: unforced(u), u, span, tolerance)


def small() -> Rows:
    """Small linear runs in time, in milliseconds: against one dense exponential, and with a source from a table."""
    yield "run", "points", "its time", "beside", "its time", "times as long"
    column = riesz.Problem(orders=1.6, skew=1, diffusivity=0.5, velocity=1, shape=500, bounds=(-20, 100), end=30)
    field = riesz.Problem(orders=(1.6, 1.9), diffusivity=0.5, shape=(127, 63), bounds=[(-20, 40), (-10, 10)], end=30)
    yield _against_expm(replace(column, initial="exp(-x^2/2)"))
    yield from map(_against_a_constant_source, (column, field))


def _compared(name: str, call: Callable[[], Any], other_name: str, other: Callable[[], Any], grid: riesz.Grid) -> tuple:
    (first, _), (second, _) = _in_turns(call, other)
    return name, grid, f"{1e3 * first:.1f}", other_name, f"{1e3 * second:.1f}", f"{first / second:.2f}"


def _against_expm(problem: riesz.Problem) -> tuple:
    exponent = -problem.end * _operator(problem).convert("dense").getDenseArray()
    exact = expm(exponent) @ _first_state(problem)[0]
    assert _error(_state(riesz.solve(problem)), exact[None]) < problem.tolerance
    return _compared("skew and drift", lambda: riesz.solve(problem), "one expm", lambda: expm(exponent), problem.grid)


def _against_a_constant_source(problem: riesz.Problem) -> tuple:
    days, rates = np.linspace(0, problem.end, _READINGS), np.random.default_rng(0).uniform(0, 2, _READINGS)
    if problem.grid.ndim == 1:
        read = replace(problem, source=lambda x, t: np.interp(t, days, rates) * np.exp(-x * x))
        constant = replace(problem, source=lambda x: np.exp(-x * x))
    else:
        read = replace(problem, source=lambda x, y, t: np.interp(t, days, rates) * np.exp(-x * x - y * y))
        constant = replace(problem, source=lambda x, y: np.exp(-x * x - y * y))
    name = f"{_READINGS:,} readings"
    return _compared(name, lambda: riesz.solve(read), "a constant source", lambda: riesz.solve(constant), problem.grid)
