"""A hazard as rows in time, for one that has a baseline or strata, or whose predictor changes during a record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array, ranges
from jointinla.compiler import time_rules
from jointinla.compiler.design import Design, Piece
from jointinla.compiler.rows import MissingValues, Rows
from jointinla.compiler.time_rules import Rule, Stretches
from jointinla.errors import DataError
from jointinla.formula.values import level_name
from jointinla.model.families import Coxph, Exponential, Family, Weibull
from jointinla.model.families.hazards import Exposed, StratifiedWeibull
from jointinla.model.families.steps import Penalised, Stepped
from jointinla.model.families.survival import EVENT, Survival
from jointinla.model.model import Outcome, Part, with_pivot
from jointinla.model.piecewise import Piecewise

_POINTS = 6  # of a Gauss rule over the whole follow-up

type Stack = Callable[[Sequence[Piece]], tuple[Part, ...]]


@dataclass(frozen=True, eq=False)
class Hazard:
    """How a sub-model's hazard is integrated, in the fit and in predictions."""

    design: Design
    family: Survival
    moves: bool
    strata: tuple[str, ...]
    span: float  # of the fitted follow-up
    points: int = _POINTS

    @staticmethod
    def of(design: Design, family: Family, rows: Rows, y: Array) -> Hazard | None:
        """None if a closed form does it all, or there is no event to model."""
        if not isinstance(family, Survival) or not y[:, 1].any():
            return None
        moves, found = design.submodel.is_survival and design.moves(rows.dataset.time), design.strata(rows)
        strata = () if found is None else tuple(map(level_name, found.levels))
        if not (moves or isinstance(family, Penalised) or (strata and family.parameters)):
            return None
        what = "A predictor that changes over time" if moves else "strata()"
        if not isinstance(family, Exponential | Weibull):
            raise DataError(f"{what} needs proportional hazards: 'smooth', 'weibull', 'exponential' or 'piecewise'.")
        require_right_censoring(y, rows, what)
        for read in design.reads():
            if read.is_index and read.uses(rows.dataset.time):
                raise read.node.error("A hazard needs this term between the visits too. Write the trend with ns().")
        if strata and isinstance(family, Weibull):
            family = StratifiedWeibull(variant=family.variant, unit=family.unit, strata=strata)
        return Hazard(design, family, moves, strata, float(y[:, 0].max() - y[:, 3].min()))

    @property
    def exact(self) -> bool:
        """Whether it is constant between cutpoints."""
        return isinstance(self.family, Coxph) and not self.moves

    def finer(self) -> Hazard:
        return replace(self, points=2 * self.points)

    def follow(self, rows: Rows, y: Array, breaks: Array | None = None) -> FollowUp:
        """No row spans one of `breaks`. Without them, a stepped baseline's cutpoints must cover the records."""
        cutpoints = self.family.breaks if isinstance(self.family, Penalised) else np.zeros(0)
        if breaks is not None or not isinstance(self.family, Coxph):
            cutpoints = np.unique([0, *cutpoints, *([] if breaks is None else breaks), y[:, 0].max() or 1])
        stretches = self._cut_at_changes(Stretches.of(y, cutpoints), rows)
        if self.exact:
            rule = time_rules.midpoints(y, stretches)
        else:
            rule = time_rules.gauss(y, stretches, self.points, self.span, bool(self.family.parameters))
        during = rows.keep(rule.record).at(rule.time, held=True)
        try:
            strata, pieces = self.design.strata(during), list(self.design.pieces(during)) if self.moves else []
        except MissingValues as missing:
            missing.where = np.bincount(rule.record, missing.where, len(rows)) > 0
            raise
        return FollowUp(self, rule, 0 * rule.record if strata is None else strata.codes, pieces)

    def _cut_at_changes(self, stretches: Stretches, rows: Rows) -> Stretches:
        """Where a column that is carried forward takes a new value."""
        dataset = rows.dataset
        for name, lag in dict.fromkeys((name, read.lag) for read in self.design.reads() for name in read.carried):
            found = self.design.with_sources(rows.at(np.zeros(len(rows)))).locate(name, carry_forward=True)
            if found is not None and found[0] is not dataset.per_subject:
                subjects, times = dataset.changes(found[0], name)
                own = dataset.subjects(rows.table, "locf()")[rows.positions[stretches.record]]
                first, stop = (np.searchsorted(subjects, own, side) for side in ("left", "right"))
                stretch, change = ranges(first, stop - first)
                stretches = stretches.split(stretch, times[change] + lag)
        return stretches


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Some records' rows."""

    hazard: Hazard
    rule: Rule
    strata: Array
    pieces: list[Piece]  # of the predictor, if it moves

    def split(self, whole: Outcome, stack: Stack, baseline: Array) -> Piecewise:
        """`whole` has a row for each record. `baseline` holds the nodes of the log baseline hazard, by stratum."""
        (record, time, weight, event, role), family = self.rule, self.hazard.family
        parts = with_pivot(stack(self.pieces), family, whole.scalars) if self.pieces else whole.keep(record).parts
        if isinstance(family, Penalised):
            own, first = family.basis(time), parts[0]
            starts = self.strata * (len(baseline) // max(1, len(self.hazard.strata)))
            columns = baseline[own.indices + starts.repeat(np.diff(own.indptr))]
            design = first.design + sparse.csr_array((own.data, columns, own.indptr), first.design.shape)
            parts = replace(first, design=design), *parts[1:]
        time, guess = np.where(time > 0, time, 1), whole.working[record]
        response = np.column_stack([event, weight / time, np.log(time / family.unit), self.strata, role, guess])
        if isinstance(family, Coxph) and self.hazard.exact and not self.hazard.strata:
            whole = replace(whole, family=Stepped(cutpoints=tuple(family.breaks)))
        exposed = Exposed(law=family, points=self.hazard.points)
        return Piecewise(whole.name, exposed, response, parts, whole.scalars, whole, record, baseline)


def at_exit(design: Design, rows: Rows, y: Array) -> Rows:
    """The rows of survival records, as their sub-model's design reads them."""
    return rows.at(time_rules.just_before(y), held=True) if design.moves(rows.dataset.time) else rows


def require_right_censoring(y: Array, rows: Rows, what: str) -> None:
    if (vague := y[:, 1] > EVENT).any():
        raise DataError(
            f"{what} allows censoring only on the right, and there is another kind in {rows.describe(vague)}."
        )
