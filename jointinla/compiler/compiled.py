"""The compiled model, as `ji.build` shows it."""

import html
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.events import after_the_event
from jointinla.compiler.fields.placed import PlacedField
from jointinla.compiler.fields.series import Series
from jointinla.compiler.forward import forward
from jointinla.compiler.layout import Layout
from jointinla.compiler.observations import Observations
from jointinla.compiler.prior_draws import draw_prior
from jointinla.compiler.simulation import draw_nodes, replicate, simulate_response
from jointinla.compiler.tables import Table
from jointinla.errors import ArgumentError, some
from jointinla.formula.syntax import text
from jointinla.formula.values import level_name
from jointinla.model.families import Gaussian
from jointinla.model.families.survival import RIGHT, records
from jointinla.model.fields import Field
from jointinla.model.model import Model
from jointinla.model.piecewise import has_law, observation_count, unsplit
from jointinla.model.priors import Flat

_CELLS = 32  # of the follow-up, for drawing the time of an event


@dataclass(frozen=True, eq=False, repr=False)
class CompiledModel:
    """A model with its data, ready for an engine. Everything that it shows is in the user's units."""

    formula: str
    model: Model
    observed: Mapping[str, Observations]
    layout: Layout
    dataset: Dataset
    chosen_priors: Mapping[str, tuple[str, str]]
    tables: Mapping[str | None, Table]  # as they came: by sub-model, or one under None
    competing: tuple[str, ...]

    @property
    def by_name(self) -> bool:
        """Whether the sub-models have tables of their own."""
        return None not in self.tables or len({seen.rows.table for seen in self.observed.values()}) > 1

    @property
    def outcomes(self) -> pd.DataFrame:
        """For each outcome: its family, and how many rows are used, lack the response, or were dropped.

        A model with previous() also counts the rows that have `no_history`, such as first visits.
        """
        rows = []
        for seen in self.observed.values():
            used, dropped = len(seen.rows), sum(seen.dropped.values())
            response, missing = text(seen.design.submodel.response), len(seen.rows.table) - used - dropped
            rows.append((response, seen.family.name, used, missing - seen.no_history, dropped))
        index = pd.Index(list(self.observed), name="outcome")
        table = pd.DataFrame(rows, index, ["response", "family", "rows", "missing", "dropped"])
        if any(seen.design.previous for seen in self.observed.values()):
            table["no_history"] = [seen.no_history for seen in self.observed.values()]
        return table

    @property
    def rows(self) -> pd.DataFrame:
        """For each stacked row: its outcome, its index in the user's table, its response, and any binomial trials."""
        tables = []
        for name, seen in self.observed.items():
            y = seen.response
            response = {"response": seen.family.values(y)} | seen.family.details(y)
            tables.append(pd.DataFrame({"outcome": name, "row": seen.rows.table.index[seen.rows.positions]} | response))
        return pd.concat(tables, ignore_index=True)

    @property
    def latent(self) -> pd.DataFrame:
        """For each node of the latent field: its outcome and term, and for a random effect its group and level."""
        fixed = [(parameter.outcome, parameter.term, None, None) for parameter in self.layout.coefficients]
        table = pd.DataFrame(fixed, columns=["outcome", "term", "group", "level"], dtype=object)
        return pd.concat([table, self.random_nodes().astype(object)], ignore_index=True).rename_axis("node")

    @property
    def matrices(self) -> dict[str, sparse.csr_array]:
        """The stacked design, `rows` by `latent`. Each matrix is keyed by the factors that multiply it, or by "1"."""
        return {key: matrix for key, (matrix, _) in self._stacked().items()}

    @property
    def offsets(self) -> pd.DataFrame:
        """The offset of each stacked row, with a column for each key of `matrices`."""
        return pd.DataFrame({key: offset for key, (_, offset) in self._stacked().items()})

    @property
    def priors(self) -> pd.DataFrame:
        """Each parameter's prior, and where it came from."""
        index = pd.Index(list(self.chosen_priors), name="label")
        return pd.DataFrame(list(self.chosen_priors.values()), index, ["prior", "source"])

    @cached_property
    def fields(self) -> dict[PlacedField, Field]:
        """Each smooth or spatial term, with its prior."""
        return dict(zip(self.layout.fields.values(), self.model.fields, strict=True))

    @cached_property
    def series(self) -> dict[PlacedField, Series]:
        """Of the fields that are random effects."""
        return {placed: Series(placed, self.fields[placed]) for placed in self.layout.personal}

    def simulate(self, parameters: Mapping[str, float] | pd.Series, seed: Any = None) -> Any:
        """A copy of the data with new responses, drawn with new random effects given a value for every label.

        Rows that the model does not use get NaN, and so do visits after a new event. A response such as `log(y)` goes
        into a column of that name. previous() reads the new responses, starting from the observed first visits.
        """
        if not isinstance(parameters, Mapping | pd.Series):
            raise ArgumentError('parameters must be a dict or Series by label, such as fit.summary()["mean"].')
        for placed, field in self.fields.items():
            placed.require_proper(field.anchored())
        observed = self._drawn(dict(parameters), arguments.generator(seed))
        drawn = {name: seen.response for name, seen in observed.items()}
        for name, late in after_the_event(observed, self.dataset, drawn).items():
            drawn[name] = np.where(late, np.nan, drawn[name].T).T
        written = set()
        tables = {seen.rows.table: seen.rows.table.to_pandas() for seen in self.observed.values()}
        for seen, response in zip(observed.values(), drawn.values(), strict=True):
            for name, column in seen.written.columns(response, seen.rows).items():
                if (seen.rows.table, name) in written:
                    raise ArgumentError(
                        f"Two sub-models would be simulated into the column {name!r}. Give each its own."
                    )
                written.add((seen.rows.table, name))
                tables[seen.rows.table][name] = column
        named = {name: tables[seen.rows.table] for name, seen in self.observed.items()}
        return named if self.by_name else next(iter(named.values()))

    def simulate_prior(self, n: int = 100, seed: Any = None) -> pd.DataFrame:
        """Responses drawn from the prior, indexed by outcome and the user's row, with a column for each draw.

        previous() reads the observed values, so each row is drawn given its real history.
        """
        if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
            raise ArgumentError(f"n must be a whole number above zero, not {n!r}.")
        if flat := [label for label, (prior, _) in self.chosen_priors.items() if prior == str(Flat())]:
            raise ArgumentError(
                f"The prior of {some(flat)} is flat, and so cannot be drawn from. Give a proper one in priors=."
            )
        for placed, field in self.fields.items():
            placed.require_proper(field)
        rng = arguments.generator(seed)
        return self.replicates(*draw_prior(self.model, int(n), rng), rng)

    def replicates(self, scalars: Array, nodes: Array, rng: np.random.Generator) -> pd.DataFrame:
        """The responses of `rows`, drawn anew for each column of the scalars and the latent field."""
        index = pd.MultiIndex.from_frame(self.rows[["outcome", "row"]])
        return pd.DataFrame(replicate(self._onward, scalars, nodes, rng), index).rename_axis(columns="draw")

    def frames(self, kept: Mapping[Table, Array]) -> tuple[Any, Any]:
        """The data and `per_subject` in the form that they came in, with the rows that are `kept` of any table."""
        frames = {table: table.to_pandas().iloc[kept.get(table, slice(None))] for table in self.dataset.tables}
        data = {name: frames[table] for name, table in self.tables.items()}
        return data.get(None, data), None if (shared := self.dataset.per_subject) is None else frames[shared]

    def finer(self) -> CompiledModel:
        """With twice the points in each hazard's integral."""
        observed = {name: seen.finer() for name, seen in self.observed.items()}
        outcomes = (self.layout.outcome(observed[own.name], own.scalars) for own in self.model.outcomes)
        return replace(self, observed=observed, model=replace(self.model, outcomes=tuple(outcomes)))

    def _drawn(self, values: Mapping[str, float], rng: np.random.Generator) -> dict[str, Observations]:
        outcomes, given = {own.name: own for own in self._onward.outcomes}, draw_nodes(self._onward, values, rng)

        def again(seen: Observations) -> Array:
            own = self.layout.outcome(seen, outcomes[seen.design.submodel.name].scalars)
            return simulate_response(own, *given, rng)

        drawn = {
            name: seen.with_response(simulate_response(outcomes[name], *given, rng), seen.rows)
            for name, seen in self.observed.items()
        }
        return forward(drawn, again)

    @cached_property
    def _onward(self) -> Model:
        """With each hazard that has no closed law followed to the latest time, for events to be drawn from it."""
        outcomes = list(self.model.outcomes)
        for j, (own, seen) in enumerate(zip(self.model.outcomes, self.observed.values(), strict=True)):
            if not has_law(own):
                y = records(end := seen.response[:, 0].max(), RIGHT, entry=seen.response[:, 3])
                breaks = np.linspace(y[:, 3].min(), end, _CELLS + 1)
                outcomes[j] = self.layout.outcome(seen.on_rows(y, seen.rows, breaks), own.scalars)
        return replace(self.model, outcomes=tuple(outcomes))

    def random_nodes(self) -> pd.DataFrame:
        """The group, level, outcome and term of each node after the coefficients."""
        tables = [
            pd.DataFrame(
                {
                    "group": block.group.name,
                    "level": block.group.levels().repeat(len(block.effects)),
                    "outcome": [effect.outcome for effect in block.effects] * len(block.group),
                    "term": [effect.name for effect in block.effects] * len(block.group),
                }
            )
            for block in self.layout.blocks
        ]
        tables += [placed.nodes for placed in self.layout.fields.values()]
        if len({table["level"].dtype for table in tables}) > 1:  # or long whole ids would become floats
            tables = [table.astype({"level": object}) for table in tables]
        return pd.concat(tables or [pd.DataFrame(columns=["group", "level", "outcome", "term"])], ignore_index=True)

    def notes(self) -> list[str]:
        """What a reader of the results should know about the data."""
        notes = []
        for name, seen in self.observed.items():
            if seen.family != Gaussian():
                notes.append(f"{name}: {seen.family.describe(seen.response)}.")
            if seen.written.levels is not None:
                failure, success = map(level_name, seen.written.levels)
                notes.append(f"{name}: a success is {success!r}, and a failure is {failure!r}.")
            if seen.untried:
                notes.append(f"{name}: {seen.untried} row(s) {seen.family.uncounted}, and count as missing.")
            if seen.no_history:
                terms = ", ".join(dict.fromkeys(own.source.label for _, own in seen.design.previous))
                notes.append(f"{name}: {seen.no_history} row(s) left out, with no history for {terms}.")
            notes += [
                f"{name}: {count} row(s) dropped for a missing {column}." for column, count in seen.dropped.items()
            ]
            if labels := seen.collinear():
                notes.append(f"{name}: {some(labels, 10)} are zero or collinear, so only their priors tell them apart.")
        return notes + [note for placed in self.layout.fields.values() for note in placed.notes]

    def description(self) -> str:
        """The formula, the outcomes, the blocks of random effects, the fields and the notes."""
        blocks = [
            f"Random effects by {block.group.name} ({len(block.group)} levels): "
            + ", ".join(effect.label for effect in block.effects)
            for block in self.layout.blocks
        ]
        blocks += [placed.description() for placed in self.layout.fields.values()]
        outcomes = self.outcomes.rename_axis(None).to_string()
        formula = inspect.cleandoc(self.formula).strip()  # a triple-quoted one brings the program's indentation
        return "\n\n".join(filter(None, [formula, outcomes, "\n".join(blocks), "\n".join(self.notes())]))

    def __repr__(self) -> str:
        return f"{self._overview()}\n\n{self.priors.rename_axis(None).to_string()}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._overview())}</pre>{self.priors.to_html()}"

    def _overview(self) -> str:
        rows = sum(map(observation_count, self.model.outcomes))
        sizes = (
            f"{rows} stacked rows, {self.model.nodes} latent nodes, {len(self.model.hyperparameters)} hyperparameters"
        )
        return f"{self.description()}\n\n{sizes}"

    def _stacked(self) -> dict[str, tuple[sparse.csr_array, Any]]:
        model, stacked = self.model, {}
        for factors in dict.fromkeys(part.factors for outcome in model.outcomes for part in outcome.parts):
            designs, offsets = [], []
            for outcome in map(unsplit, model.outcomes):
                part = next((part for part in outcome.parts if part.factors == factors), None)
                designs.append(part.design if part else sparse.csr_array((len(outcome.response), model.nodes)))
                offsets.append(part.offset if part else np.zeros(len(outcome.response)))
            key = " * ".join(model.scalars[j].parameter.label for j in factors) or "1"
            stacked[key] = sparse.vstack(designs, format="csr"), np.concatenate(offsets)
        return stacked
