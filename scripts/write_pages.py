"""Rewrites what the manual takes from the source: the tables of docs/options.md, and docs/reference.md."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import petsc_riesz
from petsc_riesz.config.options import TABLE

DOCS = Path(__file__).resolve().parent.parent / "docs"
TOPICS = {
    "Solving a problem": "Problem load_problem Grid Settings solve Result refine",
    "Following a run": "Output Report Progress Observer Run",
    "In your own PETSc code": "create_operator add_sparse configure check_converged RieszMat AutomaticPC MultigridPC "
    "FastDiagonalizationPC TauPC",
    "Errors": "InputError ConvergenceError",
}
WITH_MEMBERS = ("Grid", "Settings", "Result", "Observer", "Run")
MADE_FOR_YOU = ("Result", "Run", "InputError", "ConvergenceError", "Observer", "RieszMat")
INTERNAL = {"Settings.petsc_options", "Settings.petsc_value", "Run.advance", "Run.undershoot"}
INTRODUCTION = """# Python reference

These are all the public names of `petsc_riesz`. A collective call must be made by every rank of the communicator.
`scripts/write_pages.py` makes this page from the docstrings.
"""


def options_page() -> str:
    text = (DOCS / "options.md").read_text(encoding="utf-8")
    for group, options in TABLE.items():
        rows = "".join("| `{}` | {} |\n".format(o.usage.replace("|", r"\|"), o.help) for o in options)
        old = re.search(rf"## {group}\n[^|]*\| option .*\n.*\n((?:\|.*\n)*)", text)
        text = text[: old.start(1)] + rows + text[old.end(1) :]
    return text


def call(name: str, function: Any) -> str:
    """Its signature, without the types."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return name + str(inspect.Signature(bare)).replace("<factory>", "{}")


def described(docstring: str) -> Iterator[str]:
    """Its paragraphs, with a table for the arguments or the attributes."""
    for paragraph in docstring.split("\n\n"):
        heading, _, entries = paragraph.partition(":\n")
        if heading not in ("Args", "Attributes"):
            yield paragraph
            continue
        rows = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", entries, re.MULTILINE)
        yield "| name | meaning |\n| --- | --- |\n" + "\n".join(f"| `{n}` | {' '.join(t.split())} |" for n, t in rows)


def members(owner: type) -> Iterator[str]:
    for name, member in vars(owner).items():
        fixed = isinstance(member, property | cached_property)
        if name.startswith("_") or f"{owner.__name__}.{name}" in INTERNAL:
            continue
        if (fixed or inspect.isroutine(member)) and member.__doc__:
            yield f"| `{name if fixed else call(name, getattr(owner, name))}` | {' '.join(member.__doc__.split())} |"


def reference_page() -> str:
    assert sorted(" ".join(TOPICS.values()).split()) == sorted(petsc_riesz.__all__)
    parts = [INTRODUCTION.rstrip()]
    for topic, names in TOPICS.items():
        parts.append(f"## {topic}")
        for name in names.split():
            thing = getattr(petsc_riesz, name)
            parts.append(f"### {name}")
            parts += [] if name in MADE_FOR_YOU else [f"`{call(name, thing)}`"]
            parts += described(inspect.getdoc(thing))
            if name in WITH_MEMBERS:
                parts.append("\n".join(["| member | meaning |", "| --- | --- |", *members(thing)]))
    return "\n\n".join(parts) + "\n"


PAGES = {DOCS / "options.md": options_page, DOCS / "reference.md": reference_page}

if __name__ == "__main__":
    for page, text in PAGES.items():
        page.write_text(text(), encoding="utf-8")
