"""The mathematics: grids, schemes, Toeplitz products and banded kernels. No PETSc, no MPI."""
