"""Problem files, in TOML."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from ..errors import InputError, suggestion
from . import gallery
from .labels import labelled
from .problem import FIELDS, Problem

# The parser's time and memory grow as the square of a dotted key's length.
MAX_CHARACTERS, MAX_LINE = 50_000, 5000


class _ArrayFile(msgspec.Struct, forbid_unknown_fields=True):
    file: str


_PER_AXIS = float | list[float], "a number, or a list with one for each axis"
_KEYS: dict[str, tuple[Any, str]] = {  # the type of each key, and the same in words
    "orders": _PER_AXIS,
    "diffusivity": _PER_AXIS,
    "scheme": (str, "a name in quotes"),
    "shape": (int | list[int], "a whole number, or a list with one for each axis"),
    "bounds": (list[float | tuple[float, float]], "a list with one [low, high] for each axis"),
    **dict.fromkeys(FIELDS, (float | str | _ArrayFile, 'a number, a formula in quotes or { file = "a.npy" }')),
    "time": (dict, "a table, which begins with the line [time]"),
}
_TIME_KEYS: dict[str, tuple[Any, str]] = {
    "end": (float, "a number"),
    "steps": (int, "a whole number"),
    "method": (str, "a name in quotes"),
    "tolerance": (float, "a number"),
    "times": (float | list[float], "a list of numbers"),
}


def load_problem(source: str | os.PathLike[str]) -> Problem:
    """The problem of this name in the gallery, or else in this TOML file."""
    name = os.fspath(source)
    path = gallery.FILES.get(name, Path(name))
    with labelled(name):
        values = _converted(_table(path), _KEYS)
        if "orders" not in values:
            raise InputError("the key orders is missing: give the order of the derivative on each axis")
        if "time" in values:
            with labelled("[time]"):
                values |= _converted(values.pop("time"), _TIME_KEYS)
                if "end" not in values:
                    raise InputError("the key end is missing: give the final time")
    values |= {key: path.parent / field.file for key, field in values.items() if isinstance(field, _ArrayFile)}
    return Problem(name=name, file=path, **values)


def _table(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        hint = "" if path.suffix == ".toml" else f"; in the gallery, {suggestion(path.name, gallery.FILES)}"
        raise InputError(f"cannot read the file: {error.strerror}{hint}") from None
    if len(text) > MAX_CHARACTERS or max(map(len, text.split("\n"))) > MAX_LINE:
        raise InputError(f"a problem file has at most {MAX_CHARACTERS} characters, and {MAX_LINE} in a line")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"not TOML saved as UTF-8: {error}") from None
    except RecursionError:
        raise InputError("its lists or tables are nested too deeply") from None


def _converted(table: Mapping[str, Any], keys: Mapping[str, tuple[Any, str]]) -> dict[str, Any]:
    values = {}
    for key, value in table.items():
        if key not in keys:
            place = "move it below [time]" if key in _TIME_KEYS else "move it above [time]"
            hint = place if key in _KEYS | _TIME_KEYS else suggestion(key.lower(), keys)
            raise InputError(f"unknown key {key!r}: {hint}")
        kind, words = keys[key]
        try:
            values[key] = msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{key}: it must be {words} ({error})") from None
    return values
