"""Terms: a kernel between two diagonal matrices, with its planned product."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..numerics.factors import multiplied
from ..numerics.grid import Array, along
from ..numerics.isotropic import IsotropicKernel
from ..numerics.kernels import Kernel
from ..parallel.convolution import isotropic_product
from ..parallel.partition import Partition
from ..parallel.product import AxisProduct, Product, axis_product
from .domain import Domain
from .stencil import Stencil

AnyKernel = Kernel | IsotropicKernel


def plan(partition: Partition, axis: int | None, kernel: AnyKernel, scale: float = 1.0) -> Product:
    """Collective. An isotropic kernel has no axis."""
    if isinstance(kernel, IsotropicKernel):
        return isotropic_product(partition, kernel, scale)
    assert axis is not None
    return axis_product(partition, axis, kernel, scale)


class _Severed:
    """A product without the entries between neighbours that a thin wall parts."""

    def __init__(self, whole: Product, stencils: Sequence[Stencil]) -> None:
        self._whole, self._stencils = whole, stencils

    def apply(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        self._whole.apply(x, y, add, transposed)
        for stencil in self._stencils:
            stencil.add(x, y, transposed)


def severed_rates(domain: Domain, axis: int | None, kernel: AnyKernel) -> dict[int, list[Array]]:
    """Collective. By axis, where there are thin walls: the rates of the jumps through them, from below and above."""
    return {
        own: [multiplied(-kernel.adjacent(own, side.direction), side.severed) for side in domain.sides(own)]
        for own in (range(domain.grid.ndim) if axis is None else [axis])
        if domain.inside and all(side.severed is not None for side in domain.sides(own))
    }


class Plans:
    """The products that an operator has planned. Its successor in time takes over those that it needs too."""

    def __init__(self, domain: Domain, earlier: Plans | None = None) -> None:
        self._domain = domain
        self._offered: dict[tuple, Product] = earlier._used if earlier else {}
        self._used: dict[tuple, Product] = {}

    def term(
        self, axis: int | None, kernel: AnyKernel, scale: float, left: Array | None = None, right: Array | None = None
    ) -> Term:
        """Collective."""
        key = axis, kernel, scale
        if key not in self._used:
            self._used[key] = self._offered.get(key) or self._planned(*key)
        return Term(*key, self._used[key], left, right)

    def _planned(self, axis: int | None, kernel: AnyKernel, scale: float) -> Product:
        product = plan(self._domain.partition, axis, kernel, scale)
        stencils = [
            Stencil(self._domain, own, [scale * below, 0, scale * above])
            for own, (below, above) in severed_rates(self._domain, axis, kernel).items()
        ]
        return _Severed(product, stencils) if stencils else product


@dataclass(frozen=True, eq=False)
class Term:
    """diag(left) · scale · kernel · diag(right). None stands for 1."""

    axis: int | None
    kernel: AnyKernel
    scale: float
    product: Product
    left: Array | None = None
    right: Array | None = None

    def begin(self, x: Array, transposed: bool) -> bool:
        """Collective. Start the transpose of the next product, if that has one and takes x as it is."""
        first_factor = self.left if transposed else self.right
        if isinstance(self.product, AxisProduct) and self.product.shared and first_factor is None:
            self.product.begin(x)
            return True
        return False

    def image(self, x: Array) -> Array:
        """Collective. The product with a whole block, as a new array. It serves the set-up, and spares no copy."""
        source = np.ascontiguousarray(multiplied(x, self.right), float)
        self.product.apply(source.reshape(-1), (y := np.empty_like(source)).reshape(-1))
        return multiplied(y, self.left)

    def diagonal(self, box: Sequence[range]) -> Array:
        if isinstance(self.kernel, IsotropicKernel):
            entries = self.kernel.diagonal(box)
        else:
            assert self.axis is not None
            entries = along(self.kernel.diagonal(box[self.axis]), self.axis, len(box))
        return multiplied(self.scale * entries, multiplied(self.left, self.right))
