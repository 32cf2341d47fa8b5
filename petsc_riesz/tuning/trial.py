"""How fast one system converges, as a smooth function of ω."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from petsc4py import PETSc
from scipy.optimize import minimize_scalar

from ..config.settings import Settings
from ..plugin.configure import apply_settings
from ..relaxation.spectrum import Spectrum
from ..relaxation.weight import SAFETY, Weight

# Each regressor is trained for the way in which its levels are used.
USES = {
    "galerkin": Settings(levels="galerkin", coarsening="full", petsc={"ksp_type": "richardson"}),
    "banded": Settings(levels="banded"),
}
FACTORS = {"galerkin": (0.75, 1.3), "banded": (0.15, 1.5)}  # on the symbol's ω, between which the best lies
_RTOL = 1e-7
_FLAT = 0.03  # costs within this share of the least count as equal to it
_PATIENCE = 30  # iterations, after which the rate is extrapolated


class Trial:
    """A context manager that owns the solver, and destroys the system with it."""

    def __init__(self, mat: PETSc.Mat, b: PETSc.Vec, settings: Settings) -> None:
        self._mat, self._b, self._x, self._factors = mat, b, b.duplicate(), FACTORS[str(settings.levels)]
        self._ksp = ksp = PETSc.KSP().create(mat.comm)
        ksp.setOperators(mat)
        ksp.setTolerances(rtol=_RTOL)
        if mat.getPythonContext().krylov_method(mat) == "fbcgs":
            ksp.setType("fgmres")  # which counts single cycles
        apply_settings(ksp, settings.updated(omega="symbol"))
        ksp.setUp()
        ksp.setConvergenceHistory(reset=True)
        self._cycle = ksp.getPC().getPythonContext().method
        self.spectra: list[Spectrum] = [level.spectrum for level in self._cycle.levels]

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, *exception: Any) -> None:
        for owned in (self._ksp, self._x, self._b, self._mat):
            owned.destroy()

    def count(self, weights: Sequence[Weight], most: int = 10000) -> float:
        """The iterations with these weights, or infinity."""
        self._cycle.set_weights(weights)
        self._ksp.setTolerances(max_it=most)
        self._ksp.solve(self._b, self._x)
        return self._ksp.getIterationNumber() if self._ksp.is_converged else math.inf

    def cost(self, factor: float) -> float:
        """For this factor on every level's symbol-based ω."""
        return self.fractional_count([Weight.safe(factor * s.omega, s, "gpr") for s in self.spectra])

    def fractional_count(self, weights: Sequence[Weight]) -> float:
        """Whole counts tie over a wide range of ω, and would make poor targets."""
        self.count(weights, _PATIENCE)
        logs = np.log(self._ksp.getConvergenceHistory())
        rate = max((logs[-3:][0] - logs[-1]) / max(len(logs[-3:]) - 1, 1), 1e-6)
        return len(logs) - 1 + (logs[-1] - logs[0] - math.log(_RTOL)) / rate

    @property
    def _bounds(self) -> tuple[float, float]:
        highest = max(SAFETY / (spectrum.high * spectrum.omega) for spectrum in self.spectra)
        return self._factors[0], min(highest, self._factors[1])

    def best_factor(self) -> float:
        return float(minimize_scalar(self.cost, bounds=self._bounds, options={"xatol": 0.003}).x)

    def middle_factor(self) -> float:
        """The middle of those that cost about the least. Under a Krylov method they form a wide, bumpy valley."""
        factors = np.linspace(*self._bounds, 16)
        costs = np.array([self.cost(factor) for factor in factors])
        return float(np.average(factors, weights=np.exp((1 - costs / costs.min()) / _FLAT)))
