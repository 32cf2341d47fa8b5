"""Small random operators with rough and smooth coefficients, and what their equations imply."""

from dataclasses import dataclass

import dense
import numpy as np

import petsc_riesz as riesz

ENDS = ["absorbing", "reflecting", "open"]


def _pattern(random, shape):
    """A function of the coordinates with values in [-1, 1]: smooth, in a few steps, or new at each point."""
    waves, phase, noise = random.uniform(1, 12, len(shape)), random.uniform(0, 6), random.uniform(-1, 1, shape)

    def smooth(*x):
        return np.sin(phase + sum(map(np.multiply, waves, x)))

    def rough(*x):
        return noise[*(np.clip(n * xi, 0, n - 1).astype(int) for n, xi in zip(shape, x))]

    return [smooth, lambda *x: np.sign(smooth(*x)), rough][random.integers(3)]


@dataclass
class Case:
    grid: riesz.Grid
    keys: dict

    def matrix(self):
        return dense.of_operator(self.grid, **self.keys)

    def _any(self, key, test=callable):
        return [bool(test(value)) for value in self.keys[key]]

    @property
    def closed(self):
        return self.grid.closed and self.keys["inside"] is None

    @property
    def keeps_mass(self):
        return self.closed and not (self.keys["form"] == "pointwise" and any(self._any("diffusivity")))

    @property
    def may_grow(self):
        """Whether the equation itself can have a growing mode.

        It has none if its rates are positive and it creates no mass, or no new maximum. The flux form is such an
        equation for the flux, along one axis and with no drift, unless u at an open end feeds back into it.
        """
        keys, ends = self.keys, self.grid.ends
        varies, skewed, moves = self._any("diffusivity"), self._any("skew", bool), self._any("velocity", bool)
        opened = [pair.open for pair in ends]
        fluxes = [
            v and 1 < order < 2 and (keys["form"] == "flux" or (keys["form"] is None and b))
            for v, b, order in zip(varies, skewed, keys["orders"])
        ]
        if any(fluxes):
            return self.grid.ndim > 1 or any(moves) or any(opened)
        creates_mass = any(opened) or (keys["form"] == "pointwise" and any(varies))
        piles_up = any(self._any("velocity")) or any(
            (pair.walled and (b or m)) or (v and b and keys["form"] != "pointwise")
            for pair, v, b, m in zip(ends, varies, skewed, moves)
        )
        return creates_mass and piles_up


def draw(seed):
    random = np.random.default_rng([*np.ravel(seed), 17])
    shape = tuple(random.integers(2, 48, 1) if random.random() < 0.8 else random.integers(2, 11, 2))
    edges = [
        "periodic" if random.random() < 0.2 else random.choice(ENDS, 2, p=[0.45, 0.4, 0.15]).tolist() for _ in shape
    ]
    scheme = str(random.choice(["fitted", "fitted", "fitted", "centered", "grunwald"]))
    keys = {key: [] for key in ("orders", "diffusivity", "skew", "velocity", "tempering")}
    for n in shape:
        low = 1.02 if scheme == "grunwald" or random.random() < 0.75 else 0.2
        order = random.choice(
            [2.0, random.uniform(low, 2 if low > 1 else 0.98), low + 0.3 * random.random() ** 2], p=[0.3, 0.5, 0.2]
        )
        size, contrast, layers = (
            10 ** random.uniform(-2.5, 0.5) * n ** (1 - order),
            10 ** random.uniform(0, 1.5),
            _pattern(random, shape),
        )
        mean, swing, flow = random.normal(), random.uniform(0, 1.4) ** 2, _pattern(random, shape)
        diffusivities = [0.0, size, lambda *x, k=size, c=contrast, f=layers: k * c ** f(*x)]
        velocities = [0.0, mean, lambda *x, v=mean, a=swing, f=flow: v + a * f(*x)]
        keys["orders"].append(float(order))
        keys["diffusivity"].append(diffusivities[random.choice(3, p=[0.08, 0.32, 0.6])])
        keys["velocity"].append(velocities[random.choice(3, p=[0.35, 0.2, 0.45])])
        keys["skew"].append(float(random.choice([0, 1, -1, random.uniform(-1, 1)])) * (order < 2))
        keys["tempering"].append(10 ** random.uniform(0, 1.3) * (random.random() < 0.1))
    forms = [None, None, "conservative", "pointwise", "flux" if min(keys["orders"]) > 1 else None]
    hole, radius = random.random(len(shape)), random.uniform(0.001, 0.2)

    def inside(*x):
        return sum(np.square(xi - centre) for xi, centre in zip(x, hole)) > radius**2

    keys |= {"scheme": scheme, "form": forms[random.integers(5)], "inside": inside if random.random() < 0.12 else None}
    return Case(riesz.Grid(shape, edges=edges), keys)
