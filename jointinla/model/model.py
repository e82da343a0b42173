"""The compiled model.

The latent field `x` holds the coefficients, then each block of random effects, then each structured field. An
outcome's linear predictor is `sum(c * (design @ x + offset))` over its parts, where each `c` is a product of the
factors on copies.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.model.effects import Effects
from jointinla.model.families import Family
from jointinla.model.fields import Field
from jointinla.model.parameters import Parameter, Scalar

Factors = tuple[int, ...]  # sorted positions in `Model.scalars`; the empty product is 1


@dataclass(frozen=True, eq=False)
class Part:
    factors: Factors
    design: sparse.csr_array
    offset: Array


@dataclass(frozen=True, eq=False)
class Outcome:
    name: str
    family: Family
    response: Array  # a row for each observation; for the binomial, its successes and failures
    parts: tuple[Part, ...]
    scalars: tuple[int, ...]  # the positions of the family's parameters in `Model.scalars`

    @property
    def gaussian(self) -> bool:
        return self.family.normal

    @cached_property
    def working(self) -> Array:
        return self.family.working(self.response) if len(self.response) else np.zeros(0)

    @property
    def columns(self) -> Array:
        """The response as the family's methods take it, to broadcast against a batch of predictors."""
        return self.response.T[..., None]

    def keep(self, rows: Array) -> Self:
        parts = tuple(Part(part.factors, part.design[rows], part.offset[rows]) for part in self.parts)
        return replace(self, response=self.response[rows], parts=parts)

    def on_nodes(self, nodes: Array) -> Self:
        """With a field of these nodes alone."""
        return replace(self, parts=tuple(replace(part, design=part.design[:, nodes]) for part in self.parts))

    def predictor(self, nodes: Array, scalar_values: Array) -> Array:
        """For a batch of fields."""
        first, *others = (
            multiplier(part.factors, scalar_values) * (part.design @ nodes + part.offset[:, None])
            for part in self.parts
        )
        return np.asarray(sum(others, first))

    def log_density(self, predictor: Array, scalar_values: Array) -> Array:
        """Of each row, for a batch of predictors."""
        found, parameters = np.empty_like(predictor), scalar_values[list(self.scalars)]
        for rows, log_density in self.family.cases(self.response):
            if rows.all():
                return np.asarray(log_density(self.columns, predictor, *parameters))
            found[rows] = log_density(self.columns[..., rows, :], predictor[rows], *parameters)
        return found


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The fixed effects. Engines work with `u`, where they are `basis @ u + sum(c * anchor[c])`.

    Their prior says that each row of `prior`, read as a linear predictor, is standard normal. A flat prior has no row.
    """

    parameters: tuple[Parameter, ...]
    basis: Array
    anchor: Mapping[Factors, Array]
    prior: tuple[Part, ...]
    log_normaliser: float


@dataclass(frozen=True, eq=False)
class Model:
    """A latent Gaussian model in the user's units.

    Theta, the unconstrained hyperparameters, has a row for each free scalar and then for each coordinate of each
    block of effects. Methods take a batch of thetas, one in each column.
    """

    outcomes: tuple[Outcome, ...]
    coefficients: Coefficients
    effects: tuple[Effects, ...]
    scalars: tuple[Scalar, ...]
    fields: tuple[Field, ...] = ()

    @property
    def terms(self) -> list[Effects | Field]:
        return [*self.effects, *self.fields]

    @property
    def nodes(self) -> int:
        return self.terms[-1].nodes.stop if self.terms else len(self.coefficients.parameters)

    @cached_property
    def free_scalars(self) -> list[int]:
        return [j for j, scalar in enumerate(self.scalars) if scalar.held is None]

    @cached_property
    def hyperparameters(self) -> list[Parameter]:
        scalars = [self.scalars[j].parameter for j in self.free_scalars]
        return scalars + [parameter for block in self.effects for parameter in block.parameters]

    @property
    def parameters(self) -> list[Parameter]:
        """In the order of the summary."""
        return [*self.coefficients.parameters, *self.hyperparameters]

    @property
    def row_starts(self) -> Array:
        """Where each outcome begins among the stacked rows, and where the last ends."""
        return np.cumsum([0, *(len(outcome.response) for outcome in self.outcomes)])

    def initial(self) -> Array:
        return np.concatenate([np.zeros(len(self.free_scalars)), *(block.initial() for block in self.effects)])

    def by_block(self, theta: Array) -> list[tuple[Effects, Array]]:
        """Each block of effects with its own rows of theta."""
        stop = len(self.free_scalars)
        return [(block, theta[stop : (stop := stop + len(block.free))]) for block in self.effects]

    def scalar_values(self, theta: Array) -> Array:
        """The value of every scalar, held or free."""
        values, free = np.empty((len(self.scalars), theta.shape[1])), iter(theta)
        for j, scalar in enumerate(self.scalars):
            values[j] = scalar.value(next(free)) if scalar.held is None else scalar.held
        return values

    def anchor(self, theta: Array) -> Array:
        """The coefficients where the engines' own are zero."""
        values, shifts = self.scalar_values(theta), self.coefficients.anchor
        return np.sum([np.outer(shift, multiplier(factors, values)) for factors, shift in shifts.items()], axis=0)

    def values(self, theta: Array) -> Array:
        """The value of each of `hyperparameters`."""
        blocks = [block.values(own) for block, own in self.by_block(theta)]
        return np.concatenate([self.scalar_values(theta)[self.free_scalars], *blocks])


def with_pivot(parts: tuple[Part, ...], family: Family, scalars: Sequence[int]) -> tuple[Part, ...]:
    """From a formula's predictor, the one that its family gets. `scalars` are the family's."""
    if not family.pivot:
        return parts
    shape = parts[0].design.shape
    return *parts, Part((scalars[0],), sparse.csr_array(shape), np.full(shape[0], family.pivot))


def multiplier(factors: Factors, scalar_values: Array) -> Array:
    """The product of the factors."""
    return scalar_values[list(factors)].prod(axis=0)
