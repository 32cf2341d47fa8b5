"""The one table of -riesz_* options. It gives -help, --help and the reference page."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from petsc4py import PETSc

from ..errors import InputError, suggestion
from ..numerics.schemes import SCHEMES
from ..numerics.stiffness import FORMS
from . import database

_TRUE, _FALSE = ("", "1", "true", "yes", "on"), ("0", "false", "no", "off")


@dataclass(frozen=True)
class Kind:
    """A type of value. `parse` raises ValueError on text that breaks the `rule`."""

    placeholder: str
    rule: str
    parse: Callable[[str], Any]

    def value(self, name: str, text: str) -> Any:
        try:
            return self.parse(text)
        except ValueError:
            raise InputError(f"{name} is {text!r}: it takes {self.rule}") from None


def _require(value: Any, valid: bool) -> Any:
    if not valid:
        raise ValueError(value)
    return value


def choice(*words: str) -> Kind:
    return Kind("|".join(words), f"one of {', '.join(words)}", lambda text: _require(text, text in words))


def _flag(text: str) -> bool:
    return _require(text.lower() in _TRUE, text.lower() in _TRUE + _FALSE)


def _pair(text: str) -> tuple[str, float]:
    name, value = text.split("=")
    return name.strip(), float(value)


def _positive(text: str) -> float:
    return _require(float(text), 0 < float(text) < math.inf)


FLAG = Kind("", "true, false or no value", _flag)
INTEGER = Kind("N", "a whole number", int)
REAL = Kind("X", "a number", float)
COUNT = Kind("N", "a whole number, at least 1", lambda text: _require(int(text), int(text) >= 1))
POSITIVE = Kind("X", "a positive number", _positive)
INTEGERS = Kind("N,...", "whole numbers joined by commas", lambda text: tuple(map(int, text.split(","))))
REALS = Kind("X,...", "numbers joined by commas", lambda text: tuple(map(float, text.split(","))))
WORDS = Kind("WORD,...", "words joined by commas", lambda text: tuple(text.split(",")))
SETTINGS = Kind("NAME=X,...", "pairs such as k=2, joined by commas", lambda text: dict(map(_pair, text.split(","))))
FILE = Kind("FILE", "a file name", lambda text: _require(text, bool(text)))
FILES = Kind("FILE,...", "file names joined by commas", lambda text: tuple(map(FILE.parse, text.split(","))))
OMEGA = Kind(
    "gpr|symbol|X",
    "gpr, symbol or a positive number",
    lambda text: text if text in ("gpr", "symbol") else _positive(text),
)


@dataclass(frozen=True)
class Option:
    name: str  # what follows -riesz_
    kind: Kind
    help: str

    @property
    def usage(self) -> str:
        return f"-riesz_{self.name} {self.kind.placeholder}".strip()


TABLE: dict[str, tuple[Option, ...]] = {
    "Operator": (
        Option("n", INTEGERS, "Interior points per axis; one value serves every axis"),
        Option("orders", REALS, "Order of the derivative per axis; one value serves every axis"),
        Option("diffusivity", REALS, "K per axis (default 1)"),
        Option("bounds", REALS, "Low and high end of each axis in turn (default: the unit box)"),
        Option("scheme", choice(*SCHEMES), "Difference scheme (default: fitted, and for a Mat centered)"),
        Option(
            "edges", WORDS, "Per axis, or for each end in turn: absorbing (the default), periodic, reflecting, open"
        ),
        Option("form", choice(*FORMS), "How a diffusivity that varies enters (default: conservative or flux)"),
        Option("skew", REALS, "Per axis, from -1 to 1 (default 0)"),
        Option("tempering", REALS, "Per axis, the rate at which long jumps become rarer (default 0)"),
        Option("velocity", REALS, "Per axis (default 0)"),
        Option("isotropic", FLAG, "The fractional Laplacian, in place of the sum over the axes"),
    ),
    "Problem": (
        Option("set", SETTINGS, "Values for the problem's parameters"),
        Option("steps", COUNT, "Equal intervals of time that the run lands on and records"),
        Option("tolerance", POSITIVE, "The error in time, relative to the answer's size (default 1e-3)"),
    ),
    "Multigrid": (
        Option("levels", choice("banded", "galerkin"), "Level operators (default banded)"),
        Option("coarsening", choice("semi", "full"), "Halve the strong axes, or all (default semi)"),
        Option("omega", OMEGA, "Jacobi weight; a number is used as given (default gpr)"),
        Option("omega_model", FILE, "A model that you trained, in place of the shipped one"),
        Option(
            "paper",
            FLAG,
            "The paper's method: grunwald, Galerkin levels, full coarsening, stationary V(1,1), "
            "equal steps from a zero guess, residual below 1e-7 in the maximum norm",
        ),
    ),
    "Ranks": (Option("ranks", INTEGERS, "How many ranks lie along each axis (default: what sends the least)"),),
    "Command": (
        Option("output", FILES, "Fields: the time series (.h5, .pvd) or the last state (.npy, .vti); curves (.csv)"),
        Option("plot", FILES, "Pictures: the last state (.png, .pdf, .svg) or an animation (.gif)"),
        Option("curves", FILES, "A picture of the probes, the total and the extremes in time (.png, .pdf, .svg)"),
        Option("every", COUNT, "Steps between the frames of a time series (default: about 100 frames)"),
        Option("checkpoint", FILE, "Save the run here, and resume from here if the file exists"),
        Option("checkpoint_seconds", POSITIVE, "Wall-clock time between checkpoints (default 600)"),
        Option("report", FILE, "Write the iteration counts, errors and times as JSON"),
        Option("refine", choice("space", "time", "both"), "What `convergence` refines (default both)"),
        Option("refinements", COUNT, "How many times `convergence` halves the spacing (default 3)"),
    ),
}
OPTIONS = {option.name: option for group in TABLE.values() for option in group}
_helped: set[str] = set()


def read(prefix: str | None = None) -> dict[str, Any]:
    """The -<prefix>riesz_* options that are set, by name. Refuses unknown names and bad values."""
    stem = f"{prefix or ''}riesz_".lower()
    values = {}
    for key in database.listed(stem):
        if (text := database.text(stem + key)) is None:  # a word inside another option's value
            continue
        if key not in OPTIONS:
            hint = suggestion(key, OPTIONS).replace("mean ", f"mean -{stem}")
            raise InputError(f"unknown option -{stem}{key}: {hint}")
        values[key] = OPTIONS[key].kind.value(f"option -{stem}{key}", text)
    return values


def problem_keys(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that state the problem, under the names of its keys."""
    names = [option.name for option in TABLE["Operator"] + TABLE["Problem"] if option.name in given]
    return {"shape" if name == "n" else name: given[name] for name in names if name != "set"}


def help_text(*groups: str) -> str:
    """These groups of the table, or all of it, for a terminal."""
    return "\n".join(
        f"{group} options of petsc_riesz:\n" + "\n".join(f"  {o.usage}: {o.help}" for o in TABLE[group])
        for group in groups or TABLE
    )


def print_help(owner: PETSc.Object, group: str) -> None:
    """Under -help, list a group once, as PETSc's own objects do when they read their options."""
    if group not in _helped and database.text("help") is not None:
        _helped.add(group)
        prefix = owner.getOptionsPrefix() or ""
        PETSc.Sys.Print(help_text(group).replace("-riesz_", f"-{prefix}riesz_"), comm=owner.comm)
