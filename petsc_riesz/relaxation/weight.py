"""Choosing the Jacobi weights of a cycle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..numerics.grid import Array
from .model import Regressor
from .spectrum import Spectrum

SAFETY = 1.9  # Jacobi converges for ω below 2 / λmax, and our bounds of λmax hold to within 1%
_FAR = 0.7  # a prediction that keeps this share of the prior's uncertainty is far from the data


@dataclass(frozen=True)
class Weight:
    omega: float
    source: str  # "given", "gpr" or "symbol"
    uncertainty: float | None = None  # one standard deviation of the prediction
    capped: bool = False

    @classmethod
    def safe(cls, omega: float, spectrum: Spectrum, source: str, uncertainty: float | None = None) -> Weight:
        cap = SAFETY / spectrum.high
        return cls(min(omega, cap), source, uncertainty, omega > cap)

    def sweeps(self, spectrum: Spectrum, count: int | None = None) -> Array:
        """(ω, momentum) for each sweep of Chebyshev's iteration on an ellipse about 1/ω."""
        centre, focus = 1 / self.omega, 0.0
        if self.source != "given":
            focus = min(max(spectrum.high - centre, 0), centre) ** 2 - spectrum.odd**2
        rows, step = [], 1 / centre
        for number in range(spectrum.sweeps if count is None else count):
            rows.append((step, centre * step - 1))
            step = 1 / (centre - focus * step / (4 if number else 2))
        return np.array(rows).reshape(-1, 2)

    def __str__(self) -> str:
        spread = "" if self.uncertainty is None else f" +- {self.uncertainty:.4f}"
        return f"{self.omega:.4f}{spread} ({self.source}{', capped' * self.capped})"


def choose(request: float | Regressor | None, spectra: Sequence[Spectrum], quick: bool = False) -> list[Weight]:
    """A weight for each level: the given number, the regressor's prediction, or else the symbol's.

    The `quick` choice is the same, but its uncertainties may be mere bounds.
    """
    if isinstance(request, float):
        return [Weight(request, "given")] * len(spectra)
    weights = [Weight.safe(spectrum.omega, spectrum, "symbol") for spectrum in spectra]
    if request is None or not spectra:
        return weights
    points = np.array([[getattr(spectrum, name) for name in request.features] for spectrum in spectra])
    far = _FAR * request.amplitude
    for level, (spectrum, offset, spread) in enumerate(zip(spectra, *request.predict(points, far * quick))):
        omega = float(offset + (spectrum.omega if request.prior == "symbol" else request.prior))
        if omega > 0 and (request.prior != "symbol" or spread < far):
            weights[level] = Weight.safe(omega, spectrum, "gpr", float(spread))
    return weights
