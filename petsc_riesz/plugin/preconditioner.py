"""What our preconditioners share: following the Mat, with its sign, its scalings, its mask and its layout."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from contextlib import ExitStack
from functools import partial
from typing import Protocol

import numpy as np
from petsc4py import PETSc

from ..config import options
from ..config.settings import Settings
from ..numerics.grid import Array
from ..parallel.events import event
from ..parallel.partition import Partition
from ..transport.surrogate import Move, Surrogate
from .conditioning import Conditioning
from .layout import Layout
from .machine import one_thread
from .matrix import riesz_context
from .reduction import Reduction
from .submatrix import SubMatrix, principal_context

# These multiply what the PC returns by the Mat, so its rounding errors never reach their solution.
_SELF_CORRECTING = ("cg", "fcg", "fgmres", "gcr", "fbcgs", "richardson", "stcg", "nash", "gltr")


class Method(Protocol):
    """An approximate inverse of a surrogate, planned for its strands. All is collective."""

    name: str
    exact: bool  # whether it is the inverse of the operator itself, to rounding

    def __init__(self, surrogate: Surrogate, settings: Settings, prefix: str) -> None:
        """Raises InputError if it cannot take the surrogate."""

    @staticmethod
    def partition(surrogate: Surrogate, settings: Settings) -> Partition:
        """That on which it wants the surrogate and the vectors."""

    def update(self, surrogate: Surrogate) -> None:
        """Take a new shift or mask."""

    def apply(self, b: Array, x: Array, magnitude: float | None) -> None:
        """Given the `magnitude` of b, single precision is good enough."""

    def view(self, viewer: PETSc.Viewer) -> None: ...

    def destroy(self) -> None: ...


class _Inverse:
    """A method at work on its own partition."""

    def __init__(self, kind: type[Method], surrogate: Surrogate, settings: Settings, prefix: str) -> None:
        self.strands, partition = surrogate.strands, kind.partition(surrogate, settings)
        self._move = None if partition == surrogate.partition else Move(surrogate, partition)
        self.method = kind(self._move(surrogate) if self._move else surrogate, settings, prefix)

    def update(self, surrogate: Surrogate) -> None:
        self.method.update(self._move(surrogate) if self._move else surrogate)

    def apply(self, b: Array, x: Array, magnitude: float | None, unit: float) -> None:
        """x is about b over `unit`."""
        if self._move is None:
            self.method.apply(b, x, magnitude)
            return
        if self.method.exact:  # single precision on the way would spoil that
            magnitude = None
        moved = self._move.there.gather(b, magnitude).ravel()
        self.method.apply(moved, result := np.empty_like(moved), magnitude)
        x[:] = self._move.back.gather(result, magnitude and magnitude / unit).ravel()


class RieszPC(ABC):
    """The context of a Python PC on a RieszMat. A subclass says which `Method` it uses."""

    def __init__(self, settings: Settings | None = None) -> None:
        """Without `settings`, the PC takes them from its options when it is first set up."""
        self.settings = settings
        self._reduction: Reduction | None = None
        self._inverses: dict[bool, _Inverse] = {}  # by whether they are of the transpose
        self._current: set[bool] = set()  # those that have seen the latest reduction
        self._layout: Layout
        self._part: SubMatrix | None = None
        self._solving = ExitStack()
        self._rough = False

    @abstractmethod
    def choose(self, surrogate: Surrogate, settings: Settings) -> type[Method]: ...

    @property
    def method(self) -> Method | None:
        return self._inverses[False].method if False in self._inverses else None

    @property
    def exact(self) -> bool:
        """Whether it is the inverse of the Mat, to rounding."""
        reduction = self._reduction
        return bool(
            reduction and (reduction.diagonal_only or (reduction.faithful and self.method and self.method.exact))
        )

    def setFromOptions(self, pc: PETSc.PC) -> None:
        self.settings = (self.settings or Settings()).with_options(pc.getOptionsPrefix())
        options.print_help(pc, "Multigrid")

    def setUp(self, pc: PETSc.PC) -> None:
        mat, self._prefix = pc.getOperators()[1], pc.getOptionsPrefix() or ""
        self._part, held = principal_context(mat), self._reduction
        left_out, mat = (self._part.left_out(mat), self._part.parent) if self._part else (None, mat)
        context = riesz_context(mat, f"the matrix of {type(self).__name__}")
        parts, self._layout = context.for_preconditioner(mat), context.layout
        if held and left_out is None and held.is_of(*parts):
            return
        self._reduction, self._current = None, set()  # if what follows fails, the next set-up starts afresh
        with event("SetUp"), one_thread():
            reduction = Reduction(*parts, left_out)
            if not reduction.diagonal_only:
                self._refresh(reduction, transposed=False)
        self._reduction = reduction

    def _refresh(self, reduction: Reduction, transposed: bool) -> None:
        self.settings = settings = self.settings or Settings().with_options(self._prefix)
        surrogate = reduction.surrogate(transposed)
        kind, held = self.choose(surrogate, settings), self._inverses.get(transposed)
        if not (held and type(held.method) is kind and held.strands is surrogate.strands):
            if held:
                self._inverses.pop(transposed).method.destroy()
            self._inverses[transposed] = _Inverse(kind, surrogate, settings, self._prefix)
        self._inverses[transposed].update(surrogate)
        self._current.add(transposed)

    def preSolve(self, pc: PETSc.PC, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
        self._rough = ksp.getType() in _SELF_CORRECTING and not Conditioning.of(pc.getOperators()[1]).needs_double
        self._solving.enter_context(one_thread())  # which also holds for the KSP's own products of vectors

    def postSolve(self, pc: PETSc.PC, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
        self._rough = False
        self._solving.close()

    def apply(self, pc: PETSc.PC, b: PETSc.Vec, x: PETSc.Vec) -> None:
        self._apply(b, x, transposed=False)

    def applyTranspose(self, pc: PETSc.PC, b: PETSc.Vec, x: PETSc.Vec) -> None:
        self._apply(b, x, transposed=True)

    def _apply(self, b: PETSc.Vec, x: PETSc.Vec, transposed: bool) -> None:
        action = partial(self._layout.call, partial(self._on_vectors, transposed=transposed))
        self._part.call(action, b, x) if self._part else action(b, x)

    def _on_vectors(self, b: PETSc.Vec, x: PETSc.Vec, transposed: bool) -> None:
        self.solve(b.array_r, x.array_w, transposed, b.norm() if self._rough else None)

    def solve(self, b: Array, x: Array, transposed: bool = False, norm: float | None = None) -> None:
        """Collective. On this rank's block. Given the `norm` of b, single precision is good enough."""
        reduction = self._reduction
        assert reduction is not None
        if reduction.diagonal_only:
            np.divide(b, reduction.diagonal, out=x)
            return
        flipped = transposed and not (reduction.strictly_symmetric if self.exact else reduction.symmetric)
        if flipped not in self._current:
            self._refresh(reduction, flipped)
        # A power of two scales exactly, whatever the rounding of the norm on this many ranks.
        magnitude = None if norm is None else math.ldexp(0.5, math.frexp(norm * reduction.gain(transposed))[1])
        self._inverses[flipped].apply(reduction.before(b, transposed), x, magnitude, reduction.unit)
        reduction.after(b, x, transposed)

    def view(self, pc: PETSc.PC, viewer: PETSc.Viewer) -> None:
        if self.method is not None and viewer.getType() == PETSc.Viewer.Type.ASCII:
            viewer.printfASCII(f"  method: {self.method.name}\n")
            self.method.view(viewer)

    def destroy(self, pc: PETSc.PC) -> None:
        self._solving.close()
        while self._inverses:
            self._inverses.popitem()[1].method.destroy()
        self._reduction = None

    reset = destroy


def own_preconditioner(pc: PETSc.PC) -> RieszPC | None:
    """The context of a PC, if it is ours."""
    context = pc.getPythonContext() if pc.getType() == PETSc.PC.Type.PYTHON else None
    return context if isinstance(context, RieszPC) else None
