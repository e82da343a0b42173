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


class Section:
    """A target along some orthonormal `axes` from its initial point, for a search."""

    def __init__(self, target: Target, axes: Array) -> None:
        self._target, self._axes = target, axes
        self.tolerance, self.cost, self.width = target.tolerance, target.cost, target.width

    @property
    def parameters(self) -> list[Parameter]:
        return [self._target.parameters[j] for j in abs(self._axes).argmax(axis=0)]

    def initial(self) -> Array:
        return 0 * self._axes[0]

    def whole(self, theta: Array) -> Array:
        return self._target.initial()[:, None] + self._axes @ theta

    def values(self, theta: Array) -> Array:
        return self._target.values(self.whole(theta))

    def log_density(self, theta: Array) -> Array:
        return self._target.log_density(self.whole(theta))

    def gradient(self, theta: Array) -> tuple[Array, Array]:
        log_density, slopes = self._target.gradient(self.whole(theta))
        return log_density, self._axes.T @ slopes

    def coefficients(self, theta: Array) -> tuple[Array, Moments]:
        return self._target.coefficients(self.whole(theta))
