"""The exponential, Weibull, log-logistic and lognormal laws of a time to an event."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError
from jointinla.model import priors
from jointinla.model.complexity_priors import PCShape
from jointinla.model.families.base import Defaults, Family, Spread
from jointinla.model.families.survival import RIGHT, Survival

_SHAPE = priors.LogNormal(0, 1.5)  # a shape has no unit


@dataclass(frozen=True, kw_only=True)
class Exponential(Survival):
    """A time whose hazard is `exp(predictor)`."""

    name = "exponential"

    def line(self, eta: Any, *parameters: Any) -> tuple[Any, Any]:
        return 1.0, eta


@dataclass(frozen=True, kw_only=True)
class _Shaped(Survival):
    parameters = ("shape",)
    sign: ClassVar[int] = 1  # of the shift in variant 0
    rinla: ClassVar[priors.Prior]

    variant: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.isscalar(self.variant) or self.variant not in (0, 1):
            raise ArgumentError(f"variant= must be 0 or 1, not {self.variant!r}.")

    def line(self, eta: Any, *parameters: Any) -> tuple[Any, Any]:
        return parameters[0], eta * (parameters[0] if self.variant else self.sign)

    def adapted(self, y: Array) -> Family:
        typical = self.times(y)[y[:, 1] != RIGHT]
        return replace(self, unit=float(np.exp(np.log(typical).mean())) if len(typical) and not self.variant else 1.0)

    @property
    def pivot(self) -> float:
        return self.sign * math.log(self.unit)

    def describe(self, y: Array) -> str:
        return super().describe(y).replace(",", " (variant 1)," if self.variant else ",", 1)

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        return [Defaults(self._slope(y), _SHAPE, self.rinla)]


@dataclass(frozen=True, kw_only=True)
class Weibull(_Shaped):
    """A time whose cumulative hazard is `exp(predictor) t^shape`, or `(exp(predictor) t)^shape` if `variant=1`."""

    name = "weibull"
    rinla = PCShape(5)


@dataclass(frozen=True, kw_only=True)
class Loglogistic(_Shaped):
    """The odds of an event by time t are `t^shape / exp(predictor)`, or `(exp(predictor) t)^shape` if `variant=1`."""

    name = "loglogistic"
    law, law_sd = "logit", math.pi / math.sqrt(3)
    sign = -1
    rinla = priors.Gamma(25, 25)

    def log_law(self, z: Any) -> Any:
        return z + 2 * self._logs(z)[1]

    def law_moment(self, power: Any) -> Any:
        return np.where(power < 1, 1 / np.sinc(np.where(power < 1, power, 0)), np.inf)

    def _at_log_survival(self, log: Array) -> Array:
        return np.asarray(np.log(-np.expm1(log)) - log)


@dataclass(frozen=True, kw_only=True)
class LognormalSurvival(Survival):
    """The lognormal family, for times that may be censored."""

    name = "lognormal"
    parameters = ("sigma",)
    links = ("identity",)
    law, law_sd = "probit", 1.0

    def line(self, eta: Any, *parameters: Any) -> tuple[Any, Any]:
        return 1 / parameters[0], -eta / parameters[0]

    def log_law(self, z: Any) -> Any:
        return -(z * z + priors.LOG_2PI) / 2

    def law_moment(self, power: Any) -> Any:
        return np.exp(power**2 / 2)

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        auto = priors.HalfT(priors.SD_DF, priors.SD_WIDTH * spread.sd)
        return [Defaults(1 / self._slope(y), auto, priors.PrecisionGamma(1, 5e-5))]

    def _at_log_survival(self, log: Array) -> Array:
        return np.asarray(-special.ndtri_exp(log))

    def _parameters(self, slope: float) -> list[float]:
        return [1 / slope]
