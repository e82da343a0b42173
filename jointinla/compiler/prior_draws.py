"""Draws of a model's parameters and random effects from their priors, which must be proper."""

import numpy as np
from scipy import special

from jointinla.algebra.arrays import Array
from jointinla.compiler.simulation import draw_effects
from jointinla.errors import ArgumentError, some
from jointinla.model import priors
from jointinla.model.covariance_priors import Wishart
from jointinla.model.domains import POSITIVE, REAL, Domain
from jointinla.model.effects import Effects, sds_and_correlations
from jointinla.model.model import Model, multiplier

_TINY = 1e-150  # a vague gamma draw underflows, and its inverse must stay finite


def draw_prior(model: Model, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The scalars and the latent field, with a column for each draw."""
    scalars = np.empty((len(model.scalars), count))
    for own, scalar in zip(scalars, model.scalars, strict=True):
        own[:] = draw(scalar.prior, scalar.parameter.domain, count, rng) if scalar.held is None else scalar.held
    roots = [_roots(block, count, rng) for block in model.effects]
    effects = draw_effects(model, roots, _coefficients(model, scalars, rng), rng)
    return scalars, np.vstack([effects, *(field.draw(scalars, rng) for field in model.fields)])


def _coefficients(model: Model, scalars: Array, rng: np.random.Generator) -> Array:
    """Those that make each row of their prior a standard normal draw."""
    size, parts = len(model.coefficients.parameters), model.coefficients.prior
    factors = np.array([multiplier(part.factors, scalars) for part in parts])
    designs = np.array([part.design[:, :size].toarray() for part in parts])
    targets = rng.standard_normal((scalars.shape[1], size)) - factors.T @ np.array([part.offset for part in parts])
    pairs = zip(factors.T, targets, strict=True)
    return np.column_stack([np.linalg.solve(np.tensordot(own, designs, 1), target) for own, target in pairs])


def draw(prior: priors.Prior, domain: Domain, count: int, rng: np.random.Generator) -> Array:
    """The prior is cut off at the ends of the range."""
    if not prior.proper:
        raise ArgumentError(f"The prior {prior} cannot be drawn from. Give another in priors=.")
    above = (1 - rng.random(count)) * prior.mass(domain)
    match prior if domain in (REAL, POSITIVE) else None:
        case priors.Normal(mean, sd):
            return np.asarray(mean - sd * special.ndtri(above))
        case priors.StudentT(df, centre, scale):
            return np.asarray(centre - scale * special.stdtrit(df, above))
        case priors.HalfNormal(scale):
            return draw(priors.Normal(0, scale), POSITIVE, count, rng)
        case priors.HalfT(df, scale):
            return draw(priors.StudentT(df, 0, scale), POSITIVE, count, rng)
        case priors.LogNormal(meanlog, sdlog):
            return rng.lognormal(meanlog, sdlog, count)
        case priors.Gamma(shape, rate):
            return np.maximum(rng.gamma(shape, 1, count), _TINY) / rate
        case priors.Exponential(rate):
            return rng.exponential(1 / rate, count)
        case priors.PrecisionGamma(shape, rate):
            return draw(priors.Gamma(shape, rate), POSITIVE, count, rng) ** -0.5
    coordinates, below = prior.tabulated(domain)
    return domain.value(np.interp(rng.random(count) * below[-1], below, coordinates))


def _roots(block: Effects, count: int, rng: np.random.Generator) -> Array:
    size, prior, free = block.size, block.prior, np.isnan(block.held)
    held = block.root(np.tile(block.initial()[:, None], count))
    if not free.any():
        return held
    if not (free.all() if isinstance(prior, Wishart) else free[size:].all() or not free[size:].any()):
        labels = some(parameter.label for parameter in block.parameters)
        raise ArgumentError(f"The prior of {labels} cannot be drawn from while part of it is fixed. Fix all or none.")
    if isinstance(prior, Wishart):
        whitener = np.linalg.inv(_bartlett(prior.df, size, count, rng))
        return np.einsum("ij,dkj->ikd", np.linalg.cholesky(prior.scale), whitener)
    sds = np.array([draw(own, POSITIVE, count, rng) for own in prior.sds])
    sds = np.where(free[:size, None], sds, sds_and_correlations(held)[:size])
    # The correlations of a Wishart matrix with these degrees of freedom have the LKJ law.
    df = 2 * prior.correlation.eta + size - 1
    root = _bartlett(df, size, count, rng).transpose(1, 2, 0) if free[size:].any() else held
    return np.asarray(root * (sds / np.linalg.norm(root, axis=1))[:, None])


def _bartlett(df: float, size: int, count: int, rng: np.random.Generator) -> Array:
    """Cholesky factors of Wishart matrices with the identity as their scale, one in each row."""
    lower, diagonal = np.tril(rng.standard_normal((count, size, size)), -1), np.arange(size)
    lower[:, diagonal, diagonal] = np.sqrt(np.maximum(rng.chisquare(df - diagonal, (count, size)), _TINY))
    return lower
