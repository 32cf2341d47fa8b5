"""The mathematics: grids, schemes, the fit at the edge, cut cells and coarsening. No PETSc, no MPI."""
