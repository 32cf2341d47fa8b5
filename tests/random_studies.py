"""Seeded random problems that draw from every key together."""

import dense
import dense_family
import numpy as np
from dense_studies import STEP, Study
from scipy.linalg import block_diag

import petsc_riesz as riesz

NAMES = "abc"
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
    return Study(problem, matrix, live, breaks)
