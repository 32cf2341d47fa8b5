"""Rewrites the tables of docs/options.md from the package's own."""

import re
from pathlib import Path

from petsc_riesz.config.options import TABLE

PAGE = Path(__file__).resolve().parent.parent / "docs/options.md"


def updated(text: str) -> str:
    for group, options in TABLE.items():
        rows = "".join("| `{}` | {} |\n".format(o.usage.replace("|", r"\|"), o.help) for o in options)
        old = re.search(rf"## {group}\n[^|]*\| option .*\n.*\n((?:\|.*\n)*)", text)
        text = text[: old.start(1)] + rows + text[old.end(1) :]
    return text


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
