"""The gradient of a well's last reading with respect to the whole initial state, from one run of TSAdjoint.

The operator is skewed and has a drift, so the adjoint solves with its transpose.
"""

import sys

import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc

import petsc_riesz as riesz

A = riesz.create_operator(riesz.Grid((41, 30)), orders=(1.5, 1.8), diffusivity=0.1, skew=(0.8, 0), velocity=(1, 0))
well, u = A.createVecs()
well.setValue(41 * 15 + 30, 1)
well.assemble()


def jacobian(ts, time, u, rate, shift, J, P):
    A.copy(J)
    J.shift(shift)


ts = PETSc.TS().create()
ts.setType("beuler")
ts.setIFunction(lambda ts, time, u, rate, out: A.multAdd(u, rate, out), u.duplicate())
ts.setIJacobian(jacobian, A.duplicate())
ts.setTimeStep(0.02)
ts.setMaxTime(0.4)
ts.setExactFinalTime(PETSc.TS.ExactFinalTime.MATCHSTEP)
PETSc.Options().setValue("ts_trajectory_type", "memory")
ts.setSaveTrajectory()
riesz.configure(ts.getSNES().getKSP())
ts.setFromOptions()

u.setRandom()
initial = u.copy()
ts.solve(u)
reading = well.dot(u)

gradient = well.copy()
ts.setCostGradients(gradient)
ts.adjointSolve()

# The reading is linear in the initial state, so the gradient predicts it.
PETSc.Sys.Print(f"reading {reading:.10e}, and from the gradient {gradient.dot(initial):.10e}")
