"""Dense references, built from the textbook recurrences and sharing no code with the package."""

import math
from functools import reduce

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc
from scipy.linalg import toeplitz

import petsc_riesz as riesz


def centered(order, n):
    k = np.arange(n - 1)
    first = math.gamma(order + 1) / math.gamma(order / 2 + 1) ** 2
    return first * np.cumprod(np.r_[1, (k - order / 2) / (k + 1 + order / 2)])


def grunwald(order, n):
    g = np.cumprod(np.r_[1, 1 - (order + 1) / np.arange(1, n + 2)])
    return np.r_[2 * g[1], g[0] + g[2], g[3:]][:n] / (2 * np.cos(np.pi * order / 2))


COLUMNS = {
    "centered": centered,
    "centered4": lambda order, n: centered(order, n) + order / 24 * centered(order + 2, n),
    "grunwald": grunwald,
}


def kron(factors):
    """The Kronecker product for vectors with x fastest, from factors listed x first."""
    return reduce(np.kron, factors[::-1])


def matrix(grid, orders, diffusivity=1.0, shift=0.0, scheme="centered", inside=None):
    """What create_operator should give; `shift` and `inside` are whole fields in natural order."""
    orders, diffusivity = (np.broadcast_to(v, grid.ndim) for v in (orders, diffusivity))
    total = np.diag(np.broadcast_to(shift, grid.size).astype(float))
    for axis, (n, (low, high)) in enumerate(zip(grid.shape, grid.bounds)):
        factors = [np.eye(m) for m in grid.shape]
        factors[axis] = toeplitz(COLUMNS[scheme](orders[axis], n))
        total += diffusivity[axis] * ((high - low) / (n + 1)) ** -orders[axis] * kron(factors)
    if inside is not None:
        total *= np.maximum(np.outer(inside, inside), np.eye(grid.size))
    return total


def of_operator(grid, **keys):
    """Not a reference, but the package's own matrix on one rank, column by column."""
    mat = riesz.create_operator(grid, comm=MPI.COMM_SELF, **keys)
    whole = mat.convert("dense", PETSc.Mat())
    entries = whole.getDenseArray().copy()
    for owned in (mat, whole):
        owned.destroy()
    return entries


def sample(grid, function):
    """A function of the coordinates as a whole field in natural order."""
    return np.broadcast_to(function(*grid.coordinates()), grid.shape[::-1]).ravel()


def scattered(mat, values):
    """A Vec that fits the Mat, from a whole field."""
    vec = mat.createVecRight()
    vec.array_w[:] = values[slice(*vec.getOwnershipRange())]
    return vec


def gathered(vec):
    comm = vec.comm.tompi4py()
    return np.concatenate(comm.allgather(vec.array_r.copy()))


def applied(action, mat, values):
    """The whole result of action(x, y), such as mat.mult."""
    y = mat.createVecLeft()
    action(scattered(mat, values), y)
    return gathered(y)


def error(values, expected):
    """Relative, in the maximum norm."""
    return np.abs(values - expected).max() / (np.abs(expected).max() or 1)


def random(size, seed=0):
    return np.random.default_rng(seed).standard_normal(size)


WORLD = MPI.COMM_WORLD
