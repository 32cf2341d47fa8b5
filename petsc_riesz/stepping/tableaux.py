"""Runge-Kutta methods, as data.

For u' = f + g, stage i of a step of size h lies at the share c[i] of it, and is
U_i = u + h Σ_j (explicit[i, j] f(U_j) + implicit[i, j] g(U_j)). The step ends on u + h Σ_j b[j] (f + g)(U_j).
The weights `embedded` give a solution of one order less, and the distance between the two estimates the error.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..numerics.grid import Array


@dataclass(frozen=True, eq=False)
class Tableau:
    """A method, or an additive pair of methods.

    Attributes:
        order: That of the solution.
        reach: The explicit part is stable while the step times each rate of decay is below this.
        round_reach: The same for complex rates, as a drift has: the diameter of the disc that they may fill.
        stride: How long its steps are for a given error, beside those of the additive pair.
    """

    name: str
    order: int
    reach: float
    round_reach: float
    stride: float
    explicit: Array
    b: Array
    embedded: Array
    implicit: Array | None = None

    @cached_property
    def c(self) -> list[float]:
        return self.explicit.sum(axis=1).round(14).tolist()

    @property
    def stages(self) -> int:
        return len(self.b)

    @cached_property
    def evaluations(self) -> int:
        """In an explicit step. A last stage without weight is the first of the next."""
        return self.stages - int(self.b[-1] == 0)


def _lower(*rows: Sequence[float]) -> Array:
    """A square matrix from its rows below the first, which is 0."""
    matrix = np.zeros((len(rows) + 1,) * 2)
    for target, row in zip(matrix[1:], rows):
        target[: len(row)] = row
    return matrix


# Dormand and Prince, J. Comput. Appl. Math. 6 (1980). Its last stage is the first of the next step.
_FIFTH = [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0]
DORMAND_PRINCE = Tableau(
    name="Dormand-Prince 5(4)",
    order=5,
    reach=3.3,
    round_reach=3.2,
    stride=1.4,
    explicit=_lower(
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        _FIFTH,
    ),
    b=np.array(_FIFTH),
    embedded=np.array([5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40]),
)

# Ketcheson, SIAM J. Sci. Comput. 30 (2008), with an embedded method of Conde, Fekete and Shadid (2018).
KETCHESON = Tableau(
    name="SSP(10,4)",
    order=4,
    reach=13.8,
    round_reach=12.0,
    stride=1.15,
    explicit=_lower(*([1 / 6] * n for n in range(1, 5)), *([1 / 15] * 5 + [1 / 6] * n for n in range(5))),
    b=np.full(10, 1 / 10),
    embedded=np.array([1 / 5, 0, 0, 3 / 10, 0, 0, 1 / 5, 0, 3 / 10, 0]),
)

# Kennedy and Carpenter's ARK4(3)6L[2]SA, Appl. Numer. Math. 44 (2003). The implicit part is L-stable, and ends on its
# last stage.
_FOURTH = [82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211, 1 / 4]
KENNEDY_CARPENTER = Tableau(
    name="ARK4(3)6L",
    order=4,
    reach=4.2,
    round_reach=4.0,
    stride=1.0,
    explicit=_lower(
        [1 / 2],
        [13861 / 62500, 6889 / 62500],
        [-116923316275 / 2393684061468, -2731218467317 / 15368042101831, 9408046702089 / 11113171139209],
        [
            -451086348788 / 2902428689909,
            -2682348792572 / 7519795681897,
            12662868775082 / 11960479115383,
            3355817975965 / 11060851509271,
        ],
        [
            647845179188 / 3216320057751,
            73281519250 / 8382639484533,
            552539513391 / 3454668386233,
            3354512671639 / 8306763924573,
            4040 / 17871,
        ],
    ),
    implicit=_lower(
        [1 / 4, 1 / 4],
        [8611 / 62500, -1743 / 31250, 1 / 4],
        [5012029 / 34652500, -654441 / 2922500, 174375 / 388108, 1 / 4],
        [15267082809 / 155376265600, -71443401 / 120774400, 730878875 / 902184768, 2285395 / 8070912, 1 / 4],
        _FOURTH,
    ),
    b=np.array(_FOURTH),
    embedded=np.array(
        [
            4586570599 / 29645900160,
            0,
            178811875 / 945068544,
            814220225 / 1159782912,
            -3700637 / 11593932,
            61727 / 225920,
        ]
    ),
)


@dataclass(frozen=True, eq=False)
class Method:
    """A tableau, and which terms its implicit part takes."""

    tableau: Tableau
    implicit_transport: bool
    implicit_reaction: bool


EXPLICIT = Method(DORMAND_PRINCE, implicit_transport=False, implicit_reaction=False)
STABILISED = Method(KETCHESON, implicit_transport=False, implicit_reaction=False)
ADDITIVE = Method(KENNEDY_CARPENTER, implicit_transport=True, implicit_reaction=False)
IMPLICIT = Method(KENNEDY_CARPENTER, implicit_transport=True, implicit_reaction=True)
METHODS = {"explicit": EXPLICIT, "stabilised": STABILISED, "additive": ADDITIVE, "implicit": IMPLICIT}
