"""Diagonal factors, among which None stands for 1 and costs no pass over memory."""

from typing import Any


def multiplied(*factors: Any) -> Any:
    """The product of those that are not None, or None if all are."""
    product = None
    for factor in factors:
        if factor is not None:
            product = factor if product is None else product * factor
    return product
