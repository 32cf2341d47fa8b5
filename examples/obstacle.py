"""A fractional membrane that is pressed down onto an obstacle: A u >= f and u >= obstacle, one of them with equality.

The points in contact are a mask, so multigrid serves each linear solve. -n chooses the points on a side.
"""

import sys

import numpy as np
import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc

import petsc_riesz as riesz

n = PETSc.Options().getInt("n", 63)
grid = riesz.Grid((n, n), bounds=[(-1, 1)] * 2)
A = riesz.create_operator(grid, orders=1.5)

u, load = A.createVecs()
load.set(-1)
obstacle, ceiling = u.duplicate(), u.duplicate()
x, y = (np.broadcast_to(axis, (n, n)).ravel()[slice(*u.getOwnershipRange())] for axis in grid.coordinates())
obstacle.array_w[:] = 0.3 - 2 * (x**2 + y**2)
ceiling.set(PETSc.INFINITY)

snes = PETSc.SNES().create()
snes.setType("vinewtonrsls")
snes.setFunction(lambda snes, u, out: A.mult(u, out), u.duplicate())
snes.setJacobian(lambda *_: None, A)
snes.setVariableBounds(obstacle, ceiling)
snes.setTolerances(max_it=200)
riesz.configure(snes.getKSP())
snes.setFromOptions()

counts = []
snes.getKSP().setPostSolve(lambda ksp, *_: counts.append(ksp.getIterationNumber()))
snes.solve(load, u)

force = A * u - load
force.pointwiseMin(force, u - obstacle)
PETSc.Sys.Print(f"complementarity {force.norm(PETSc.NormType.INFINITY):.1e}")
PETSc.Sys.Print(f"at most {max(counts)} iterations in each of {len(counts)} linear solves")
