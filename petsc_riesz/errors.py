"""The two ways in which a run is expected to fail."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The command exits with status 2."""


class ConvergenceError(RuntimeError):
    """A solve that failed. The command exits with status 1."""


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6, listing: bool = True) -> str:
    """The end of a message about an unknown word: the nearest known one, or else a `listing` of all."""
    names = sorted(known)
    nearest = get_close_matches(word, names, n=1, cutoff=cutoff)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}" * listing
