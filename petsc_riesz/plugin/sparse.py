"""A host's sparse matrix, as the preconditioners see it: diffusion, drift and a shift with the same moments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from petsc4py import PETSc

from ..numerics.grid import Array, Box, Grid
from ..numerics.schemes import Centered
from ..parallel.window import Window, same_points
from ..transport.assembly import Transport
from ..transport.strands import ConservativeStrand, Strand, drift_strands
from .layout import Layout


@dataclass(frozen=True, eq=False)
class Moments:
    """Row i acts on smooth fields as shift + Σ (velocity ∂ - ∂ diffusivity ∂). Arrays are flat, on our block."""

    shift: Array
    diagonal: Array
    velocity: list[Array]
    diffusivity: list[Array]

    @classmethod
    def of(cls, sparse: PETSc.Mat, grid: Grid, layout: Layout) -> Moments:
        """Collective. They come from products with waves, so the matrix may have any type and any ordering."""
        x, y = sparse.createVecs()

        def applied(values: Array, product: Callable[[PETSc.Vec, PETSc.Vec], None] = sparse.mult) -> Array:
            layout.write(np.broadcast_to(values, layout.partition.local_shape).ravel(), x)
            product(x, y)
            return layout.read(y)

        shift, velocity, diffusivity = applied(np.ones(())), [], []
        for axis, points in enumerate(grid.coordinates(layout.partition.box)):
            k = 2 * np.pi / (grid.bounds[axis][1] - grid.bounds[axis][0]) / (1 if grid.ends[axis].wraps else 4)
            wave = np.broadcast_to(np.exp(1j * k * points), layout.partition.local_shape)
            symbol, transposed = (
                (applied(wave.real, product) + 1j * applied(wave.imag, product)) / wave.ravel()
                for product in (sparse.mult, sparse.multTranspose)
            )
            # The first moment of the symmetric part is no drift: it comes from a slope of K, or from an edge.
            velocity.append((symbol - transposed).imag / (2 * k))
            diffusivity.append((symbol.real - shift) / k**2)
        sparse.getDiagonal(y)
        # A row at an edge lacks a neighbour, as those of the strands will. It takes the moments of the next one.
        inner = Window(layout.partition, partial(_off_the_edges, grid), layout.partition)
        fields = [inner.gather(field).ravel() for field in (shift, *velocity, *diffusivity)]
        moments = cls(fields[0], layout.read(y), fields[1 : 1 + grid.ndim], fields[1 + grid.ndim :])
        for owned in (x, y):
            owned.destroy()
        return moments

    def strands(self, transport: Transport, factor: Array | None) -> list[Strand]:
        """Collective. Those of the matrix over a `factor` at each point."""
        stiffness, partition, strands = transport.stiffness, transport.partition, []

        def scaled(values: Array) -> Array:
            return (values if factor is None else values / factor).reshape(partition.local_shape)

        for axis, h in enumerate(stiffness.grid.spacing):
            kernel = replace(stiffness.kernel(axis), order=2.0, scheme=Centered(), tempering=0.0)
            spread, speed = scaled(self.diffusivity[axis]), scaled(self.velocity[axis])
            noise = 1e-6 * np.abs(scaled(self.diagonal))
            # Upwind differences bring a diffusion of their own.
            spread = spread - np.abs(speed) * h / 2
            strands += ConservativeStrand.of(axis, kernel, spread * (spread > noise * h**2), partition)
            speed = speed * (np.abs(speed) > noise * h)
            strands += drift_strands(stiffness.grid, axis, speed, speed, partition)
        return strands


def _off_the_edges(grid: Grid, box: Box) -> list[np.ndarray]:
    sides = zip(same_points(box), grid.shape, grid.ends)
    return [points if ends.wraps or n < 3 else points.clip(1, n - 2) for points, n, ends in sides]
