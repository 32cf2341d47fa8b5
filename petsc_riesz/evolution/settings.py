"""The options that override a problem's own values."""

from __future__ import annotations

from dataclasses import replace

from ..errors import InputError
from ..plugin import options
from ..problems.problem import Problem


def with_options(problem: Problem) -> Problem:
    given = options.read()
    changes = {
        key: given[key] for key in ("orders", "diffusivity", "bounds", "scheme", "steps") if key in given
    }
    if "steps" in given and problem.end is None:
        raise InputError(f"{problem.name}: the problem is steady, so -riesz_steps has no meaning")
    if given.get("paper"):
        changes.setdefault("scheme", "grunwald")
    if "n" in given:
        sizes = given["n"]
        if len(sizes) == 1:
            sizes = sizes * len(problem.shape) if isinstance(problem.shape, list | tuple) else sizes[0]
        changes["shape"] = sizes
    return replace(problem, **changes)
