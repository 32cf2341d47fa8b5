"""The fitted scheme: two diagonal changes that put the discrete solution's zero on the true edge.

At an absorbing edge u behaves like distance^s. Let the points of a line be j = 0, 1, … from one end,
the first lying θ spacings from the edge. The scheme's symbol is a product of two one-sided factors, so
its solutions on the half line are known:

    v_j = Γ(j+1+s)/(Γ(j+1) Γ(1+s)) + c Γ(j+s)/(Γ(j+1) Γ(s)),        c = θ - (1 + s)/2.

They vanish at the right place, and solve every row but the first, which δ = -c/v_0 mends. With the
weights w_j = Γ(1+s) v_j/(j + θ)^s, the matrix (T + δ e_0 e_0ᵀ) diag(w) is exact for distance^s.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import float64
from scipy.linalg import lapack

from ..loops.jit import array, kernel
from .grid import Array, points_where
from .kernels import Kernel
from .schemes import exponents

# A point nearer to the edge would get a weight so large that it lifts its neighbours. It gets none, and
# follows them instead; the next point is then the first.
NEAREST = 0.2
_EXACT = 64  # beyond so many points a series in θ replaces the power
_SHORT = 6  # spacings
_ON_EDGE = 2.0**-30  # as near as a crossing is found; such a point lies on the edge but for rounding
_OUTRUN = 1.5  # the least weight stays at so many times the velocity's share of the skew's own speed
_MIDDLE = 0.7  # the θ about which that series is taken


@dataclass(frozen=True)
class EdgeFit:
    """The low or the high end of the runs of points along an axis."""

    own: float  # the exponent there
    other: float  # that at the other end
    size: float  # of the scheme's entries, over those of (1 - z)^own (1 - 1/z)^other
    strength: float = 1.0  # the share of the fit that is made

    @classmethod
    def of(cls, kernel: Kernel, high: bool) -> EdgeFit:
        a, b = exponents(kernel.order, kernel.skew)
        # Strong tempering leaves ordinary diffusion on the scale of the grid, whose exponents are 1.
        rate = kernel.tempering * kernel.spacing
        a, b = ((exponent + rate) / (1 + rate) for exponent in (a, b))
        middle = math.gamma(a + b + 1) / (math.gamma(a + 1) * math.gamma(b + 1))
        share, (least, most) = abs(a - b) / 2, sorted((a, b))
        size = kernel.centre / (middle * (1 - share - share * most / (1 + least)))
        return cls(b, a, size) if high else cls(a, b, size)

    def fit(self, distance: Array) -> tuple[Array, Array]:
        """For points this many spacings from the edge: w - 1, and what the matrix's diagonal gains over w.

        The gain of a point without weight is the whole gain. A distance may be infinite.
        """
        flat = np.ascontiguousarray(distance).reshape(-1)
        near, far = max(self.other - self.own, 0) / 2, max(self.own - self.other, 0) / 2
        count = int(flat.max(initial=0, where=flat < math.inf)) + 2
        excess, gain = np.empty_like(flat), np.zeros(flat.shape)
        tables = _tables(self.own, near, 1 << count.bit_length())
        _fit(
            flat,
            tables,
            self.own,
            (1 + self.own) / 2 + near,
            1 - far,
            far - self.other * (1 - far),
            self.size,
            excess,
            gain,
        )
        if self.strength < 1:
            share = np.where(flat < NEAREST, 1, self.strength)
            excess, gain = share * excess, share * gain
        return excess.reshape(distance.shape), gain.reshape(distance.shape)

    def against(self, inflow: float) -> EdgeFit:
        """For a velocity that enters by this end, at this multiple of the speed at which the skew leaves by it.

        The weights swing under a strong skew. Where one is so low that the velocity outruns the skew at that point and
        not at the next, a mode grows. So the fit fades, as the layer in which u has its shape becomes too thin to see.
        """
        swing = -self.fit(np.linspace(NEAREST, _SHORT, 10 * _SHORT))[0].min()
        room = max(1 - _OUTRUN * inflow, 0)
        return replace(self, strength=room / swing) if inflow > 0 and room < swing else self


class Share(NamedTuple):
    """What one end of the runs along one axis adds to the weight 1 and to the diagonal."""

    excess: Array
    gain: Array


def combined(low: EdgeFit, high: EdgeFit, distances: Sequence[Array]) -> list[Share]:
    """The shares of the two ends of the runs. The matrix is T diag(1 + the excesses) + diag(the gains)."""
    (e_low, g_low), (e_high, g_high) = low.fit(distances[0]), high.fit(distances[1])
    weight = e_low + e_high
    weight += 1
    near = points_where((e_low == -1) | (e_high == -1))  # too near the edge to have a weight
    own = [np.where(excess[near] == -1, gain[near], 0) for excess, gain in ((e_low, g_low), (e_high, g_high))]
    g_low *= weight
    g_high *= weight
    g_low[near], g_high[near] = own
    e_low[near] = -(own[0] / (own[0] + own[1]))
    e_high[near] = -1 - e_low[near]
    return [Share(e_low, g_low), Share(e_high, g_high)]


def without_growth(gain: Array, row_sums: Array) -> Array:
    """The gain, raised where a row would sum to less than 0 with it: across a narrow gap, or under tempering."""
    return np.maximum(gain, -row_sums)


def mend_short_runs(kernel: Kernel, shares: Sequence[Share], distances: Sequence[Array]) -> None:
    """Change the gains of short runs, so that each row is exact for (distance · distance to the other end)^s.

    The two ends disturb each other there, and a curved edge has such runs on any grid.
    """
    short = points_where((distances[0] < _SHORT) & (distances[1] < _SHORT))
    short = tuple(index[distances[0][short] + distances[1][short] < _SHORT] for index in short)
    if not len(short[0]):
        return
    lags, end = np.arange(-_SHORT, _SHORT + 1), EdgeFit.of(kernel, False)
    low, high = distances[0][short][:, None] + lags, distances[1][short][:, None] - lags
    live = (low > 0) & (high > 0)
    low, high = np.where(live, low, math.inf), np.where(live, high, math.inf)
    weight = 1 + sum(share.excess for share in combined(end, end, (low, high)))
    values = np.where(live, low * high, 0) ** end.own
    image = math.gamma(kernel.order + 1) / kernel.spacing**kernel.order
    gain = (image - (weight * values) @ kernel.entries(range(-_SHORT, _SHORT + 1))) / values[:, _SHORT]
    nearer = low[:, _SHORT] <= high[:, _SHORT]
    shares[0].gain[short], shares[1].gain[short] = gain * nearer, gain * ~nearer


def blended(kernels: Sequence[Kernel], distances: Sequence[Sequence[Array]]) -> list[Share]:
    """For the isotropic operator: the lines' shares, blended by the direction of the edge's normal.

    The distances to a plane along the axes are inversely proportional to the normal's components.
    """
    nearness = [(np.minimum(*pair) * kernel.spacing) ** -2.0 for kernel, pair in zip(kernels, distances)]
    total = np.maximum(sum(nearness), 1e-300)
    shares = []
    for line, pair, near in zip(kernels, distances, nearness):
        square = near / total
        for excess, gain in combined(EdgeFit.of(line, False), EdgeFit.of(line, True), pair):
            shares.append(Share(square * excess, square ** (1 - line.order / 2) * gain))
    return shares


@lru_cache(maxsize=8)
def _tables(s: float, near: float, count: int) -> Array:
    """Γ(1+s) times the two parts of v, and (j + _MIDDLE)^-s.

    With skew, the factor 1 - near + near z of the scheme's average belongs to this side, and is divided out.
    """
    j, tables = np.arange(count, dtype=float), np.ones((3, count))
    parts = tables[:2]
    parts[:, 1:] = (j[:-1] + [[1 + s], [s]]) / j[1:]
    parts.cumprod(axis=1, out=parts)
    if near:
        bands = np.broadcast_to([[1 - near], [near]], (2, count))
        parts[:] = lapack.dtbtrs(bands, parts.T, uplo="L")[0].T
    parts *= math.gamma(1 + s)
    tables[2] = (j + _MIDDLE) ** -s
    return tables.T.copy()


@kernel(
    (array(1, readonly=True), array(2, readonly=True), float64, float64, float64, float64, float64, array(1), array(1))
)
def _fit(
    distances: Array,
    tables: Array,
    s: float,
    offset: float,
    first: float,
    second: float,
    size: float,
    excess: Array,
    gain: Array,
) -> None:
    """`first` and `second` are the leading coefficients of the symbol's factor that reaches toward the edge."""
    for i in range(len(distances)):
        distance = distances[i]
        if distance == math.inf:
            excess[i] = 0
        elif distance < NEAREST:
            distance *= _ON_EDGE if distance <= _ON_EDGE else 1
            excess[i] = -1
            gain[i] = size * math.gamma(1 + s) * (first - (1 + distance - offset) * second) / distance**s
        else:
            j = int(distance - NEAREST)
            theta = distance - j
            v = tables[j, 0] + (theta - offset) * tables[j, 1]
            if j < _EXACT:
                power = distance**-s
            else:
                x = (theta - _MIDDLE) / (j + _MIDDLE)
                series = 1 - (s + 2) / 3 * x * (1 - (s + 3) / 4 * x * (1 - (s + 4) / 5 * x))
                power = tables[j, 2] * (1 - s * x * (1 - (s + 1) / 2 * x * series))
            excess[i] = v * power - 1
            if j == 0:
                gain[i] = -size * first * (theta - offset) * math.gamma(1 + s) / v
