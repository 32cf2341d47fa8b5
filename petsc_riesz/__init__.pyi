from .config.settings import Settings
from .errors import ConvergenceError, InputError
from .numerics.grid import Grid
from .output.progress import Progress
from .output.recorder import Output
from .output.report import Report
from .plugin.automatic import AutomaticPC, MultigridPC
from .plugin.configure import configure
from .plugin.convergence import check_converged
from .plugin.creation import add_sparse, create_operator
from .plugin.matrix import RieszMat
from .plugin.spectral import FastDiagonalizationPC, TauPC
from .problems.files import load_problem
from .problems.problem import Problem
from .run.result import Result
from .run.run import Run
from .run.solve import Observer, solve
from .studies.refinement import refine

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
    "Run",
    "Settings",
    "TauPC",
    "add_sparse",
    "check_converged",
    "configure",
    "create_operator",
    "load_problem",
    "refine",
    "solve",
]
