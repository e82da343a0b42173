"""What an engine is, and what it returns."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.errors import AccuracyWarning
from jointinla.model.model import Model

Report = Callable[[str], None]

_GOLDEN = (5**0.5 - 1) / 2


class Moments(NamedTuple):
    """Means, variances and third central moments of some latent quantities, with a column for each theta."""

    mean: Array
    variance: Array
    third: Array | None = None  # None if they are normal


class Points(NamedTuple):
    """Values of theta, one in each column, with weights that sum to 1.

    An engine may put rows of its own below theta's, for its `Conditional` to read. The model's methods ignore them.
    """

    theta: Array
    weights: Array

    @staticmethod
    def from_logs(theta: Array, log_weights: Array) -> Points:
        weights = np.exp(log_weights - log_weights.max())
        return Points(theta, weights / weights.sum())

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights @ self.weights))

    def moments(self) -> tuple[Array, Array]:
        mean = self.theta @ self.weights
        centred = self.theta - mean[:, None]
        return mean, (centred * self.weights) @ centred.T

    def thinned(self, count: int) -> Points:
        """At most `count` points that stand for all."""
        if len(self.weights) <= count:
            return self
        return type(self)(self.matched(count), np.full(count, 1 / count))

    def matched(self, count: int) -> Array:
        """Equally weighted points: evenly spaced in weight along the widest coordinate, in a well mixed order.

        If there are enough, they are then moved a little, to have exactly the same mean and covariance as all.
        """
        mean, covariance = self.moments()
        order = np.argsort(self.theta[np.diag(covariance).argmax()]) if len(mean) else np.arange(len(self.weights))
        chosen = np.searchsorted(np.cumsum(self.weights[order]), (np.arange(count) + 0.5) / count)
        theta = self.theta[:, order[chosen][mixed_order(count)]]
        if len(np.unique(chosen)) < 4 * len(mean) + 4:
            return theta
        own = theta - theta.mean(axis=1, keepdims=True)
        try:
            move = np.linalg.cholesky(covariance) @ np.linalg.inv(np.linalg.cholesky(own @ own.T / count))
        except np.linalg.LinAlgError:  # degenerate weights
            return theta
        return np.asarray(mean[:, None] + move @ own)


class Rowwise(NamedTuple):
    """For each row of an outcome and each theta."""

    predictor: Array  # its mean
    mean: Array  # of the row's log density
    variance: Array  # of the same
    log_mean: Array  # of its density
    left_out: Array  # its log density given all other rows
    chances: Callable[[], Array]  # given all other rows: of a lower response, and of one no higher. They are slow.


def mixed_order(count: int) -> Array:
    return np.argsort(np.arange(count) * _GOLDEN % 1)


def even_normals(rng: np.random.Generator, rows: int, count: int) -> Array:
    """Standard normal numbers. If there are enough, they come in mirrored pairs, with exactly the right variance."""
    if count < 64:
        return rng.standard_normal((rows, count))
    z = rng.standard_normal((rows, -(-count // 2)))
    z /= np.sqrt(np.einsum("ib,ib->i", z, z) / z.shape[1])[:, None]
    return np.hstack([z, -z])[:, :count]


class Conditional(Protocol):
    """The latent field given theta, in the user's units."""

    cost: float  # rough seconds for one theta

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]: ...

    def effects(self, theta: Array) -> Moments: ...

    def draw(self, theta: Array, rng: np.random.Generator) -> Array:
        """All nodes, once for each theta."""

    def log_density(self, theta: Array) -> Array:
        """`log p(y, theta)`."""

    def rowwise(self, chosen: list[Array] | None = None) -> Callable[[Array], list[Rowwise]]:
        """A function of theta, with an entry for each outcome: for its chosen rows, or all."""


@runtime_checkable
class Drawing(Conditional, Protocol):
    """A `Conditional` whose engine drew some nodes together with theta."""

    @property
    def shared(self) -> Array:
        """Those nodes, in order. The coefficients are among them."""

    def shared_nodes(self, theta: Array) -> Array: ...


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    limit: float  # the most that passes
    least: bool = False  # or else the least

    @property
    def ok(self) -> bool:
        return bool(self.value >= self.limit if self.least else self.value <= self.limit)

    def __str__(self) -> str:
        value = self.value if isinstance(self.value, int) else f"{self.value:.3f}"
        return (
            f"{self.name}: {value} ({'at least' if self.least else 'limit'} {self.limit:g}){' FAILED' * (not self.ok)}"
        )


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """How the posterior was computed, and what was checked."""

    method: str
    checks: tuple[Check, ...] = ()
    advice: str = ""  # what to do if a check fails
    laplace_error: float | None = None  # of classical INLA, in posterior sds; None if it was not measured
    notes: tuple[str, ...] = ()
    constant_share: dict[str, float] = field(default_factory=dict)  # of subjects who never leave one end, by outcome
    r_hat: dict[str, float] = field(default_factory=dict)  # of Markov chains, by label
    effective_size: dict[str, float] = field(default_factory=dict)
    mc_error: dict[str, float] = field(default_factory=dict)  # of the mean, in posterior sds
    divergences: int = 0

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    def warn_if_failed(self, depth: int = 1) -> None:
        """The warning is for the caller `depth` calls up."""
        if not self.ok:
            warnings.warn(repr(self), AccuracyWarning, stacklevel=depth + 2)

    def __repr__(self) -> str:
        verdict = "All checks passed." if self.ok else f"Some checks FAILED. {self.advice}"
        lines = [self.method, *self.notes, *(f"  {check}" for check in self.checks), verdict if self.checks else ""]
        return "\n".join(lines).rstrip()


@dataclass(frozen=True, eq=False)
class Maximum:
    """What maximum likelihood has in place of a posterior, which is then the one point of its estimate."""

    log_likelihood: float
    restricted: bool  # whether the coefficients are integrated out of it
    rule: str  # "quadrature" or "Laplace's approximation", if the subjects' effects need one
    table: Array  # for each parameter: its estimate, standard error and the limits of its 95% interval
    spread: Callable[[], Posterior]  # draws from the estimate's large-sample law
    # Other points along what those draws hold fixed. A quantity that moves there by so many of its sds has no error.
    elsewhere: tuple[tuple[Posterior, float], ...] = ()


@dataclass(frozen=True, eq=False)
class Posterior:
    """The latent field is a mixture over `points` of its conditional distribution.

    `draws` describe theta itself. They are the same as `points`, unless those are a design too coarse for quantiles.
    If the engine drew the coefficients together with theta, their variance at each point is zero.
    """

    points: Points
    coefficients: Moments  # at each of `points`
    conditional: Conditional
    draws: Points
    diagnostics: Diagnostics
    log_evidence: float = math.nan  # log p(y), where a flat prior has density 1
    peak: Array | None = None  # the mode of theta
    maximum: Maximum | None = None

    @property
    def mode(self) -> Array:
        return self.points.moments()[0] if self.peak is None else self.peak


@runtime_checkable
class Engine(Protocol):
    def fit(self, model: Model, report: Report) -> Posterior:
        """Compute the posterior, calling `report` with a line of text at each stage."""
