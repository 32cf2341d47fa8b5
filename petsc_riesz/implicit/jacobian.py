"""The Mats of a system: ours for each species, and with several a nest that diagonal blocks couple."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from petsc4py import PETSc

from ..config.settings import Settings
from ..equation.equation import Equation
from ..numerics.grid import Array
from ..plugin.automatic import AutomaticPC
from ..plugin.conditioning import surely_connected
from ..plugin.layout import zero_vector
from ..plugin.matrix import new_mat
from ..plugin.operator import Operator
from ..plugin.preconditioner import RieszPC, own_preconditioner

_LEAST_INERTIA = 0.1  # the share of it that a block keeps, however fast the reaction grows, where nothing else holds u
_BARE_SHIFT = 1e-8  # of the highest eigenvalue, for a point whose row would be empty


class Blocks:
    """diag(weights) (K + diag(shifts) - couplings), as `mat`. All methods are collective."""

    def __init__(self, equation: Equation, coupled: bool) -> None:
        self._equation, partition, count = equation, equation.partition, len(equation.names)
        self.own = [new_mat(operator, partition.sizes, partition) for operator in equation.operators(0.0)]
        pairs = permutations(range(count), 2) if coupled else ()
        self._couplings = {pair: zero_vector(partition.sizes, equation.comm) for pair in pairs}
        self._others = {pair: PETSc.Mat().createDiagonal(vec) for pair, vec in self._couplings.items()}
        self.mat = self.own[0]
        if count > 1:
            rows = [[self._others.get((i, j)) if i != j else self.own[i] for j in range(count)] for i in range(count)]
            self.mat = PETSc.Mat().createNest(rows, comm=equation.comm)

    def set(
        self, operators: Sequence[Operator], weights: Sequence[float], shifts: Array, couplings: Array | None = None
    ) -> None:
        """`shifts` broadcasts against a state, and is kept. `couplings` is indexed [row, column, z, y, x]."""
        block = self._equation.partition.local_shape
        for mat, operator, weight, shift in zip(self.own, operators, weights, shifts):
            if shift.size != 1 and shift.shape != block:
                shift = np.broadcast_to(shift, block)
            if weight != 1:
                shift = weight * shift
            mat.getPythonContext().change(mat, transport=operator.transport, scale=weight, shift=shift.ravel())
        for (row, column), vec in self._couplings.items():
            assert couplings is not None
            np.multiply(couplings[row, column].ravel(), -weights[row], out=vec.array_w)
        self.mat.stateIncrease()

    def destroy(self) -> None:
        for owned in (self.mat, *self.own, *self._others.values(), *self._couplings.values()):
            owned.destroy()


def elimination_order(equation: Equation) -> list[int]:
    """The least diffusive species comes first, since eliminating it point by point is nearest to exact."""
    return equation.highest.ravel().argsort(kind="stable").tolist()


@np.errstate(all="ignore")
def pivots(equation: Equation, operators: Sequence[Operator], inertia: Array, slopes: Array) -> tuple[Array, Array]:
    """The shifts and the couplings for a preconditioner: the factors of an LU decomposition at each point.

    It takes each K for its lowest eigenvalue. With these shifts, a sweep forth and back over the species
    solves for smooth fields however stiff the coupling is. A reaction that would make a block indefinite is left out.
    """
    shifts = np.empty(equation.shape)
    couplings = slopes.copy() if len(slopes) > 1 else slopes  # one species has nothing to eliminate
    # Without an absorbing edge, or without diffusion, a shift of 0 would make a block singular.
    unheld = (equation.lowest == 0) | (not equation.domain.absorbs)
    floors = np.maximum(_LEAST_INERTIA * inertia, equation.lowest) * unheld
    order = elimination_order(equation)
    for place, k in enumerate(order):
        np.maximum(inertia[k] - couplings[k, k], floors[k], out=shifts[k])
        if not surely_connected(operators[k].transport):  # then the shift may be all that a point has
            bare = (shifts[k] == 0) & (operators[k].diagonal == 0).reshape(shifts[k].shape)
            shifts[k][bare] = _BARE_SHIFT * equation.highest.max() or 1.0
        for i in order[place + 1 :]:
            pivot = shifts[k] + equation.lowest[k]  # which is 0 outside the domain for a species that does not move
            share = np.divide(couplings[i, k], pivot, out=np.zeros_like(pivot), where=pivot > 0)
            for j in order[place + 1 :]:
                couplings[i, j] += share * couplings[k, j]
    return shifts, couplings


def split(pc: PETSc.PC, equation: Equation, nest: PETSc.Mat, coupled: bool, settings: Settings) -> None:
    """Collective. Make it a field split with our default for each species, whose prefix is fieldsplit_NAME_."""
    pc.setType(PETSc.PC.Type.FIELDSPLIT)
    rows, kinds = nest.getNestISs()[0], PETSc.PC.CompositeType
    pc.setFieldSplitIS(*((equation.names[k], rows[k]) for k in elimination_order(equation)))
    pc.setFieldSplitType(kinds.SYMMETRIC_MULTIPLICATIVE if coupled else kinds.ADDITIVE)
    for ksp in pc.getFieldSplitSubKSP():
        ksp.setType(PETSc.KSP.Type.PREONLY)
        ksp.getPC().setType(PETSc.PC.Type.PYTHON)
        ksp.getPC().setPythonContext(AutomaticPC(settings))
        ksp.destroy()
    for owned in rows:
        owned.destroy()


def exact_inverses(pc: PETSc.PC, equation: Equation) -> list[RieszPC]:
    """Collective. Those of each species' own block; none unless the PC has all."""
    blocks = [pc]
    if pc.getType() == PETSc.PC.Type.FIELDSPLIT:
        blocks = [ksp.getPC() for _, ksp in sorted(zip(elimination_order(equation), pc.getFieldSplitSubKSP()))]
    for block in blocks:
        block.setUp()
    contexts = list(filter(None, map(own_preconditioner, blocks)))
    return contexts if len(contexts) == len(equation.names) and all(each.exact for each in contexts) else []
