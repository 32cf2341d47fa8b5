"""Seeded random problems in time, in families that each press on one thing that a stepper may get wrong."""

import dense
import numpy as np
from dense_studies import Study, without_rounding
from random_problems import evaluate
from scipy.linalg import block_diag

import petsc_riesz as riesz

LENGTH = 10  # of a column. Its water moves at a speed of about 1
_OPERATOR_KEYS = "orders", "diffusivity", "skew", "velocity", "form", "scheme"
_IMMOBILE = {"diffusivity": 0.0, "velocity": 0.0, "skew": 0.0}


def _log_uniform(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _one_of(random, *choices):
    return choices[random.integers(len(choices))]


def _as_function(field):
    if isinstance(field, list):
        return list(map(_as_function, field))
    if isinstance(field, str):
        return lambda *x: evaluate(field, **dict(zip("xyz", x)))
    return field


def _matrix(grid, own):
    """The package's own: other tests judge it, and these only the stepping."""
    keys = {key: own[key] for key in _OPERATOR_KEYS if key in own}
    if not np.any(np.array([keys["diffusivity"], keys["velocity"]], dtype=object) != 0):
        return np.zeros((grid.size, grid.size))
    keys |= {key: _as_function(keys[key]) for key in ("diffusivity", "velocity")}
    matrix = dense.of_operator(grid, **keys)
    return without_rounding(matrix, np.abs(matrix).max())


def _study(random, space, species, end, breaks=(), **keys):
    """With further `times`, `steps` and another tolerance now and then."""
    species = {name: {"capacity": 1.0} | own for name, own in species.items()}
    problem = riesz.Problem(
        **space,
        **keys,
        species=species,
        end=end,
        times=sorted(end * random.uniform(0.1, 1, _one_of(random, 0, 0, 1, 3))),
        steps=int(random.integers(1, 40)) if random.random() < 0.2 else None,
        tolerance=_one_of(random, 1e-3, 1e-3, 1e-3, 1e-2, 1e-4 if keys.get("order", 1) == 1 else 1e-3),
    )
    grid = problem.grid
    matrix = block_diag(*(_matrix(grid, own) for own in species.values()))
    breaks = [float(time) for time in breaks if 0 < time < end]
    return Study(problem, matrix, np.ones(grid.size, bool), breaks, on_points=False)


def _column(random, most=160, ends=None, level=False, across=True):
    """The keys of a grid and of a species that drifts along x. A `level` operator keeps constants."""
    flat = not across or random.random() < 0.7
    n = int(random.integers(most // 5, most)) if flat else int(random.integers(most // 8, most // 3))
    ends = ends or _one_of(random, "absorbing", ["absorbing", "open"], ["reflecting", "open"], "periodic")
    order = _one_of(random, 2.0, random.uniform(1.1, 1.95), random.uniform(1.1, 1.95))
    k = _log_uniform(random, 0.005, 1)
    own = {
        "orders": [order],
        "diffusivity": [_one_of(random, k, k, f"{k}*(1 + 0.6*sin(x))")],
        "skew": [_one_of(random, 0.0, 1.0, random.uniform(-1, 1)) * (order < 2)],
        "velocity": [1.0 if level else _one_of(random, 1.0, 1.0, "1 + 0.4*cos(0.2*pi*x)")],
        "scheme": _one_of(random, "fitted", "fitted", "centered", "grunwald"),
        "form": "pointwise" if level else _one_of(random, None, "pointwise"),
    }
    space = {"shape": [n], "bounds": [(0, LENGTH)], "edges": [ends]}
    if not flat:
        own["velocity"] = [_one_of(random, 1.0, "1 + 0.5*cos(pi*y)"), 0.0]
        own["orders"].append(_one_of(random, 2.0, 1.6))
        own["diffusivity"].append(_log_uniform(random, 1e-3, 0.1))
        own["skew"].append(0.0)
        space = {"shape": [n, int(random.integers(3, 7))], "bounds": [(0, LENGTH), (0, 2)], "edges": [ends, "periodic"]}
    return space, own


def _immobile(own):
    return own | {key: [value] * len(own["orders"]) for key, value in _IMMOBILE.items()}


def _plume(random):
    return f"exp(-((x - {random.uniform(1.5, 4)})/{_log_uniform(random, 0.3, 1.5)})^2)"


def _capacity(random):
    return _one_of(random, 1.0, 1.0, 2.5, "1 + 0.2*x")


def _timing(random, end):
    """A formula of t, and the times at which it is not smooth."""
    start, width = end * random.uniform(0.02, 0.5), end * _log_uniform(random, 1e-3, 0.4)
    return _one_of(
        random,
        ("1", []),
        (f"1*(t < {start})", [start]),
        (f"1*(t > {start})*(t < {start + width})", [start, start + width]),
        (f"1 + sin({random.uniform(3, 40) / end}*t)", []),
        (f"exp(-{random.uniform(1, 10) / end}*t)", []),
        (f"t/{end}", []),
    )


def _fed(random, end, most=160, **keys):
    """A column that starts empty and is fed through its inlet, with the times at which the feed is not smooth."""
    key, inlet = _one_of(random, ("exterior", "absorbing"), ("flux", "reflecting"))
    space, own = _column(random, most, [inlet, _one_of(random, "open", "absorbing")], level=True, **keys)
    timing, breaks = _timing(random, end)
    return space, own, {key: timing}, breaks


def _loaded(random, end, most, **keys):
    """A column that is fed, or that starts with a plume."""
    if random.random() < 0.5:
        return _fed(random, end, most, **keys)
    return *_column(random, most, **keys), {"initial": _plume(random)}, []


def _loss(random, end):
    rate = _log_uniform(random, 0.3, 10) / end
    return _one_of(random, None, None, f"-{rate}*a", f"-{rate}*a^3", f"-{rate}*(1 + sin(x))*a")


def drift(random):
    """A plume that drifts and spreads, under a source that may vary."""
    (space, own), end = _column(random), _log_uniform(random, 0.5, 8)
    timing, breaks = _one_of(random, ("0", []), _timing(random, end))
    own |= {"initial": _plume(random), "source": f"({timing})*{_plume(random)}", "reaction": _loss(random, end)}
    return _study(random, space, {"a": own | {"capacity": _capacity(random)}}, end, breaks)


def inflow(random):
    """Exterior data or a flux at the inlet."""
    end = _log_uniform(random, 0.5, 12)
    space, own, feed, breaks = _fed(random, end)
    own |= feed | {"capacity": _capacity(random), "reaction": _loss(random, end)}
    return _study(random, space, {"a": own}, end, breaks)


def washout(random):
    """A plume that leaves the column, so that what remains is smaller by many orders of magnitude."""
    space, own = _column(random, ends=_one_of(random, "absorbing", ["absorbing", "open"]))
    own |= {"initial": _plume(random), "reaction": _one_of(random, None, None, "-0.5*a")}
    return _study(random, space, {"a": own}, LENGTH * random.uniform(0.8, 2))


def front(random):
    """A front that invades an unstable state, at the pace that its far tail sets."""
    order = _one_of(random, 2.0, 2.0, random.uniform(1.2, 1.95))
    rate, k = _log_uniform(random, 0.5, 3), _log_uniform(random, 0.1, 1)
    width, growths = (k / rate) ** (1 / order), random.uniform(15, 110) if order == 2 else random.uniform(6, 14)
    widths = 2.4 * growths + 30 if order == 2 else random.uniform(100, 250)
    n = int(widths * random.uniform(1.2, 2))
    own = {
        "orders": [order],
        "diffusivity": [k],
        "skew": [_one_of(random, 0.0, 0.0, random.uniform(0, 1)) * (order < 2)],
        "velocity": [_one_of(random, 0.0, 0.0, 0.3 * rate * width)],
        "scheme": _one_of(random, "fitted", "centered"),
        "initial": _one_of(random, f"exp(-(x/{4 * width})^2)", f"exp(-(x/{8 * width})^8)", f"1e-3*exp(-2*x/{width})"),
        "reaction": f"{rate}*" + _one_of(random, "a*(1 - a)", "a*(1 - a)", "(a - a^3)", "a*(1 - a)*(1 + a)^2"),
    }
    space = {"shape": [n], "bounds": [(0, widths * width)]}
    space["edges"] = [_one_of(random, "absorbing", "reflecting", ["reflecting", "absorbing"])]
    if random.random() < 0.3:
        own |= {key: own[key] * 2 for key in ("orders", "diffusivity")}
        own |= {key: [*own[key], 0.0] for key in ("skew", "velocity")}
        own["initial"] += f"*(0.7 + 0.3*cos(y/{width}))"
        across = {"shape": 3, "bounds": (0, 3 * width), "edges": _one_of(random, "periodic", "reflecting")}
        space = {key: [*values, across[key]] for key, values in space.items()}
    return _study(random, space, {"a": own}, growths / rate)


def chain(random):
    """Each species decays into the next. All but the first start at 0, and some do not move."""
    count, end = int(random.integers(2, 13)), _log_uniform(random, 1, 8)
    space, own, load, breaks = _loaded(random, end, 50, across=count < 5)
    unequal = [_log_uniform(random, 0.01, 1e4) for _ in range(count)]
    rates = np.array(_one_of(random, [_log_uniform(random, 0.5, 20)] * count, unequal)) / end
    law = _one_of(random, "{0}", "{0}", "{0}/(1 + {0}^2)", "({0} + {0}^3)").format
    names = [f"c{link}" for link in range(count)]
    decays = [f"{rate}*{law(name)}" for rate, name in zip(rates, names)]
    species = {}
    for name, gain, loss in zip(names, ["0", *decays], decays):
        moves = not species or random.random() < 0.8
        species[name] = (own if moves else _immobile(own)) | {"reaction": f"{gain} - {loss}"}
        species[name]["capacity"] = _one_of(random, 1.0, 1.0, random.uniform(1, 5))
    species["c0"] |= load
    return _study(random, space, species, end, breaks)


def _exchanging(random, own, end):
    """Species with linear reactions between them."""
    k, s = _log_uniform(random, 0.3, 10) / end, _log_uniform(random, 30, 1e5) / end
    reactions = _one_of(
        random,
        [f"-{k}*(a - b)", f"{k}*(a - b)"],
        [f"-{s}*(a - 3*b)", f"{s}*(a - 3*b)"],
        [f"-{k}*(1 + sin(x))*(a - b) - {k}*a", f"{k}*(1 + sin(x))*(a - b)"],
        [f"-{k}*b", f"{k}*a"],
        [f"{k / 3}*(b - 0.5*a)", f"{k / 3}*(a - 0.5*b)"],
        [f"{k}*(b - a) + {s}*(c - a)", f"{k}*(a - b)", f"{s}*(a - c)"],
    )
    others = [_one_of(random, own, _immobile(own), _immobile(own)) for _ in reactions[1:]]
    return {
        name: keys | {"reaction": reaction, "capacity": _capacity(random)}
        for name, keys, reaction in zip("abc", [own, *others], reactions)
    }


def exchange(random):
    """Mobile and immobile water, sorption, and reactions that turn or grow."""
    end = _log_uniform(random, 0.5, 10)
    space, own, load, breaks = _loaded(random, end, 90)
    species = _exchanging(random, own, end)
    species["a"] |= load
    return _study(random, space, species, end, breaks)


def readings(random):
    """A source, exterior data or a flux from a table, read along straight lines or held until the next entry."""
    end, count = _log_uniform(random, 1, 12), int(_log_uniform(random, 4, 1000))
    days = _one_of(random, np.linspace(0, end, count), np.r_[0, np.sort(random.uniform(0, end, count - 2)), end])
    showers = random.exponential(size=count) * (random.random(count) < 0.2) + (np.arange(count) == 0)
    rates = _one_of(random, random.random(count), np.exp(np.cumsum(random.normal(0, count**-0.5, count))), showers)

    def joined(t):
        return np.interp(t, days, rates)

    def held(t):
        return rates[np.searchsorted(days, t, "right") - 1]

    table, (space, own, feed, _) = _one_of(random, joined, joined, held), _fed(random, end, 100)
    source = {"source": lambda x, t: table(t) * np.exp(-((x - 3) ** 2))}
    own |= _one_of(random, source, source, dict.fromkeys(feed, table)) | {"reaction": _loss(random, end)}
    return _study(random, space, {"a": own}, end, days)


def _releases(random, space, end, most):
    def release(time):
        at = [random.uniform(low + 0.1 * (high - low), low + 0.6 * (high - low)) for low, high in space["bounds"]]
        return {"at": at, "mass": _log_uniform(random, 0.01, 10), "time": time, "species": "a"}

    return [release(time) for time in [0.0, *random.uniform(0, end, random.integers(1, most))]]


def releases(random):
    """Several amounts, each put in at a point and an instant."""
    (space, own), end = _column(random, 120), _log_uniform(random, 0.5, 8)
    alone = {"a": own | {"reaction": _loss(random, end), "capacity": _capacity(random)}}
    species = _one_of(random, alone, alone, _exchanging(random, own, end))
    return _study(random, space, species, end, releases=_releases(random, space, end, 8))


def caputo(random):
    """The columns of the other families, with memory in time."""
    order, end = random.uniform(0.2, 0.95), _log_uniform(random, 0.3, 10)
    space, own, load, breaks = _loaded(random, end, 48, across=False)
    alone = {"a": own | {"reaction": _loss(random, end**order), "capacity": _capacity(random)}}
    species = _one_of(random, alone, alone, _exchanging(random, own, 3 * end**order))
    species["a"] |= load
    put_in = _one_of(random, [], [], _releases(random, space, end, 3))
    return _study(random, space, species, end, breaks, order=order, releases=put_in)


FAMILIES = {f.__name__: f for f in (drift, inflow, washout, front, chain, exchange, readings, releases, caputo)}


def draw(family, seed):
    return FAMILIES[family](np.random.default_rng([seed, *family.encode()]))
