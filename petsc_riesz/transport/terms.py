"""Terms: a kernel between two diagonal matrices, with its planned product."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..numerics.factors import multiplied
from ..numerics.grid import Array, along
from ..numerics.isotropic import IsotropicKernel
from ..numerics.kernels import Kernel
from ..parallel.convolution import isotropic_product
from ..parallel.product import AxisProduct, DenseProduct, Product, axis_product
from .domain import Domain
from .stencil import Stencil

AnyKernel = Kernel | IsotropicKernel


# Up to so many points on an axis, and multiplications in all, a matrix's entries are faster than its FFTs.
# BLAS gives so small a product a single thread.
_SHORT_AXIS, _FEW_MULTIPLICATIONS = 128, 2**18
_LONGEST_DENSE = 4096  # points on an axis, whose entries take 128 MiB


def plan(domain: Domain, axis: int | None, kernel: AnyKernel, scale: float = 1.0) -> Product:
    """Collective. An isotropic kernel has no axis."""
    if isinstance(kernel, IsotropicKernel):
        return isotropic_product(domain.partition, kernel, scale)
    assert axis is not None
    if kernel.short_reach:
        return Stencil.of(domain, axis, kernel, scale)
    if kernel.n <= _SHORT_AXIS and kernel.n * domain.grid.size <= _FEW_MULTIPLICATIONS:
        return DenseProduct(domain.partition, axis, scale * kernel.dense())
    return axis_product(domain.partition, axis, kernel, scale)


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
        self._offered: dict[tuple, Term] = earlier._used if earlier else {}
        self._used: dict[tuple, Term] = {}

    def term(
        self, axis: int | None, kernel: AnyKernel, scale: float, left: Array | None = None, right: Array | None = None
    ) -> Term:
        """Collective."""
        key = axis, kernel, scale
        if key not in self._used:
            self._used[key] = self._offered.get(key) or self._planned(*key)
        return replace(self._used[key], left=left, right=right)

    def _planned(self, axis: int | None, kernel: AnyKernel, scale: float) -> Term:
        product = plan(self._domain, axis, kernel, scale)
        cuts = [
            Stencil(self._domain, own, [scale * below, 0, scale * above])
            for own, (below, above) in severed_rates(self._domain, axis, kernel).items()
        ]
        return Term(axis, kernel, scale, product, cuts)


@dataclass(frozen=True, eq=False)
class Term:
    """diag(left) · (scale · kernel + cuts) · diag(right). None stands for 1."""

    axis: int | None
    kernel: AnyKernel
    scale: float
    product: Product  # with the scaled kernel
    cuts: Sequence[Stencil]  # which take away its entries between neighbours that a thin wall parts
    left: Array | None = None
    right: Array | None = None

    @property
    def keeps_tails(self) -> bool:
        """Whether its product does not spread the rounding of large entries to small ones."""
        return isinstance(self.product, DenseProduct | Stencil)

    def keeping_tails(self, domain: Domain) -> Term | None:
        """Collective. The same with such a product, unless that is too dear."""
        if self.keeps_tails:
            return self
        if not isinstance(self.kernel, Kernel) or self.kernel.n > _LONGEST_DENSE:
            return None
        assert self.axis is not None
        return replace(self, product=DenseProduct(domain.partition, self.axis, self.scale * self.kernel.dense()))

    def sets_out_early(self, transposed: bool) -> bool:
        """Whether its product has a transpose, and takes x as it is."""
        first_factor = self.left if transposed else self.right
        return isinstance(self.product, AxisProduct) and self.product.shared and first_factor is None

    def begin(self, x: Array) -> None:
        """Collective. Start that transpose."""
        assert isinstance(self.product, AxisProduct)
        self.product.begin(x)

    def spread(self, x: Array, y: Array, add: bool = False, transposed: bool = False) -> None:
        """Collective. As a `Product` does, without the two diagonal matrices."""
        self.product.apply(x, y, add, transposed)
        for cut in self.cuts:
            cut.add(x, y, transposed)

    def image(self, x: Array) -> Array:
        """Collective. The product with a whole block, as a new array. It serves the set-up, and spares no copy."""
        source = np.ascontiguousarray(multiplied(x, self.right), float)
        self.spread(source, y := np.empty_like(source))
        return multiplied(y, self.left)

    def diagonal(self, box: Sequence[range]) -> Array:
        if isinstance(self.kernel, IsotropicKernel):
            entries = self.kernel.diagonal(box)
        else:
            assert self.axis is not None
            entries = along(self.kernel.diagonal(box[self.axis]), self.axis, len(box))
        return multiplied(self.scale * entries, multiplied(self.left, self.right))
