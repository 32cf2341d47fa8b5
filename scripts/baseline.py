"""Serial SciPy solvers from the literature: the yardstick for answers and for speed.

One backward Euler step of  d u_t = sum_i K_i d^{g_i}u/d|x_i|^{g_i} + f  is

    (diag(d)/dt + sum_i K_i sigma_i h_i^{-g_i} T_i) u = b.

Arrays have one axis per direction, x first. Input is not checked: Grunwald orders must lie
in (1, 2], and the fixed Jacobi weight suits the workloads below, not every system.
Run this file to print a timing table.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from numpy.typing import NDArray

Array = NDArray[np.float64]
Apply = Callable[[Array], Array]


def grunwald_column(order: float, n: int, length: float = 1.0) -> Array:
    """First column of sigma h^-order T: minus the Riesz derivative on n interior points."""
    g = np.cumprod(np.r_[1.0, 1 - (order + 1) / np.arange(1, n + 2)])
    column = -g[1 : n + 1]
    column[0] *= 2
    column[1:2] -= g[0]
    return column * (length / (n + 1)) ** -order / (-2 * np.cos(np.pi * order / 2))


def along(vector: Array, axis: int, ndim: int) -> Array:
    """A view of `vector` that broadcasts along `axis`."""
    return vector.reshape([-1 if i == axis else 1 for i in range(ndim)])


def sparse_along(matrix: scipy.sparse.csr_array, u: Array, axis: int) -> Array:
    """Multiply every line of `u` along `axis` by a sparse matrix."""
    u = np.moveaxis(u, axis, 0)
    return np.moveaxis((matrix @ u.reshape(len(u), -1)).reshape(-1, *u.shape[1:]), 0, axis)


class Toeplitz:
    """A symmetric Toeplitz matrix whose last row and column may be replaced."""

    def __init__(self, column: Array, last: Array | None = None) -> None:
        self.column, self.n = column, len(column)
        self.size = scipy.fft.next_fast_len(2 * self.n - 1, real=True)
        padding = np.zeros(self.size - 2 * self.n + 1)
        self.symbol = scipy.fft.rfft(np.r_[column, padding, column[:0:-1]]).real
        self.diagonal = np.full(self.n, column[0])
        self.border = None
        if last is not None:
            self.diagonal[-1] = last[-1]
            self.border = last - column[::-1]
            self.border[-1] /= 2

    def apply(self, u: Array, axis: int = 0) -> Array:
        spectrum = scipy.fft.rfft(u, self.size, axis)
        spectrum *= along(self.symbol, axis, u.ndim)
        y = np.moveaxis(scipy.fft.irfft(spectrum, self.size, axis), axis, -1)[..., : self.n]
        if self.border is not None:
            lines = np.moveaxis(u, axis, -1)
            y += lines[..., -1:] * self.border
            y[..., -1] += lines @ self.border
        return np.moveaxis(y, -1, axis)

    def galerkin(self, p: scipy.sparse.csr_array) -> Toeplitz:
        first, last = (p.T @ self.apply(p[:, [j]].toarray()) for j in (0, p.shape[1] - 1))
        return Toeplitz(first.ravel(), last.ravel())


@dataclass
class System:
    """diag(shift) plus the Kronecker sum of the Toeplitz matrices with these first columns."""

    columns: Sequence[Array]
    shift: Array

    def operator(self) -> Apply:
        factors = [Toeplitz(column) for column in self.columns]

        def apply(u: Array) -> Array:
            y = self.shift * u
            for axis, factor in enumerate(factors):
                y += factor.apply(u, axis)
            return y

        return apply

    def residual(self, u: Array, b: Array) -> float:
        return float(np.linalg.norm(b - self.operator()(u)) / np.linalg.norm(b))


def tau_preconditioner(system: System) -> Apply:
    """Sine-transform preconditioner, with the shift replaced by its mean."""
    eigenvalues = system.shift.mean() + sum(
        along(scipy.fft.dct(np.r_[column, 0, 0], 1)[1:-1], axis, system.shift.ndim)
        for axis, column in enumerate(system.columns)
    )
    return lambda r: scipy.fft.idstn(scipy.fft.dstn(r, 1) / eigenvalues, 1, overwrite_x=True)


def interpolation(n: int) -> scipy.sparse.csr_array:
    """Linear interpolation from n // 2 points; for even n the last hat is cut short."""
    hats = scipy.sparse.diags_array([0.5, 1.0, 0.5], offsets=[-1, 0, 1], shape=(n, n))
    return hats.tocsc()[:, 1::2].tocsr()


class VCycle:
    """Galerkin V(1,1) cycle with full coarsening and weighted Jacobi."""

    def __init__(self, stiffness: list, mass: list | None, shift: scipy.sparse.csr_array, omega: float):
        self.stiffness, self.mass, self.shift = stiffness, mass, shift
        self.shape = tuple(factor.n for factor in stiffness)
        mass = mass or [scipy.sparse.eye_array(n, format="csr") for n in self.shape]
        terms = [[t if i == j else m for j, m in enumerate(mass)] for i, t in enumerate(stiffness)]
        if shift.shape[0] <= 1000 or min(self.shape) < 3:

            def dense(f):
                return f.apply(np.eye(f.n)) if isinstance(f, Toeplitz) else f.toarray()

            matrix = shift.toarray() + sum(reduce(np.kron, map(dense, term)) for term in terms)
            self.cholesky = scipy.linalg.cho_factor(matrix)
            self.coarse = None
            return
        diagonal = shift.diagonal().reshape(self.shape) + sum(
            reduce(np.multiply.outer, [f.diagonal if isinstance(f, Toeplitz) else f.diagonal() for f in term])
            for term in terms
        )
        self.weight = omega / diagonal
        lines = [interpolation(n) for n in self.shape]
        self.p = reduce(lambda a, b: scipy.sparse.kron(a, b, format="csr"), lines)
        self.r = self.p.T.tocsr()
        self.coarse = VCycle(
            [t.galerkin(p) for t, p in zip(stiffness, lines)],
            [(p.T @ m @ p).tocsr() for m, p in zip(mass, lines)],
            self.r @ shift @ self.p,
            omega,
        )

    def apply(self, u: Array) -> Array:
        y = (self.shift @ u.ravel()).reshape(self.shape)
        for axis, factor in enumerate(self.stiffness):
            term = factor.apply(u, axis)
            for other, m in enumerate(self.mass or ()):
                if other != axis:
                    term = sparse_along(m, term, other)
            y += term
        return y

    def __call__(self, b: Array) -> Array:
        if self.coarse is None:
            return scipy.linalg.cho_solve(self.cholesky, b.ravel(), check_finite=False).reshape(b.shape)
        u = self.weight * b
        defect = (self.r @ (b - self.apply(u)).ravel()).reshape(self.coarse.shape)
        u += (self.p @ self.coarse(defect).ravel()).reshape(self.shape)
        return u + self.weight * (b - self.apply(u))


def multigrid_preconditioner(system: System, omega: float = 0.85) -> Apply:
    shift = scipy.sparse.diags_array(system.shift.ravel(), format="csr")
    return VCycle([Toeplitz(column) for column in system.columns], None, shift, omega)


def pcg(system: System, b: Array, precondition: Apply, rtol: float, limit: int) -> tuple[Array, int]:
    """The last iterate and the iteration count."""

    def wrap(apply: Apply) -> scipy.sparse.linalg.LinearOperator:
        return scipy.sparse.linalg.LinearOperator(
            (b.size, b.size), lambda v: apply(v.reshape(b.shape)).ravel(), dtype=float
        )

    steps: list[None] = []
    u, _ = scipy.sparse.linalg.cg(
        wrap(system.operator()),
        b.ravel(),
        rtol=rtol,
        maxiter=limit,
        M=wrap(precondition),
        callback=lambda _: steps.append(None),
    )
    return u.reshape(b.shape), len(steps)


PRECONDITIONERS = {"tau-pcg": tau_preconditioner, "mg-pcg": multigrid_preconditioner}


def race(system: System, b: Array, rtol: float = 1e-7, limit: int = 40) -> dict[str, tuple[float, int | None]]:
    """Seconds (set-up plus one solve) and iterations of each baseline; None if it missed `rtol`."""
    results = {}
    for name, build in PRECONDITIONERS.items():
        start = time.perf_counter()
        u, iterations = pcg(system, b, build(system), rtol, limit)
        seconds = time.perf_counter() - start
        results[name] = (seconds, iterations if system.residual(u, b) <= rtol else None)
    return results


# name: (orders, time step, d), on the unit square
WORKLOADS: dict[str, tuple[tuple[float, float], float, Callable[[Array, Array], Array]]] = {
    "smooth": ((1.4, 1.4), 1 / 4, lambda x, y: np.log1p(x) * (1 + y) ** 2),
    "constant": ((1.8, 1.8), 1 / 4, lambda x, y: 1e-6 + 0 * x),
    "anisotropic": ((1.1, 1.9), 1 / 4, lambda x, y: np.log1p(x) * (1 + y) ** 2),
    "small-step": ((1.5, 1.6), 1 / 1000, lambda x, y: np.log1p(x) * (1 + y) ** 2),
    "steep": ((1.1, 1.7), 1 / 4, lambda x, y: ((1 + x) * (1 + y)) ** 7),
    "jump": ((1.5, 1.5), 1 / 100, lambda x, y: np.where(np.hypot(x - 0.5, y - 0.4) < 0.3, 1e4, 1.0)),
}


def workload(name: str, n: int) -> tuple[System, Array]:
    """The named n-by-n system and its right-hand side."""
    orders, dt, d = WORKLOADS[name]
    x, y = np.meshgrid(*[np.arange(1, n + 1) / (n + 1)] * 2, indexing="ij")
    shift = d(x, y) / dt
    b = shift * x * (1 - x) * y * (1 - y) + np.exp(x) * np.cos(3 * y)
    return System([grunwald_column(order, n) for order in orders], shift), b


if __name__ == "__main__":
    for n in map(int, sys.argv[1:] or ["512"]):
        for name in WORKLOADS:
            cells = (f"{k} {s:6.2f} s {i or '>40':>3} it" for k, (s, i) in race(*workload(name, n)).items())
            print(f"{name:12} N={n:<5}", *cells, sep="   ", flush=True)
