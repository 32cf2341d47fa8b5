"""Files that appear whole or not at all, and that all ranks write together through MPI-IO."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from mpi4py import MPI

from ..errors import InputError
from ..numerics.grid import Array
from ..parallel.agree import together
from ..parallel.partition import Partition

STORED = np.dtype("<f8")  # every field in every file, with x fastest


@contextmanager
def writing(path: Path, comm: MPI.Comm) -> Iterator[None]:
    """Collective. Agree on a failure in the block."""
    with together(comm):
        try:
            yield
        except (OSError, MPI.Exception) as error:
            cause = getattr(error, "strerror", None) or str(error).splitlines()[-1]
            raise InputError(f"cannot write {path}: {cause}") from None


def claim(path: Path, comm: MPI.Comm, cleanup: ExitStack) -> None:
    """Collective. Check that the file can be written, and keep other runs from it until `cleanup` closes."""
    with writing(path, comm):
        if comm.rank:
            return
        if path.exists() and not path.is_file():
            raise OSError("it exists and is not a plain file")
        if path.exists() and not os.access(path, os.W_OK):
            raise OSError("it is read-only")
        tempfile.NamedTemporaryFile(prefix=path.name, dir=path.resolve().parent).close()
        lock = path.resolve().with_name(f".{path.resolve().name}.lock")
        try:
            cleanup.enter_context(FileLock(lock, blocking=False))
        except Timeout:
            raise OSError("another run is writing it; wait for that one, or choose another name") from None
        cleanup.callback(lock.unlink, missing_ok=True)


@contextmanager
def replacing(path: Path, comm: MPI.Comm, size: int = 0) -> Iterator[Path]:
    """Collective. An empty draft, which takes the place of `path` if the block succeeds.

    A file of `size` bytes is tried first, since neither HDF5 nor a collective write recovers from a full disk.
    """
    target = path.resolve()
    draft = target.with_name(f".{target.name}.draft")
    try:
        with writing(path, comm):
            if comm.rank == 0:
                with draft.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, size + 1)
                    file.truncate(0)
        yield draft
        with writing(path, comm):
            if comm.rank == 0:
                with draft.open("r+b") as file:
                    os.fsync(file)
                draft.replace(target)
    finally:
        if comm.rank == 0:
            draft.unlink(missing_ok=True)


def write_on_root(path: Path, comm: MPI.Comm, write: Callable[[Path], object]) -> None:
    """Collective. Rank 0 alone fills the draft."""
    with replacing(path, comm) as draft, writing(path, comm):
        if comm.rank == 0:
            write(draft)


def write_bytes(path: Path, comm: MPI.Comm, content: bytes) -> None:
    """Collective. Rank 0's content counts."""
    write_on_root(path, comm, lambda draft: draft.write_bytes(content))


def field_bytes(partition: Partition) -> int:
    return partition.sizes[1] * STORED.itemsize


def write_fields(path: Path, partition: Partition, pieces: Iterable[bytes | Array]) -> None:
    """Collective. Text and whole fields, one after the other. A rank passes only its block of a field."""
    pieces = list(pieces)
    ends = np.cumsum([len(piece) if isinstance(piece, bytes) else field_bytes(partition) for piece in pieces]).tolist()
    with replacing(path, partition.comm, ends[-1]) as draft:
        fill(draft, path, partition, zip([0, *ends], pieces))


def fill(draft: Path, path: Path, partition: Partition, pieces: Iterable[tuple[int, bytes | Array]]) -> None:
    """Collective. Put each piece at its offset in the draft of `path`."""
    comm, block = partition.comm, MPI.DOUBLE
    with ExitStack() as cleanup:
        if partition.sizes[0]:
            corner = [points.start for points in partition.box[::-1]]
            block = MPI.DOUBLE.Create_subarray(partition.shape[::-1], partition.local_shape, corner).Commit()
            cleanup.callback(block.Free)
        with writing(path, comm):
            file = MPI.File.Open(MPI.Intracomm(comm), os.fspath(draft), MPI.MODE_WRONLY)
        cleanup.callback(file.Close)
        for offset, piece in pieces:
            with writing(path, comm):
                if isinstance(piece, bytes):
                    file.Set_view(offset)
                    file.Write_all(b"" if comm.rank else piece)
                else:
                    file.Set_view(offset, MPI.DOUBLE, block)
                    file.Write_all([np.ascontiguousarray(piece, STORED).ravel(), MPI.DOUBLE])
        with writing(path, comm):
            file.Sync()


def read_fields(path: Path, partition: Partition, offset: int, count: int) -> Array:
    """This rank's block of so many fields in a row, indexed [field, z, y, x]."""
    whole = np.memmap(path, STORED, "r", offset, (count, *partition.shape[::-1]))
    return np.array(whole[:, *(slice(points.start, points.stop) for points in partition.box[::-1])], float)


def checksum(values: Array, partition: Partition) -> int:
    """Collective. The sum of each value's bits times an odd number that marks its place, modulo 2^64.

    `values` is indexed [field, z, y, x].
    """
    marks, total = 2 * partition.numbers().astype(np.uint64).ravel() + np.uint64(1), 0
    for number, field in enumerate(values):
        bits = np.ascontiguousarray(field, float).ravel().view(np.uint64)
        total += (2 * number + 1) * int(np.dot(bits ^ (bits >> np.uint64(32)), marks))
    return partition.comm.allreduce(total) % 2**64
