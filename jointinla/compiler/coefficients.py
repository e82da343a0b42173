"""The fixed effects of a model: their priors, and the basis and anchor that keep the engines' numbers small."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from jointinla.algebra.arrays import Array
from jointinla.compiler.conditioning import Conditioning
from jointinla.compiler.layout import Layout
from jointinla.compiler.observations import Observations
from jointinla.compiler.priors import COEFFICIENT_WIDTH, Priors
from jointinla.compiler.separation import find_separation
from jointinla.errors import DataError, some
from jointinla.model.model import Coefficients, Factors, Part
from jointinla.model.parameters import Parameter
from jointinla.model.priors import LOG_2PI, Flat, Normal

_RINLA_SD = math.sqrt(1000)


def build_coefficients(
    observed: Mapping[str, Observations],
    order: Sequence[str],
    parts: Mapping[str, Sequence[Part]],
    layout: Layout,
    priors: Priors,
) -> Coefficients:
    size = len(layout.coefficients)
    rows: dict[Factors, Array] = {(): np.zeros((size, size + 1))}  # the prior's rows, with their offsets last
    sds, averaged = np.full(size, np.inf), np.zeros(size, bool)
    for name, outcome in observed.items():
        own, has_intercept = layout.fixed[name], outcome.design.submodel.fixed.intercept
        width = COEFFICIENT_WIDTH * (outcome.sd if has_intercept else outcome.root_mean_square)
        for j, spread in enumerate(outcome.conditioning.spread, own.start):
            parameter, is_intercept = layout.coefficients[j], has_intercept and j == own.start
            auto = Normal(outcome.working.mean(), width) if is_intercept else Normal(0, width / spread)
            prior = priors.choose(parameter, auto, Flat() if is_intercept else Normal(0, _RINLA_SD))
            if isinstance(prior, Normal):
                rows[()][j, [j, size]], sds[j] = (1, -prior.mean), prior.sd
            if is_intercept and prior is auto:
                priors.chosen[parameter.label] = f"{prior} on the average of the fixed predictor", "auto"
                rows[()][j, j], averaged[j] = 0, True
                for part in parts[name]:
                    average = np.append(part.design.sum(axis=0)[:size], part.offset.sum()) / len(part.offset)
                    rows.setdefault(part.factors, np.zeros((size, size + 1)))[j] += average
        if (flat := np.isinf(sds[own])).any():
            columns, labels = outcome.pieces[0].values, outcome.design.fixed.labels
            if len(outcome.conditioning.aliased):
                require_identified(name, columns, labels, flat)
            # A prior on the average predictor leaves the intercept itself free.
            if outcome.separation and (separation := find_separation(columns, outcome.ends, flat | averaged[own])):
                raise unbounded(name, outcome.describe_separation(separation))
    basis = block_diag(*(outcome.conditioning.basis * outcome.residual_sd for outcome in observed.values()))
    return with_prior(layout.coefficients, basis, _anchor(observed, order, parts, layout), rows, sds, layout.nodes)


def with_prior(
    parameters: Sequence[Parameter],
    basis: Array,
    anchor: Mapping[Factors, Array],
    rows: Mapping[Factors, Array],
    sds: Array,
    nodes: int,
) -> Coefficients:
    """Each of `rows`, whose offsets come last, is normal around zero with its one of `sds`. Infinity is flat."""
    proper, parts = np.isfinite(sds), []
    for factors, matrix in rows.items():
        standard = matrix[proper] / sds[proper, None]
        design = sparse.csr_array(standard[:, :-1])
        design.resize(len(standard), nodes)
        parts.append(Part(factors, design, standard[:, -1]))
    log_normaliser = float(-np.sum(np.log(sds[proper]) + LOG_2PI / 2))
    return Coefficients(tuple(parameters), basis, anchor, tuple(parts), log_normaliser)


def _anchor(
    observed: Mapping[str, Observations], order: Sequence[str], parts: Mapping[str, Sequence[Part]], layout: Layout
) -> dict[Factors, Array]:
    """Least-squares coefficients, as a polynomial in the factors: an outcome's own terms take up what it copies."""
    anchor: dict[Factors, Array] = {(): np.zeros(len(layout.coefficients))}
    for name in order:
        outcome = observed[name]
        targets: dict[Factors, Array] = {(): outcome.net_response}
        if outcome.family.pivot:
            targets[parts[name][-1].factors] = -parts[name][-1].offset
        for piece in outcome.pieces:
            if piece.copied and piece.index is None:
                shifts: dict[Factors, Array] = {(): np.ones(1)}
                if piece.target is not None:
                    shifts = {key: shift[layout.fixed[piece.target[0]]] for key, shift in anchor.items()}
                for key, shift in shifts.items():
                    if shift.any():
                        both = tuple(sorted(key + layout.factors(piece)))
                        targets[both] = targets.get(both, 0) - piece.values @ shift
        for key, target in targets.items():
            anchor.setdefault(key, np.zeros_like(anchor[()]))[layout.fixed[name]] = outcome.conditioning.regress(target)
    return anchor


def require_identified(name: str, columns: Array, labels: Sequence[str], flat: Array) -> None:
    conditioning = Conditioning(columns[:, flat])
    if len(conditioning.aliased):
        involved = np.array(labels)[flat][conditioning.involved()]
        raise DataError(
            f"Outcome {name!r}: the columns {some(involved.tolist(), 10)} are collinear and have flat priors, so the "
            "posterior is improper. Remove one of them, or give it a normal prior."
        )


def unbounded(name: str, separation: str) -> DataError:
    return DataError(
        f"Outcome {name!r}: there is {separation}. With flat priors, nothing keeps the coefficients finite. Give them "
        "normal priors, or merge levels or remove a term."
    )
