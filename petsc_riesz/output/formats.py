"""Fields as .npy, VTK and HDF5 files. Every function is collective, and each rank writes its own slab."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..errors import InputError
from ..numerics.grid import AXIS_NAMES, Array, Grid
from .files import STORED, replacing, write_bytes, write_fields, writing
from .frames import Frame, Frames, npy_head


def write_npy(path: Path, frames: Frames) -> None:
    write_fields(path, frames.slabs, npy_head(frames.grid), [frames.read(frames.all[-1])])


def write_vti(path: Path, frames: Frames, frame: Frame | None = None) -> None:
    """VTK's XML image, with the values appended raw after their length in bytes."""
    grid, flat = frames.grid, 3 - frames.grid.ndim
    extent = " ".join(f"0 {n - 1}" for n in grid.shape + (1,) * flat)
    origin = " ".join(repr(low + h) for (low, _), h in zip(grid.bounds, grid.spacing)) + " 0" * flat
    spacing = " ".join(map(repr, grid.spacing)) + " 1" * flat
    head = f"""<?xml version="1.0"?>
<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
  <ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">
    <Piece Extent="{extent}">
      <PointData Scalars="u"><DataArray type="Float64" Name="u" format="appended" offset="0"/></PointData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">_"""
    length = (grid.size * STORED.itemsize).to_bytes(8, "little")
    values = frames.read(frame or frames.all[-1])
    write_fields(path, frames.slabs, head.encode() + length, [values], b"\n</AppendedData>\n</VTKFile>\n")


def write_pvd(path: Path, frames: Frames) -> None:
    """ParaView's list of images, which lie in a folder beside it."""
    folder = path.with_name(f"{path.stem}_vti")
    with writing(folder, frames.slabs.comm):
        folder.mkdir(exist_ok=True)
    root = ElementTree.Element("VTKFile", type="Collection", version="1.0")
    collection = ElementTree.SubElement(root, "Collection")
    for frame in frames.all:
        name = f"{frame.step:06}.vti"
        write_vti(folder / name, frames, frame)
        ElementTree.SubElement(collection, "DataSet", timestep=repr(frame.time), file=f"{folder.name}/{name}")
    ElementTree.indent(root)
    write_bytes(path, frames.slabs.comm, ElementTree.tostring(root, "utf-8", xml_declaration=True))


def check_hdf5() -> None:
    if not PETSc.Sys.hasExternalPackage("hdf5"):
        raise InputError("this PETSc was built without HDF5: write a .pvd file instead")


def write_hdf5(path: Path, frames: Frames) -> None:
    """The datasets u[frame, z, y, x], t, x, y and z."""
    slabs = frames.slabs
    with writing(path, slabs.comm):  # HDF5 cannot recover from a full disk
        if shutil.disk_usage(path.parent).free < len(frames.all) * frames.grid.size * STORED.itemsize:
            raise OSError("the disk has too little room")
    with replacing(path, slabs.comm) as draft, ExitStack() as cleanup:
        # A DMDA gives the dataset its shape, but takes no rank that owns nothing.
        busy = slabs.comm.Split(0 if slabs.planes else MPI.UNDEFINED)
        if busy:
            cleanup.callback(busy.Free)
            viewer = PETSc.ViewerHDF5().create(str(draft), "w", busy)
            cleanup.callback(viewer.destroy)
            times = np.array([frame.time for frame in frames.all])
            _write_list(viewer, "t", len(times), lambda part: times[part.start : part.stop])
            for axis, n in enumerate(slabs.shape):
                _write_list(viewer, AXIS_NAMES[axis], n, partial(_points, frames.grid, axis))
            ranks = (1,) * (frames.grid.ndim - 1) + (busy.size,)
            dm = PETSc.DMDA().create(sizes=slabs.shape, proc_sizes=ranks, stencil_width=0, comm=busy)
            u = dm.createGlobalVec()
            cleanup.callback(dm.destroy)
            cleanup.callback(u.destroy)
            u.setName("u")
            viewer.pushTimestepping()
        for frame in frames.all:
            values = frames.read(frame)
            if busy:
                u.array_w[:] = values
                u.view(viewer)
                viewer.incrementTimestep()


def _points(grid: Grid, axis: int, part: range) -> Array:
    return grid.axes((part,) * grid.ndim)[axis]


def _write_list(viewer: PETSc.Viewer, name: str, size: int, entries: Callable[[range], Array]) -> None:
    vec = PETSc.Vec().createMPI(size, comm=viewer.comm)
    vec.array_w[:] = entries(range(*vec.getOwnershipRange()))
    vec.setName(name)
    vec.view(viewer)
    vec.destroy()
