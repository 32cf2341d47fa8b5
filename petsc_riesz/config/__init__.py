"""How to solve: the settings, the options that fill them, and PETSc's database."""
