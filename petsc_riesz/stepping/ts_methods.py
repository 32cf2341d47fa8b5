"""What a run needs to know of the method of a TS."""

from __future__ import annotations

import re
from typing import NamedTuple

from petsc4py import PETSc

from ..config import options
from ..config.settings import Settings

_STIFFLY_ACCURATE = ("2c", "2d", "2e", "3", "4", "5")  # types of ARKIMEX that end on their last stage
_IMPLICIT_START = ("1bee", "l2", "prssp2")  # types of ARKIMEX whose first stage is not u itself


class TSMethod(NamedTuple):
    name: str
    order: int
    takes_zero_capacity: bool = False
    past: int = 0  # the earlier states that a step depends on
    needs_slope: bool = False  # whether the TS asks for u' when it starts

    @classmethod
    def of(cls, ts: PETSc.TS, settings: Settings, adaptive: bool) -> TSMethod:
        """A method of one step estimates its error from the state before."""
        match kind := ts.getType():
            case "beuler":
                return cls(kind, 1, takes_zero_capacity=True, past=adaptive)
            case "bdf":
                order = settings.petsc_value("ts_bdf_order", options.COUNT, 2)
                return cls(f"bdf{order}", order, takes_zero_capacity=True, past=order)
            case "theta":
                name = f"theta {ts.getTheta():g}" + " endpoint" * ts.getThetaEndpoint()
                return cls(name, 1 + (ts.getTheta() == 0.5), past=adaptive)
            case "arkimex":  # whose names end with the order
                name = ts.getARKIMEXType()
                order = int(re.findall(r"\d", name)[-1])
                return cls(f"{kind} {name}", order, name in _STIFFLY_ACCURATE, needs_slope=name not in _IMPLICIT_START)
            case "dirk":  # whose names begin with it
                name = ts.getDIRKType()
                return cls(f"{kind} {name}", int(re.findall(r"\d", name)[0]), needs_slope=name.startswith("es"))
        return cls(kind, 2, past=adaptive)  # Crank and Nicolson's
