"""MatNorm, without the entries."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..errors import InputError
from ..numerics.factors import multiplied
from ..numerics.grid import Array
from ..parallel.product import toeplitz_product
from .operator import Operator


def norm(mat: PETSc.Mat, operator: Operator, kind: int, bare: bool) -> float:
    """Collective. `bare` says that the Mat is the operator alone."""
    transport, comm = operator.transport, operator.partition.comm
    if kind not in (PETSc.NormType.NORM_1, PETSc.NormType.INFINITY, PETSc.NormType.FROBENIUS):
        raise InputError("MatNorm takes NORM_1, NORM_INFINITY or NORM_FROBENIUS, as for PETSc's own matrices")
    axes = [term.axis for term in transport.terms]
    overlap = (
        transport.stencils
        or None in axes
        or len(set(axes)) < len(axes)
        or any(ends.walled or ends.open for ends in transport.domain.grid.ends)
    )
    severed = any(term.cuts for term in transport.terms)
    if overlap or severed or not bare:
        return _from_columns(mat, kind)
    if kind == PETSc.NormType.FROBENIUS:
        return math.sqrt(comm.allreduce(_power_sums(operator, 2, False).sum()))
    return comm.allreduce(_power_sums(operator, 1, kind == PETSc.NormType.NORM_1).max(initial=0), MPI.MAX)


def _power_sums(operator: Operator, power: int, transposed: bool) -> Array:
    """The sum of |entry|^power over each of this rank's rows, where each entry comes from one Toeplitz term."""
    shape, sums = operator.partition.local_shape, np.abs(operator.diagonal) ** power
    inside = np.ones(shape) if operator.outside is None else 1.0 - operator.outside.reshape(shape)
    for term in operator.transport.terms:
        assert term.axis is not None

        def entries(lags: range, kernel: Any = term.kernel) -> Array:
            numbers = np.array(lags, int)
            values = kernel.entries(lags) if kernel.ends.absorbs else kernel.column[numbers % kernel.n]
            return np.abs(values) ** power * (numbers != 0)

        sides = [
            np.abs(multiplied(inside, own, None if outer is None else outer.reshape(shape))).ravel() ** power
            for own, outer in ((term.left, operator.left), (term.right, operator.right))
        ]
        product = toeplitz_product(operator.partition, term.axis, entries, symmetric=False)
        product.apply(sides[not transposed], spread := np.empty_like(sums), transposed=transposed)
        sums += abs(operator.scale * term.scale) ** power * sides[transposed] * spread
    return sums


def _from_columns(mat: PETSc.Mat, kind: int) -> float:
    """One product for each column, or for NORM_INFINITY each row."""
    unit, column = mat.createVecs()
    product = mat.multTranspose if kind == PETSc.NormType.INFINITY else mat.mult
    first, last = unit.getOwnershipRange()
    sizes = []
    for index in range(mat.size[1]):
        unit.array_w[:] = np.arange(first, last) == index
        product(unit, column)
        sizes.append(column.norm(PETSc.NormType.NORM_2 if kind == PETSc.NormType.FROBENIUS else PETSc.NormType.NORM_1))
    for owned in (unit, column):
        owned.destroy()
    return math.hypot(*sizes) if kind == PETSc.NormType.FROBENIUS else max(sizes)
