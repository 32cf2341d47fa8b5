"""petsc-riesz gallery [NAME [FILE]]"""

from __future__ import annotations

from pathlib import Path

from mpi4py import MPI

from ..errors import InputError, suggestion
from ..output.files import writing
from ..problems import gallery
from .terminal import command_options, show, show_table


def run(name: str | None = None, file: str | None = None) -> None:
    command_options("gallery")
    if name is None:
        show_table((name, gallery.description(name)) for name in gallery.FILES)
        return
    if name not in gallery.FILES:
        raise InputError(f"the gallery has no problem {name!r}: {suggestion(name, gallery.FILES)}")
    text = gallery.FILES[name].read_text(encoding="utf-8")
    if file is None:
        show(text.rstrip())
        return
    with writing(Path(file), MPI.COMM_WORLD):
        if MPI.COMM_WORLD.rank == 0:
            with open(file, "x", encoding="utf-8") as copy:  # never over a file that the user has edited
                copy.write(text)
