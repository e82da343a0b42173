"""What an engine is, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from jointinla.model.arrays import Array
from jointinla.model.model import Model

Report = Callable[[str], None]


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
    def from_logs(theta: Array, log_weights: Array) -> "Points":
        weights = np.exp(log_weights - log_weights.max())
        return Points(theta, weights / weights.sum())

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights @ self.weights))

    def moments(self) -> tuple[Array, Array]:
        mean = self.theta @ self.weights
        centred = self.theta - mean[:, None]
        return mean, (centred * self.weights) @ centred.T

    def thinned(self, count: int) -> "Points":
        """At most `count` points that stand for all: evenly spaced in weight, along the widest coordinate."""
        if len(self.weights) <= count:
            return self
        order = np.argsort(self.theta[np.diag(self.moments()[1]).argmax()])
        chosen = np.searchsorted(np.cumsum(self.weights[order]), (np.arange(count) + 0.5) / count)
        return Points(self.theta[:, order[chosen]], np.full(count, 1 / count))


class Conditional(Protocol):
    """The latent field given theta, in the user's units."""

    cost: float  # rough seconds for one theta

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]: ...

    def effects(self, theta: Array) -> Moments: ...


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    limit: float  # the most that passes

    @property
    def ok(self) -> bool:
        return bool(self.value <= self.limit)

    def __str__(self) -> str:
        return f"{self.name}: {self.value:.3f} (limit {self.limit:g}){'' if self.ok else ' FAILED'}"


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """How the posterior was computed, and what was checked."""

    method: str
    checks: tuple[Check, ...] = ()
    advice: str = ""  # what to do if a check fails
    laplace_error: float | None = None  # of classical INLA, in posterior sds; None if it was not measured
    notes: tuple[str, ...] = ()
    constant_share: dict[str, float] = field(default_factory=dict)  # of subjects who never leave one end, by outcome

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    def __repr__(self) -> str:
        verdict = "All checks passed." if self.ok else f"Some checks FAILED. {self.advice}"
        lines = [self.method, *self.notes, *(f"  {check}" for check in self.checks), verdict if self.checks else ""]
        return "\n".join(lines).rstrip()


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


@runtime_checkable
class Engine(Protocol):
    def fit(self, model: Model, report: Report) -> Posterior:
        """Compute the posterior, calling `report` with a line of text at each stage."""
