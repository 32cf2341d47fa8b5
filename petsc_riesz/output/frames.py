"""The states of a run, on disk until it ends.

Each is a .npy file of its own, so a kill cannot damage an earlier one, as it could in an open HDF5
file. Every output is made from them once the run has worked.
"""

from __future__ import annotations

import io
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..numerics.grid import Array, Grid
from ..parallel.agree import together
from ..parallel.slabs import Slabs
from .files import STORED, checksum, read_field, write_fields, writing


class Frame(NamedTuple):
    step: int
    time: float
    checksum: int


def npy_head(grid: Grid) -> bytes:
    """With x fastest, an array indexed [x, y, z] is in Fortran order."""
    head = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        head, {"descr": STORED.str, "fortran_order": True, "shape": grid.shape}
    )
    return head.getvalue()


class Frames:
    """All methods but `path` are collective."""

    def __init__(self, folder: Path, grid: Grid, slabs: Slabs) -> None:
        self.folder, self.grid, self.slabs = folder, grid, slabs
        self.all: list[Frame] = []
        self.keep = False  # if they are the only copy of a finished run

    def path(self, frame: Frame) -> Path:
        return self.folder / f"frame-{frame.step}.npy"

    def add(self, step: int, time: float, values: Array) -> None:
        if self.all and self.all[-1].step == step:
            return
        with writing(self.folder, self.slabs.comm):
            self.folder.mkdir(exist_ok=True)
        frame = Frame(step, time, checksum(values, self.slabs))
        write_fields(self.path(frame), self.slabs, npy_head(self.grid), [values])
        self.all.append(frame)

    def read(self, frame: Frame) -> Array:
        """This rank's slab, flat."""
        path = self.path(frame)
        with together(self.slabs.comm):
            try:
                with path.open("rb") as file:
                    np.lib.format.read_magic(file)
                    np.lib.format.read_array_header_1_0(file)
                    values = read_field(path, self.slabs, file.tell()).reshape(self.slabs.sizes[0])
            except Exception as error:  # NumPy passes on whatever a damaged header makes its parser raise
                raise InputError(
                    f"{path}, a part of the time series, is missing or damaged: {error}"
                ) from None
        if checksum(values, self.slabs) != frame.checksum:
            raise InputError(f"{path}, a part of the time series, is damaged: its checksum is wrong")
        return values

    def remove(self, but: Collection[Frame]) -> None:
        """Only rank 0 acts, and nobody waits: this also runs when an error ends the run."""
        if self.slabs.comm.rank == 0 and not self.keep:
            with suppress(OSError):
                for path in set(self.folder.glob("frame-*.npy*")) - set(map(self.path, but)):
                    path.unlink()
                self.folder.rmdir()  # if it is empty
