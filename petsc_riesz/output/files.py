"""Files that appear whole or not at all, and that all ranks write side by side."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from mpi4py import MPI

from ..errors import InputError
from ..numerics.grid import Array
from ..parallel.agree import together
from ..parallel.slabs import Slabs

STORED = np.dtype("<f8")  # every field in every file, with x fastest


@contextmanager
def writing(path: Path, comm: MPI.Comm) -> Iterator[None]:
    """Collective. Agree on a failure in the block, which must not communicate."""
    with together(comm):
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def check_writable(path: Path, comm: MPI.Comm) -> None:
    """Collective. It leaves no trace."""
    with writing(path, comm):
        if comm.rank == 0:
            if path.exists() and not path.is_file():
                raise OSError("it exists and is not a plain file")
            if path.exists() and not os.access(path, os.W_OK):
                raise OSError("it is read-only")
            tempfile.NamedTemporaryFile(prefix=path.name, dir=path.resolve().parent).close()


@contextmanager
def replacing(path: Path, comm: MPI.Comm) -> Iterator[Path]:
    """Collective. An empty draft, which takes the place of `path` if the block succeeds."""
    target = path.resolve()
    draft = target.with_name(f"{target.name}.draft")
    with writing(path, comm):
        if comm.rank == 0:
            draft.write_bytes(b"")
    try:
        yield draft
        comm.Barrier()
        with writing(path, comm):
            if comm.rank == 0:
                _sync(draft)
                draft.replace(target)
    finally:
        if comm.rank == 0:
            draft.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file)


def write_on_root(path: Path, comm: MPI.Comm, write: Callable[[Path], object]) -> None:
    """Collective. Rank 0 alone fills the draft."""
    with replacing(path, comm) as draft, writing(path, comm):
        if comm.rank == 0:
            write(draft)


def write_bytes(path: Path, comm: MPI.Comm, content: bytes) -> None:
    """Collective. Rank 0's content counts."""
    write_on_root(path, comm, lambda draft: draft.write_bytes(content))


def write_fields(path: Path, slabs: Slabs, head: bytes, fields: Sequence[Array], tail: bytes = b"") -> None:
    """Collective. The head, each whole field, and the tail. A rank passes and writes only its slabs."""
    with replacing(path, slabs.comm) as draft, writing(path, slabs.comm), draft.open("r+b") as file:
        if slabs.comm.rank == 0:
            file.write(head)
            file.seek(len(head) + len(fields) * slabs.sizes[1] * STORED.itemsize)
            file.write(tail)
        for index, values in enumerate(fields):
            file.seek(len(head) + _offset(slabs, index))
            file.write(np.ascontiguousarray(values, STORED).ravel().data)
        file.flush()
        os.fsync(file)


def read_field(path: Path, slabs: Slabs, head: int, index: int = 0) -> Array:
    """This rank's slab of a field from `write_fields`, flat. It is short if the file is."""
    return np.fromfile(path, STORED, slabs.sizes[0], offset=head + _offset(slabs, index))


def checksum(values: Array, slabs: Slabs) -> int:
    """Collective. The sum of each value's bits times an odd number that marks its place, modulo 2^64."""
    bits = np.ascontiguousarray(values, float).ravel().view(np.uint64)
    places = np.arange(2 * slabs.first + 1, 2 * (slabs.first + bits.size), 2, dtype=np.uint64)
    return slabs.comm.allreduce(int(np.dot(bits ^ (bits >> np.uint64(32)), places))) % 2**64


def _offset(slabs: Slabs, index: int) -> int:
    return (index * slabs.sizes[1] + slabs.first) * STORED.itemsize
