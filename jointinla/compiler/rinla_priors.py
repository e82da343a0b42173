"""R-INLA's priors by name. Each is a law of some function of its internal parameter, theta."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from jointinla.model.complexity_priors import PCDegrees, PCFromOne, PCFromZero, PCShape, PCSize, Penalised
from jointinla.model.domains import ABOVE_TWO, CORRELATION, LOG_PRECISION, POSITIVE, REAL, SHARE, Internal
from jointinla.model.priors import Beta, Carried, Exponential, Flat, Gamma, LogNormal, Normal, PrecisionGamma, Prior

_THETA, _EXP, _EXP_OF_MINUS = Internal(REAL), Internal(POSITIVE), Internal(POSITIVE, -1)


class Named(NamedTuple):
    param: tuple[str, ...]
    meaning: str
    law: Callable[..., Prior]
    scale: Internal  # from the law's own variable to theta

    def on(self, scale: Internal, *param: float) -> Prior:
        """The prior of the parameter that `scale` takes to theta."""
        law = self.law(*param)
        if scale == self.scale:
            return law
        if isinstance(law, Gamma) and scale == LOG_PRECISION:
            return PrecisionGamma(law.shape, law.rate)
        if isinstance(law, Normal) and self.scale == _THETA and scale.domain == POSITIVE:
            return LogNormal((law.mean - scale.shift) / scale.factor, law.sd / abs(scale.factor))
        return Carried(law, self.scale, scale)


def _normal(mean: float, precision: float) -> Prior:
    return Normal(mean, 1 / math.sqrt(precision)) if precision else Flat()


def _beyond(prior: type[Penalised]) -> Callable[[float, float], Prior]:
    """From the chance of lying further from the simpler model than a limit."""

    def law(limit: float, chance: float) -> Prior:
        if not prior.support.holds(np.array(limit)):
            raise ValueError
        return prior(-math.log(chance) / float(prior.distance(np.array(limit, float))[0]))

    return law


def _from_one(limit: float, chance: float) -> Prior:
    from scipy.optimize import brentq

    def excess(log_rate: float) -> float:
        rate = math.exp(log_rate)
        return math.expm1(-rate * math.sqrt(1 - limit)) / math.expm1(-rate * PCFromOne.farthest) - chance

    if not (abs(limit) < 1 and chance < 1):
        raise ValueError
    return PCFromOne(math.exp(brentq(excess, -30, 30)))


RINLA_PRIORS: Mapping[str, Named] = {
    "loggamma": Named(("shape", "rate"), "exp(theta) is gamma", Gamma, _EXP),
    **dict.fromkeys(["normal", "gaussian"], Named(("mean", "precision"), "theta is normal", _normal, _THETA)),
    "pc.prec": Named(
        ("u", "a"),
        "the sd is exponential, with P(sd > u) = a",
        lambda u, a: Exponential(-math.log(a) / u),
        LOG_PRECISION,
    ),
    **dict.fromkeys(
        ["logtnormal", "logtgaussian"],
        Named(("mean", "precision"), "the sd is normal, cut off at 0", _normal, LOG_PRECISION),
    ),
    "wishart1d": Named(("r", "R"), "exp(theta) is gamma(r / 2, R / 2)", lambda r, R: Gamma(r / 2, R / 2), _EXP),
    "flat": Named((), "flat on theta", Flat, _THETA),
    "logflat": Named((), "flat on exp(theta)", Flat, _EXP),
    "logiflat": Named((), "flat on exp(-theta)", Flat, _EXP_OF_MINUS),
    "logitbeta": Named(("a", "b"), "the inverse logit of theta is beta", Beta, Internal(SHARE)),
    "betacorrelation": Named(
        ("a", "b"), "(1 + rho) / 2 is beta", lambda a, b: Beta(a, b, -1, 1), Internal(CORRELATION)
    ),
    "pc.cor0": Named(
        ("u", "a"), "shrinks to rho = 0, with P(abs(rho) > u) = a", _beyond(PCFromZero), Internal(CORRELATION)
    ),
    "pc.cor1": Named(("u", "a"), "shrinks to rho = 1, with P(rho > u) = a", _from_one, Internal(CORRELATION)),
    "pc.dof": Named(
        ("u", "a"), "shrinks a t to the normal, with P(dof < u) = a", _beyond(PCDegrees), Internal(ABOVE_TWO)
    ),
    "pc.mgamma": Named(("rate",), "shrinks to the Poisson, where exp(theta) is the size", PCSize, _EXP),
    "pc.gamma": Named(("rate",), "the same, where exp(-theta) is the size", PCSize, _EXP_OF_MINUS),
    "pc.alphaw": Named(("rate",), "shrinks a Weibull's shape, exp(theta / 10), to 1", PCShape, Internal(POSITIVE, 10)),
}
ALIASES = {"pc.rho0": "pc.cor0", "pc.rho1": "pc.cor1"}
