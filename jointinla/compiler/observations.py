"""Find each outcome's usable rows, and evaluate its response and design on them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jointinla.compiler.columns import one_number_per_row
from jointinla.compiler.conditioning import Conditioning
from jointinla.compiler.design import Design, Piece
from jointinla.compiler.groups import require_ids
from jointinla.compiler.rows import MissingValues, Rows
from jointinla.errors import DataError
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.submodels import SubModel
from jointinla.formula.syntax import text
from jointinla.model.arrays import Array
from jointinla.model.families import Binomial, Family

_ROUNDING = 1e-13  # variation below this share of a response's size is rounding error


@dataclass(frozen=True, eq=False)
class Observations:
    design: Design
    family: Family
    rows: Rows
    response: Array
    pieces: list[Piece]  # the fixed terms first
    dropped: dict[str, int]  # rows with a response that were left out, by the column that they lack

    @cached_property
    def conditioning(self) -> Conditioning:
        return Conditioning(self.pieces[0].values)

    @cached_property
    def working(self) -> Array:
        """The response on the scale of the predictor."""
        return self.family.working(self.response)

    @cached_property
    def net_response(self) -> Array:
        """The working response less the sub-model's own offsets."""
        offsets = (piece.values[:, 0] for piece in self.pieces if piece.target is None and not piece.copied)
        return self.working - sum(offsets)

    @cached_property
    def sd(self) -> float:
        return max(float(self.net_response.std()), self._least_sd)

    @property
    def root_mean_square(self) -> float:
        return max(float(np.sqrt(np.mean(self.net_response**2))), self._least_sd)

    @cached_property
    def residual_sd(self) -> float:
        """What the fixed terms leave: the scale that the search for variances starts from."""
        fixed = self.pieces[0].values
        sd = float(np.std(self.net_response - fixed @ self.conditioning.regress(self.net_response)))
        return max(sd, 1e-6 * self.sd, self._least_sd) if len(fixed) > fixed.shape[1] else self.sd

    @property
    def _least_sd(self) -> float:
        """Small counts and binary responses show little of their predictor's spread."""
        return float(self.family.discrete)


def observe(
    submodel: SubModel, family: Family, rows: Rows, new_design: Callable[[], Design], env: Mapping[str, Any], drop: bool
) -> Observations:
    try:
        observations = _observe(submodel, family, rows, new_design, env, drop)
        if observations.sd <= _ROUNDING * np.abs(observations.working).max():
            raise DataError(
                f"{text(submodel.response)} is constant in its {len(observations.rows)} row(s), so there is nothing "
                "to model. Remove this outcome, or check the data."
            )
    except DataError as error:
        remedy = " Fill it in, or pass missing='drop' to leave those rows out." * isinstance(error, MissingValues)
        raise DataError(f"Outcome {submodel.name!r}: {error}{remedy}") from None
    return observations


def _observe(
    submodel: SubModel, family: Family, rows: Rows, new_design: Callable[[], Design], env: Mapping[str, Any], drop: bool
) -> Observations:
    """Bases are learnt from the rows that are kept, so each missing column means starting again without its rows."""
    dropped: dict[str, int] = {}
    while len(rows):
        response = None
        try:
            response = one_number_per_row(Evaluator(env), submodel.response, rows)
            if isinstance(family, Binomial):
                response = np.column_stack([response, 1 - response])
            design = new_design()
            pieces = list(design.pieces(rows))
            for piece in pieces:
                if piece.index is not None:
                    require_ids(piece.index, piece.rows)
            return Observations(design, family, rows, response, pieces, dropped)
        except MissingValues as missing:
            if response is not None:
                if not drop:
                    raise
                dropped[missing.column] = dropped.get(missing.column, 0) + int(missing.where.sum())
            rows = rows.keep(~missing.where)
    cause = f"lacks one of {list(dropped)}" if dropped else f"of {rows.table.title} lacks {text(submodel.response)}"
    raise DataError(f"There are no rows to fit: every row {cause}. Remove this outcome, or check the data.")
