"""The priors of a field of `ji.fit`."""

import numpy as np

from jointinla.compiler.fields.placed import PlacedField
from jointinla.compiler.fields.shape import Hyper
from jointinla.compiler.observations import Observations
from jointinla.compiler.priors import Priors
from jointinla.errors import DataError
from jointinla.model.fields import Field
from jointinla.model.parameters import Scalar
from jointinla.model.priors import SD_DF, SD_WIDTH, Beta, Flat, HalfT, Prior


def build_field(placed: PlacedField, seen: Observations, first: int, priors: Priors) -> tuple[Field, list[Scalar]]:
    """With its scalars, which go into the model from the position `first`."""
    shape, scalars = placed.shape, []
    weights = (own.values for own in seen.pieces if own.target == (placed.outcome, placed.term) and not own.copied)
    if not (weight := float(np.sqrt(np.mean(next(weights, np.ones(1)) ** 2)))):  # a baseline hazard has no piece
        raise DataError(f"The weight of {placed.label} is zero in every row. Remove the term.")
    for hyper, parameter in zip(shape.hyper, placed.parameters, strict=True):
        setting = hyper.setting
        if hyper.held is None:
            width = SD_WIDTH * (seen.sd / weight / shape.spread if parameter.kind == "sd" else 1)
            stated = hyper.prior() if setting.sets_prior or priors.default == "rinla" else None
            prior = priors.choose(parameter, _auto(hyper, width), stated, setting.sets_prior)
        elif setting.sets_prior:
            raise setting.node.error(f"{parameter.label} is fixed, so a prior has no effect. Remove one of the two.")
        else:
            priors.hold(parameter, hyper.held)
            prior = Flat()
        scalars.append(shape.scalar(hyper, parameter, prior, seen.residual_sd / weight / 2))
    return shape.field(placed.start, first, seen.sd / weight), scalars


def _auto(hyper: Hyper, width: float) -> Prior:
    """A correlation or a share is uniform, as a block's one correlation is."""
    domain = hyper.domain
    return Beta(1, 1, domain.low, domain.high) if domain.high < np.inf else HalfT(SD_DF, width)
