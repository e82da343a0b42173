"""The hyperparameters of a model, with their priors: family parameters, copies' factors and covariances."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from jointinla.algebra.arrays import Array
from jointinla.compiler.conditioning import Conditioning
from jointinla.compiler.copies import Target
from jointinla.compiler.hyper import FACTOR, Setting, read_block_settings
from jointinla.compiler.layout import Block, Layout
from jointinla.compiler.observations import Observations
from jointinla.compiler.priors import CORRELATION_ETA, FACTOR_WIDTH, Priors
from jointinla.errors import ArgumentError, DataError, some
from jointinla.formula.latent import Copy
from jointinla.formula.submodels import SubModel
from jointinla.formula.syntax import text
from jointinla.model.covariance_priors import CovariancePrior, Separation
from jointinla.model.domains import REAL, Internal
from jointinla.model.effects import Effects
from jointinla.model.families.base import Spread
from jointinla.model.parameters import Parameter, Scalar
from jointinla.model.priors import LKJ, SD_DF, SD_WIDTH, Beta, Flat, HalfT, Normal, Prior

_RINLA_INITIAL, _RINLA_LINEAR = 4.0, 0.001


def state_linear_priors(submodels: Mapping[str, SubModel], layout: Layout, priors: Priors) -> None:
    labels = {parameter.label for parameter in layout.coefficients}
    for name, submodel in submodels.items():
        for term in submodel.linear:
            if (label := f"{name}~{text(term.variable)}") not in labels:
                raise term.variable.error('model="linear" takes one column of numbers. Write this as a fixed term.')
            if (term.mean, term.precision) != (None, None):
                precision = _RINLA_LINEAR if term.precision is None else term.precision
                priors.stated[label] = Normal(term.mean or 0, precision**-0.5) if precision else Flat()


def build_family_scalars(parameters: Sequence[Parameter], outcome: Observations, priors: Priors) -> list[Scalar]:
    defaults = outcome.family.defaults(outcome.response, Spread(outcome.sd, outcome.residual_sd))
    return [
        Scalar(parameter, priors.choose(parameter, auto, rinla), unit=start)
        for parameter, (start, auto, rinla) in zip(parameters, defaults, strict=True)
    ]


def build_factor(label: str, observed: Mapping[str, Observations], layout: Layout, priors: Priors) -> Scalar:
    uses = layout.scales[label]
    setters = list(dict.fromkeys(scale.copy for scale, _ in uses if scale.setting.sets_prior))
    if len(setters) > 1:
        raise setters[1].node.error(f"The prior of {label} is set in two places.")
    scale, piece = next((use for use in uses if use[0].copy in setters), uses[0])
    if not isinstance(scale.copy.scaled, str):
        for other, _ in uses:
            if other.copy is not scale.copy:
                raise other.copy.node.error(f'Two copies would be labelled {label}. Name their factors: scaled="name".')
    if len({other.parameter.within for other, _ in uses}) > 1:
        raise uses[-1][0].copy.node.error(f"The copies that share {label} must all have the same range=.")
    if scale.setting.fixed:
        priors.hold(scale.parameter, scale.setting.initial or 1)
        return Scalar(scale.parameter, Flat(), unit=1, held=scale.setting.initial)
    if scale.copy.term is None:
        size = observed[scale.copy.source].sd * _time_factor(scale.copy, observed[scale.parameter.outcome])
    else:  # an effect of the source's size, times the copy's columns
        assert piece.target is not None
        ratios = _root_mean_square(piece.values) / _root_mean_square(_columns(observed, piece.target))
        size = observed[piece.target[0]].sd * float(np.max(ratios) or 1)
    unit = observed[scale.parameter.outcome].sd / size
    domain = scale.parameter.domain
    auto: Prior
    if domain.high < math.inf:
        auto, unit = Beta(1, 1, domain.low, domain.high), (domain.low + domain.high) / 2
    else:
        low = 0 if domain == REAL else domain.low
        auto, unit = Normal(low, FACTOR_WIDTH * unit), low + unit
    rinla = scale.setting.prior_for(replace(FACTOR, scale=Internal(domain)))
    return Scalar(scale.parameter, priors.choose(scale.parameter, auto, rinla, bool(setters)), unit=unit)


def _time_factor(copy: Copy, seen: Observations) -> float:
    """What turns the size of a predictor into that of its slope or its area."""
    if copy.what not in ("slope", "area"):
        return 1.0
    times = seen.pieces[0].rows.clock(copy.what)
    typical = float(_root_mean_square(times)) or 1.0
    spread = float(times.std())
    return typical if copy.what == "area" else 1 / (spread if spread > 1e-6 * typical else typical)


def build_effects(block: Block, observed: Mapping[str, Observations], priors: Priors) -> Effects:
    size, parameters = len(block.effects), block.parameters()
    setters = list(dict.fromkeys(effect.term for effect in block.effects if effect.term.hyper))
    if len(setters) > 1:
        raise setters[1].node.error("This block's prior is set in two places. Set it on one of its terms.")
    term = setters[0] if setters else block.effects[0].term
    settings = read_block_settings(term.node, term.hyper or {}, size)

    bases, units, auto = [], [], []
    for name in dict.fromkeys(effect.outcome for effect in block.effects):
        own = [effect for effect in block.effects if effect.outcome == name]
        conditioning = Conditioning(np.column_stack([_columns(observed, (name, e.term))[:, e.column] for e in own]))
        if len(conditioning.aliased):
            labels = [effect.label for effect, involved in zip(own, conditioning.involved(), strict=True) if involved]
            raise DataError(
                f"Outcome {name!r}: the columns of the random effects {some(labels)} are zero or collinear, so their "
                "variances cannot be told apart. Remove one."
            )
        bases.append(conditioning.basis * observed[name].residual_sd)
        units += list(observed[name].residual_sd / conditioning.length)
        auto += [HalfT(SD_DF, SD_WIDTH * observed[name].sd / spread) for spread in conditioning.spread]

    prior = _covariance_prior(block, settings, auto, priors)
    if not any(setting.fixed for setting in settings):
        return Effects(
            block.start, len(block.group), block_diag(*bases), prior, np.full(len(settings), np.nan), parameters
        )
    # These are in the user's coordinates, so the basis only scales.
    held = held_coordinates(block.model, parameters, settings, np.array(units), priors)
    return Effects(block.start, len(block.group), np.diag(units), prior, held, parameters)


def _covariance_prior(
    block: Block, settings: Sequence[Setting], auto: Sequence[Prior], priors: Priors
) -> CovariancePrior:
    size, parameters, first = len(block.effects), block.parameters(), settings[0]
    lkj = LKJ(CORRELATION_ETA)
    if size == 1:
        return Separation((priors.choose(parameters[0], auto[0], first.sd_prior(block.model), first.sets_prior),), lkj)
    overridden = [parameter.label for parameter in parameters if parameter.label in priors.overrides]
    if first.sets_prior and overridden:
        raise ArgumentError(f"The prior of {overridden[0]} is set both in the formula and in priors=.")
    if first.sets_prior or (priors.default == "rinla" and len(overridden) < len(parameters)):
        if overridden:
            raise ArgumentError(
                f"priors= sets {some(overridden)}, which is only part of a Wishart prior. Set every sd and correlation "
                "of the block, or set the Wishart with param= on its term."
            )
        wishart = first.wishart(size, block.model)
        origin = "formula" if first.sets_prior else "rinla"
        priors.chosen |= {parameter.label: (f"{wishart} on the block's precision", origin) for parameter in parameters}
        return wishart
    sds = tuple(priors.choose(parameter, own, own) for parameter, own in zip(parameters, auto, strict=False))
    correlation, *others = {priors.choose(parameter, lkj, lkj) for parameter in parameters[size:]}
    if others or not isinstance(correlation, LKJ):
        raise ArgumentError(f"One lkj prior covers all of {some(p.label for p in parameters[size:])}. Set them alike.")
    return Separation(sds, correlation)


def held_coordinates(
    model: str | None, parameters: Sequence[Parameter], settings: Sequence[Setting], units: Array, priors: Priors
) -> Array:
    """The coordinates of the covariance that `fixed=TRUE` holds at `initial`."""
    size, node = len(units), settings[0].node
    if model == "iidkd":
        raise node.error(f'The hyperparameters of "iidkd" cannot be fixed. Use model="iid{size}d".')
    usual = [_RINLA_INITIAL] * size + [_RINLA_INITIAL * (size == 2)] * (len(settings) - size)
    initial = [default if s.initial is None else s.initial for s, default in zip(settings, usual, strict=True)]
    half = np.where([bool(setting.fixed) for setting in settings], initial, np.nan) / 2
    sds, correlations = np.exp(-half[:size]), np.tanh(half[size:])
    for parameter, value in zip(parameters, [*sds, *correlations], strict=True):
        if not math.isnan(value):
            priors.hold(parameter, value)
    angles = half[size:]
    if not np.isnan(angles[size - 1 :]).all():  # beyond the first effect's, partial correlations are other numbers
        matrix, (i, j) = np.eye(size), np.triu_indices(size, 1)
        matrix[i, j] = matrix[j, i] = correlations
        if np.isnan(angles).any() or np.linalg.eigvalsh(matrix)[0] <= 0:
            raise node.error("Fix only correlations with the first effect, or all of them as a valid matrix.")
        lower = np.linalg.cholesky(matrix)
        angles = np.arctanh(lower[j, i] / np.sqrt(1 - np.cumsum(lower**2, axis=1) + lower**2)[j, i])
    return np.concatenate([np.log(sds / units), angles])


def _columns(observed: Mapping[str, Observations], target: Target) -> Array:
    return next(piece.values for piece in observed[target[0]].pieces if piece.target == target and not piece.copied)


def _root_mean_square(columns: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(columns**2, axis=0)))
