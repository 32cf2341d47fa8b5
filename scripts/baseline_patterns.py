"""The yardstick for periodic reaction-diffusion: Cox and Matthews' ETDRK4 on SciPy's real FFTs.

It has the symbol of the `centered` scheme, so it solves the same equations. Its equal steps are the
caller's to choose, and it does not estimate its error.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.typing import NDArray

Array = NDArray[np.float64]


def phi_functions(z: Array) -> list[Array]:
    """φ₁ to φ₃, by their recurrence, or near 0 by their series."""
    small = np.abs(z) < 0.1
    safe, series, phis = np.where(small, 1, z), 1.0, []
    for k in range(10, 3, -1):
        series = 1 + series * z / k
    phi = np.exp(safe)
    for factorial, near in ((1, 1 + z / 2 + z * z * series / 6), (1, 1 / 2 + z * series / 6), (2, series / 6)):
        phi = (phi - 1 / factorial) / safe
        phis.append(np.where(small, near, phi))
    return phis


def etdrk4(
    u: Array, order: float, diffusivity: Array, reaction: Callable[[Array], Array], end: float, steps: int
) -> Array:
    """`u` is indexed [species, y, x] on the unit square, and the operator is isotropic."""
    n, h = u.shape[-1], end / steps
    line = (2 * n * np.sin(np.pi * np.arange(n) / n)) ** 2
    z = -h * diffusivity[:, None, None] * (line[:, None] + line[: n // 2 + 1]) ** (order / 2)
    whole, half, q, (p1, p2, p3) = np.exp(z), np.exp(z / 2), h / 2 * phi_functions(z / 2)[0], phi_functions(z)
    f1, f2, f3 = h * (p1 - 3 * p2 + 4 * p3), 2 * h * (p2 - 2 * p3), h * (4 * p3 - p2)

    def nonlinear(waves: NDArray) -> NDArray:
        return scipy.fft.rfft2(reaction(scipy.fft.irfft2(waves, (n, n))))

    v = scipy.fft.rfft2(u)
    for _ in range(steps):
        nv, decayed = nonlinear(v), half * v
        na = nonlinear(a := decayed + q * nv)
        nb = nonlinear(decayed + q * na)
        nc = nonlinear(half * a + q * (2 * nb - nv))
        v = whole * v + f1 * nv + f2 * (na + nb) + f3 * nc
    return scipy.fft.irfft2(v, (n, n))
