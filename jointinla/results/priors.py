"""A model's prior, taken apart: into its factors, and into each parameter's own density."""

from collections.abc import Iterator, Mapping

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.stacked import StackedModel
from jointinla.errors import ArgumentError, some
from jointinla.model.covariance_priors import Wishart
from jointinla.model.domains import Domain
from jointinla.model.effects import Effects, sds_and_correlations
from jointinla.model.model import multiplier
from jointinla.model.parameters import Parameter
from jointinla.model.priors import LKJ, Flat, Normal, Prior

Labels = tuple[str, ...]


def flat(compiled: CompiledModel | StackedModel) -> list[Parameter]:
    """The parameters whose prior is improper."""
    return [own for own in compiled.model.parameters if compiled.chosen_priors[own.label][0].startswith(str(Flat()))]


def log_factors(
    compiled: CompiledModel, theta: Array, coefficients: Array, others: Mapping[str, Prior]
) -> dict[Labels, Array]:
    """Each factor of the prior at each draw, by the labels that it covers, with `others` in place of the model's own.

    These are log densities of the parameters as the summary shows them, up to constants.
    """
    model, scalars = compiled.model, compiled.model.scalar_values(theta)
    own = model.coefficients.parameters
    standard = sum(
        multiplier(part.factors, scalars) * (part.design[:, : len(own)] @ coefficients + part.offset[:, None])
        for part in model.coefficients.prior
    )
    rows = zip(_proper(compiled), np.asarray(standard), strict=True)
    found: dict[Labels, Array] = {(own[j].label,): -(row**2) / 2 for j, row in rows}
    for parameter, value in zip(own, coefficients, strict=True):
        if parameter.label in others:
            found[parameter.label,] = others[parameter.label].log_density(value)[0]
    for j in model.free_scalars:
        label = model.scalars[j].parameter.label
        found[label,] = others.get(label, model.scalars[j].prior).log_density(scalars[j])[0]
    for block, own_theta in model.by_block(theta):
        found |= _block_factors(block, block.root(own_theta), others)
    return found


def _block_factors(block: Effects, root: Array, others: Mapping[str, Prior]) -> dict[Labels, Array]:
    size, prior, free = block.size, block.prior, tuple(parameter.label for parameter in block.parameters)
    sds, matrices = sds_and_correlations(root)[:size], root.transpose(2, 0, 1)
    log_sd, log_det = np.log(sds).sum(axis=0), 2 * np.linalg.slogdet(matrices)[1]
    given = [label for label in free if label in others]
    if isinstance(prior, Wishart) and not given:
        rest = prior.rest(root, lambda: np.linalg.inv(matrices).transpose(1, 2, 0))[0]
        return {free: rest + prior.det_power * log_det + size * log_sd} if free else {}
    if isinstance(prior, Wishart) and len(given) < len(free):
        raise ArgumentError(
            f"{some(given)} is only part of a Wishart prior. Set every sd and correlation of the block."
        )
    found: dict[Labels, Array] = {
        (entry.label,): others.get(entry.label, own).log_density(sd)[0]
        for entry, own, sd in zip(block.entries, prior.marginals(), sds, strict=False)
        if entry.label in free
    }
    if correlations := tuple(parameter.label for parameter in block.parameters if parameter.kind == "cor"):
        lkj, *unlike = {others.get(label, getattr(prior, "correlation", None)) for label in correlations}
        if unlike or not isinstance(lkj, LKJ):
            raise ArgumentError(f"One lkj prior covers all of {some(correlations)}. Set them alike.")
        found[correlations] = (lkj.eta - 1) * (log_det - 2 * log_sd)
    return found


def marginals(compiled: CompiledModel, theta: Array) -> dict[str, Prior | None]:
    """Each parameter's own prior; None where fixing other entries of a covariance leaves it no closed form.

    An intercept's can depend on the factors on copies, which are taken from the one `theta`.
    """
    model = compiled.model
    known: list[Prior | None] = [*_coefficient_marginals(compiled, theta)]
    known += [model.scalars[j].prior for j in model.free_scalars]
    for block in model.effects:
        held, own = ~np.isnan(block.held), block.prior.marginals()
        tied = np.repeat([False, held[block.size :].any()], [block.size, len(held) - block.size])
        tied |= isinstance(block.prior, Wishart) and held.any()
        known += [None if tied[j] else own[j] for j in block.free]
    return dict(zip((parameter.label for parameter in compiled.model.parameters), known, strict=True))


def density(prior: Prior, domain: Domain, values: Array) -> Array:
    """Of a proper prior on a parameter with this range. It is zero outside the range, and at its ends."""
    inside, found = domain.holds(values), np.zeros(values.shape)
    found[inside] = np.exp(prior.log_density(values[inside])[0])
    return found / prior.mass(domain)


def _proper(compiled: CompiledModel) -> list[int]:
    """The coefficient that each row of the model's prior belongs to."""
    improper = flat(compiled)
    return [j for j, parameter in enumerate(compiled.model.coefficients.parameters) if parameter not in improper]


def _coefficient_marginals(compiled: CompiledModel, theta: Array) -> Iterator[Prior]:
    coefficients, scalars = compiled.model.coefficients, compiled.model.scalar_values(theta[:, None])[:, 0]
    size, proper = len(coefficients.parameters), _proper(compiled)
    rows, offset = np.eye(size), np.zeros(size)
    rows[proper] = 0
    for part in coefficients.prior:
        rows[proper] += multiplier(part.factors, scalars) * part.design[:, :size].toarray()
        offset[proper] += multiplier(part.factors, scalars) * part.offset
    for row in np.linalg.inv(rows):  # a coefficient, as a sum of independent standard normal and flat variables
        sd = float(np.linalg.norm(row[proper]))
        yield Flat() if (abs(np.delete(row, proper)) > 1e-12 * min(sd, 1)).any() else Normal(float(-row @ offset), sd)
