"""A model whose rows the user stacked by hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.simulation import replicate
from jointinla.model.model import Model


class Labelled(NamedTuple):
    """The nodes of a block of effects or of a field: level by level, and within a level effect by effect."""

    group: str
    levels: Array
    effects: tuple[tuple[str, str], ...]  # the outcome and the term of each


@dataclass(frozen=True, eq=False, repr=False)
class StackedModel:
    """It has no tables behind it, and so cannot be evaluated on new rows."""

    formula: str
    model: Model
    observed: Mapping[str, Array]  # for each outcome, in the model's order: its stacked rows, counted from 0
    blocks: tuple[Labelled, ...]  # one for each of the model's blocks of effects, then one for each field
    chosen_priors: Mapping[str, tuple[str, str]]
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> pd.DataFrame:
        """For each row of the model: its outcome, its position among the stacked rows, and its response."""
        tables = [
            pd.DataFrame({"outcome": own.name, "row": rows, "response": own.response.reshape(len(rows), -1)[:, 0]})
            for own, rows in zip(self.model.outcomes, self.observed.values(), strict=True)
        ]
        return pd.concat(tables, ignore_index=True)

    @property
    def priors(self) -> pd.DataFrame:
        """Each parameter's prior, and where it came from."""
        index = pd.Index(list(self.chosen_priors), name="label")
        return pd.DataFrame(list(self.chosen_priors.values()), index, ["prior", "source"])

    def replicates(self, scalars: Array, nodes: Array, rng: np.random.Generator) -> pd.DataFrame:
        """The responses of `rows`, drawn anew for each column of the scalars and the latent field."""
        index = pd.MultiIndex.from_frame(self.rows[["outcome", "row"]])
        return pd.DataFrame(replicate(self.model, scalars, nodes, rng), index).rename_axis(columns="draw")

    def random_nodes(self) -> pd.DataFrame:
        """The group, level, outcome and term of each node after the coefficients."""
        tables = [
            pd.DataFrame(list(effects) * len(levels), columns=["outcome", "term"]).assign(
                group=group, level=np.repeat(levels, len(effects)).astype(object)
            )
            for group, levels, effects in self.blocks
        ]
        columns = ["group", "level", "outcome", "term"]
        return pd.concat(tables or [pd.DataFrame(columns=columns)], ignore_index=True)[columns].infer_objects()

    def description(self) -> str:
        """The formula, the outcomes, the latent terms and the notes."""
        outcomes = [f"{own.name}: {own.family.name}, {len(own.response)} rows" for own in self.model.outcomes]
        blocks = [
            f"Random effects by {group} ({len(levels)} levels): {', '.join('~'.join(effect) for effect in effects)}"
            for group, levels, effects in self.blocks
        ]
        return "\n\n".join(filter(None, [self.formula, *map("\n".join, (outcomes, blocks, self.notes))]))

    def __repr__(self) -> str:
        return f"{self.description()}\n\n{self.priors.rename_axis(None).to_string()}"
