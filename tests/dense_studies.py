"""The answers of problems in time, from the dense matrices of their grids, and the errors of runs against them."""

import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import dense
import numpy as np
from mpi4py import MPI
from random_problems import evaluate
from scipy.integrate import solve_ivp
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse import csc_array
from scipy.special import gamma

import petsc_riesz as riesz

STEP = 0.4321  # where a first state may jump
NEGLIGIBLE = 1e-90  # a species of this size counts as 0
_STABLE_STEP = 2  # over the fastest rate. DOP853 then follows every mode, and so a tail however small it is
_MOST_EXPLICIT_STEPS = 1500


class _Started(Exception):
    pass


def _first_state(problem):
    """The package's own, indexed [species, point]."""
    states = []

    class First(riesz.Observer):
        def record(self, run):
            states.extend(run.result().array(name).T.ravel() for name in problem.names)
            raise _Started

        def rewind(self, run):
            pass

    with suppress(_Started):
        riesz.solve(problem, comm=MPI.COMM_SELF, observers=[First()])
    return np.array(states)


@dataclass
class Study:
    """A problem whose species all name their keys. A state holds all species, on the points inside."""

    problem: riesz.Problem
    matrix: np.ndarray
    inside: np.ndarray
    breaks: list  # times at which a field is not smooth
    on_points: bool = True  # whether each release is all in the cell of one point

    @cached_property
    def checks(self):
        """The times at which the tolerance is promised."""
        return sorted({*self.problem.times, self.problem.end})

    @cached_property
    def spans(self):
        releases = [release.time for release in self.problem.releases]
        return list(pairwise(sorted({0.0, *self.breaks, *releases, *self.checks})))

    @cached_property
    def _known(self):
        grid = self.problem.grid
        points = [dense.sample(grid, lambda *x, i=i: x[i])[self.inside] for i in range(grid.ndim)]
        return dict(zip("xyz", points)) | self.problem.parameters

    @cached_property
    def _inlet(self):
        """The source that a flux of 1 amounts to. Only the low end of x may then be a wall."""
        x = self._known["x"]
        return np.tile(x == x.min(), len(self.problem.names)) / self.problem.grid.spacing[0]

    @cached_property
    def _product(self):
        return _compact(self.matrix)

    def field(self, key, t, **unknowns):
        """Of all species."""
        values = np.zeros((len(self.problem.names), len(self._known["x"])), np.result_type(0.0, *unknowns.values()))
        for row, own in enumerate(self.problem.species.values()):
            if own.get(key):
                values[row] = self._own_field(own, key, t, unknowns)
        return values.ravel()

    def _own_field(self, own, key, t, unknowns):
        variables = self._known | unknowns | {"t": t}
        if callable(own[key]):
            return own[key](*map(variables.get, inspect.getfullargspec(own[key]).args))
        if own[key] == f"1*(x < {STEP})" and own["scheme"] == "fitted":  # the share of each cell that lies below it
            return np.clip(0.5 + (STEP - self._known["x"]) / self.problem.grid.spacing[0], 0, 1)
        return evaluate(own[key], **variables)

    def reaction(self, t, u):
        names = self.problem.names
        return self.field("reaction", t, **dict(zip(names, u.reshape(len(names), -1))))

    def force(self, t, u):
        """Exterior data is constant in space, and is drawn only for operators that keep constants."""
        supply = self.field("source", t) + self._inlet * self.field("flux", t) + self._load * self.field("exterior", t)
        return supply + self.reaction(t, u) - self._product @ u

    @cached_property
    def _load(self):
        """The source that exterior data of 1 amounts to."""
        return without_rounding(self.matrix.sum(axis=1), np.abs(self.matrix).max(axis=1))

    def jacobian(self, t, u):
        count, size = len(self.problem.names), self.inside.sum()
        total, rows = -self.matrix, np.arange(len(u))
        for column in range(count):  # by complex steps, since all reactions are analytic
            nudged = u + 1e-100j * (rows // size == column)
            total[rows, column * size + rows % size] += self.reaction(t, nudged).imag * 1e100
        return total

    def released(self, time):
        """The rise of u at this time. One between points is the package's, which test_places judges."""
        problem, grid = self.problem, self.problem.grid
        releases = [release._replace(time=0) for release in problem.releases if release.time == time]
        if releases and not self.on_points:
            empty = {name: own | {"initial": 0} for name, own in problem.species.items()}
            return _first_state(replace(problem, species=empty, releases=releases))[:, self.inside].ravel()
        rise = np.zeros((len(problem.names), grid.size))
        for release in releases:
            there = dense.sample(grid, lambda *x, at=release.at: sum(map(np.abs, map(np.subtract, x, at)))) < 1e-9
            rise[problem.names.index(release.species)] += there * release.mass / np.prod(grid.spacing)
        return rise[:, self.inside].ravel() / self.field("capacity", time)


def without_rounding(values, scale):
    """With 0 for what is only rounding, which an unstable state would amplify."""
    return np.where(np.abs(values) > 1e-14 * scale, values, 0)


def _compact(matrix):
    return csc_array(matrix) if len(matrix) > 150 and np.count_nonzero(matrix) < 0.15 * matrix.size else matrix


def _within(t, start, stop):
    return min(max(t, start + 1e-12 * stop), stop * (1 - 1e-12))


def _by_scipy(study, u, rtol, sizes):
    """The states at the checks. `sizes` is what each species is expected to reach at each of them."""
    capacity, states = study.field("capacity", 0), []
    for span in study.spans:

        def rate(t, u, span=span):
            return study.force(_within(t, *span), u) / capacity

        def jacobian(t, u):
            return _compact(study.jacobian(t, u) / capacity[:, None])

        u = u + study.released(span[0])
        stable = _STABLE_STEP / (abs(jacobian(span[0], u)).sum(axis=1).max() or 1)
        method = {"method": "DOP853", "max_step": stable}
        if span[1] - span[0] > _MOST_EXPLICIT_STEPS * stable:
            method = {"method": "Radau", "jac": jacobian}
        atol = np.repeat(0.1 * rtol * sizes[len(states) :].min(axis=0), study.inside.sum())
        solved = solve_ivp(rate, span, u, rtol=rtol, atol=atol, **method)
        if not solved.success:
            return np.full((len(study.checks), len(u)), np.nan)
        u = solved.y[:, -1]
        states += [u] * (span[1] in study.checks)
    return np.array(states)


def _by_l1(study, u, count):
    """The same by the L1 formula with its whole history, on `count` graded steps in each span."""
    order, capacity, spans = study.problem.order, study.field("capacity", 0), study.spans
    times = np.r_[0, *(a + (b - a) * (np.arange(1, count + 1) / count) ** 3 for a, b in spans)]
    slopes, states = np.zeros((len(times) - 1, len(u))), []
    for n, (before, t) in enumerate(pairwise(times)):
        lengths, ages, span = np.diff(times[: n + 2]), t - times[: n + 1], spans[n // count]
        with np.errstate(divide="ignore"):
            shares = -np.expm1((1 - order) * np.log1p(-np.minimum(lengths / ages, 1)))
        weights = ages ** (1 - order) * shares / gamma(2 - order)
        start = u = u + (study.released(span[0]) if n % count == 0 else 0)
        past, weight, now = weights[:-1] @ slopes[:n], weights[-1] / (t - before), _within(t, *span)
        for _ in range(100):
            factors = lu_factor(np.diag(capacity * weight) - study.jacobian(now, u))
            u = u + (change := lu_solve(factors, study.force(now, u) - capacity * (past + weight * (u - start))))
            if np.abs(change).max() <= 1e-6 * np.abs(u).max():
                break
        slopes[n] = (u - start) / (t - before)
        states += [u] * ((n + 1) % count == 0 and span[1] in study.checks)
    return np.array(states)


def _ever_closer(study):
    """Answers of rising accuracy, indexed [check, species, point inside]."""
    u, shape = study.field("initial", 0), (len(study.checks), len(study.problem.names), -1)
    if study.problem.order < 1:
        coarse, gain = _by_l1(study, u, 40), 2 ** (2 - study.problem.order) - 1
        for count in (80, 160, 320):
            fine = _by_l1(study, u, count)
            yield (fine + (fine - coarse) / gain).reshape(shape)
            coarse = fine
        return
    sizes = np.full(shape[:2], 1e-4)
    for turn, rtol in enumerate((1e-6, 1e-7, 3e-8, 1e-8)):
        nudged = u * (1 + 1e-9 * np.cos(turn * np.arange(len(u))))  # so that a sensitive answer stays in doubt
        yield (states := _by_scipy(study, nudged, rtol, sizes).reshape(shape))
        sizes = np.fmax(np.abs(states).max(axis=2), NEGLIGIBLE)


@np.errstate(over="ignore", invalid="ignore")
def reference(study, wanted=1e-5):
    """The states at the checks, indexed [check, species, point inside], and how far they are themselves in doubt."""
    for rough, exact in pairwise(_ever_closer(study)):
        doubt = distance(rough, exact)
        if not doubt > wanted:
            break
    return exact, np.nan_to_num(doubt, nan=np.inf)


def distance(states, exact):
    """The worst of any species at any check, relative to its size there."""
    return np.max(np.abs(states - exact).max(axis=-1) / np.maximum(np.abs(exact).max(axis=-1), NEGLIGIBLE))


class Checked(riesz.Observer):
    """Keeps the states at the checks of a study, in the form of its reference."""

    def __init__(self, study):
        self._study, self._kept = study, {}

    def record(self, run):
        if run.time in self._study.checks:
            result = run.result()
            self._kept[run.time] = [result.array(name).T.ravel()[self._study.inside] for name in run.problem.names]

    def rewind(self, run):
        self._kept = {time: state for time, state in self._kept.items() if time <= run.time}

    @property
    def states(self):
        return np.array([self._kept[time] for time in self._study.checks])
