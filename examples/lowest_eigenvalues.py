"""The lowest eigenvalues of the half Laplacian on (-1, 1), by shift-and-invert in SLEPc."""

import sys

import slepc4py

slepc4py.init(sys.argv)
from petsc4py import PETSc
from slepc4py import SLEPc

import petsc_riesz as riesz

A = riesz.create_operator(riesz.Grid(4000, bounds=(-1, 1)), orders=1.0)

eps = SLEPc.EPS().create()
eps.setOperators(A)
eps.setProblemType(SLEPc.EPS.ProblemType.HEP)
eps.setDimensions(nev=3)
eps.setTarget(0)
eps.setWhichEigenpairs(SLEPc.EPS.Which.TARGET_MAGNITUDE)
eps.getST().setType("sinvert")
riesz.configure(eps.getST().getKSP())
eps.setFromOptions()
eps.solve()

PETSc.Sys.Print("eigenvalues", *(f"{eps.getEigenvalue(k).real:.5f}" for k in range(3)))
