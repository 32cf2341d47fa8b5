"""Saying where in a problem bad input stands."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError


@contextmanager
def labelled(label: str) -> Iterator[None]:
    """Put a file or a key in front of any InputError from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
