"""`configure`: our defaults for a KSP, below what the host and the user have chosen."""

from __future__ import annotations

from functools import partial
from typing import Any

from petsc4py import PETSc

from ..config import database, options
from ..config.settings import Settings
from ..multigrid.cycle import Cycle
from .automatic import AutomaticPC
from .convergence import TrueResidualTest, rounding_floor
from .matrix import own_context
from .preconditioner import own_preconditioner

_PETSC_RTOL = 1e-5
# These methods can watch b - A x, which saves a preconditioner application as well.
_UNPRECONDITIONED = ("cg", "richardson", "fcg", "pipecg", "groppcg", "gmres", "fgmres", "bcgs", "chebyshev")


def configure(ksp: PETSc.KSP, settings: Settings | None = None) -> None:
    """Collective. Give a KSP on our Mat the best method, stopped by the true residual.

    The KSP's options override the `settings`.
    """
    apply_settings(ksp, (settings or Settings()).with_options(ksp.getOptionsPrefix()))


def apply_settings(ksp: PETSc.KSP, settings: Settings) -> None:
    """Collective. As `configure`, but deaf to the options."""
    given = settings.petsc
    # Only the multiplicative and the additive cycle are symmetric.
    symmetric = given.get("pc_mg_type", "additive").lower() in ("multiplicative", "additive")
    symmetric &= "pc_mg_distinct_smoothup" not in given
    context = own_context(ksp.getOperators()[0]) if ksp.getOperators()[0].getType() else None
    symmetric &= context is None or not hasattr(context, "operator") or context.operator.transport.balanced
    ksp.setType("cg" if symmetric else "fgmres")
    if not symmetric:
        ksp.setGMRESRestart(100)
    if ksp.rtol == _PETSC_RTOL:
        ksp.setTolerances(rtol=settings.rtol)
    norm = PETSc.NormType.INFINITY if settings.max_norm else PETSc.NormType.NORM_2
    least = settings.petsc_value("ksp_min_it", options.INTEGER, 0)
    unwatched = settings.petsc_value("ksp_check_norm_iteration", options.INTEGER, -1)
    test = TrueResidualTest(
        norm,
        None if "ksp_rtol" in given else settings.rtol,
        max(least, unwatched + 1),
        settings.petsc_value("ksp_converged_maxits", options.FLAG, False),
    )
    ksp.setConvergenceTest(test)
    ksp.setAttr("riesz_test", test)

    pc = ksp.getPC()
    pc.setType("python")
    pc.setPythonContext(AutomaticPC(settings))
    pc.setOptionsHandler(partial(_stand_in_for_pcmg, settings))
    with database.showing(ksp.getOptionsPrefix(), given):
        ksp.setFromOptions()
    if context := own_preconditioner(pc):  # which the options may have replaced
        context.settings = settings
    if ksp.getType() in _UNPRECONDITIONED and not {"ksp_norm_type", "ksp_pc_side"} & given.keys():
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)


def _stand_in_for_pcmg(settings: Settings, pc: PETSc.PC) -> None:
    """A bare PCMG has no levels for our Mat. This runs whenever the PC has read its options."""
    if pc.getType() == PETSc.PC.Type.MG:
        pc.setType("python")
        pc.setPythonContext(AutomaticPC(settings.updated(petsc={"pc_type": "mg"})))


def describe(ksp: PETSc.KSP) -> dict[str, Any]:
    """What a KSP used in its last solve: the method, each level's ω from the finest down, and its source."""
    pc = ksp.getPC()
    context = own_preconditioner(pc)
    method = context and context.method
    weights = [level.weight for level in method.levels[:-1]] if isinstance(method, Cycle) else []
    return {
        "method": f"{ksp.getType()} with {method.name if method else f'pc {pc.getType()}'}",
        "omega": [weight.omega for weight in weights],
        "omega_source": ", ".join(dict.fromkeys(weight.source for weight in weights)),
        "rounding_floor": rounding_floor(ksp),
    }
