"""What a family is: the distribution of a response given its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError, require_choice
from jointinla.model.domains import POSITIVE, Domain
from jointinla.model.links import LINKS, ProbabilityLink
from jointinla.model.parameters import Parameter
from jointinla.model.priors import LogNormal, Prior

LogDensity = Callable[..., Any]


class Spread(NamedTuple):
    """Of the working response, less offsets: in all, and around the fixed terms."""

    sd: float
    residual_sd: float


class Defaults(NamedTuple):
    """For a family's parameter: where its search starts, and its "auto" and "rinla" priors."""

    start: float
    auto: Prior
    rinla: Prior | None = None  # if R-INLA has the same parameter


@dataclass(frozen=True, kw_only=True)
class Family:
    """A subclass gives `name` and `log_density`, and overrides whatever else differs. See docs/families.md."""

    name: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]] = ()
    links: ClassVar[tuple[str, ...]] = tuple(LINKS)  # the default first
    support: ClassVar[str] = "a finite number"
    remedy: ClassVar[str] = "Correct those values, or choose another family."
    uncounted: ClassVar[str] = "have no trials"  # why rows with a response may add nothing
    discrete: ClassVar[bool] = False
    coarse: ClassVar[bool] = False  # whether `working` hides most of the predictor's spread, as it does if `discrete`

    link: str = ""

    def __init_subclass__(cls) -> None:
        """A new density makes its parent's distribution function and variance wrong."""
        for name in ("cdf", "variance") if "log_density" in vars(cls) else ():
            if name not in vars(cls):
                setattr(cls, name, getattr(Family, name))

    def __post_init__(self) -> None:
        if self.link == "":
            object.__setattr__(self, "link", type(self).link or self.links[0])
        require_choice(f"link for the {self.name} family:", self.link, self.links)

    @property
    def normal(self) -> bool:
        """Whether the working response is exactly the predictor plus normal noise."""
        return False

    @property
    def least_sd(self) -> float:
        """Of the predictor, for the "auto" priors and the search's start."""
        return float(self.discrete or self.coarse)

    def domain(self, parameter: str) -> Domain:
        return POSITIVE

    def labelled(self, outcome: str) -> list[Parameter]:
        return [Parameter(f"{own}({outcome})", "family", outcome, own, self.domain(own)) for own in self.parameters]

    def adapted(self, y: Array) -> Family:
        """With whatever it learns from the fitted responses."""
        return self

    @property
    def pivot(self) -> float:
        """The predictor that the methods get is the formula's, plus this times the first parameter.

        A Weibull's intercept is its log cumulative hazard at time 1. Moved to a typical time, it no longer hangs on
        the shape, and nothing that the engines see depends on the unit of time.
        """
        return 0.0

    def form(self, values: Array, trials: Array) -> Array:
        """Plain values as a response."""
        return values

    def values(self, y: Array) -> Array:
        """Of a response with several columns, the successes or the times."""
        return y if y.ndim == 1 else y[:, 0]

    def details(self, y: Array) -> dict[str, Array]:
        """What a table of the rows shows beside `values`."""
        return {}

    def require_whole(self, y: Array, what: str, instead: str) -> None:
        """Refuse `what` if `values` are no plain draws of the response."""

    def trials(self, y: Array) -> Array:
        return np.ones(len(y))

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        """With every constant. It is run on symbols too, from which its derivatives and compiled code follow."""
        raise NotImplementedError(f"The family {self.name!r} defines no log_density.")

    def cases(self, y: Array) -> list[tuple[Array, LogDensity]]:
        """The rows of each kind, such as censored ones, with their own log density."""
        return [(np.ones(len(y), bool), self.log_density)]

    def inside(self, y: Array) -> Array:
        """Which responses are in the support."""
        return np.ones(len(y), bool)

    def ends(self, y: Array) -> Array:
        """-1 or 1 for a response that grows likelier without end as its predictor falls or rises, and otherwise 0."""
        return np.zeros(len(y), int)

    def describe(self, y: Array) -> str:
        return f"{self.name} with the {self.link} link"

    def working(self, y: Array) -> Array:
        """A finite guess at each row's predictor, from which priors take their scale and the search its start."""
        return LINKS[self.link].link(y + 0.5 * self.discrete)

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        return [Defaults(1, LogNormal(0, 3))] * len(self.parameters)

    def mean(self, eta: Any, *parameters: Any) -> Any:
        """In the response's units; for counts out of trials, of one trial."""
        return LINKS[self.link].inverse(eta)

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        """P(Y < y) and P(Y <= y), with `y` as `log_density` gets it. A censored row gives its interval's ends."""
        raise self._lacks("cdf(y, eta, *parameters)")

    def cdf_if_any(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        """NaN for a family without `cdf`, whose densities can still be scored."""
        if type(self).cdf is Family.cdf:
            return np.full_like(eta, np.nan), np.full_like(eta, np.nan)
        return self.cdf(y, eta, *parameters)

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        """In the response's units; for counts out of trials, of all the successes. It broadcasts against `y`."""
        raise self._lacks("variance(y, eta, *parameters)")

    def centre(self, eta: Any, *parameters: Any) -> Any:
        """Where the search for a quantile starts. It must be finite where the mean is not."""
        return self.mean(eta, *parameters)

    def width(self, y: Any, eta: Any, *parameters: Any) -> Any:
        """Of the density's peak."""
        return np.sqrt(self.variance(y, eta, *parameters))

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        """New responses in the form of `y`."""
        raise NotImplementedError(f"The family {self.name!r} defines no sample.")

    def _lacks(self, method: str) -> ArgumentError:
        return ArgumentError(
            f"This needs a method {method}, which the family {self.name!r} lacks. Add it to the class."
        )

    def _log_probabilities(self, eta: Any) -> tuple[Any, Any]:
        link = LINKS[self.link]
        assert isinstance(link, ProbabilityLink)
        return link.logs(eta)
