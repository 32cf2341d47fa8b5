"""Two species that diffuse with different orders and turn into each other, under PCFIELDSPLIT."""

import sys

import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc

import petsc_riesz as riesz

grid, rate = riesz.Grid((63, 50)), 5.0
first = riesz.create_operator(grid, orders=1.3, shift=rate)
second = riesz.create_operator(grid, orders=(1.9, 1.6), diffusivity=0.1, shift=rate)
exchange = PETSc.Mat().createConstantDiagonal(first.getSizes(), -rate)
system = PETSc.Mat().createNest([[first, exchange], [exchange, second]])

ksp = PETSc.KSP().create()
ksp.setOperators(system)
ksp.setType("fgmres")
ksp.setTolerances(rtol=1e-9)
ksp.getPC().setType("fieldsplit")
ksp.getPC().setFieldSplitIS(*zip(("first", "second"), system.getNestISs()[0]))
ksp.setFromOptions()
ksp.setUp()
for block in ksp.getPC().getFieldSplitSubKSP():  # options reach them as -fieldsplit_first_…
    block.setType("preonly")
    block.getPC().setType("python")
    block.getPC().setPythonContext(riesz.MultigridPC())
    block.setFromOptions()

u, b = system.createVecs()
b.set(1)
ksp.solve(b, u)
riesz.check_converged(ksp)

residual = (b - system @ u).norm() / b.norm()
PETSc.Sys.Print(f"residual {residual:.3e} after {ksp.getIterationNumber()} iterations")
