"""Seeded random problems that draw from every key together, and their answers from dense matrices."""

from dataclasses import dataclass
from functools import cached_property

import dense
import dense_family
import numpy as np
from random_problems import evaluate
from scipy.integrate import solve_ivp
from scipy.linalg import block_diag, lu_factor, lu_solve
from scipy.special import gamma

import petsc_riesz as riesz

NAMES = "abc"
STEP = 0.4321  # where a first state may jump
KINETICS = {  # k is a mild rate, and s a stiff one
    1: [[None], ["-k*a"], ["k*a*(1 - a)"], ["-s*a^3"], ["k*(a - a^3)"], ["-s*(a - 0.5*x)"]],
    2: [
        [None, None],
        ["-k*(a - b)", "k*(a - b)"],
        ["-s*(a - 3*b)", "s*(a - 3*b)"],
        ["k*a*(1 - b)", "k*b*(a - 1)"],
        ["-k*a*b^2 + 0.3*k*(1 - a)", "k*a*b^2 - 0.5*k*b"],
        ["k*(a - a^3 - b)", "0.3*k*(a - b)"],
        ["-k*b", "s*(1e-4*a - b)"],
    ],
    3: [
        ["-k*a", "k*a - s*b", "s*b"],
        ["-s*(a*b - c)", "-s*(a*b - c)", "s*(a*b - c)"],
        ["k*(b - a) + s*(c - a)", "k*(a - b)", "s*(a - c)"],
    ],
}


def _by_name(field, ndim):
    """A function of *x, with the parameters that a problem asks for."""
    if isinstance(field, list):
        return [_by_name(item, ndim) for item in field]
    if not callable(field):
        return field
    return [lambda x: field(x), lambda x, y: field(x, y), lambda x, y, z: field(x, y, z)][ndim - 1]


@dataclass
class Study:
    problem: riesz.Problem
    matrix: np.ndarray  # of all species, on the points inside
    inside: np.ndarray
    breaks: list

    @cached_property
    def _known(self):
        grid = self.problem.grid
        points = [dense.sample(grid, lambda *x, i=i: x[i])[self.inside] for i in range(grid.ndim)]
        return dict(zip("xyz", points)) | self.problem.parameters

    def field(self, key, t, **unknowns):
        """Of all species."""
        values = [self._own_field(own, key, t, unknowns) for own in self.problem.species.values()]
        return np.concatenate([value + 0 * self._known["x"] for value in values])

    def _own_field(self, own, key, t, unknowns):
        if own[key] == f"1*(x < {STEP})" and own["scheme"] == "fitted":  # the share of each cell that lies below it
            return np.clip(0.5 + (STEP - self._known["x"]) / self.problem.grid.spacing[0], 0, 1)
        return evaluate(own[key] or 0, **self._known, t=t, **unknowns)

    def local(self, t, u):
        unknowns = dict(zip(NAMES, u.reshape(len(self.problem.names), -1)))
        return self.field("reaction", t, **unknowns) + self.field("source", t)

    def force(self, t, u):
        """Exterior data is constant in space, and is drawn only for operators that keep constants."""
        return self.local(t, u) - self.matrix @ (u - self.field("exterior", t))

    def jacobian(self, t, u):
        count, size = len(self.problem.names), self.inside.sum()
        total, rows = -self.matrix, np.arange(len(u))
        for column in range(count):  # by complex steps, since all reactions are polynomials
            total[rows, column * size + rows % size] += self.local(t, u + 1e-30j * (rows // size == column)).imag * 1e30
        return total

    def released(self, time):
        """Each release lies on a point of the grid."""
        grid, rise = self.problem.grid, np.zeros((len(self.problem.names), self.problem.grid.size))
        for release in self.problem.releases:
            there = dense.sample(grid, lambda *x, at=release.at: sum(map(np.abs, map(np.subtract, x, at)))) < 1e-9
            rise[NAMES.index(release.species)] += (release.time == time) * there * release.mass / np.prod(grid.spacing)
        return rise[:, self.inside].ravel() / self.field("capacity", time)


def draw(seed):
    random = np.random.default_rng([seed, 14])
    count, end = random.choice([1, 1, 2, 2, 3]), 10 ** random.uniform(-1.5, 0.5)
    order = random.uniform(0.15, 0.95) if random.random() < 0.25 else 1.0
    grid, keys = dense_family.draw(random, (24, 6, 3))
    inside, species, matrices, breaks = keys["inside"], {}, [], []
    for name, reaction in zip(NAMES, KINETICS[count][random.integers(len(KINETICS[count]))]):
        if species:
            keys = dense_family.draw(random, grid=grid)[1] | {"inside": inside}
            if random.random() < 0.4:
                keys |= {"diffusivity": [0.0] * grid.ndim, "velocity": [0.0] * grid.ndim}
        matrices.append(dense_family.from_keys(grid, keys))
        start, width = end * random.uniform(0.1, 0.6), end * 10 ** random.uniform(-3, -0.5)
        pulse = f"{0.3 / width**order}*(t > {start})*(t < {start + width})*x"
        source = random.choice(["0", "0", "0.5", f"(1 + sin({5 / end}*t))*x", pulse])
        breaks += [start, start + width] * (source == pulse)
        skewed = any(map(callable, keys["diffusivity"])) and keys["form"] == "conservative"
        walled = any(
            "reflecting" in edge and (v or b) for edge, v, b in zip(grid.edges, keys["velocity"], keys["skew"])
        )
        level = not (skewed or walled or any(map(callable, keys["velocity"])))
        species[name] = {key: _by_name(value, grid.ndim) for key, value in keys.items() if key != "inside"} | {
            "capacity": random.choice(["1", "1", "1 + 3*x", "0.1"]),
            "initial": random.choice(["1", "0.5 + 0.4*sin(7*x)", f"1*(x < {STEP})", "0.2*exp(-9*x)"]),
            "source": source,
            "reaction": reaction,
            "exterior": random.choice(["0.7", f"t/{end}"]) if level and random.random() < 0.3 else None,
        }
    if seed % 7 == 5:  # some species then stay at 0 until others feed them
        species = {name: own | {"initial": "0"} for name, own in species.items()}
    live = np.ones(grid.size, bool) if inside is None else inside
    point = random.choice(np.flatnonzero(live))
    at = [dense.sample(grid, lambda *x, i=i: x[i])[point] for i in range(grid.ndim)]
    release = {
        "at": at,
        "mass": np.prod(grid.spacing),
        "time": random.choice([0, end * random.random()]),
        "species": "a",
    }
    # By a fitted edge a release is not all in its cell. test_places judges that against the equation.
    whole = species["a"]["scheme"] != "fitted" or not (grid.absorbs or inside is not None)
    problem = riesz.Problem(
        shape=grid.shape,
        bounds=grid.bounds,
        edges=grid.edges,
        inside=None if inside is None else inside.reshape(grid.shape[::-1]).T,
        species=species,
        parameters={"k": 10 ** random.uniform(-0.5, 0.6) / end**order, "s": 10 ** random.uniform(2, 5) / end**order},
        releases=[release] * (random.random() < 0.4 and whole),
        probes={"well": at} if random.random() < 0.1 else {},
        end=end,
        order=order,
        name=f"seed {seed}",
    )
    matrix = block_diag(*(own[np.ix_(live, live)] for own in matrices))
    return Study(problem, matrix, live, sorted({*breaks, *(r.time for r in problem.releases), end} - {0}))


def _within(t, start, stop):
    return min(max(t, start + 1e-12 * stop), stop * (1 - 1e-12))


def _by_scipy(study, u):
    capacity = study.field("capacity", 0)
    for start, stop in zip([0.0, *study.breaks], study.breaks):
        solved = solve_ivp(
            lambda t, u, span=(start, stop): study.force(_within(t, *span), u) / capacity,
            (start, stop),
            u + study.released(start),
            "Radau",
            jac=lambda t, u: study.jacobian(t, u) / capacity[:, None],
            rtol=1e-7,
            atol=1e-16,
        )
        assert solved.success
        u = solved.y[:, -1]
    return u


def _by_l1(study, u, count):
    """The L1 formula with its whole history, on `count` graded steps after each break."""
    order, capacity, spans = (
        study.problem.order,
        study.field("capacity", 0),
        list(zip([0.0, *study.breaks], study.breaks)),
    )
    times = np.r_[0, *(a + (b - a) * (np.arange(1, count + 1) / count) ** 3 for a, b in spans)]
    slopes = np.zeros((len(times) - 1, len(u)))
    for n, (before, t) in enumerate(zip(times, times[1:])):
        lengths, ages = np.diff(times[: n + 2]), t - times[: n + 1]
        with np.errstate(divide="ignore"):
            weights = (
                -(ages ** (1 - order))
                * np.expm1((1 - order) * np.log1p(-np.minimum(lengths / ages, 1)))
                / gamma(2 - order)
            )
        start = u = u + (study.released(spans[n // count][0]) if n % count == 0 else 0)
        past, weight, now = weights[:-1] @ slopes[:n], weights[-1] / (t - before), _within(t, *spans[n // count])
        for _ in range(100):
            factors = lu_factor(np.diag(capacity * weight) - study.jacobian(now, u))
            u = u + (change := lu_solve(factors, study.force(now, u) - capacity * (past + weight * (u - start))))
            if np.abs(change).max() <= 1e-6 * np.abs(u).max():
                break
        slopes[n] = (u - start) / (t - before)
    return u


def reference(study):
    """The last state, indexed [species, point inside], and how far that is itself in doubt."""
    u, count = study.field("initial", 0), len(study.problem.names)
    if study.problem.order == 1:
        exact, other = _by_scipy(study, u), _by_scipy(study, u * (1 + 1e-9 * np.cos(np.arange(len(u)))))
    else:
        coarse, middle, fine = (_by_l1(study, u, steps) for steps in (80, 160, 320))
        gain = 2 ** (2 - study.problem.order) - 1
        exact, other = fine + (fine - middle) / gain, middle + (middle - coarse) / gain
    exact, other = exact.reshape(count, -1), other.reshape(count, -1)
    return exact, max(map(dense.error, other, exact)) if np.abs(exact).max(axis=1).min() > 1e-11 else np.inf


def error(study, result, exact):
    """The worst of any species, relative to its size."""
    return max(dense.error(result.array(name).T.ravel()[study.inside], own) for name, own in zip(NAMES, exact))
