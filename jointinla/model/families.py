"""Distributions of a response given its linear predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jointinla.model.arrays import Array


@dataclass(frozen=True)
class Gaussian:
    """A normal response: the linear predictor is its mean, and `sigma` its standard deviation."""

    name: ClassVar[str] = "gaussian"
    parameters: ClassVar[tuple[str, ...]] = ("sigma",)

    def sample(self, predictor: Array, values: Sequence[float], rng: np.random.Generator) -> Array:
        return rng.normal(predictor, values[0])


Family = Gaussian
FAMILIES: dict[str, type[Family]] = {"gaussian": Gaussian, "normal": Gaussian}
