"""AutomaticPC: the choice between the direct solver and multigrid."""

from __future__ import annotations

from .multigrid.cycle import Cycle, MultigridPC
from .operator import Operator
from .preconditioner import Method
from .settings import Settings
from .spectral import FastDiagonalization

_ALWAYS, _LONGEST_AXIS = 200, 800
_SPREAD = 1e-3  # of the shift, relative to the lowest eigenvalue: CG then needs two or three iterations


class AutomaticPC(MultigridPC):
    """Fast diagonalization for a nearly constant shift on a box with short axes; otherwise multigrid.

    It chooses again when the operator changes. Any multigrid option selects multigrid.
    """

    def choose(self, operator: Operator, settings: Settings) -> type[Method]:
        if settings.wants_multigrid:
            return Cycle
        (low, high), grid = operator.shift_range, operator.stiffness.grid
        constant = operator.outside is None and high - low <= _SPREAD * (low + operator.stiffness.lowest)
        # Set-up grows as the cube of an axis, so it pays only if there are many lines along that axis.
        longest = max(grid.shape)
        short = longest <= _ALWAYS or longest <= min(_LONGEST_AXIS, 4 * grid.size // longest)
        return FastDiagonalization if constant and short else Cycle
