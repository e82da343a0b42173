"""Distributions of a response given its linear predictor."""

from collections.abc import Callable
from functools import partial

from jointinla.model.families.base import Family
from jointinla.model.families.beta import Beta
from jointinla.model.families.continuous import Gamma, Gaussian, Lognormal, StudentT
from jointinla.model.families.counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from jointinla.model.families.hazards import SmoothHazard
from jointinla.model.families.lifetimes import Exponential, Loglogistic, LognormalSurvival, Weibull
from jointinla.model.families.steps import Coxph
from jointinla.model.families.zeros import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson

_CLASSES: list[type[Family]] = [
    *(Gaussian, Lognormal, StudentT, Gamma, Beta, Bernoulli, Binomial, Poisson, NegativeBinomial),
    *(ZeroInflatedPoisson, ZeroInflatedNegativeBinomial, Exponential, Weibull, Loglogistic, Coxph, SmoothHazard),
]
FAMILIES: dict[str, Callable[[], Family]] = {
    **{own.name: own for own in _CLASSES},
    "normal": Gaussian,
    "piecewise": Coxph,
    **dict.fromkeys(["student", "student_t"], StudentT),
    **dict.fromkeys(["nbinomial", "negbin"], NegativeBinomial),
    **dict.fromkeys(["hurdle_poisson", "zeroinflatedpoisson0"], partial(ZeroInflatedPoisson, hurdle=True)),
    **dict.fromkeys(
        ["hurdle_negative_binomial", "zeroinflatednbinomial0"], partial(ZeroInflatedNegativeBinomial, hurdle=True)
    ),
    "zeroinflatedpoisson1": ZeroInflatedPoisson,
    "zeroinflatednbinomial1": ZeroInflatedNegativeBinomial,
    **{f"{own.name}surv": own for own in (Exponential, Weibull, Loglogistic, LognormalSurvival)},
}
