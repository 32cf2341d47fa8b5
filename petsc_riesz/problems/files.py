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
from .problem import EQUATION_KEYS, FIELDS, Problem

# The parser's time and memory grow as the square of a dotted key's length.
MAX_CHARACTERS, MAX_LINE = 50_000, 5000


class _ArrayFile(msgspec.Struct, forbid_unknown_fields=True):
    file: str


Keys = Mapping[str, tuple[Any, str]]  # the type of each key, and the same in words
_FIELD = float | str | _ArrayFile
_FIELD_WORDS = 'a number, a formula in quotes or { file = "a.npy" }'
_NUMBER, _NAME = (float, "a number"), (str, "a name in quotes")
_POINT = float | list[float], "a point: a list with a number for each axis"
_KEYS: Keys = {
    **dict.fromkeys(
        ("orders", "tempering"), (float | str | list[float | str], "a number, or a list with one for each axis")
    ),
    **dict.fromkeys(
        ("diffusivity", "skew", "velocity"),
        (_FIELD | list[_FIELD], f"{_FIELD_WORDS}, or a list with one for each axis"),
    ),
    **dict.fromkeys(("scheme", "form"), _NAME),
    "isotropic": (bool, "true or false"),
    "shape": (int | list[int], "a whole number, or a list with one for each axis"),
    "bounds": (list[float | tuple[float, float]], "a list with one [low, high] for each axis"),
    "edges": (
        str | list[str | list[str]],
        "a name in quotes, or a list with one name or one [low, high] for each axis",
    ),
    **dict.fromkeys(FIELDS, (_FIELD, _FIELD_WORDS)),
    **{key: (dict, f"a table, which begins with the line [{key}]") for key in ("time", "parameters", "probes")},
    "species": (dict[str, dict], "tables, each of which begins with a line [species.NAME]"),
    "releases": (list[dict], "tables, each of which begins with the line [[releases]]"),
}
_TIME_KEYS: Keys = {
    **dict.fromkeys(("end", "tolerance", "order"), _NUMBER),
    "steps": (int, "a whole number"),
    "method": _NAME,
    "times": (float | list[float], "a list of numbers"),
}
_RELEASE_KEYS: Keys = {"at": _POINT, "mass": _NUMBER, "time": _NUMBER, "species": _NAME}
# Words of the field that no key resembles.
_MEANT = {
    **dict.fromkeys(("boundary", "boundaries", "bc", "boundary_conditions"), "edges, or exterior for values"),
    **dict.fromkeys(("alpha", "gamma"), "orders"),
    **dict.fromkeys(("drift", "advection"), "velocity"),
    **dict.fromkeys(("domain", "mask"), "inside, or bounds for the box"),
    **dict.fromkeys(("neumann", "robin", "inflow"), "flux"),
    "beta": "skew",
    "dispersion": "diffusivity",
}


def load_problem(source: str | os.PathLike[str]) -> Problem:
    """The problem of this name in the gallery, or else in this TOML file."""
    name = os.fspath(source)
    path = gallery.FILES.get(name, Path(name))
    with labelled(name):
        values = _converted(_table(path), _KEYS, path.parent)
        if "time" in values:
            with labelled("[time]"):
                values |= _converted(values.pop("time"), _TIME_KEYS, path.parent)
                if "end" not in values:
                    raise InputError("the key end is missing: give the final time")
        for key, kind in (("parameters", _NUMBER), ("probes", _POINT)):
            with labelled(f"[{key}]"):
                values[key] = _converted(table := values.get(key, {}), dict.fromkeys(table, kind), path.parent)
        for species, table in values.get("species", {}).items():
            with labelled(f"[species.{species}]"):
                values["species"][species] = _converted(table, {key: _KEYS[key] for key in EQUATION_KEYS}, path.parent)
        with labelled("[[releases]]"):
            values["releases"] = [_converted(table, _RELEASE_KEYS, path.parent) for table in values.get("releases", ())]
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


def _converted(table: Mapping[str, Any], keys: Keys, folder: Path) -> dict[str, Any]:
    def located(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(located, value))
        return folder / value.file if isinstance(value, _ArrayFile) else value

    values = {}
    for key, value in table.items():
        if key not in keys:
            raise InputError(f"unknown key {key!r}: {_hint(key, keys)}")
        kind, words = keys[key]
        try:
            values[key] = located(msgspec.convert(value, kind, strict=False))
        except msgspec.ValidationError as error:
            raise InputError(f"{key}: it must be {words} ({error})") from None
    return values


def _hint(key: str, keys: Keys) -> str:
    if key == "order" and "orders" in keys:
        return "did you mean orders? The order in time belongs below [time]"
    if key in _TIME_KEYS:
        return "move it below [time]"
    if key in _KEYS:
        return "move it above [time]" if keys is _TIME_KEYS else "move it above the first [table]"
    if (meant := _MEANT.get(key.lower())) and meant.partition(",")[0] in keys:
        return f"did you mean {meant}?"
    return suggestion(key.lower(), keys, cutoff=0.75)
