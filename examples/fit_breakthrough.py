"""Fit an order and a diffusivity to the breakthrough curve at a well, with SciPy.

The readings are made up: the stable density of order 1.6 and diffusivity 0.5, with 1% of noise.
"""

import numpy as np
from mpi4py import MPI
from scipy.optimize import least_squares
from scipy.stats import levy_stable

import petsc_riesz as riesz

times = np.arange(1.0, 31)
readings = levy_stable.pdf(15 - times, 1.6, 1, scale=(0.5 * times) ** (1 / 1.6))
readings *= 1 + 0.01 * np.random.default_rng(1).normal(size=len(times))


def misfit(unknowns):
    order, diffusivity = unknowns
    problem = riesz.Problem(
        orders=order,
        diffusivity=diffusivity,
        skew=1,
        velocity=1,
        shape=599,
        bounds=(-20, 100),
        releases=[{"at": 0, "mass": 1}],
        probes={"well": 15},
        end=30,
        steps=30,
    )
    return riesz.solve(problem).series["well"][1:] - readings


fit = least_squares(misfit, [1.8, 1.0], bounds=([1.2, 0.01], [2, 10]), diff_step=3e-3, xtol=1e-4)
if MPI.COMM_WORLD.rank == 0:
    print("order {:.4f} and diffusivity {:.4f}".format(*fit.x))
