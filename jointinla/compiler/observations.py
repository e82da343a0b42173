"""Find each outcome's usable rows, and evaluate its response and design on them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.conditioning import Conditioning
from jointinla.compiler.design import Design, Piece, Read
from jointinla.compiler.groups import require_ids
from jointinla.compiler.hazards import FollowUp, Hazard, Stack, at_exit, require_right_censoring
from jointinla.compiler.responses import Response, counted, read_response, suited
from jointinla.compiler.rows import MissingValues, Rows
from jointinla.compiler.separation import Separation, find_separation
from jointinla.compiler.survival import (
    first_of_each,
    require_no_transitions,
    require_steady_columns,
    require_steady_sources,
)
from jointinla.errors import DataError, some
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.submodels import SubModel
from jointinla.formula.syntax import text
from jointinla.model.families import Family
from jointinla.model.families.survival import Survival
from jointinla.model.model import Outcome, with_pivot

_ROUNDING = 1e-13  # variation below this share of a response's size is rounding error


@dataclass(frozen=True, eq=False)
class Observations:
    design: Design
    family: Family
    rows: Rows
    written: Response
    pieces: list[Piece]  # the fixed terms first
    dropped: dict[str, int]  # rows with a response that were left out, by the column that they lack
    untried: int  # rows that add nothing: those of no trials, or those that repeat a survival record
    follow_up: FollowUp | None = None
    no_history: int = 0  # rows with a response that lack the earlier visits which previous() reads

    @property
    def response(self) -> Array:
        return self.written.values

    @cached_property
    def ends(self) -> Array:
        return self.family.ends(self.response)

    @cached_property
    def separation(self) -> Separation | None:
        own = [Read(node, 0) for node in self.design.submodel.fixed.variables.values()] if self.follow_up else []
        if any(read.carried or read.uses(self.rows.dataset.time) for read in own):
            return None  # a record's last values say nothing about the rest of it
        return find_separation(self.pieces[0].values, self.ends) if self.ends.any() else None

    def describe_separation(self, separation: Separation) -> str:
        labels = np.array(self.design.fixed.labels)[separation.columns].tolist()
        named = [label for label in labels if label != "Intercept"] or labels
        return (
            f"{'complete' if separation.rows.all() else 'quasi-complete'} separation by {some(named, 10)}, which "
            f"predict{'s' * (len(named) == 1)} the response exactly in {self.rows.describe(separation.rows)}"
        )

    def collinear(self) -> list[str]:
        """The fixed columns that are zero, or take part in an exact collinearity."""
        if not len(self.conditioning.aliased):
            return []
        return list(np.array(self.design.fixed.labels)[self.conditioning.involved()].tolist())

    def constant_share(self) -> float | None:
        """The share of subjects whose responses all lie at the same end; None without subjects or ends."""
        subject, table = self.rows.dataset.subject, self.rows.table
        if isinstance(self.family, Survival):
            return None
        if subject is None or subject not in table or not (self.family.discrete or self.ends.any()):
            return None
        codes = self.rows.dataset.subjects(table, "A share of subjects")[self.rows.positions] + 1  # 0 is no subject
        visits, total = np.bincount(codes)[1:], np.bincount(codes, self.ends)[1:]
        return float(np.mean((np.abs(total) == visits)[visits > 0])) if visits.any() else None

    @property
    def every_piece(self) -> list[Piece]:
        return self.pieces + (self.follow_up.pieces if self.follow_up else [])

    def on_rows(self, y: Array, rows: Rows, breaks: Array | None = None) -> Observations:
        """The same sub-model with other responses. No row of a hazard spans one of `breaks`."""
        pieces, written = read_pieces(self.design, rows, y), replace(self.written, values=y)
        if follow_up := self.follow_up:
            require_right_censoring(y, rows, "A hazard that is integrated")
            follow_up = follow_up.hazard.follow(rows, y, np.zeros(0) if breaks is None else breaks)
        return Observations(self.design, self.family, rows, written, pieces, {}, 0, follow_up)

    def with_response(self, y: Array, rows: Rows) -> Observations:
        """For a reader of only the responses and their rows: the design is not evaluated again."""
        return replace(self, written=replace(self.written, values=y), rows=rows)

    def outcome(self, stack: Stack, scalars: tuple[int, ...], baseline: Array) -> Outcome:
        """As engines see it, given the positions of its family's scalars and the nodes of any baseline hazard."""
        parts = with_pivot(stack(self.pieces), self.family, scalars)
        whole = Outcome(self.design.submodel.name, self.family, self.response, parts, scalars)
        return self.follow_up.split(whole, stack, baseline) if self.follow_up else whole

    def finer(self) -> Observations:
        own = self.follow_up
        return replace(self, follow_up=own.hazard.finer().follow(self.rows, self.response)) if own else self

    def is_constant(self) -> bool:
        """Offsets count as part of the response, unless every response lies at one end."""
        at_one_end = abs(self.ends.sum()) == len(self.ends)
        if isinstance(self.family, Survival) and not self.family.parameters:
            return bool(at_one_end)
        return bool(at_one_end or self.net_response.std() <= _ROUNDING * np.abs(self.working).max())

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
        return max(float(np.sqrt(np.mean(self.net_response**2) + self.family.pivot**2)), self._least_sd)

    @cached_property
    def residual_sd(self) -> float:
        """What the fixed terms leave: the scale that the search for variances starts from."""
        fixed = self.pieces[0].values
        sd = float(np.std(self.net_response - fixed @ self.conditioning.regress(self.net_response)))
        return max(sd, 1e-6 * self.sd, self._least_sd) if len(fixed) > fixed.shape[1] else self.sd

    @property
    def _least_sd(self) -> float:
        """Small counts and binary responses show little of their predictor's spread."""
        return self.family.least_sd


def observe(
    submodel: SubModel, family: Family, rows: Rows, new_design: Callable[[], Design], env: Mapping[str, Any], drop: bool
) -> Observations:
    try:
        observations = _observe(submodel, suited(family, submodel.response), rows, new_design, env, drop)
        if observations.is_constant():
            censored = isinstance(observations.family, Survival) and observations.ends.all()
            raise DataError(
                f"{text(submodel.response)} is {'censored' if censored else 'constant'} in its "
                f"{len(observations.rows)} row(s), so there is nothing to model. Remove this outcome, or check "
                "the data."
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
    untried = no_history = 0
    while len(rows):
        response = None
        try:
            response = read_response(Evaluator(env), submodel.response, family, rows)
            design = new_design()
            if submodel.is_survival:
                require_no_transitions(design)
                require_steady_columns(design, rows, first_of_each(response.values, rows))
            if not (tried := counted(response, family, rows)).all():
                rows, untried = rows.keep(tried), untried + int(np.sum(~tried))
                continue
            if not (known := design.has_history(rows)).all():
                rows, no_history = rows.keep(known), no_history + int(np.sum(~known))
                continue
            if submodel.is_survival:
                require_steady_sources(design, rows)
            y, adapted = response.values, family.adapted(response.values)
            pieces = read_pieces(design, rows, y)
            hazard = Hazard.of(design, adapted, pieces[0].rows, y)
            adapted, follow_up = (hazard.family, hazard.follow(rows, y)) if hazard else (adapted, None)
            return Observations(design, adapted, rows, response, pieces, dropped, untried, follow_up, no_history)
        except MissingValues as missing:
            if response is not None:
                if not drop:
                    raise
                dropped[missing.column] = dropped.get(missing.column, 0) + int(missing.where.sum())
            rows = rows.keep(~missing.where)
    cause = f"lacks one of {list(dropped)}" if dropped else f"of {rows.table.title} lacks {text(submodel.response)}"
    cause += " or has no trials" * bool(untried) + " or has too few earlier visits for previous()" * bool(no_history)
    raise DataError(f"There are no rows to fit: every row {cause}. Remove this outcome, or check the data.")


def read_pieces(design: Design, rows: Rows, y: Array) -> list[Piece]:
    """Of rows that have a response, and so must have their ids."""
    pieces = list(design.pieces(at_exit(design, rows, y) if design.submodel.is_survival else rows))
    for piece in pieces:
        if piece.index is not None:
            require_ids(piece.index, piece.rows)
    return pieces
