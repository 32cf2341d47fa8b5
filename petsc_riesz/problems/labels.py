"""Saying where in a problem bad input stands."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError


@contextmanager
def labelled(label: str, once: bool = False) -> Iterator[None]:
    """Put a file or a key in front of any InputError from the block; with `once`, unless it is there already."""
    try:
        yield
    except InputError as error:
        if once and str(error).startswith(label):
            raise
        raise InputError(f"{label}: {error}") from None
