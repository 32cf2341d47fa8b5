"""The only code that touches PETSc's options database.

PETSc's objects can take most settings from nowhere else. So for the length of their `setFromOptions`
the database is made to show our settings, and afterwards it is as it was found.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from petsc4py import PETSc

SOLVER_STEMS = ("ksp_", "pc_", "mg_", "fieldsplit_", "snes_", "ts_")


def listed(prefix: str | None, stems: tuple[str, ...] = ("",)) -> dict[str, str]:
    """The options with these stems, by their names without the prefix. None is marked as used.

    A value ends at its first space here; `text` gives the whole of it.
    """
    start = (prefix or "").lower()  # PETSc ignores case
    names = {name.lower(): value or "" for name, value in PETSc.Options().getAll().items()}
    wanted = tuple(start + stem for stem in stems)
    return {name.removeprefix(start): value for name, value in names.items() if name.startswith(wanted)}


def text(name: str) -> str | None:
    """The whole value of an option, which now counts as used."""
    database = PETSc.Options()
    return database.getString(name) if database.hasName(name) else None


def unused() -> list[str]:
    return [name for name in listed(None) if not PETSc.Options().used(name)]


def set_default(name: str, value: str) -> None:
    """For the command, which owns its database."""
    if name not in listed(None):
        PETSc.Options().setValue(name, value)


@contextmanager
def showing(prefix: str | None, options: Mapping[str, str], hide: tuple[str, ...] = ()) -> Iterator[None]:
    """In the block, the solver options under the prefix are exactly these. `hide` has further stems."""
    start, database = prefix or "", PETSc.Options()
    present = listed(prefix, (*SOLVER_STEMS, "riesz_"))
    changes = {start + name: None for name in present if name not in options} | dict.fromkeys(listed(None, hide))
    changes |= {start + name: value for name, value in options.items() if present.get(name) != value}
    before = {name: (database.used(name), text(name)) for name in changes}
    for name, value in changes.items():
        database.delValue(name) if value is None else database.setValue(name, value)
    try:
        yield
    finally:
        for name, (used, value) in before.items():
            used = used or (changes[name] is not None and database.used(name))
            database.delValue(name)
            if value is not None:
                database.setValue(name, value)
                if used:
                    database.hasName(name)
