"""A colony that spreads by Lévy flights over an island. Run it alone or under mpiexec."""

import numpy as np
from mpi4py import MPI

import petsc_riesz as riesz

problem = riesz.Problem(
    name="colony",
    orders=(1.4, 1.8),
    diffusivity=0.02,
    inside=lambda x, y: np.hypot(x, y) < 0.85 + 0.1 * np.cos(5 * np.arctan2(y, x)),
    initial=lambda x, y: np.exp(-100 * ((x + 0.4) ** 2 + y**2)),
    reaction=lambda u: u * (1 - u),
    end=8,
    steps=40,
    method="bdf",
)
grid = riesz.Grid((127, 127), bounds=((-1, 1), (-1, 1)))
result = riesz.solve(problem, grid, observers=[riesz.Output("colony.png", "colony.h5"), riesz.Progress()])

density = result.array(root=0)
if MPI.COMM_WORLD.rank == 0:
    print(f"greatest density at t = {result.time:g}: {density.max():.3f}")
