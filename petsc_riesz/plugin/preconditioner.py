"""What our preconditioners share: following the Mat, its sign, its mask and its layout."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Protocol

import numpy as np
from petsc4py import PETSc

from ..errors import InputError
from ..numerics.grid import separable
from ..parallel.events import event
from . import options
from .layout import Layout, slab_vector
from .matrix import riesz_context
from .operator import Operator
from .settings import Settings

# These multiply what the PC returns by the Mat, so its rounding errors never reach their solution.
_SELF_CORRECTING = ("cg", "fcg", "fgmres", "richardson")


class Method(Protocol):
    """An approximate inverse of K + diag(shift) with shift >= 0, planned for one K. All is collective."""

    name: str
    exact: bool  # whether it is the inverse itself, to rounding

    def update(self, operator: Operator) -> None:
        """Take a new shift or mask."""

    def apply(self, b: PETSc.Vec, x: PETSc.Vec, rough: bool) -> None:
        """On slabs. If `rough`, single precision is good enough."""

    def view(self, viewer: PETSc.Viewer) -> None: ...

    def destroy(self) -> None: ...


class RieszPC(ABC):
    """The context of a Python PC on a RieszMat. A subclass says which `Method` it uses."""

    def __init__(self, settings: Settings | None = None) -> None:
        """Without `settings`, the PC takes them from its options when it is first set up."""
        self.settings = settings
        self.method: Method | None = None
        self._operator: Operator | None = None
        self._layout: Layout
        self._masked: PETSc.Vec | None = None
        self._rough = False

    @abstractmethod
    def choose(self, operator: Operator, settings: Settings) -> type[Method]:
        """A class that is built from the operator, the settings and the PC's prefix."""

    def setFromOptions(self, pc: PETSc.PC) -> None:
        self.settings = (self.settings or Settings()).with_options(pc.getOptionsPrefix())
        options.print_help(pc, "Multigrid")

    def setUp(self, pc: PETSc.PC) -> None:
        mat = pc.getOperators()[1]
        context = riesz_context(mat, f"the matrix of {type(self).__name__}")
        operator, self._layout = context.value(mat), context.layout
        if operator.equals(self._operator):
            return
        if not operator.shares_stiffness(self._operator):
            self.destroy(pc)
        self._operator = None  # if what follows fails, the next set-up starts afresh
        with event("SetUp"):
            _check_definite(operator)
            if operator.scale:
                self._refresh(_normalised(operator), pc.getOptionsPrefix() or "")
        self._operator = operator

    def _refresh(self, operator: Operator, prefix: str) -> None:
        self.settings = settings = self.settings or Settings().with_options(prefix)
        kind = self.choose(operator, settings)
        if self.method is None or type(self.method) is not kind:
            self._drop_method()
            self.method = kind(operator, settings, prefix)  # type: ignore[call-arg]
        self.method.update(operator)

    def preSolve(self, pc: PETSc.PC, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
        self._rough = ksp.getType() in _SELF_CORRECTING

    def postSolve(self, pc: PETSc.PC, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
        self._rough = False

    def apply(self, pc: PETSc.PC, b: PETSc.Vec, x: PETSc.Vec) -> None:
        self._layout.call(self._apply, b, x)

    applyTranspose = apply

    def _apply(self, b: PETSc.Vec, x: PETSc.Vec) -> None:
        operator = self._operator
        assert operator is not None
        if not operator.scale or self.method is None:
            np.divide(b.array_r, operator.diagonal, out=x.array_w)
            return
        if operator.outside is None:
            self.method.apply(b, x, self._rough)
        else:
            self._masked = self._masked or slab_vector(operator.slabs)
            np.multiply(b.array_r, ~operator.outside, out=self._masked.array_w)
            self.method.apply(self._masked, x, self._rough)
        x.scale(1 / operator.scale)
        if operator.outside is not None:
            np.divide(b.array_r, operator.diagonal, out=x.array_w, where=operator.outside)

    def view(self, pc: PETSc.PC, viewer: PETSc.Viewer) -> None:
        if self.method is not None and viewer.getType() == PETSc.Viewer.Type.ASCII:
            viewer.printfASCII(f"  method: {self.method.name}\n")
            self.method.view(viewer)

    def destroy(self, pc: PETSc.PC) -> None:
        self._drop_method()
        if self._masked is not None:
            self._masked.destroy()
        self._operator = self._masked = None

    reset = destroy

    def _drop_method(self) -> None:
        if self.method is not None:
            self.method.destroy()
        self.method = None


def own_preconditioner(pc: PETSc.PC) -> RieszPC | None:
    """The context of a PC, if it is ours."""
    context = pc.getPythonContext() if pc.getType() == PETSc.PC.Type.PYTHON else None
    return context if isinstance(context, RieszPC) else None


def _normalised(operator: Operator) -> Operator:
    """The operator over its scale. A negative shift that leaves it definite is small, and is left out."""
    if operator.scale == 1 and operator.shift_range[0] >= 0:
        return operator
    return replace(operator, scale=1.0, shift=np.maximum(operator.shift / operator.scale, 0))


def _check_definite(operator: Operator) -> None:
    """Collective. Refuse an operator that is seen to be indefinite: at a point, or on the longest wave."""
    (low, high), scale = operator.shift_range, operator.scale
    if not all(map(math.isfinite, (low, high, scale))):
        raise InputError("the operator's shift or scale is not finite")
    if not scale:
        if low <= 0 <= high:
            raise InputError("the operator is singular or indefinite: its scale is 0 and its shift reaches 0")
        return
    least = min(low / scale, high / scale)
    if least >= 0:
        return
    slabs = operator.slabs
    sines = [np.sin(np.pi * (np.array(points) + 1) / (n + 1)) for points, n in zip(slabs.box, slabs.shape)]
    wave = separable(sines)
    if operator.outside is not None:
        wave[operator.outside] = 0
    operator.apply(wave, image := np.empty_like(wave))
    if least <= -operator.stiffness.diagonal or slabs.comm.allreduce(wave @ image) / scale < 0:
        raise InputError(
            f"the operator is indefinite: its shift falls to {least:g} times its scale, and outweighs the "
            f"diffusion, whose lowest eigenvalue is about {operator.stiffness.lowest:.3g}; "
            "in time stepping, take a smaller step"
        )
