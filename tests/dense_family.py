"""Dense matrices of the whole family of operators, entry by entry from the definitions. No code is the package's."""

import itertools
import math

import dense
import numpy as np
from scipy.integrate import quad
from scipy.linalg import expm, toeplitz
from scipy.signal import lfilter
from scipy.special import gamma, ive, rgamma, zeta

LONG = 4000  # lags, over which a tempered kernel dies out


def exponents(order, skew):
    difference = 2 / np.pi * np.arctan(skew * np.tan(np.pi * order / 2)) if order != 2 else 0
    return round((order + difference) / 2, 14), round((order - difference) / 2, 14)


def binomial(a, b, count):
    """The coefficients of (1 - z)^a (1 - 1/z)^b, from lag -count to count."""
    k, middle = np.arange(count), gamma(a + b + 1) * rgamma(a + 1) * rgamma(b + 1)
    ahead, behind = (middle * np.cumprod(np.r_[1, (k - p) / (k + 1 + q)]) for p, q in ((a, b), (b, a)))
    return np.r_[behind[:0:-1], ahead]


def entries(order, skew, scheme, count):
    if scheme == "centered4":
        return binomial(order / 2, order / 2, count) + order / 24 * binomial(order / 2 + 1, order / 2 + 1, count)
    if scheme == "grunwald" and order != 1:
        g = np.cumprod(np.r_[1, 1 - (order + 1) / np.arange(1, count + 2)])
        left = np.r_[np.zeros(count - 1), g] if order > 1 else np.r_[np.zeros(count), g[:-1]]
        return ((1 + skew) * left + (1 - skew) * left[::-1]) / (2 * np.cos(np.pi * order / 2))
    a, b = exponents(order, skew)
    plain, share = binomial(a, b, count + 1), abs(a - b) / 2
    return ((1 - share) * plain + share * np.roll(plain, 1 if a < b else -1))[1:-1] / np.cos(np.pi * share)


def tempered(order, skew, scheme, rate):
    lags = np.arange(-LONG, LONG + 1)
    values = entries(order, skew, scheme, LONG) * np.exp(-rate * np.abs(lags))
    cosine = np.cos(np.pi * order / 2)
    mean = (-skew * order * rate ** (order - 1) / cosine if order < 1 else 0) - lags @ values
    variance = order * rate ** (order - 2) * (-2 / np.pi if order == 1 else (order - 1) / cosine) - lags**2 @ values
    variance = -abs(mean) if scheme == "grunwald" else variance
    values[[LONG - 1, LONG + 1]] += (variance - mean) / 2, (variance + mean) / 2
    values[LONG] -= values.sum()
    return values


def symbol(order, skew, scheme, theta):
    ahead, behind = 1 - np.exp(-1j * theta), 1 - np.exp(1j * theta)
    if scheme == "centered4":
        return np.abs(ahead) ** order + order / 24 * np.abs(ahead) ** (order + 2)
    if scheme == "grunwald" and order != 1:
        left = ahead**order * np.exp(1j * theta * (order > 1))
        return ((1 + skew) * left + (1 - skew) * left.conj()) / (2 * np.cos(np.pi * order / 2))
    a, b = exponents(order, skew)
    share = abs(a - b) / 2
    return (
        ahead**a * behind**b * (1 - share + share * np.exp(1j * theta * (-1 if a < b else 1))) / np.cos(np.pi * share)
    )


def ends_of(edge):
    return (edge, edge) if isinstance(edge, str) else tuple(edge)


def standing_for(index, n, edge):
    """The point whose value a place has, or -1 if it lies beyond an absorbing end."""
    low, high = ends_of(edge)
    while not 0 <= index < n:
        end = low if index < 0 else high
        if end == "absorbing":
            return -1
        mirrored = -1 - index if index < 0 else 2 * n - 1 - index
        index = {"periodic": index % n, "reflecting": mirrored, "open": min(max(index, 0), n - 1)}[end]
    return index


def with_tails(values, decay):
    """The outermost entries also stand for all beyond them, which fall like lag^-decay times a series in 1/lag."""
    values, lags, powers = values.copy(), LONG // np.array([1, 2, 3]), decay + np.arange(3)
    for side in (1, -1):
        series = np.linalg.solve((lags[:, None] / LONG) ** -powers, values[LONG + side * lags])
        values[LONG + side * LONG] += series @ (LONG**powers * zeta(powers, LONG + 1))
    return values


def between_ends(values, n, edge, mirror_values=False):
    """Jump by jump. One that passes a wall is mirrored, and the places beyond an open end have its point's value."""
    places, (low, high) = np.arange(-LONG - n, LONG + 2 * n), ends_of(edge)
    sources = np.array([standing_for(place, n, edge) for place in places])
    walled = ((places < 0) & (low == "reflecting")) | ((places >= n) & (high == "reflecting"))
    if not mirror_values:
        sources[walled] = -1
    matrix = np.zeros((n, n + 1))
    for i in range(n):
        images = [-1 - i] * (low == "reflecting") + [2 * n - 1 - i] * (high == "reflecting")
        for target in [i] + images * (not mirror_values):
            np.add.at(matrix[i], sources[target - np.arange(-LONG, LONG + 1) - places[0]], values)
    return matrix[:, :n]


def line(n, h, edge, order, skew=0.0, scheme="centered", tempering=0.0):
    values = tempered(order, skew, scheme, tempering * h) if tempering and order < 2 else None
    if order == 2:
        edge = [end.replace("open", "reflecting") for end in ends_of(edge)]
    if not set(ends_of(edge)) <= {"periodic", "reflecting"}:
        values = with_tails(entries(order, skew, scheme, LONG), 1 + order) if values is None else values
        return between_ends(values, n, edge) / h**order
    period = n if "periodic" in edge else 2 * n
    if values is None:
        column = np.fft.ifft(symbol(order, skew, scheme, 2 * np.pi * np.arange(period) / period)).real
    else:
        column = np.bincount(np.arange(-LONG, LONG + 1) % period, values)
    whole = toeplitz(column, np.r_[column[0], column[:0:-1]]) / h**order
    return whole if "periodic" in edge else whole[:n, :n] + whole[: n - 1 : -1, :n]


def heat_loss(n, edge, t):
    """The identity less the lattice's heat kernel, at a time in squared spacings."""
    if t > 1e-3 and edge in ("periodic", "reflecting"):
        return np.eye(n) - expm(-min(t, 50 * n * n) * line(n, 1, edge, 2))
    lags = np.arange(-3 * n - 8, 3 * n + 9)
    if t < 1e-3:
        powers = (np.polynomial.polynomial.polypow([1, -2, 1], k) for k in range(1, 7))
        row = -sum(np.pad(p, lags[-1] - k) * t**k / math.factorial(k) for k, p in enumerate(powers, 1))
    else:
        row = (lags == 0) - (ive(lags, 2 * t) if t < 1e8 else np.exp(-(lags**2) / (4 * t)) / np.sqrt(4 * np.pi * t))
    row[[0, -1]] -= row.sum() / 2  # they stand for all further lags
    matrix = np.zeros((n, n + 1))
    for i in range(n):
        np.add.at(matrix[i], [standing_for(i + lag, n, edge) for lag in lags], row)
    return matrix[:, :n]


def isotropic(grid, order, tempering=0.0):
    """Balakrishnan's integral of the lattice's heat kernel, by Gauss-Legendre panels in log t."""
    s, power = order / 2, grid.ndim + order - 2

    def loss(t):  # the identity less the heat kernel
        total = np.zeros((grid.size, grid.size))
        for axis, (n, h, edge) in enumerate(zip(grid.shape, grid.spacing, grid.edges)):
            own = heat_loss(n, edge, t / h**2)
            own = dense.kron([own if other == axis else np.eye(m) for other, m in enumerate(grid.shape)])
            total += own - own @ total
        return total

    def repeated_erfc(x):
        return quad(lambda y: np.exp(-((x + y) ** 2)), 0, 9, weight="alg", wvar=(power, 0), epsabs=1e-14)[0]

    nodes, weights = np.polynomial.legendre.leggauss(12)
    first, last = -60, 2 * math.ceil(np.log(8 / tempering) + 1) if tempering else 60
    total = 0
    for start in range(first, last, 2):
        for t, weight in zip(np.exp(start + 1 + nodes), weights):
            rarer = repeated_erfc(tempering * np.sqrt(t)) / repeated_erfc(0) if tempering else 1
            total = total + weight * rarer * t**-s * loss(t)
    total += np.exp(-s * first) * loss(np.exp(first)) / (1 - s)
    total += 0 if tempering else np.exp(-s * last) * loss(np.exp(last)) / s
    return total / -gamma(-s)


def end_fit(own, other, count, theta):
    """The weights of a run from one end, less 1, and δ; `count` points, the first θ from the edge."""
    j, near, far = np.arange(count), max(other - own, 0) / 2, max(own - other, 0) / 2
    c = theta - (1 + own) / 2 - near
    rising, falling = (np.cumprod(np.r_[1, (j[:-1] + p) / (j[:-1] + 1)]) for p in (1 + own, own))
    v = lfilter([1], [1 - near, near], rising + c * falling)
    return gamma(1 + own) * v / (j + theta) ** own - 1, -(1 - far) * c / v[0]


def runs(live, edge):
    """Those of the points inside along a line, each with whether its low and its high end absorb."""
    n = len(live)
    low, high = ends_of(edge)
    if live.all() and "absorbing" not in (low, high):
        return
    order = np.roll(np.arange(n), -np.argmin(live)) if edge == "periodic" else np.arange(n)
    for piece in np.split(order, np.flatnonzero(np.diff(live[order])) + 1):
        if live[piece[0]]:
            yield (
                piece,
                low in ("absorbing", "periodic") or piece[0] > 0,
                high in ("absorbing", "periodic") or piece[-1] < n - 1,
            )


def lines(grid, axis):
    return np.moveaxis(np.arange(grid.size).reshape(grid.shape[::-1]), -1 - axis, -1).reshape(-1, grid.shape[axis])


def fit(grid, axis, live, order, skew):
    """Weights and diagonal gains for an array mask, whose edges lie at the first points outside."""
    (a, b), weight, gain = exponents(order, skew), live * 1.0, np.zeros(grid.size)
    for points in lines(grid, axis):
        for run, low, high in runs(live[points], grid.edges[axis]):
            for absorbs, own, other, inward in ((low, a, b, points[run]), (high, b, a, points[run[::-1]])):
                if absorbs:
                    excess, delta = end_fit(own, other, len(run), 1.0)
                    weight[inward] += excess
                    gain[inward[0]] += delta / np.cos(np.pi * (a - b) / 2) / grid.spacing[axis] ** order
    return weight, gain * weight


def bridges(grid, axis, k, negative_rates):
    """Springs that cancel the negative rates beside a step in K of 10, and none of them below 5."""
    matrix, n, edge = np.zeros((grid.size, grid.size)), grid.shape[axis], grid.edges[axis]
    for points in lines(grid, axis):

        def at(i, points=points):
            return k[points[i % n]] if edge == "periodic" or 0 <= i < n else 0

        for i, lag in itertools.product(range(n), (-2, -1, 1, 2)):
            beside = range(min(i, i + lag) - 1, max(i, i + lag) + 1)
            step = max([abs(np.log2(at(j) / at(j + 1))) for j in beside if at(j) * at(j + 1)], default=0)
            spring = max(negative_rates[abs(lag) - 1], 0) * np.clip(step - np.log2(5), 0, 1)
            if at(i + lag):
                np.add.at(
                    matrix[points[i]], points[[i, (i + lag) % n]], spring * np.sqrt(at(i) * at(i + lag)) * np.r_[1, -1]
                )
            elif 0 <= i + lag < n or ends_of(edge)[lag > 0] in ("absorbing", "periodic"):
                matrix[points[i], points[i]] += spring * at(i)
    return matrix


def backward(grid, axis, order, skew, scheme, tempering):
    """Row j sums a field over the places that the jumps from point j reach."""
    n, h, edge = grid.shape[axis], grid.spacing[axis], grid.edges[axis]
    own = line(n, h, edge, order, skew, scheme, tempering).T
    if "open" in edge and order < 2:
        values = tempered(order, -skew, scheme, tempering * h) if tempering else entries(order, -skew, scheme, LONG)
        own = between_ends(values if tempering else with_tails(values, 1 + order), n, edge, True) / h**order
    return dense.kron([own if other == axis else np.eye(m) for other, m in enumerate(grid.shape)])


def matrix(grid, orders, diffusivity=1.0, scheme="centered", skew=0.0, tempering=0.0, inside=None, **more):
    """The jumps on the points inside, and 0 elsewhere. A field is an array of all points in natural order."""

    def each(values):
        return values if isinstance(values, list | tuple) else [values] * grid.ndim

    orders, diffusivity, skew, tempering = map(each, (orders, diffusivity, skew, tempering))
    live = np.ones(grid.size, bool) if inside is None else inside != 0
    total, whole = np.zeros((grid.size, grid.size)), more.get("isotropic") and grid.ndim > 1 and orders[0] < 2
    for axis in [0] if whole else range(grid.ndim):

        def along(beta, axis=axis):
            own = line(
                grid.shape[axis], grid.spacing[axis], grid.edges[axis], orders[axis], beta, scheme, tempering[axis]
            )
            return dense.kron([own if other == axis else np.eye(m) for other, m in enumerate(grid.shape)])

        k, beta = np.broadcast_to(diffusivity[axis], grid.size), np.broadcast_to(skew[axis], grid.size)
        low, high = beta[live].min(), beta[live].max()
        if whole:
            jumps = isotropic(grid, orders[0], tempering[0])
        elif low == high:
            jumps = along(low)
        else:
            jumps = ((high - beta)[:, None] * along(low) + (beta - low)[:, None] * along(high)) / (high - low)
        jumps *= np.outer(live, live)
        weight, gain = 1.0, 0.0
        if scheme == "fitted":
            assert not (whole or tempering[axis] or low < high), "these fits are judged against closed forms"
            weight, gain = fit(grid, axis, live, orders[axis], low)
            if low == 0 and inside is not None:
                gain = np.maximum(gain, -jumps @ weight)
        if more.get("form", "conservative") == "conservative":
            rates = np.sqrt(np.outer(k, k)) * jumps
            reached = jumps if whole else backward(grid, axis, orders[axis], low, scheme, tempering[axis]) * live
            own = rates + np.diag(k * (reached @ live) - np.sqrt(k) * (reached @ np.sqrt(k)))
            if scheme == "centered4":
                h, n = grid.spacing[axis], 9
                row = line(n, h, "absorbing", orders[axis], low, scheme, tempering[axis])[n // 2]
                own += bridges(grid, axis, k * live, row[n // 2 + 1 :])
        else:
            own = k[:, None] * jumps
        total += own * weight + np.diag(k * gain)
    return total * np.outer(live, live)


def draw(random, largest=(40, 9, 5), grid=None):
    """A grid and the keys of a random operator, with fields as functions of the coordinates."""
    from petsc_riesz import Grid

    ndim = random.integers(1, 4)
    shape = random.integers(1, largest[ndim - 1] + 1, ndim)
    edges = random.choice(["absorbing", "periodic", "reflecting", "mixed"], ndim, p=[0.35, 0.2, 0.15, 0.3]).tolist()
    edges = [random.choice(["absorbing", "reflecting", "open"], 2).tolist() if e == "mixed" else e for e in edges]
    grid = grid or Grid(shape, [(0, random.uniform(0.6, 2)) for _ in shape], edges)
    ndim, shape, edges = grid.ndim, grid.shape, grid.edges

    def sometimes(chance, value, otherwise=0.0):
        return value if random.random() < chance else otherwise

    def field(low, high):
        waves, phase = random.uniform(1, 6, ndim), random.uniform(0, 6)
        return lambda *x: low + (high - low) * (1 + np.sin(phase + sum(map(np.multiply, waves, x)))) / 2

    scheme = str(random.choice(["fitted", "fitted", "centered", "centered", "grunwald", "centered4"]))
    whole = scheme == "centered" and ndim > 1 and random.random() < 0.4
    form = str(random.choice(["conservative", "pointwise"]))
    keys = {
        "scheme": scheme,
        "isotropic": whole,
        "form": form,
        **{key: [] for key in ("orders", "diffusivity", "skew", "tempering")},
    }
    for _ in range(ndim):
        order = sometimes(
            0.8,
            random.uniform(1.15, 1.95),
            sometimes(0.5, 2.0, 1.5 if scheme == "grunwald" else random.uniform(0.3, 0.85)),
        )
        skewed = not whole and scheme != "centered4"
        varying = field(-1, 1) if form == "pointwise" and scheme != "fitted" else 1.0
        keys["orders"].append(order)
        keys["diffusivity"].append(sometimes(0.4, field(0.1, 2), random.uniform(0.2, 2)))
        keys["skew"].append(sometimes(0.4 * skewed, sometimes(0.6, random.uniform(-1, 1), varying)))
        keys["tempering"].append(sometimes(0.3 * (scheme in ("centered", "grunwald")), 10 ** random.uniform(0, 1.3)))
    if whole:
        keys |= {key: keys[key][:1] * ndim for key in ("orders", "diffusivity", "tempering")}
    if form == "conservative" and not whole and min(keys["orders"]) > 1:
        keys["form"] = sometimes(0.4, "flux", form)
    keys["velocity"] = [sometimes(0.25, sometimes(0.5, random.uniform(-5, 5), field(-2, 4))) for _ in shape]
    mask = dense.sample(grid, field(-1, 3)) > 0
    keys["inside"] = mask if random.random() < 0.3 and 0 < mask.sum() < mask.size else None
    return grid, keys


def from_keys(grid, keys):
    """Drift, bridges and the flux form are judged by their equations elsewhere, and here taken from one rank."""
    conducts = any(order == 2 and callable(k) for order, k in zip(keys["orders"], keys["diffusivity"]))
    bridged = keys["scheme"] != "grunwald" and any(
        skew and order < 1.6 and (callable(k) or edge not in ("absorbing", "periodic"))
        for order, skew, k, edge in zip(keys["orders"], keys["skew"], keys["diffusivity"], grid.edges)
    )
    if any(keys["velocity"]) or bridged or keys["form"] == "flux" or (conducts and keys["form"] != "pointwise"):
        live = np.ones(grid.size) if keys["inside"] is None else keys["inside"]
        return dense.of_operator(grid, **keys) * np.outer(live, live)

    def sampled(value):
        return (
            [dense.sample(grid, item) if callable(item) else item for item in value]
            if isinstance(value, list)
            else value
        )

    return matrix(grid, **{key: sampled(value) for key, value in keys.items()})
