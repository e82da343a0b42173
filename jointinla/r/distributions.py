"""Densities, probabilities, quantiles and random numbers. The draws follow R's laws, but are not R's draws."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # which loads its slow `stats` only when that is used

from jointinla.r import values as v
from jointinla.r.calling import builtin
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.indexing import take
from jointinla.r.values import Kind

generator = np.random.default_rng()

# From R's parameters to SciPy's law and its arguments.
_LAWS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "norm": lambda mean=0, sd=1: (scipy.stats.norm, mean, sd),
    "lnorm": lambda meanlog=0, sdlog=1: (scipy.stats.lognorm, sdlog, 0, np.exp(meanlog)),
    "logis": lambda location=0, scale=1: (scipy.stats.logistic, location, scale),
    "unif": lambda min=0, max=1: (scipy.stats.uniform, min, max - min),
    "exp": lambda rate=1: (scipy.stats.expon, 0, 1 / rate),
    "gamma": lambda shape, rate=1, scale=None: (scipy.stats.gamma, shape, 0, 1 / rate if scale is None else scale),
    "beta": lambda shape1, shape2: (scipy.stats.beta, shape1, shape2),
    "weibull": lambda shape, scale=1: (scipy.stats.weibull_min, shape, 0, scale),
    "t": lambda df: (scipy.stats.t, df),
    "chisq": lambda df: (scipy.stats.chi2, df),
    "pois": lambda lambda_: (scipy.stats.poisson, lambda_),
    "binom": lambda size, prob: (scipy.stats.binom, size, prob),
    "nbinom": lambda size, prob=None, mu=None: (scipy.stats.nbinom, size, prob if mu is None else size / (size + mu)),
}
RANDOM = {"sample", *(f"r{name}" for name in _LAWS)}


def _recycled(law: Callable[..., tuple[Any, ...]], given: tuple[Any, ...], size: int) -> tuple[Any, ...]:
    return law(*(None if x is None else v.recycle(v.numbers(x), size) for x in given))


def _evaluated(law: Callable[..., tuple[Any, ...]], method: str, x: Any, given: tuple[Any, ...]) -> Any:
    arguments = [x, *(own for own in given if own is not None)]
    longest = max(arguments, key=v.length) if all(map(v.length, arguments)) else np.zeros(0)
    family, *parameters = _recycled(law, given, v.length(longest))
    is_discrete = isinstance(family, scipy.stats.rv_discrete)
    compute = getattr(family, method.replace("pdf", "pmf") if is_discrete else method)
    found = compute(v.recycle(v.numbers(x), v.length(longest)), *parameters)
    return v.like(longest, np.maximum(found, 0) if is_discrete and method in ("ppf", "isf") else found, Kind.NUMBER)


def _offer(name: str, law: Callable[..., tuple[Any, ...]]) -> None:
    def density(x: Any, *given: Any) -> Any:
        return _evaluated(law, "logpdf" if given[-1] else "pdf", x, given[:-1])

    def probability(q: Any, *given: Any) -> Any:
        *given_, lower_tail, log_p = given
        return _evaluated(law, "log" * bool(log_p) + ("cdf" if lower_tail else "sf"), q, tuple(given_))

    def quantile(p: Any, *given: Any) -> Any:
        return _evaluated(law, "ppf" if given[-1] else "isf", p, given[:-1])

    def draws(n: Any, *given: Any) -> Any:
        size = v.count(n, "n") if v.length(n) == 1 else v.length(n)
        family, *parameters = _recycled(law, given, size)
        if family is scipy.stats.binom:
            parameters[0] = parameters[0].astype(int)
        return family.rvs(*parameters, size=size, random_state=generator).astype(float)

    last = {"d": {"log": False}, "p": {"lower_tail": True, "log_p": False}, "q": {"lower_tail": True}, "r": {}}
    for (prefix, flags), function in zip(last.items(), (density, probability, quantile, draws), strict=True):
        first, _ = inspect.signature(function).parameters.values()
        after = [first.replace(name=flag, default=default) for flag, default in flags.items()]
        parameters = [first, *inspect.signature(law).parameters.values(), *after]
        vars(function)["__signature__"] = inspect.Signature(parameters)  # so that R's names are matched
        builtin(prefix + name, script_only=prefix == "r")(function)


for _name, _law in _LAWS.items():
    _offer(_name, _law)


@builtin("set.seed", script_only=True)
def set_seed(seed: Any) -> None:
    generator.bit_generator.state = np.random.PCG64(int(v.number(seed, "seed")) % 2**32).state


@builtin("sample", script_only=True)
def sample(x: Any, size: Any = None, replace: bool = False, prob: Any = None) -> Any:
    if v.is_frame(x):
        raise Unsupported("sample() takes a vector here")
    if v.length(x) == 1 and v.kind_of(x) is Kind.NUMBER and not v.is_factor(x) and v.number(x, "x") >= 1:
        x = np.arange(1.0, v.count(x, "x") + 1)
    count = v.length(x) if size is None else v.count(size, "size")
    if count > v.length(x) and not replace:
        raise RError("cannot take a sample larger than the population when 'replace = FALSE'")
    weights = None if prob is None else v.numbers(prob) / v.numbers(prob).sum()
    return take(x, generator.choice(v.length(x), count, bool(replace), weights))
