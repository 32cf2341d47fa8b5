"""The reflecting ends, through which a `flux` may enter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..numerics.cells import Boxes
from ..numerics.grid import Array, Box, replaced, stretch
from ..transport.assembly import Transport
from ..transport.domain import Domain


@dataclass(frozen=True)
class Wall:
    """A reflecting end, and the layer of this rank's points beside it. That may be empty."""

    domain: Domain
    axis: int
    high: bool

    @classmethod
    def all(cls, domain: Domain) -> list[Wall]:
        ends = domain.grid.ends
        return [
            cls(domain, axis, high) for axis, pair in enumerate(ends) for high in (False, True) if pair[high].mirrors
        ]

    @property
    def box(self) -> Box:
        box, last = self.domain.partition.box, (self.domain.grid.shape[self.axis] - 1) * self.high
        return replaced(box, self.axis, range(last, last + (last in box[self.axis])))

    @property
    def layer(self) -> tuple:
        """An index for arrays of this rank's block."""
        points = self.box[self.axis]
        return stretch(self.axis, max(points.start - self.domain.partition.box[self.axis].start, 0), len(points))

    @property
    def faces(self) -> Boxes:
        """The wall's share of each of those points' cells."""
        grid = self.domain.grid
        centres, widths = list(grid.coordinates(self.box)), list(grid.spacing)
        centres[self.axis] = np.full_like(centres[self.axis], grid.bounds[self.axis][self.high])
        widths[self.axis] = 0.0
        return Boxes.around(centres, widths)

    def on_layer(self, values: Array | float) -> Array:
        """Of a field that broadcasts against the block."""
        return np.broadcast_to(values, self.domain.partition.local_shape)[self.layer]

    def add(self, flux: Array, source: Array) -> None:
        """What enters for each unit of area is a source in the cells beside the wall."""
        source[self.layer] += flux / self.domain.grid.spacing[self.axis]

    def extrapolation(self, transport: Transport) -> tuple[Array, Array]:
        """Collective. The a and b for which u on the wall is a · (u at the point) + b · flux.

        Over the half cell between the two, the flux is the drift's plus the diffusion's. The drift carries the u of
        its upstream end, so that both factors stay positive at any speed.
        """
        side = self.domain.sides(self.axis)[self.high]
        conductance = self.on_layer(transport.wall_conductance(self.axis))
        inward = self.on_layer(-side.direction * transport.velocity(self.axis, side))
        total = conductance + np.maximum(inward, 0)
        level = np.isinf(total) | (total == 0)  # then u on the wall is that of the cell
        with np.errstate(all="ignore"):
            return np.where(level, 1, (conductance + np.maximum(-inward, 0)) / total), np.where(level, 0, 1 / total)
