"""The words of a command line. PETSc parses the options; this finds what it would pass over in silence."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from itertools import pairwise, takewhile

from ..errors import suggestion

USAGE = """usage: [mpiexec -n RANKS] petsc-riesz COMMAND ... [options]

  solve PROBLEM          solve it, and print a summary
  compare PROBLEM        race the solvers on its first step
  convergence PROBLEM    refine the grid, and report the observed order
  gallery [NAME [FILE]]  list the gallery, or print or write one of its problem files

PROBLEM is a name from the gallery, or a TOML file. PETSc's own options apply too (-ksp_*, -pc_*,
-mg_*, -snes_*, -ts_*, -options_file, -log_view); `solve PROBLEM -help` lists them.
Exit status: 0 solved, 1 did not converge, 2 bad input.
"""
_OPERANDS = {"solve": (1,), "compare": (1,), "convergence": (1,), "gallery": (0, 1, 2)}
_ONCE = {
    **dict.fromkeys(("-riesz_output", "-riesz_plot", "-riesz_curves"), "join the files by commas"),
    "-riesz_set": "join the pairs by commas",
    **dict.fromkeys(("-riesz_report", "-riesz_checkpoint"), "name one file"),
}


def _is_option(word: str) -> bool:
    return bool(re.match(r"--?(?!(inf|nan)\b)[a-z]", word, re.IGNORECASE))


@dataclass(frozen=True)
class Arguments:
    words: list[str]  # the command and its operands; none if the user asks for our help
    options: list[str]

    @classmethod
    def split(cls, line: list[str]) -> Arguments:
        words = list(takewhile(lambda word: not _is_option(word), line))
        if {"--help", "-h"} & {*line} or ("-help" in line and len(words) < 2) or words == ["help"]:
            return cls([], [])
        return cls(words, line[len(words) :])

    def fault(self) -> str | None:
        if not self.words:
            return "the command comes first, then its options; see --help" if self.options else None
        command, *operands = self.words
        if command not in _OPERANDS:
            return f"unknown command {command!r}: {suggestion(command, _OPERANDS)}"
        if len(operands) not in _OPERANDS[command]:
            usage = next(line for line in USAGE.splitlines() if line.startswith(f"  {command}"))
            return f"usage: petsc-riesz {usage.split('  ')[1]} [options]"
        for before, word in pairwise(["", *self.options]):
            if word.startswith("--"):
                return f"option {word}: options begin with one dash, as in PETSc"
            if _is_option(word) and "=" in word:
                return f"option {word}: put a space between an option and its value, as in PETSc"
            if word.lower() in _ONCE and [w.lower() for w in self.options].count(word.lower()) > 1:
                return f"option {word} is given twice, and PETSc would keep only the last: {_ONCE[word.lower()]}"
            if not (_is_option(word) or _is_option(before)):
                return f"stray word {word!r} after {before!r}: join values by commas, without spaces"
            if before == "-options_file" and not (os.access(word, os.R_OK) and not os.path.isdir(word)):
                return f"cannot read the options file {word}"
        return None
