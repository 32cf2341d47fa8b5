"""What PETSc's options ask of a run, resolved once.

An option either chooses a method, or only watches or limits whichever method runs. Only the first kind changes it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from . import options

_WATCHES = re.compile(r"(\w+_)?(monitor|view)(_\w+)?|\w+_(converged_(reason|rate)|error_if_not_converged)")
_LIMITS = re.compile(
    r"ts_(max_\w+|run_steps|eval_times|time_span|time_step|dt|[ra]tol|exact_final_time|init_time)"
    r"|ksp_(max_it|[ra]tol)|snes_max_it"
)
_LINEAR_STEMS = ("ksp_", "pc_", "mg_", "fieldsplit_")


@dataclass(frozen=True)
class Requests:
    """For one prefix.

    Attributes:
        of_ts: The options that choose or tune a method of PETSc's TS.
        line_search: Whether options call for PETSc's own Newton method.
        linear_solver: Whether options choose or tune the linear solver, so that the run is to use one.
        ts, snes, ksp: Whether any option at all is for that object, which must then take part.
        ksp_rtol, ts_rtol, ts_atol: The tolerances, where they are named.
    """

    of_ts: Mapping[str, str]
    line_search: bool
    linear_solver: bool
    ts: bool
    snes: bool
    ksp: bool
    ksp_rtol: float | None
    ts_rtol: float | None
    ts_atol: float

    @classmethod
    def of(cls, petsc: Mapping[str, str]) -> Requests:
        choices = [name for name in petsc if not (_WATCHES.fullmatch(name) or _LIMITS.fullmatch(name))]

        def number(name: str, kind: options.Kind) -> float | None:
            return kind.value(f"option -{name}", petsc[name]) if name in petsc else None

        return cls(
            of_ts={name: petsc[name] for name in choices if name.startswith("ts_")},
            line_search=any(name.startswith("snes_") for name in choices),
            linear_solver=any(name.startswith(_LINEAR_STEMS) for name in choices),
            ts=any(name.startswith("ts_") for name in petsc),
            snes=any(name.startswith("snes_") for name in petsc),
            ksp=any(name.startswith("ksp_") for name in petsc),
            ksp_rtol=number("ksp_rtol", options.REAL),
            ts_rtol=number("ts_rtol", options.POSITIVE),
            ts_atol=number("ts_atol", options.REAL) or 0.0,
        )
