"""u_t = -A u + A u* on a DMDA, with the program's own TS. From zero, u tends to u*."""

import sys

import numpy as np
import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc

import petsc_riesz as riesz

grid = riesz.Grid((47, 40))
dmda = PETSc.DMDA().create(grid.shape)
A = riesz.create_operator(grid, orders=(1.4, 1.8), dm=dmda)

steady, source, u = (dmda.createGlobalVec() for _ in range(3))
x, y = grid.coordinates(tuple(range(*ends) for ends in dmda.getRanges()))
steady.array_w[:] = np.ravel(np.sin(np.pi * x) * y * (1 - y))
A.mult(steady, source)


def residual(ts, time, u, rate, out):
    A.multAdd(u, rate, out)
    out.axpy(-1, source)


def jacobian(ts, time, u, rate, shift, J, P):
    A.copy(J)
    J.shift(shift)


ts = PETSc.TS().create()
ts.setType("bdf")
ts.setIFunction(residual, u.duplicate())
ts.setIJacobian(jacobian, A.duplicate())
ts.setTimeStep(0.01)
ts.setMaxTime(2)
ts.setExactFinalTime(PETSc.TS.ExactFinalTime.MATCHSTEP)
riesz.configure(ts.getSNES().getKSP())
ts.setFromOptions()
ts.solve(u)

distance = (u - steady).norm() / steady.norm()
PETSc.Sys.Print(f"distance {distance:.3e} from the steady state after {ts.getStepNumber()} steps")
