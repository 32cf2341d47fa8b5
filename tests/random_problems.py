"""Seeded random problems in time and without, and their answers from SciPy on dense matrices."""

from dataclasses import dataclass, replace
from functools import cache

import dense
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import root

import petsc_riesz as riesz

NUMPY = {name: getattr(np, name) for name in ("sin", "cos", "exp", "tanh", "pi", "abs")} | {"max": np.maximum}


@cache
def _compiled(formula):
    return compile(str(formula).replace("^", "**"), "formula", "eval")


def evaluate(formula, **variables):
    """Our own formulas, as Python: the package's parser plays no part in a reference."""
    return eval(_compiled(formula), NUMPY, variables)


@dataclass
class Case:
    problem: riesz.Problem
    breaks: list  # times at which the reference must stop and start again

    def sample(self, formula, **more):
        grid = self.problem.stiffness.grid
        points = {name: dense.sample(grid, lambda *x, i=i: x[i]) for i, name in enumerate("xyz"[: grid.ndim])}
        return lambda t=0.0, **u: evaluate(formula, **points, t=t, **u, **more) + np.zeros(grid.size)


def _space(random):
    ndim = random.choice([1, 1, 2, 2, 3])
    shape = random.integers(*{1: (5, 70), 2: (3, 12), 3: (3, 6)}[ndim], ndim)
    names = "xyz"[:ndim]
    square = " + ".join(f"({name} - {random.uniform(0.3, 0.7):.4f})^2" for name in names)
    keys = {
        "shape": shape.tolist(),
        "orders": np.minimum(random.uniform(0.3, 2.15, ndim), 2),
        "diffusivity": 10 ** random.uniform(-3, 0) * random.uniform(0.3, 1, ndim),
        "scheme": "centered",
        "inside": f"{square} < {0.08 + 0.07 * ndim}" if random.random() < 0.3 else None,
    }
    shapes = [
        "1",
        f"exp(-{random.uniform(5, 60):.1f}*({square}))",
        f"(x < {random.uniform(0.45, 0.8):.4f})",
        "*".join(f"sin(pi*{name})" for name in names),
        f"sin({random.uniform(2, 12):.2f}*x + {random.uniform(0, 3):.2f}*{names[-1]})",
    ]
    return keys, shapes


def in_time(seed):
    random = np.random.default_rng([seed, 9])
    keys, shapes = _space(random)
    end, rate = 10 ** random.uniform(-1, 1), 10 ** random.uniform(0, 1.2)
    k, stiff = rate / end, 10 ** random.uniform(2, 4) / end
    positive, any_shape = random.choice(shapes[:4]), random.choice(shapes)
    reaction, initial = [
        (None, any_shape),
        (None, "0"),
        (f"-{stiff}*u^3", any_shape),
        (f"-{stiff}*(u - cos({k}*t)*x)", any_shape),
        (f"{3 * k}*u*(1 - u^2)", f"{random.uniform(0.1, 3)}*{any_shape}"),
        (f"{stiff / 10}*u*(1 - u)*(u - 0.3)", f"0.9*{positive}"),
        (f"{k}*u*(1 - u)", f"{10 ** random.uniform(-5, -1)}*{positive}"),
        (f"{k}*u", any_shape),
        (f"{k}*sin({2 * k}*t)*u", any_shape),
        (f"{5 * k}*sin(u)", f"1.6*{any_shape}"),
        (f"-{k}*u/(0.1 + abs(u))", positive),
    ][kind := random.integers(11)]
    start, width = end * random.uniform(0.05, 0.8), end * 10 ** random.uniform(-3.9, -0.8)
    period = end / random.uniform(1, 6)
    timing, breaks = [
        ("0", []),
        ("0", []),
        ("1", []),
        (f"{end / width}*(t > {start})*(t < {start + width})", [start, start + width]),
        (f"{end / width}*exp(-((t - {start})/{width})^2)", start + width * np.arange(-6, 7)),
        (f"cos(2*pi*t/{period})", []),
        (f"max(sin(2*pi*t/{period}), 0)", period / 2 * np.arange(13)),
    ][random.integers(2 if initial == "0" else 0, 7)]
    capacities = ["1", "1", "1 + 9*x^2", f"1 + 0.5*sin({k}*t + 3*x)", "1e-4 + (x > 0.4)", "1*(x > 0.4)"]
    problem = riesz.Problem(
        **keys,
        capacity=random.choice(capacities[: 6 if kind < 2 or kind == 3 else 5 if kind in (2, 10) else 4]),
        initial=initial,
        source=f"{timing}*{random.choice(shapes[:4])}/{end}",
        reaction=reaction,
        end=end,
        steps=int(random.integers(1, 30)) if random.random() < 0.2 else None,
        times=sorted(end * random.uniform(0.02, 1, random.choice([0, 0, 1, 3]))),
        name=f"seed {seed}",
    )
    return Case(problem, [float(time) for time in breaks if 0 < time < end])


def _pieces(case):
    problem, grid = case.problem, case.problem.stiffness.grid
    inside = case.sample(problem.inside or 1)() != 0
    matrix = dense.matrix(grid, problem.orders, problem.diffusivity)[np.ix_(inside, inside)]
    source, reaction = case.sample(problem.source), case.sample(problem.reaction or 0)

    def whole(values):
        u = np.zeros(grid.size, values.dtype)
        u[inside] = values
        return u

    def local(t, u):
        return (source(t) + reaction(t, u=whole(u)))[inside]

    def jacobian(t, u):
        step = 1e-6 * (np.abs(u) + 1e-3 * (np.abs(u).max() or 1))
        return np.diag((local(t, u + step) - local(t, u - step)) / (2 * step)) - matrix

    return inside, whole, lambda t, u: local(t, u) - matrix @ u, jacobian


def reference(case, nudge=0.0):
    """The states at the problem's `times` and end. Points without capacity are eliminated; they are linear."""
    problem = case.problem
    inside, whole, force, jacobian = _pieces(case)
    capacity, u = case.sample(problem.capacity), case.sample(problem.initial)()[inside]
    slow = capacity()[inside] > 0

    def completed(t, values):
        u = np.zeros(len(slow))
        u[slow] = values
        if not slow.all():
            for _ in range(2):
                u[~slow] -= np.linalg.solve(jacobian(t, u)[np.ix_(~slow, ~slow)], force(t, u)[~slow])
        return u

    def reduced(t, values):
        j = jacobian(t, completed(t, values))
        through = j[np.ix_(slow, ~slow)] @ np.linalg.solve(j[np.ix_(~slow, ~slow)], j[np.ix_(~slow, slow)])
        return (j[np.ix_(slow, slow)] - through) / capacity(t)[inside][slow, None]

    values, states = u[slow], []
    values = values + nudge * np.abs(values).max(initial=0) * np.cos(7.0 * np.arange(len(values)))
    start, stops = 0.0, sorted({*case.breaks, *problem.times, *np.linspace(0, problem.end, 9)[1:]})
    while stops:
        stop = stops[0]

        def within(t, start=start, stop=stop):
            return min(max(t, start + 1e-12 * stop), stop * (1 - 1e-12))

        def rate(t, values):
            return force(within(t), completed(within(t), values))[slow] / capacity(t)[inside][slow]

        scale = np.abs(values).max(initial=0) or 1e-3 * (stop - start) * np.abs(rate(stop, values)).max(initial=0)
        if len(values):
            tolerances = {"rtol": 1e-8, "atol": 1e-13 * scale + 1e-150}
            stiff = (stop - start) * np.abs(reduced(within(start), values)).max() > 1e3  # where LSODA may crawl
            method = "Radau" if stiff else "LSODA"
            solved = solve_ivp(
                rate, (start, stop), values, method, jac=lambda t, v: reduced(within(t), v), **tolerances
            )
            assert solved.success
            if scale > 1e-120 and np.abs(solved.y[:, -1]).max() < 1e-5 * np.abs(values).max():  # atol would hide it
                stops.insert(0, (start + stop) / 2)
                continue
            values = solved.y[:, -1]
        start = stops.pop(0)
        if start in problem.times or not stops:
            states.append(whole(completed(within(stop), values)))
    return states


class Checked(riesz.Observer):
    """Keeps the states at which the tolerance is promised."""

    def __init__(self):
        self.states = {}

    def record(self, run):
        if run.time in run.problem.times or run.finished:
            self.states[run.time] = run.result().array().T.ravel()

    def rewind(self, run):
        self.states.clear()


def error_in_time(case, tolerance=1e-3, **arguments):
    """The worst error over the tolerance, and the result. The error is None if the reference is itself sensitive."""
    expected = reference(case)
    if max(map(dense.error, reference(case, nudge=1e-10), expected)) > 1e-5:
        return None, None
    result = riesz.solve(replace(case.problem, tolerance=tolerance), observers=[seen := Checked()], **arguments)
    assert len(seen.states) == len(expected)
    errors = [
        np.abs(u - exact).max() / max(np.abs(exact).max(), 1e-90) for u, exact in zip(seen.states.values(), expected)
    ]
    return max(errors) / tolerance, result


def steady(seed):
    random = np.random.default_rng([seed, 10])
    keys, shapes = _space(random)
    k = 10 ** random.uniform(-1, 3)
    reactions = [
        "-u^3",
        "-u*abs(u)^3",
        "u*(1 - u)",
        "u - u^3",
        "-u/(0.001 + abs(u))",
        "1 - exp(u)",
        "sin(u)",
        "-tanh(50*u)",
    ]
    problem = riesz.Problem(
        **keys,
        source=f"{10 ** random.uniform(-2, 2)}*{random.choice(shapes[:4])}",
        reaction=f"{k}*({random.choice(reactions)})",
        initial=f"{10 ** random.uniform(-2, 1.7)}*{random.choice(shapes)}",
        name=f"seed {seed}",
    )
    return Case(problem, [])


def distance_from_a_root(case, u):
    """Relative, to the root that SciPy finds from u."""
    inside, _, force, jacobian = _pieces(case)
    found = root(lambda v: force(0, v), u[inside], jac=lambda v: jacobian(0, v), tol=1e-12).x
    return max(
        dense.error(u[inside], found),
        np.abs(np.linalg.solve(jacobian(0, found), force(0, found))).max() / np.abs(found).max(),
    )
