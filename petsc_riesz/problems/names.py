"""The names that users give to parameters, species and probes."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Collection

from ..errors import InputError
from ..numerics.grid import AXIS_NAMES
from .formula import CONSTANTS, FUNCTIONS

COLUMNS = ("t", "total", "min", "max")  # of a series, before the probes
_TAKEN = {
    **dict.fromkeys([*AXIS_NAMES, "t"], "a coordinate"),
    **dict.fromkeys([*CONSTANTS, *(f"order_{axis}" for axis in AXIS_NAMES)], "a constant"),
    **dict.fromkeys(FUNCTIONS, "a function"),
}


def check_name(key: str, name: object, unknowns: Collection[str]) -> None:
    """For one that formulas use."""
    usable = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    if not usable or unicodedata.normalize("NFKC", str(name)) != name:
        raise InputError(f"{key}: {name!r} cannot stand in a formula: use plain letters, digits and _, a letter first")
    if what := "an unknown" if name in unknowns else _TAKEN.get(str(name)):
        raise InputError(f"{key}: {name} is already the name of {what}: choose another")


def check_label(key: str, name: object) -> None:
    """For one that heads a column. A spreadsheet would run one that begins like a formula."""
    if not (isinstance(name, str) and name.isprintable() and name.strip()) or name.lstrip()[0] in "=+-@":
        raise InputError(
            f"{key}: {name!r} cannot head a column: use printable text that does not begin with = + - or @"
        )
    if name in COLUMNS:
        raise InputError(f"{key}: {name} is already the name of a column: choose another")
