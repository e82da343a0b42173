"""Distributions of a response given its linear predictor."""

from jointinla.model.families.base import Family
from jointinla.model.families.beta import Beta
from jointinla.model.families.continuous import Gamma, Gaussian, Lognormal, StudentT
from jointinla.model.families.counts import Binomial, NegativeBinomial, Poisson

FAMILIES: dict[str, type[Family]] = {
    **{own.name: own for own in (Gaussian, Lognormal, StudentT, Gamma, Beta, Binomial, Poisson, NegativeBinomial)},
    "normal": Gaussian,
    "student_t": StudentT,
    "bernoulli": Binomial,
    "nbinomial": NegativeBinomial,
}
