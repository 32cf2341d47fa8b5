"""Which form a diffusivity takes."""

from __future__ import annotations

import numpy as np

from ..parallel.agree import on_any_rank
from .coefficients import Coefficient
from .conservative import ConservativeJumps
from .flux_form import Conduction, FluxJumps
from .jumps import Jumps
from .laws import Law

_ROUNDING = 1e-12  # links whose K differs by a smaller share are alike


def form_of(law: Law, diffusivity: Coefficient) -> type[Jumps]:
    """Collective. The simplest class that gives the form which the user named, or else the default."""
    named, scheme = law.stiffness.form, law.stiffness.scheme
    if not diffusivity.varies or named == "pointwise":
        return Jumps
    if law.order == 2 and scheme.compact:  # where the conservative form is the flux form
        return Conduction
    if named == "flux" or (named is None and _piles_up_constants(law, diffusivity)):
        return FluxJumps
    return ConservativeJumps


def _piles_up_constants(law: Law, diffusivity: Coefficient) -> bool:
    """Whether the conservative form would do so without bound as the grid is refined, where the flux form exists."""
    if not (law.skewed and law.order > 1):
        return False
    if diffusivity.field and law.axis not in diffusivity.field.axes and law.domain.live is None:
        return False
    below, above = diffusivity.on_links(law.domain, law.axes[0])
    differs = np.abs(above - below) > _ROUNDING * above
    return on_any_rank(differs, law.domain.partition.comm)
