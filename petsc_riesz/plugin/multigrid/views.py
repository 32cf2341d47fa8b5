"""From slabs to the blocks that the stencil kernels see."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from ...numerics.stencil import Parts
from ...parallel.slabs import Slabs
from ...parallel.window import Window


def for_kernel(values: Sequence[Any], shape: Sequence[int], filler: Any) -> tuple[Any, Any, Any]:
    """From one value for each axis of `shape` to (planes, rows, points). Axes of one point are left out."""
    kept = [value for value, n in zip(values, shape) if n > 1] or [values[0]]
    return kept[-1] if len(kept) > 1 else filler, kept[1] if len(kept) > 2 else filler, kept[0]


class View:
    """The planes of `source` that a rank must read in order to write its own planes of `target`."""

    def __init__(self, source: Slabs, target: Slabs, planes: Callable[[range], tuple[int, int]]) -> None:
        owned = map(target.planes_of, range(source.comm.size))
        ends = [planes(own) if own else (0, 0) for own in owned]
        wanted = [range(max(start, 0), min(stop, source.shape[-1])) for start, stop in ends]
        self._plan = source.comm, source.edges, wanted, source.plane_size
        self._windows: dict[str, Window] = {}
        self._one_row = source.plane_size == 1 and source.comm.size > 1
        self.planes = wanted[source.comm.rank]
        self.sizes = (*source.shape[:-1], len(self.planes))

    def fetch(self, name: str, values: NDArray) -> Parts:
        """Collective. The halos last until the next call with this name."""
        if name not in self._windows:
            self._windows[name] = Window(*self._plan, values.dtype)
        if self._one_row:
            return values[:0], self._windows[name].gather(values), values[:0]
        return self._windows[name].fetch(values)
