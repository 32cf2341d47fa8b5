"""What PETSc sees: the Mat, the preconditioners, their options and the default solver."""
