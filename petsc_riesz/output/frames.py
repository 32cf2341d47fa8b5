"""The states of a run, on disk until it ends.

Each is a .npy file of its own, so a kill cannot damage an earlier one, as it could in an open HDF5
file. Every output is made from them.
"""

from __future__ import annotations

import io
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..numerics.grid import Array
from ..parallel.agree import together
from ..run.run import Run
from .files import STORED, checksum, read_fields, write_fields, writing


class Frame(NamedTuple):
    step: int
    time: float
    checksum: int
    attempt: int = 0  # a run that goes back must not write over the frames of its checkpoint


class Frames:
    """All methods but `path` and `open` are collective."""

    def __init__(self, folder: Path, run: Run) -> None:
        self.folder, self.grid, self.partition, self.names = folder, run.grid, run.partition, run.equation.names
        self.all: list[Frame] = []
        self.attempt = 0
        self.keep = False  # if they are the only copy of a finished run

    def path(self, frame: Frame) -> Path:
        return self.folder / f"frame-{frame.step}{f'-{frame.attempt}' if frame.attempt else ''}.npy"

    def add(self, step: int, time: float, values: Array) -> None:
        if self.all and self.all[-1].step == step:
            return
        with writing(self.folder, self.partition.comm):
            self.folder.mkdir(exist_ok=True)
        frame = Frame(step, time, checksum(values, self.partition), self.attempt)
        self.write_npy(self.path(frame), values)
        self.all.append(frame)

    def write_npy(self, path: Path, values: Array) -> None:
        """Indexed [x, y, z], and by species last if there are several. With x fastest that is Fortran's order."""
        shape, head = self.grid.shape + (len(values),) * (len(values) > 1), io.BytesIO()
        np.lib.format.write_array_header_1_0(head, {"descr": STORED.str, "fortran_order": True, "shape": shape})
        write_fields(path, self.partition, [head.getvalue(), *values])

    def read(self, frame: Frame) -> Array:
        """This rank's block, indexed [species, z, y, x]."""
        path = self.path(frame)
        with together(self.partition.comm):
            try:
                values = read_fields(path, self.partition, np.load(path, mmap_mode="r").offset, len(self.names))
            except Exception as error:  # NumPy passes on whatever a damaged header makes its parser raise
                raise InputError(f"{path}, a part of the time series, is missing or damaged: {error}") from None
        if checksum(values, self.partition) != frame.checksum:
            raise InputError(f"{path}, a part of the time series, is damaged: its checksum is wrong")
        return values

    def open(self, frame: Frame) -> Array:
        """The whole of it, mapped, and indexed [x, y, z, species]."""
        whole = np.load(self.path(frame), mmap_mode="r")
        return whole if len(self.names) > 1 else whole[..., None]

    def remove(self, but: Collection[Frame]) -> None:
        """Only rank 0 acts, and nobody waits: this also runs when an error ends the run."""
        if self.partition.comm.rank == 0 and not self.keep:
            with suppress(OSError):
                for path in set(self.folder.glob("*frame-*.npy*")) - set(map(self.path, but)):
                    path.unlink()
                self.folder.rmdir()  # if it is empty
