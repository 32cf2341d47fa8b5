"""Parallel solvers for Riesz space-fractional diffusion, as a PETSc plugin.

Names load on first use, so importing the package starts neither PETSc nor MPI.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import ConvergenceError, InputError
    from .evolution.refinement import refine
    from .evolution.result import Result
    from .evolution.solve import Observer, solve
    from .numerics.grid import Grid
    from .output.progress import Progress
    from .output.recorder import Output
    from .output.report import Report
    from .plugin.automatic import AutomaticPC
    from .plugin.configure import configure
    from .plugin.convergence import check_converged
    from .plugin.matrix import RieszMat, create_operator
    from .plugin.multigrid.cycle import MultigridPC
    from .plugin.spectral import FastDiagonalizationPC, TauPC
    from .problems.files import load_problem
    from .problems.problem import Problem

__all__ = [
    "AutomaticPC",
    "ConvergenceError",
    "FastDiagonalizationPC",
    "Grid",
    "InputError",
    "MultigridPC",
    "Observer",
    "Output",
    "Problem",
    "Progress",
    "Report",
    "Result",
    "RieszMat",
    "TauPC",
    "check_converged",
    "configure",
    "create_operator",
    "load_problem",
    "refine",
    "solve",
]

_MODULES = {
    "AutomaticPC": "plugin.automatic",
    "ConvergenceError": "errors",
    "FastDiagonalizationPC": "plugin.spectral",
    "Grid": "numerics.grid",
    "InputError": "errors",
    "MultigridPC": "plugin.multigrid.cycle",
    "Observer": "evolution.solve",
    "Output": "output.recorder",
    "Problem": "problems.problem",
    "Progress": "output.progress",
    "Report": "output.report",
    "Result": "evolution.result",
    "RieszMat": "plugin.matrix",
    "TauPC": "plugin.spectral",
    "check_converged": "plugin.convergence",
    "configure": "plugin.configure",
    "create_operator": "plugin.matrix",
    "load_problem": "problems.files",
    "refine": "evolution.refinement",
    "solve": "evolution.solve",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
