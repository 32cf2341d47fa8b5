"""`configure`: our defaults for a KSP, below what the host and the user have chosen."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from petsc4py import PETSc

from ..config import database, options
from ..config.settings import Settings
from ..multigrid.cycle import Cycle
from .automatic import AutomaticPC
from .conditioning import Conditioning
from .convergence import TrueResidualTest, rounding_floor
from .matrix import own_context
from .preconditioner import own_preconditioner
from .response import TWO_PASSES
from .submatrix import principal_context

_PETSC_RTOL = 1e-5
_RESTART = 100  # its vectors are made only as a solve needs them, and a hard one stalls with PETSc's 30
_CONTRAST = 100  # of the diffusivity, beyond which the cycle leaves slow modes
_UNCHOSEN = (None, "mg", "lmvm")  # a bare PCMG has no levels for our Mat, and TAO sets the last by itself
# These methods can watch b - A x, which saves a preconditioner application as well.
_UNPRECONDITIONED = ("cg", "richardson", "fcg", "pipecg", "groppcg", "gmres", "fgmres", "bcgs", "fbcgs", "chebyshev")


def configure(ksp: PETSc.KSP, settings: Settings | None = None) -> None:
    """Collective. Give a KSP on our Mat the best method, stopped by the true residual.

    The KSP's options override the `settings`.
    """
    apply_settings(ksp, (settings or Settings()).with_options(ksp.getOptionsPrefix()))


def apply_settings(ksp: PETSc.KSP, settings: Settings) -> None:
    """Collective. As `configure`, but deaf to the options."""
    given, pc = settings.petsc, ksp.getPC()
    if not ksp.getType():
        _choose_method(ksp, settings)
        if "ksp_type" not in given and ksp.getAttr("__presolve__") is None:
            ksp.setPreSolve(partial(_choose_again, settings))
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

    if pc.getType() in _UNCHOSEN or isinstance(own_preconditioner(pc), AutomaticPC):
        pc.setType("python")
        pc.setPythonContext(AutomaticPC(settings))
    pc.setOptionsHandler(partial(_stand_in_for_pcmg, settings))
    chosen = own_preconditioner(pc)  # which may have settings of its own
    with database.showing(ksp.getOptionsPrefix(), {**_orthogonalization(ksp), **given}):
        ksp.setFromOptions()
    if context := own_preconditioner(pc):  # which the options may have replaced
        context.settings = context.settings if context is chosen and context.settings else settings
    if ksp.getType() in _UNPRECONDITIONED and not {"ksp_norm_type", "ksp_pc_side"} & given.keys():
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)


def _method(ksp: PETSc.KSP, settings: Settings) -> str:
    """It follows from the symmetry of the Mat, and of the cycle."""
    given, mat = settings.petsc, ksp.getOperators()[0]
    if (
        given.get("pc_mg_type", "additive").lower() not in ("multiplicative", "additive")
        or "pc_mg_distinct_smoothup" in given
    ):
        return "fgmres"
    mat = part.parent if (part := principal_context(mat)) else mat
    if context := own_context(mat):
        return context.krylov_method(mat) if context.is_known(mat) else "cg"
    return "cg" if not mat.getType() or mat.isSymmetricKnown() == (True, True) else "fgmres"


def _orthogonalization(ksp: PETSc.KSP) -> Mapping[str, str]:
    """The options that FGMRES needs for its Mat. An ordinary solve does without a second pass, and is faster."""
    mat = ksp.getOperators()[0]
    if ksp.getAttr("riesz_method") != "fgmres" or not (context := own_context(mat)) or not context.is_known(mat):
        return {}
    return TWO_PASSES if Conditioning.of(mat).contrast > _CONTRAST else {}


def _choose_method(ksp: PETSc.KSP, settings: Settings) -> None:
    ksp.setType(method := _method(ksp, settings))
    ksp.setGMRESRestart(_RESTART)
    ksp.setAttr("riesz_method", method)


def _choose_again(settings: Settings, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
    """The KSP of a TS or a SNES gets its Mat only now, and a host may have changed any."""
    if ksp.getType() == ksp.getAttr("riesz_method") == "cg" != _method(ksp, settings):
        _choose_method(ksp, settings)
        ksp.setUp()


def _stand_in_for_pcmg(settings: Settings, pc: PETSc.PC) -> None:
    """A bare PCMG has no levels for our Mat. This runs whenever the PC has read its options."""
    if pc.getType() == PETSc.PC.Type.MG:
        pc.setType("python")
        pc.setPythonContext(AutomaticPC(settings.updated(petsc={"pc_type": "mg"})))


def describe(ksp: PETSc.KSP) -> dict[str, Any]:
    """What a KSP used in its last solve: the method, each level's ω from the finest down, and its source."""
    pc = ksp.getPC()
    context = own_preconditioner(
        pc.getFieldSplitSubKSP()[-1].getPC() if (split := pc.getType() == "fieldsplit") else pc
    )
    method = context and context.method
    weights = [level.weight for level in method.levels[:-1]] if isinstance(method, Cycle) else []
    return {
        "method": f"{ksp.getType()} with {method.name if method else f'pc {pc.getType()}'}"
        + ", in a field split" * bool(split and method),
        "omega": [weight.omega for weight in weights],
        "omega_source": ", ".join(dict.fromkeys(weight.source for weight in weights)),
        "rounding_floor": rounding_floor(ksp),
    }
