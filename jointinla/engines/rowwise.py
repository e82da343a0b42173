"""How well each row is predicted given theta: with all the data, and with that row left out."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice
from jointinla.engines.posterior import Rowwise
from jointinla.model.families import Gaussian
from jointinla.model.model import Model, Outcome
from jointinla.model.priors import LOG_2PI

_LEAST_FREEDOM = 1e-9  # one less a row's leverage; below it, rounding decides


class Others(NamedTuple):
    """For the rows that are not Gaussian: the first fields of `Rowwise`, and the predictor without its row."""

    predictor: Array
    mean: Array
    variance: Array
    log_mean: Array
    left_out: Array
    centre: Array
    spread: Array  # a variance


def outcomes_of(model: Model, chosen: list[Array] | None) -> tuple[list[Outcome], Array]:
    """The outcomes, cut to the chosen rows; and the places of those that are not Gaussian among all such."""
    rows = [np.arange(len(outcome.response)) for outcome in model.outcomes] if chosen is None else chosen
    places, start = [np.zeros(0, int)], 0
    for outcome, own in zip(model.outcomes, rows, strict=True):
        if not outcome.gaussian:
            places.append(start + own)
            start += len(outcome.response)
    kept = model.outcomes if chosen is None else map(Outcome.keep, model.outcomes, chosen, strict=True)
    return list(kept), np.concatenate(places)


def assemble(
    outcomes: list[Outcome], values: Array, residuals: Array | tuple[Array, Array], others: Others | None
) -> list[Rowwise]:
    """By outcome. `residuals` are the means and variances of the Gaussian rows' predictors less their responses."""
    found, done = [], [0, 0]
    for outcome in outcomes:
        rows = slice(done[outcome.gaussian], done[outcome.gaussian] + len(outcome.response))
        done[outcome.gaussian], parameters = rows.stop, values[list(outcome.scalars)]
        if outcome.gaussian:
            found.append(_gaussian(outcome, residuals[0][rows], residuals[1][rows], parameters[0]))
        elif others:
            own = Others(*(part[rows] for part in others))
            found.append(Rowwise(*own[:5], partial(_chances, outcome, own, parameters)))
    return found


def _gaussian(outcome: Outcome, miss: Array, variance: Array, sigma: Array) -> Rowwise:
    assert isinstance(outcome.family, Gaussian)
    constant = outcome.family.log_jacobian(outcome.response)[:, None] - (np.log(sigma) + LOG_2PI / 2)
    z, leverage = miss / sigma, variance / sigma**2
    square, wider = z * z, 1 + leverage
    freedom = np.where(leverage < 1 - _LEAST_FREEDOM, 1 - leverage, np.nan)
    return Rowwise(
        outcome.working[:, None] + miss,
        constant - (square + leverage) / 2,
        leverage * (square + leverage / 2),
        constant - (np.log(wider) + square / wider) / 2,
        constant + (np.log(freedom) - square / freedom) / 2,
        lambda: np.array([ndtr(-z / np.sqrt(freedom))] * 2),
    )


def _chances(outcome: Outcome, own: Others, parameters: Array) -> Array:
    """The thetas share one set of normal quantiles between them, a mirrored pair each."""
    points = own.centre.shape[1]
    step = np.sqrt(np.maximum(own.spread, 0)) * np.abs(lattice.normals(1, lattice.power_of_two(2 * points))[0, :points])
    ends = [outcome.family.cdf_if_any(outcome.columns, own.centre + sign * step, *parameters) for sign in (1, -1)]
    return np.asarray(np.mean(ends, axis=0))
