"""Parallel solvers for space-fractional diffusion, as a PETSc plugin.

The names in __init__.pyi load on first use, so importing the package starts neither PETSc nor MPI.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
