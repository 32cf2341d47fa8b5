"""A regressor against other choices of ω, on larger problems than it was trained on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..relaxation.model import Regressor
from ..relaxation.weight import Weight, choose
from .systems import Family
from .trial import FACTORS, USES, Trial

_MOST = 500  # iterations; a solve that fails counts as this many
RULES = {"symbol": None, "0.6": 0.6, "0.7": 0.7, "0.85": 0.85, "1": 1.0}


def judge(kind: str, regressor: Regressor, family: Family, problems: int, seed: int) -> dict[str, float]:
    """The mean number of iterations for the regressor, for each fixed rule, and for a search on each problem."""
    random, rows = np.random.default_rng([seed, 1]), []
    for _ in range(problems):
        with Trial(*replace(family, growth=2.3).draw(random), USES[kind]) as trial:
            spectra = trial.spectra
            requests = {"gpr": regressor, **RULES}
            row = {name: trial.count(choose(request, spectra), _MOST) for name, request in requests.items()}
            # The best ω may exceed the cap, so the search has none. It stops a solve once that has lost.
            best = min(_MOST, *row.values())
            for factor in np.geomspace(*FACTORS[kind], 40):
                weights = [Weight(factor * s.omega, "given" if kind == "galerkin" else "gpr") for s in spectra]
                best = min(best, trial.count(weights, int(best)))
            rows.append({"best": best} | row)
    return {name: float(np.mean([min(row[name], _MOST) for row in rows])) for name in rows[0]}
