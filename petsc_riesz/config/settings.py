"""How to solve. Options are one way to fill these settings, and arguments in Python are the other."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

from ..errors import InputError
from . import database, options
from .requests import Requests

# TSSolve would act on these. A run takes one step at a time, and so acts on them itself.
TIMING_OPTIONS = {"ts_eval_times", "ts_time_span", "ts_run_steps"}
_MAPPINGS = {"petsc", "changes", "parameters", "defaults"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The choices of method that `solve`, `configure` and the preconditioners take.

    Attributes:
        levels: The level operators of multigrid, "banded" or "galerkin".
        coarsening: "semi" halves the strong axes, and "full" halves all.
        omega: The Jacobi weight: "gpr", "symbol" or a number.
        omega_model: The file of a Gaussian process, in place of the shipped one.
        ranks: How many ranks lie along each axis; by default what sends the least.
        rtol: The relative residual of a linear solve, unless the KSP has its own.
        max_norm: Whether residuals are measured in the maximum norm, and not in the 2-norm.
        zero_guess: Whether each linear step is solved from zero.
        petsc: PETSc's own options without their dash, as in {"ksp_type": "gmres"}.
        changes: Keys of a `Problem`, which replace its own.
        parameters: Values that replace those of the problem's parameters.
        defaults: Keys of a `Problem`, which serve where it has None.

    Naming any of the first four selects multigrid.
    """

    levels: str | None = None
    coarsening: str | None = None
    omega: str | float | None = None
    omega_model: str | os.PathLike[str] | None = None
    ranks: Sequence[int] | None = None
    rtol: float = 1e-8
    max_norm: bool = False
    zero_guess: bool = False
    petsc: Mapping[str, Any] = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, float] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("levels", "coarsening", "omega"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, options.OPTIONS[name].kind.value(name, str(value)))
        if not 0 < self.rtol < 1:
            raise InputError(f"rtol is {self.rtol!r}: it takes a number between 0 and 1")
        petsc = {name.lower().lstrip("-"): _as_text(value) for name, value in self.petsc.items()}
        for name in petsc:
            if not name.startswith(database.SOLVER_STEMS):
                raise InputError(f"petsc has {name!r}: it takes options that begin with {database.SOLVER_STEMS}")
        for name in _MAPPINGS:
            object.__setattr__(self, name, MappingProxyType(petsc if name == "petsc" else dict(getattr(self, name))))

    @classmethod
    def paper(cls, **more: Any) -> Settings:
        """The paper's method, as -riesz_paper selects it, with `more` settings on top."""
        preset = cls(
            levels="galerkin",
            coarsening="full",
            rtol=1e-7,
            max_norm=True,
            zero_guess=True,
            petsc={"ksp_type": "richardson"},
            changes={"scheme": "grunwald"},
            defaults={"method": "beuler", "steps": 100},
        )
        return preset.updated(**more)

    def updated(self, **values: Any) -> Settings:
        """A copy with these values. The entries of a mapping are added to the earlier ones."""
        for name in values.keys() & _MAPPINGS:
            values[name] = {**getattr(self, name), **values[name]}
        return replace(self, **values)

    def with_options(self, prefix: str | None = None) -> Settings:
        """The same, but that the options under this prefix have had the last word."""
        given, settings = options.read(prefix), self
        petsc = database.listed(prefix, database.SOLVER_STEMS)
        if not (given or petsc):
            return self
        petsc |= {name: database.text(f"{prefix or ''}{name}") or "" for name in petsc.keys() & TIMING_OPTIONS}
        if given.get("paper"):
            preset = vars(Settings.paper())
            settings = self.updated(**{name: value for name, value in preset.items() if value is not None})
        return settings.updated(
            **{o.name: given[o.name] for o in options.TABLE["Multigrid"] if o.name in given.keys() - {"paper"}},
            **({"ranks": given["ranks"]} if "ranks" in given else {}),
            petsc=petsc,
            parameters=given.get("set", {}),
            changes=options.problem_keys(given),
        )

    def petsc_options(self, *stems: str) -> dict[str, str]:
        return {name: value for name, value in self.petsc.items() if name.startswith(stems)}

    def petsc_value(self, name: str, kind: options.Kind, default: Any = None) -> Any:
        return kind.value(f"option -{name}", self.petsc[name]) if name in self.petsc else default

    @cached_property
    def requests(self) -> Requests:
        return Requests.of(self.petsc)

    @property
    def stationary(self) -> bool:
        return self.petsc.get("ksp_type") == "richardson"

    @property
    def wants_multigrid(self) -> bool:
        ours = self.levels, self.coarsening, self.omega, self.omega_model
        theirs = self.petsc.get("pc_type") == "mg" or bool(self.petsc_options("pc_mg_", "mg_"))
        return any(ours) or theirs or self.stationary


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "" if value is None else str(value)
