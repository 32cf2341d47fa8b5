"""`configure`: our defaults for a KSP, with the user's options on top."""

from __future__ import annotations

from typing import Any

from petsc4py import PETSc

from . import options
from .automatic import AutomaticPC
from .convergence import TrueResidualTest, rounding_floor
from .multigrid.cycle import Cycle
from .preconditioner import RieszPC

RTOL, PAPER_RTOL = 1e-8, 1e-7
_PETSC_RTOL = 1e-5
# These methods can watch b - A x, which saves a preconditioner application as well.
_UNPRECONDITIONED = ("cg", "richardson", "fcg", "pipecg", "groppcg", "gmres", "fgmres", "bcgs", "chebyshev")


def configure(ksp: PETSc.KSP) -> None:
    """Collective. CG with the best preconditioner for the RieszMat, stopped by the true residual."""
    prefix = ksp.getOptionsPrefix()
    paper, given = options.read(prefix).get("paper"), options.given(prefix or "")
    # Only the multiplicative and the additive cycle are symmetric.
    symmetric = given.get("pc_mg_type", "additive").lower() in ("multiplicative", "additive")
    symmetric &= "pc_mg_distinct_smoothup" not in given
    ksp.setType("richardson" if paper else "cg" if symmetric else "fgmres")
    rtol = PAPER_RTOL if paper else RTOL
    if ksp.rtol == _PETSC_RTOL:
        ksp.setTolerances(rtol=rtol)
    norm = PETSc.NormType.INFINITY if paper else PETSc.NormType.NORM_2
    database = PETSc.Options(prefix)  # petsc4py cannot ask the KSP for these two
    earliest = max(database.getInt("ksp_min_it", 0), database.getInt("ksp_check_norm_iteration", -1) + 1)
    test = TrueResidualTest(norm, None if "ksp_rtol" in given else rtol, earliest)
    ksp.setConvergenceTest(test)
    ksp.setAttr("riesz_test", test)

    # A bare PCMG has no levels for this Mat. The change stays, since a TS or SNES reads the options again.
    if given.get("pc_type") == "mg":
        database["pc_type"], database["pc_python_type"] = "python", "petsc_riesz.MultigridPC"
    ksp.getPC().setType("python")
    ksp.getPC().setPythonContext(AutomaticPC())
    ksp.setFromOptions()
    if ksp.getType() in _UNPRECONDITIONED and not {"ksp_norm_type", "ksp_pc_side"} & given.keys():
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)


def describe(ksp: PETSc.KSP) -> dict[str, Any]:
    """What a KSP used in its last solve: the method, each level's ω from the finest down, and its source."""
    pc = ksp.getPC()
    context = pc.getPythonContext() if pc.getType() == PETSc.PC.Type.PYTHON else None
    method = context.method if isinstance(context, RieszPC) else None
    weights = [level.weight for level in method.levels[:-1]] if isinstance(method, Cycle) else []
    return {
        "method": f"{ksp.getType()} with {f'pc {pc.getType()}' if method is None else method.name}",
        "omega": [weight.omega for weight in weights],
        "omega_source": ", ".join(dict.fromkeys(weight.source for weight in weights)),
        "rounding_floor": rounding_floor(ksp),
    }
