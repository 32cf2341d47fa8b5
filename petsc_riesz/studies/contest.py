"""The solvers, raced on one linear system."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from time import perf_counter

from mpi4py import MPI
from petsc4py import PETSc

from ..config.settings import Settings
from ..control.timing import settled
from ..errors import ConvergenceError, InputError
from ..implicit.failures import unwrapped
from ..plugin.configure import apply_settings
from ..plugin.convergence import check_converged
from ..plugin.matrix import own_context
from ..problems.problem import Problem
from ..run.run import Run


def _method(ksp: str, pc: str, **more: str | float) -> dict:
    chosen = {"pc_type": "python", "pc_python_type": f"petsc_riesz.{pc}"} if pc else {"pc_type": "none"}
    return {"petsc": {"ksp_type": ksp, **chosen}, **more}


_PAPER_CYCLE = {"levels": "galerkin", "coarsening": "full"}
_PATIENCE = {"richardson": 200, "cg": 5000, "fgmres": 1000}  # iterations, unless -ksp_max_it is given


def _methods(krylov: str) -> dict[str, dict]:
    return {
        "V-cycle, omega = 1": _method("richardson", "MultigridPC", omega=1.0, **_PAPER_CYCLE),
        "V-cycle, GPR": _method("richardson", "MultigridPC", omega="gpr", **_PAPER_CYCLE),
        "CG": _method(krylov, ""),
        "CG, multigrid": _method(krylov, "MultigridPC"),
        "CG, tau": _method(krylov, "TauPC"),
        "CG, fast diagonalization": _method(krylov, "FastDiagonalizationPC"),
    }


@dataclass
class Entry:
    method: str
    residuals: list[float] = field(default_factory=list)  # 2-norms relative to the first
    iterations: int = 0
    seconds: float = 0.0  # set-up and solve
    failure: str | None = None


def first_system(problem: Problem, settings: Settings, comm: MPI.Comm) -> list[PETSc.Mat | PETSc.Vec]:
    """Collective. The Mat, the PC's Mat and the right-hand side, for the caller to destroy.

    In time, that is a step of backward Euler, and a hundredth of the run, unless the problem names others.
    """
    system: list[PETSc.Mat | PETSc.Vec] = []

    def keep_first(ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
        if not system:
            system.extend([*(mat.duplicate(copy=True) for mat in ksp.getOperators()), -b])

    stepping = settings.petsc_options("ts_") | {"ksp_max_it": "1"}
    settings = replace(settings, zero_guess=True, petsc=stepping, defaults={"method": "beuler", "steps": 100})
    with ExitStack() as cleanup, unwrapped(), suppress(ConvergenceError):
        run = Run(settled(problem, settings), settings, comm, cleanup)
        run.ksp.setPreSolve(keep_first)
        run.advance()
    if not system or system[2].norm() == 0:
        raise InputError(f"{problem.name}: the first step has nothing to solve: its right-hand side is zero")
    return system


def race(problem: Problem, settings: Settings, comm: MPI.Comm, ready: Callable[[], None]) -> list[Entry]:
    """Collective. Each method solves the problem's first linear system from zero.

    `ready` is called once every method has read its options.
    """
    if len(problem.names) > 1:
        raise InputError(f"{problem.name}: the methods race on one operator, but the problem has several species")
    system = first_system(problem, settings, comm)
    krylov = "cg" if (context := own_context(system[0])) and context.krylov_method(system[0]) == "cg" else "fgmres"
    methods = {
        name.replace("CG", krylov.removeprefix("f").upper()): settings.updated(**method)
        for name, method in _methods(krylov).items()
    }
    for name, chosen in methods.items():  # one-time costs: imports and compilation
        _solve(name, chosen.updated(petsc={"ksp_max_it": 1}), *system)
    ready()
    entries = []
    for name, chosen in methods.items():
        patience = settings.petsc.get("ksp_max_it", _PATIENCE[chosen.petsc["ksp_type"]])
        entries.append(_solve(name, chosen.updated(petsc={"ksp_max_it": patience}), *system))
    for owned in system:
        owned.destroy()
    return entries


def _solve(name: str, settings: Settings, mat: PETSc.Mat, definite: PETSc.Mat, b: PETSc.Vec) -> Entry:
    entry, ksp, x = Entry(name), PETSc.KSP().create(mat.comm), b.duplicate()
    ksp.setOperators(mat, definite)
    size = b.norm()
    ksp.setMonitor(lambda ksp, iteration, norm: entry.residuals.append(norm / size))
    began = perf_counter()
    try:
        with unwrapped():
            apply_settings(ksp, settings)
            ksp.solve(b, x)
        check_converged(ksp)
    except (InputError, ConvergenceError) as error:
        entry.failure = str(error)
    entry.iterations, entry.seconds = ksp.getIterationNumber(), perf_counter() - began
    ksp.destroy()
    x.destroy()
    return entry
