"""Distributions of a response given its linear predictor."""

from jointinla.model.families.base import Family
from jointinla.model.families.beta import Beta
from jointinla.model.families.continuous import Gamma, Gaussian, Lognormal, StudentT
from jointinla.model.families.counts import Bernoulli, Binomial, NegativeBinomial, Poisson

_CLASSES = Gaussian, Lognormal, StudentT, Gamma, Beta, Bernoulli, Binomial, Poisson, NegativeBinomial
FAMILIES: dict[str, type[Family]] = {
    **{own.name: own for own in _CLASSES},
    "normal": Gaussian,
    **dict.fromkeys(["student", "student_t"], StudentT),
    **dict.fromkeys(["nbinomial", "negbin"], NegativeBinomial),
}
