"""HDF5 files. Rank 0 lays one out with h5py, and all ranks fill its large datasets through MPI-IO.

That needs no parallel build of HDF5.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ..numerics.grid import Array
from ..parallel.partition import Partition
from .files import STORED, field_bytes, fill, replacing, writing

_METADATA = 1 << 16  # bytes, roughly


def write(
    path: Path,
    partition: Partition,
    names: Sequence[str],
    count: int,
    rows: Iterable[Array],
    describe: Callable[[Any], None],
) -> None:
    """Collective. A dataset [row, z, y, x] for each name, from `count` rows indexed [name, z, y, x].

    `describe` adds the small things to the h5py.File, on rank 0.
    """
    comm, size, offsets = partition.comm, field_bytes(partition), None
    with replacing(path, comm, len(names) * count * size + 8 * (count + sum(partition.shape)) + _METADATA) as draft:
        with writing(path, comm):
            if comm.rank == 0:
                offsets = _lay_out(draft, names, (count, *partition.shape[::-1]), describe)
        starts = comm.bcast(offsets)
        pieces = (
            (start + number * size, field) for number, row in enumerate(rows) for start, field in zip(starts, row)
        )
        fill(draft, path, partition, pieces)


def _lay_out(draft: Path, names: Sequence[str], shape: tuple[int, ...], describe: Callable[[Any], None]) -> list[int]:
    import h5py  # which takes as long as a small solve

    # This version of the format has checksums on its metadata.
    with h5py.File(draft, "w", libver=("v108", "v108"), locking=False) as file:
        for name in names:
            at_once = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            at_once.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            file.create_dataset(name, shape, STORED, dcpl=at_once, fill_time="never")
        describe(file)
        return [file[name].id.get_offset() for name in names]
