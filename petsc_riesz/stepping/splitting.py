"""Whether to take a reaction explicitly, which spares Newton's method but limits the step."""

from __future__ import annotations

import math
from dataclasses import dataclass

STABLE = 2.0  # rate times step: the explicit method is stable up to 4.2, and the companion's steps are twice as long
_COST, _HIGH_COST = 4, 40  # of an implicit step in explicit ones: at the least, and beside direct solves
_FEW, _MANY = 100, 1000  # explicit steps to the end: too few to change for, and so many that a trial is worth its cost
_TRIAL = 12  # implicit steps in a row that gain too little, after which the run goes back


@dataclass
class Splitting:
    """It looks at each step before it is taken. `stable` is the longest that an explicit one may be."""

    streak: int = 0  # steps in a row that spoke for the other way
    patience: int = 6  # explicit steps that stability may hold back. It grows with each implicit trial
    stiff: bool = False  # whether an implicit step has clearly paid, after which there is no way back

    def stays_explicit(self, stable: float, planned: float, accurate: float, remaining: float) -> bool:
        """`accurate` is the step that the error would allow."""
        wasteful = stable < planned and _COST * stable < accurate
        self.streak = self.streak + 1 if wasteful or remaining > _MANY * stable else 0
        if remaining < _FEW * stable or (self.streak <= self.patience and planned < _MANY * stable):
            return True
        self.streak = 0
        return False

    def becomes_explicit(self, stable: float, accurate: float) -> bool:
        self.streak = self.streak + 1 if accurate < _COST * stable else 0
        self.stiff |= bool(_HIGH_COST * stable < accurate < math.inf)
        if self.stiff or self.streak < _TRIAL:
            return False
        self.streak, self.patience = 0, 8 * self.patience
        return True
