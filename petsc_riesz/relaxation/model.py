"""The Gaussian process that predicts ω, and the JSON file that stores it.

The file holds the training data and the kernel's settings. That is the whole model, so predicting
needs NumPy alone.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from scipy.linalg import blas, cho_solve

from ..errors import InputError
from ..numerics.grid import Array

SHIPPED = Path(__file__).with_name("omega.json")
MOST_POINTS = 5000  # loading takes the cube of this
_FIRST = 200  # data, which mostly suffice to show that a point is near them, for a twentieth of the work

Feature = Literal["low", "high", "order", "load", "halved", "n", "odd", "jump", "sweeps"]
Positive = Annotated[float, msgspec.Meta(gt=0)]


class Regressor(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """ω = prior + a process with the kernel amplitude² exp(-|Δ features / length_scales|² / 2)."""

    features: list[Feature]
    prior: Literal["symbol"] | Positive  # the symbol-based ω, or a constant
    amplitude: Positive
    length_scales: list[Positive]
    noise: Positive
    inputs: Annotated[list[list[float]], msgspec.Meta(min_length=1, max_length=MOST_POINTS)]
    offsets: list[float]  # the best ω less the prior, for each input

    def __post_init__(self) -> None:
        widths = {len(self.length_scales), *map(len, self.inputs)}
        if widths != {len(self.features)} or len(self.offsets) != len(self.inputs):
            raise ValueError("the features, length scales, inputs and offsets do not match in number")

    @cached_property
    def _scaled(self) -> Array:
        return np.divide(self.inputs, self.length_scales)

    @cached_property
    def _half_squares(self) -> Array:
        return (self._scaled**2).sum(1) / 2

    def _covariance(self, scaled: Array) -> Array:
        exponents = scaled @ self._scaled.T - (scaled**2).sum(1)[:, None] / 2 - self._half_squares
        return self.amplitude**2 * np.exp(exponents)

    @cached_property
    def _factored(self) -> tuple[Array, Array]:
        """Cholesky's factor of the data's covariance, and the weight of each datum in a prediction."""
        lower = np.linalg.cholesky(self._covariance(self._scaled) + self.noise**2 * np.eye(len(self.inputs)))
        lower = np.asfortranarray(lower)
        return lower, cho_solve((lower, True), self.offsets)

    @cached_property
    def _first_factor(self) -> Array:
        """That of the first data alone."""
        return np.asfortranarray(self._factored[0][:_FIRST, :_FIRST])

    def predict(self, points: Array, certain: float = 0.0) -> tuple[Array, Array]:
        """The mean offset from the prior, and its standard deviation, for each row of features.

        If the first data alone bring all deviations below `certain`, those cheap bounds stand for them.
        """
        (lower, weights), covariance = self._factored, self._covariance(points / self.length_scales)
        deviations = self._deviations(self._first_factor, covariance[:, :_FIRST])
        return covariance @ weights, deviations if deviations.max() < certain else self._deviations(lower, covariance)

    def _deviations(self, lower: Array, covariance: Array) -> Array:
        whitened = blas.dtrsm(1.0, lower, covariance.T, lower=True)
        return np.sqrt(np.maximum(self.amplitude**2 - (whitened**2).sum(0), 0))


class Model(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1, 2]  # the second may use the features odd, jump and sweeps
    settings: dict[str, Any]  # how the training problems were drawn
    regressors: dict[str, Regressor]  # by the kind of level: banded or galerkin


def load(path: Path) -> Mapping[str, Regressor]:
    try:
        return _shipped() if path == SHIPPED else _decoded(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not a model of omega that can be read: {error}") from None


@cache
def _shipped() -> Mapping[str, Regressor]:
    return _decoded(SHIPPED.read_text(encoding="utf-8"))


@lru_cache(maxsize=4)
def _decoded(text: str) -> Mapping[str, Regressor]:
    return msgspec.json.decode(text, type=Model).regressors


def save(model: Model, path: Path) -> None:
    path.write_bytes(msgspec.json.encode(model) + b"\n")
    _shipped.cache_clear()
