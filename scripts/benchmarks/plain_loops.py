"""The short loops in time that a user would write in SciPy around a product."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from petsc_riesz.numerics.grid import Array

_DEPTH = 24  # vectors in a Krylov space
_SHRINK = 0.85  # a step that is too long for its space, at each try


def explicit(rate: Callable[[float, Array], Array], u: Array, span: tuple[float, float], tolerance: float) -> Array:
    """u' = rate(t, u) by Dormand and Prince's pair."""
    return solve_ivp(rate, span, u, rtol=tolerance, atol=1e-3 * tolerance, t_eval=span[1:]).y[:, 0]


def exponential(apply: Callable[[Array], Array], u: Array, end: float, tolerance: float) -> Array:
    """exp(end A) u by Arnoldi's method with a short recurrence, restarted in time."""
    basis, now, step = np.empty((_DEPTH + 1, u.size)), 0.0, end
    while now < end * (1 - 1e-12):
        size, small = np.linalg.norm(u), np.zeros((_DEPTH + 1, _DEPTH + 1))
        basis[0] = u / size
        for j in range(_DEPTH):
            w, last = apply(basis[j]), slice(max(j - 1, 0), j + 1)
            small[last, j] = basis[last] @ w
            w = w - small[last, j] @ basis[last]
            small[j + 1, j] = np.linalg.norm(w)
            basis[j + 1] = w / small[j + 1, j]
        step = min(end - now, 2 * step)
        while not abs((weights := expm(step * small)[:, 0])[-1]) < tolerance * step / end:
            step *= _SHRINK
        u, now = size * weights @ basis, now + step
    return u


def exponential_with_source(
    apply: Callable[[Array], Array], source: Array, u: Array, end: float, tolerance: float
) -> Array:
    """u' = A u + source. One more unknown, which stays constant, carries the source."""
    if not source.any():
        return exponential(apply, u, end, tolerance)
    carrier = end * np.linalg.norm(source)  # as large as what the source adds, so that neither hides the other

    def augmented(v: Array) -> Array:
        return np.append(apply(v[:-1]) + v[-1] / carrier * source, 0)

    return exponential(augmented, np.append(u, carrier), end, tolerance)[:-1]
