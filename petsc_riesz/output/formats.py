"""Fields as .npy, VTK and HDF5 files. Every function is collective, and each rank writes its own block."""

from __future__ import annotations

import csv
import io
import json
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import numpy as np

from ..numerics.grid import AXIS_NAMES, Array
from ..run.run import Run
from . import hdf5
from .files import field_bytes, write_bytes, write_fields, writing
from .frames import Frame, Frames


def write_npy(path: Path, frames: Frames, run: Run) -> None:
    frames.write_npy(path, frames.read(frames.all[-1]))


def write_csv(path: Path, frames: Frames, run: Run) -> None:
    """The series. Its first row has the names."""
    text, columns = io.StringIO(), run.series.columns()
    csv.writer(text, lineterminator="\n").writerows([list(columns), *np.transpose(list(columns.values())).tolist()])
    write_bytes(path, run.comm, text.getvalue().encode())


def write_vti(path: Path, frames: Frames, run: Run, frame: Frame | None = None) -> None:
    """VTK's XML image, with each array appended raw after its length in bytes."""
    grid, flat, size = frames.grid, 3 - frames.grid.ndim, field_bytes(frames.partition)
    extent = " ".join(f"0 {n - 1}" for n in grid.shape + (1,) * flat)
    origin = " ".join(repr(float(axis[0])) for axis in grid.axes((range(1),) * grid.ndim)) + " 0" * flat
    spacing = " ".join(map(repr, grid.spacing)) + " 1" * flat
    arrays = "".join(
        f'<DataArray type="Float64" Name={quoteattr(name)} format="appended" offset="{number * (8 + size)}"/>'
        for number, name in enumerate(frames.names)
    )
    head = f"""<?xml version="1.0"?>
<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
  <ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">
    <Piece Extent="{extent}">
      <PointData Scalars={quoteattr(frames.names[0])}>{arrays}</PointData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">_"""
    pieces: list[bytes | Array] = [head.encode()]
    for field in frames.read(frame or frames.all[-1]):
        pieces += [size.to_bytes(8, "little"), field]
    write_fields(path, frames.partition, [*pieces, b"\n</AppendedData>\n</VTKFile>\n"])


def write_pvd(path: Path, frames: Frames, run: Run) -> None:
    """ParaView's list of images, which lie in a folder beside it.

    The images get new names, so that an earlier series stays whole until the new list replaces its own.
    """
    comm, folder = frames.partition.comm, images_of(path)
    with writing(folder, comm):
        folder.mkdir(exist_ok=True)
    mark = comm.bcast(secrets.token_hex(4))
    names = [f"{mark}-{frame.step:06}.vti" for frame in frames.all]
    root = ElementTree.Element("VTKFile", type="Collection", version="1.0")
    collection = ElementTree.SubElement(root, "Collection")
    try:
        for name, frame in zip(names, frames.all):
            write_vti(folder / name, frames, run, frame)
            ElementTree.SubElement(collection, "DataSet", timestep=repr(frame.time), file=f"{folder.name}/{name}")
        ElementTree.indent(root)
        write_bytes(path, comm, ElementTree.tostring(root, "utf-8", xml_declaration=True))
    except Exception:
        for name in names if comm.rank == 0 else ():
            (folder / name).unlink(missing_ok=True)
        raise
    if comm.rank == 0:
        remove_images(path, but=set(names))


def images_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}_vti")


def remove_images(path: Path, but: Collection[str] = ()) -> None:
    """Those of a .pvd file that have the names which we give."""
    with suppress(OSError):
        for image in images_of(path).iterdir():
            if re.fullmatch(r"([0-9a-f]{8}-)?\d{6,}\.vti", image.name) and image.name not in but:
                image.unlink()
        images_of(path).rmdir()  # if it is empty


def write_hdf5(path: Path, frames: Frames, run: Run) -> None:
    """A dataset [t, z, y, x] for each species. Dimension scales name the axes, as netCDF and xarray expect."""

    def describe(file: Any) -> None:
        axes = {"t": [frame.time for frame in frames.all], **dict([*zip(AXIS_NAMES, frames.grid.axes())][::-1])}
        for number, (axis, points) in enumerate(axes.items()):
            file.create_dataset(axis, data=points, dtype=float).make_scale(axis)
            for name in frames.names:
                file[name].dims[number].attach_scale(file[axis])
        file.attrs["problem"] = json.dumps(run.problem.described())
        file.attrs["version"] = version("petsc-riesz")

    hdf5.write(path, frames.partition, frames.names, len(frames.all), map(frames.read, frames.all), describe)
