"""Put the model together: the outcomes on its own field, then the scalars, the blocks of effects and the fields."""

from dataclasses import replace

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.hyper import Setting
from jointinla.compiler.stacked import Labelled
from jointinla.compiler.stacked_build import Builder, outcome_name
from jointinla.errors import DataError
from jointinla.model.families import Gaussian
from jointinla.model.families.weighted import WeightedGaussian
from jointinla.model.model import Outcome, Part
from jointinla.model.parameters import Parameter
from jointinla.rinla.plan import Likelihood
from jointinla.rinla.translation import maps, pseudo
from jointinla.rinla.translation.copies import Factor
from jointinla.rinla.translation.families import Observed
from jointinla.rinla.translation.placement import Placement
from jointinla.rinla.translation.stack import Stack
from jointinla.rinla.translation.structured import Structured


class Assembly:
    """`first_scalar` says where the scalars of each family, by its number, and of each term, by its name, begin."""

    def __init__(self, stack: Stack, formula: str) -> None:
        self.stack, families, latent = stack, stack.families, stack.latent
        stops = np.cumsum([0, *(len(family.slots) for family in families)]).tolist()
        self.first_scalar: dict[int | str, int] = dict(enumerate(stops[:-1]))
        self._noises = {
            j: noise
            for j, family in enumerate(families)
            if isinstance(family.family, Gaussian)
            and family.family.normal
            and (noise := family.settings[0].held(family.slots[0])) is not None
        }
        written = [self._written(j, name, own) for j, (name, own) in enumerate(stack.observed.items())]
        self._equations = pseudo.solve(latent, written, self._noises)
        self.placement = placement = Placement(latent, self._equations, stops[-1])
        if not placement.width:
            raise DataError("This formula has no terms. Add an intercept.")
        outcomes = {j: self._placed(j, own) for j, own in enumerate(written) if len(own.response)}
        if not outcomes:
            raise DataError("Every response is NA, so there is nothing to fit.")
        informative = [own for j, own in outcomes.items() if not self._is_pseudo(j, written[j])]
        self._builder = builder = Builder(informative or [*outcomes.values()], placement.coefficients, placement.width)
        for j, own in enumerate(written):
            self._add_family(j, outcomes.get(j, own))
        for factor in latent.factors:
            self._add_factor(factor)
        for block in placement.blocks.values():
            builder.add_effects(block)
        for name, term in placement.fields.items():
            self._add_field(name, term)
        rows = {name: own.rows for name, own in stack.observed.items() if len(own.rows)}
        self.compiled = builder.finish(formula, [*outcomes.values()], rows)
        places = {j: place for place, j in enumerate(outcomes)}
        self.likelihoods = tuple(
            Likelihood(family.name, family.inverse_link, own.rows, places.get(j), self._solved_noise(j))
            for j, (family, own) in enumerate(zip(families, stack.observed.values(), strict=True))
        )

    def _written(self, j: int, name: str, observed: Observed) -> Outcome:
        """On R-INLA's nodes."""
        stack, rows, first = self.stack, observed.rows, self.first_scalar[j]
        scalars = tuple(range(first, first + len(stack.families[j].slots)))
        matrix = stack.matrix if len(rows) == len(stack.offset) else stack.matrix[rows]
        parts = observed.parts([Part((), matrix, stack.offset[rows])], scalars)
        return Outcome(name, observed.family, observed.response, parts, scalars)

    def _placed(self, j: int, written: Outcome) -> Outcome:
        """On the model's."""
        whole, (first, *pivot) = self.placement.whole, written.parts
        if self._solved_noise(j) is None:
            empty = maps.picking(np.full(len(first.offset), -1), self.placement.width)
            parts = (*maps.through(first.design, whole, first.offset), *(replace(own, design=empty) for own in pivot))
            return replace(written, parts=parts)
        # What is left of a solved row is the prior of its node: the response, around the rest of its predictor.
        nodes, weights, sds = self._solved(j, written)
        values, roots = written.family.values(written.response), sds[0] / sds
        parts = maps.through(maps.picking(nodes, self.stack.latent.size, -weights * roots), whole, values * roots)
        if (roots == 1).all():
            return replace(written, family=Gaussian(), response=values, parts=parts)
        return replace(written, family=WeightedGaussian(), response=np.column_stack([values, roots**2]), parts=parts)

    def _solved(self, j: int, written: Outcome) -> tuple[Array, Array, Array]:
        """Each row's node, that node's weight in it, and the spread that the node's prior gives the row."""
        own, scale = self._equations.family == j, self.stack.observed[written.name].weight
        weights = self._equations.weights[own] / (1 if scale is None else scale)
        return self._equations.nodes[own], weights, np.abs(weights) * self._equations.sds[own]

    def _solved_noise(self, j: int) -> float | None:
        return self._noises[j] if j in self._equations.family else None

    def _is_pseudo(self, j: int, written: Outcome) -> bool:
        """Such rows say nothing about any scale."""
        return self._solved_noise(j) is not None or (j in self._noises and not written.working.any())

    def _add_family(self, j: int, outcome: Outcome) -> None:
        family, builder = self.stack.families[j], self._builder
        settings, parameters = family.settings, family.family.labelled(outcome.name)
        starts = [setting.start(slot) for setting, slot in zip(settings, family.slots, strict=True)]
        if self._solved_noise(j) is not None:
            initial = float(family.slots[0].scale.of(self._solved(j, outcome)[2][0]))
            settings = [Setting(settings[0].node, initial=initial, fixed=True)]
        elif seen := next((own for own in builder.scales.seen if own.outcome is outcome), None):
            starts = [own.start for own in outcome.family.defaults(outcome.response, seen.spread)]
        for own in zip(parameters, family.slots, settings, starts, strict=True):
            builder.add_scalar(*own)

    def _add_factor(self, factor: Factor) -> None:
        builder, domain = self._builder, factor.slot.scale.domain
        self.first_scalar[factor.name] = len(builder.scalars)
        owner, unit = builder.scales.factor(len(builder.scalars))
        if np.isfinite(domain.low):
            unit = (domain.low + domain.high) / 2 if np.isfinite(domain.high) else domain.low + unit
        outcome = outcome_name(owner)
        parameter = Parameter(f"scale({outcome}~{factor.name})", "scale", outcome, factor.name, domain)
        builder.add_scalar(parameter, factor.slot, factor.setting, unit)

    def _add_field(self, name: str, term: Structured) -> None:
        builder, shape, start = self._builder, term.shape, self.placement.starts[name]
        self.first_scalar[name] = first = len(builder.scalars)
        owner, size = builder.scales.unit(slice(start, start + shape.size))
        levels = term.nodes.repeated(shape.numbered[-shape.structure.size :])
        builder.add_field(
            shape.field(start, first, size),
            shape.scalars(outcome_name(owner), name, size),
            [own.setting.sets_prior for own in shape.hyper],
            Labelled(name, levels, ((outcome_name(owner), shape.model),)),
        )
