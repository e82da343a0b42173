"""What the search and the integration need of a posterior."""

from typing import Protocol

from jointinla.algebra.arrays import Array
from jointinla.engines.posterior import Moments
from jointinla.model.parameters import Parameter


class Target(Protocol):
    """A log density of theta, which may include coefficients. Each theta is a column."""

    tolerance: float  # the squared distance, in posterior sds, to which its noise lets a mode be found
    cost: float  # rough seconds for one theta
    width: int  # how many thetas take no longer than one

    @property
    def parameters(self) -> list[Parameter]: ...

    def initial(self) -> Array: ...

    def values(self, theta: Array) -> Array:
        """Of `parameters`, in the user's units."""

    def log_density(self, theta: Array) -> Array: ...

    def gradient(self, theta: Array) -> tuple[Array, Array]: ...

    def coefficients(self, theta: Array) -> tuple[Array, Moments]:
        """The log density, and the moments of the coefficients that were integrated out."""
