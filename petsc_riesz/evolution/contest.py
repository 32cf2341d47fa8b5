"""The solvers, raced on one linear system."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from time import perf_counter

from mpi4py import MPI
from petsc4py import PETSc

from ..errors import ConvergenceError, InputError
from ..plugin import options
from ..plugin.configure import configure
from ..plugin.convergence import check_converged
from ..problems.problem import Problem
from .failures import unwrapped
from .run import Run
from .settings import with_options


def _method(ksp: str, pc: str, **more: str) -> dict[str, str]:
    chosen = {"pc_type": "python", "pc_python_type": f"petsc_riesz.{pc}"} if pc else {"pc_type": "none"}
    return {"ksp_type": ksp, **chosen, **more}


_PAPER_CYCLE = {"riesz_levels": "galerkin", "riesz_coarsening": "full"}
METHODS = {
    "V-cycle, omega = 1": _method("richardson", "MultigridPC", riesz_omega="1", **_PAPER_CYCLE),
    "V-cycle, GPR": _method("richardson", "MultigridPC", riesz_omega="gpr", **_PAPER_CYCLE),
    "CG": _method("cg", ""),
    "CG, multigrid": _method("cg", "MultigridPC"),
    "CG, tau": _method("cg", "TauPC"),
    "CG, fast diagonalization": _method("cg", "FastDiagonalizationPC"),
}
_PATIENCE = {"richardson": 200, "cg": 5000}  # iterations, unless -ksp_max_it is given


@dataclass
class Entry:
    method: str
    residuals: list[float] = field(default_factory=list)  # 2-norms relative to the first
    iterations: int = 0
    seconds: float = 0.0  # set-up and solve
    failure: str | None = None


def first_system(problem: Problem, comm: MPI.Comm) -> list[PETSc.Mat | PETSc.Vec]:
    """Collective. The Mat, the PC's Mat and the right-hand side, for the caller to destroy."""
    system: list[PETSc.Mat | PETSc.Vec] = []

    def keep_first(ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
        if not system:
            system.extend([*(mat.duplicate(copy=True) for mat in ksp.getOperators()), b.copy()])

    with ExitStack() as cleanup, unwrapped(), suppress(ConvergenceError):
        run = Run(problem, comm, cleanup)
        run.ksp.setPreSolve(keep_first)
        run.advance()
    if not system or system[2].norm() == 0:
        raise InputError(f"{problem.name}: the first step has nothing to solve: its right-hand side is zero")
    return system


def race(problem: Problem, comm: MPI.Comm) -> list[Entry]:
    """Collective. Each method solves the problem's first linear system from zero."""
    system, entries = first_system(with_options(problem), comm), []
    for name, method in METHODS.items():
        patience = options.given("ksp_").get("max_it", str(_PATIENCE[method["ksp_type"]]))
        _solve(name, method | {"ksp_max_it": "1"}, *system)  # one-time costs: imports and compilation
        entries.append(_solve(name, method | {"ksp_max_it": patience}, *system))
    for owned in system:
        owned.destroy()
    return entries


def _solve(name: str, method: dict[str, str], mat: PETSc.Mat, definite: PETSc.Mat, b: PETSc.Vec) -> Entry:
    entry, ksp, x = Entry(name), PETSc.KSP().create(mat.comm), b.duplicate()
    ksp.setOperators(mat, definite)
    size = b.norm()
    ksp.setMonitor(lambda ksp, iteration, norm: entry.residuals.append(norm / size))
    began = perf_counter()
    try:
        with options.overridden(None, method), unwrapped():
            configure(ksp)
            ksp.solve(b, x)
        check_converged(ksp)
    except (InputError, ConvergenceError) as error:
        entry.failure = str(error)
    entry.iterations, entry.seconds = ksp.getIterationNumber(), perf_counter() - began
    ksp.destroy()
    x.destroy()
    return entry
