"""A host's sparse matrix, as the preconditioners see it: diffusion, drift and a shift with the same moments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from petsc4py import PETSc

from ..numerics.grid import Array, Grid
from ..transport.assembly import Transport
from ..transport.surrogate import Strand, drift_strands
from .layout import Layout


@dataclass(frozen=True, eq=False)
class Moments:
    """Row i acts on smooth fields as shift + Σ (velocity ∂ - diffusivity ∂²). Arrays are flat, on this rank's block."""

    shift: Array
    diagonal: Array
    velocity: list[Array]
    diffusivity: list[Array]

    @classmethod
    def of(cls, sparse: PETSc.Mat, grid: Grid, layout: Layout) -> Moments:
        """Collective. They come from products with waves, so the matrix may have any type and any ordering."""
        x, y = sparse.createVecs()

        def applied(values: Array) -> Array:
            layout.write(np.broadcast_to(values, layout.partition.local_shape).ravel(), x)
            sparse.mult(x, y)
            return layout.read(y)

        shift, velocity, diffusivity = applied(np.ones(())), [], []
        for axis, points in enumerate(grid.coordinates(layout.partition.box)):
            k = 2 * np.pi / (grid.bounds[axis][1] - grid.bounds[axis][0]) / (1 if grid.edges[axis] == "periodic" else 4)
            wave = np.broadcast_to(np.exp(1j * k * points), layout.partition.local_shape)
            symbol = (applied(wave.real) + 1j * applied(wave.imag)) / wave.ravel() - shift
            velocity.append(symbol.imag / k)
            diffusivity.append(symbol.real / k**2)
        sparse.getDiagonal(y)
        moments = cls(shift, layout.read(y), velocity, diffusivity)
        for owned in (x, y):
            owned.destroy()
        return moments

    def strands(self, transport: Transport, factor: Array | None) -> list[Strand]:
        """Collective. Those of the matrix over a `factor` at each point."""
        stiffness, partition, strands = transport.stiffness, transport.partition, []
        scaled: Callable[[Array], Array] = lambda values: (values if factor is None else values / factor).reshape(
            partition.local_shape
        )
        for axis, h in enumerate(stiffness.grid.spacing):
            kernel = replace(stiffness.kernel(axis), order=2.0, scheme="centered", tempering=0.0)
            spread, speed = scaled(self.diffusivity[axis]), scaled(self.velocity[axis])
            noise = 1e-6 * np.abs(scaled(self.diagonal))
            # Upwind differences bring a diffusion of their own.
            spread = spread - np.abs(speed) * h / 2
            strands += Strand.of(axis, kernel, spread * (spread > noise * h**2), "conservative", partition)
            strands += drift_strands(stiffness, axis, speed * (np.abs(speed) > noise * h), partition)
        return strands
