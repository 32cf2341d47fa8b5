"""Checkpoint files of every format, and what they hold.

Formats 2 and 3 are HDF5. The dataset `arrays` has the fields, and the dataset `header` is JSON in which
{"array": first field, "checksum": …} stands for a state. Format 1 has three lines of text, and then
the fields as little-endian doubles.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..numerics.grid import Array
from ..parallel.agree import together
from ..parallel.partition import Partition
from . import hdf5
from .files import checksum, field_bytes, read_fields

VERSION = 3
_TEXT, _HDF5 = b"petsc-riesz checkpoint ", b"\x89HDF"


def write(path: Path, partition: Partition, header: dict[str, Any]) -> None:
    """Collective. Arrays in the header are indexed [species, z, y, x]."""
    fields: list[Array] = []

    def set_aside(array: Array) -> Any:
        if not array.ndim:
            return array.item()
        fields.extend(array[:, None])
        return {"array": len(fields) - len(array), "checksum": checksum(array, partition)}

    text = json.dumps(header, default=set_aside).encode()

    def describe(file: Any) -> None:
        file["header"] = np.frombuffer(text, np.uint8)
        file.attrs.update({"petsc-riesz checkpoint": VERSION, "crc32": zlib.crc32(text)})

    hdf5.write(path, partition, ["arrays"], len(fields), fields, describe)


@dataclass(frozen=True)
class Stored:
    """A checkpoint whose header has been read and checked."""

    path: Path
    version: int
    header: dict[str, Any]
    offset: int  # of the fields

    @classmethod
    def open(cls, path: Path) -> Stored:
        try:
            with path.open("rb") as file:
                first = file.readline(64)
                if first.startswith(_TEXT):
                    version = first.removeprefix(_TEXT).strip()
                    _refuse_later(path, int(version) if version.isdigit() else 0)
                    crc, text = file.readline(9), file.readline()
                    if version != b"1" or crc != b"%08x\n" % zlib.crc32(text):
                        raise damaged(path, "the checksum of its header is wrong")
                    return cls(path, 1, json.loads(text), file.tell())
        except OSError as error:
            raise InputError(f"cannot read the checkpoint {path}: {error.strerror}") from None
        if not first.startswith(_HDF5):
            raise _foreign(path)
        return cls._open_hdf5(path)

    @classmethod
    def _open_hdf5(cls, path: Path) -> Stored:
        import h5py

        try:
            with h5py.File(path, locking=False) as file:
                if "petsc-riesz checkpoint" not in file.attrs:
                    raise _foreign(path)
                _refuse_later(path, version := int(file.attrs["petsc-riesz checkpoint"]))
                if zlib.crc32(text := file["header"][:].tobytes()) != file.attrs["crc32"]:
                    raise damaged(path, "the checksum of its header is wrong")
                return cls(path, version, json.loads(text), file["arrays"].id.get_offset())
        except (OSError, KeyError, RuntimeError) as error:
            raise damaged(path, str(error)) from None

    def loaded(self, value: Any, partition: Partition, species: int) -> Any:
        """Collective. A part of the header, with this rank's block in the place of each array."""
        return _mapped(value, lambda marker: self._array(marker["array"], marker["checksum"], partition, species))

    def _array(self, first: int, expected: int, partition: Partition, species: int) -> Array:
        with together(partition.comm):
            if self.path.stat().st_size < self.offset + (first + species) * field_bytes(partition):
                raise damaged(self.path, "it is too short")
            values = read_fields(self.path, partition, self.offset + first * field_bytes(partition), species)
        if checksum(values, partition) != expected:
            raise damaged(self.path, "the checksum of its values is wrong")
        return values


def _mapped(value: Any, load: Callable[[dict[str, int]], Array]) -> Any:
    if isinstance(value, dict):
        return load(value) if "array" in value else {key: _mapped(item, load) for key, item in value.items()}
    return [_mapped(item, load) for item in value] if isinstance(value, list) else value


def damaged(path: Path, how: str) -> InputError:
    return InputError(f"the checkpoint {path} is damaged: {how}; remove it to start again")


def _foreign(path: Path) -> InputError:
    return InputError(f"{path} is not a checkpoint: remove it or choose another name")


def _refuse_later(path: Path, version: int) -> None:
    if version > VERSION:
        raise InputError(
            f"the checkpoint {path} has format {version}, and this release reads up to {VERSION}: upgrade petsc-riesz"
        )
