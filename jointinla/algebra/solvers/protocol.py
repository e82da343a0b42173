"""What a solver does."""

from typing import Any, Protocol

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms


class Solver(Protocol):
    """Gaussian integrals of `exp(-sum(weights * forms) / 2)` over the field, for the forms it was made with."""

    name: str
    width: int  # how many sets of weights take no longer than one
    noises: int  # how many normal numbers a draw takes
    cost: float  # rough seconds for one set of weights; from sizes alone, so that choices based on it repeat

    def prepare(self, probes: Forms) -> Any:
        """Lay out forms whose expectations are wanted. They may pair coefficients, and nodes that the forms pair."""

    def integrate(self, weights: Array, probes: Any) -> tuple[Array, Array]:
        """For each column of weights, the log integral less `nodes * log(2 pi) / 2`, and the probes' expectations.

        Both are NaN where the precision is not numerically positive definite.
        """

    def draw(self, weights: Array, normals: Array) -> Array:
        """For each column of weights, the field that a column of standard normal numbers stands for."""
