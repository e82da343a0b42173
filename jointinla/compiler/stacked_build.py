"""Build the model of hand-stacked rows: the matrices are given, and the scales and priors are attached to them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.coefficients import require_identified, unbounded, with_prior
from jointinla.compiler.hyper import Setting
from jointinla.compiler.hyperparameters import held_coordinates
from jointinla.compiler.layout import covariance_parameters
from jointinla.compiler.priors import CORRELATION_ETA, Priors
from jointinla.compiler.separation import find_separation
from jointinla.compiler.slots import Slot
from jointinla.compiler.stacked import Labelled, StackedModel
from jointinla.compiler.stacked_scales import Scales, Seen, Shared
from jointinla.errors import DataError, some
from jointinla.model.covariance_priors import CovariancePrior, Separation
from jointinla.model.effects import Effects
from jointinla.model.fields import Field
from jointinla.model.model import Coefficients, Model, Outcome
from jointinla.model.parameters import Parameter, Scalar
from jointinla.model.priors import LKJ, Flat, Normal, Prior


class Block(NamedTuple):
    """Correlated effects, level by level from node `start`."""

    start: int
    group: str
    levels: Array
    terms: Sequence[str]  # a name for each effect
    model: str
    settings: Sequence[Setting]


class Builder:
    """Scalars, blocks and fields are added in the model's order. Only the `informative` outcomes give scales."""

    def __init__(self, informative: Sequence[Outcome], coefficients: Sequence[tuple[str, Prior]], nodes: int) -> None:
        self.scales, self.priors = Scales(informative, len(coefficients)), Priors(None, "rinla", [])
        self.scalars: list[Scalar] = []
        self.effects: list[Effects] = []
        self.fields: list[Field] = []
        self.blocks: list[Labelled] = []
        self.notes: list[str] = []
        self._coefficients = self._with_prior(coefficients, nodes)
        self._flat = np.array([isinstance(prior, Flat) for _, prior in coefficients], bool)

    def add_scalar(self, parameter: Parameter, slot: Slot, setting: Setting, unit: float) -> None:
        if (held := setting.held(slot)) is not None:
            self.priors.hold(parameter, held)
            self.scalars.append(Scalar(parameter, Flat(), unit, held))
        else:
            prior = setting.prior_for(slot)
            self.scalars.append(
                Scalar(parameter, self.priors.choose(parameter, prior, prior, setting.sets_prior), unit)
            )

    def add_effects(self, block: Block) -> None:
        size, first = len(block.terms), block.settings[0]
        basis, units, owners = self.scales.effects(slice(block.start, block.start + size * len(block.levels)), size)
        effects = list(zip(map(outcome_name, owners), block.terms, strict=True))
        if len(set(effects)) < size:
            effects = [(outcome, f"{term}[{j}]") for j, (outcome, term) in enumerate(effects, 1)]
        parameters, held = covariance_parameters(effects, block.group), np.full(len(block.settings), np.nan)
        if size == 1:
            shown = str(sd := first.sd_prior(block.model))
            prior: CovariancePrior = Separation((sd,), LKJ(CORRELATION_ETA))
        else:
            shown = f"{(prior := first.wishart(size, block.model, whole=False))} on the block's precision"
        self.priors.chosen |= {own.label: (shown, "formula" if first.sets_prior else "rinla") for own in parameters}
        if any(setting.fixed for setting in block.settings):
            basis, held = np.diag(units), held_coordinates(block.model, parameters, block.settings, units, self.priors)
        self.effects.append(Effects(block.start, len(block.levels), basis, prior, held, parameters))
        self.blocks.append(Labelled(block.group, block.levels, tuple(effects)))

    def add_field(self, field: Field, scalars: Sequence[Scalar], stated: Sequence[bool], labelled: Labelled) -> None:
        """`stated` says of each scalar whether the term sets its prior."""
        for scalar, own in zip(scalars, stated, strict=True):
            if scalar.held is None:
                self.priors.choose(scalar.parameter, scalar.prior, scalar.prior, own)
            else:
                self.priors.hold(scalar.parameter, scalar.held)
        self.scalars += scalars
        self.fields.append(field)
        self.blocks.append(labelled)

    def finish(self, formula: str, outcomes: Sequence[Outcome], rows: Mapping[str, Array]) -> StackedModel:
        self._check_coefficients(outcomes)
        model = Model(tuple(outcomes), self._coefficients, tuple(self.effects), tuple(self.scalars), tuple(self.fields))
        return StackedModel(formula, model, rows, tuple(self.blocks), self.priors.chosen, tuple(self.notes))

    def _with_prior(self, coefficients: Sequence[tuple[str, Prior]], nodes: int) -> Coefficients:
        basis, anchor, owners = self.scales.coefficients()
        size, parameters = len(coefficients), []
        rows, sds = np.eye(size, size + 1), np.full(size, np.inf)
        for j, ((name, prior), owner) in enumerate(zip(coefficients, map(outcome_name, owners), strict=True)):
            parameters.append(parameter := Parameter(f"{owner}~{name}", "fixed", owner, name))
            self.priors.choose(parameter, prior, prior)
            if isinstance(prior, Normal):
                rows[j, size], sds[j] = -prior.mean, prior.sd
        return with_prior(parameters, basis, anchor, {(): rows}, sds, nodes)

    def _check_coefficients(self, outcomes: Sequence[Outcome]) -> None:
        """Refuse flat priors that the rows leave improper, and note what only a prior decides."""
        size, informative = len(self._flat), [seen.outcome for seen in self.scales.seen]
        labels, free = np.array([own.term for own in self._coefficients.parameters], object), self._flat.copy()
        for outcome in outcomes:  # what a copy reaches may be pinned down there
            for part in outcome.parts[outcome in informative :]:
                free[part.design.indices[part.design.indices < size]] = False
        unreached = free.copy()
        for group in self.scales.shared:
            unreached[group.own] = False
            self._check_shared(group, labels[group.own], free[group.own])
        if unreached.any():
            raise DataError(
                f"No observed row depends on {some(labels[unreached])}, whose prior is flat, so the posterior is "
                "improper. Remove it, or give it a precision above 0."
            )

    def _check_shared(self, group: Shared, labels: Array, flat: Array) -> None:
        name = ", ".join(seen.outcome.name for seen in group.members)
        if len(group.conditioning.aliased):
            if flat.any():
                require_identified(name, group.columns, labels.tolist(), flat)
            involved = some(labels[group.conditioning.involved()], 10)
            self.notes.append(f"{name}: {involved} are collinear, so only their priors tell them apart.")
        ends = np.concatenate([seen.outcome.family.ends(seen.outcome.response) for seen in group.members])
        if ends.any() and (separation := find_separation(group.columns, ends)):
            if improper := find_separation(group.columns, ends, flat):
                raise unbounded(name, f"separation by {some(labels[improper.columns], 10)}")
            involved = some(labels[separation.columns], 10)
            self.notes.append(f"{name}: separation by {involved}. Only the priors bound that effect.")


def outcome_name(owner: Seen | None) -> str:
    return "prior" if owner is None else owner.outcome.name
