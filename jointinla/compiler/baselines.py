"""The baseline hazard of a `Coxph` outcome, and that outcome as pieces of follow-up."""

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.fields.placed import PlacedField
from jointinla.compiler.fields.shape import Shape
from jointinla.compiler.intervals import cut
from jointinla.compiler.observations import Observations
from jointinla.errors import DataError
from jointinla.formula.latent import Axes, FieldTerm
from jointinla.formula.syntax import Call, unwrap
from jointinla.formula.terms import Terms
from jointinla.model.families import Coxph, Exponential
from jointinla.model.families.steps import Stepped
from jointinla.model.families.survival import records
from jointinla.model.model import Outcome, Part
from jointinla.model.piecewise import Piecewise


class Baseline(PlacedField):
    """A random walk that no formula names. Its ids are the intervals' starts; R-INLA adds the last one's end."""

    def __init__(self, seen: Observations, start: int, auto: bool) -> None:
        assert isinstance(seen.family, Coxph) and seen.family.cutpoints is not None
        node, ids = unwrap(seen.written.node), pd.Index(seen.family.cutpoints[: -1 if auto else None])
        node = node if isinstance(node, Call) else Call(node.span, "Surv", (node,), (None,), 0)
        self.term = FieldTerm(node, "rw1", Axes(node, None, None), Terms(True, (), {}), False, None, {}, {})
        self.outcome, self.start, self.replicates, self.notes = seen.design.submodel.name, start, None, []
        self.shape = Shape(node, "rw1", {}, ids, auto=auto)
        self.stop, self.ids = start + self.shape.size, (ids, None, None)
        self.name, self.index, self.where = "rw1", "baseline", "baseline"
        self.parameters = [hyper.parameter(self.outcome, self.name, self.where) for hyper in self.shape.hyper]

    def is_personal(self, *_: object) -> bool:
        return False

    def split(self, outcome: Outcome) -> Piecewise:
        return in_pieces(outcome, np.arange(self.start, self.stop))


def in_pieces(outcome: Outcome, nodes: Array, open_ended: bool = False) -> Piecewise:
    """Within an interval a time is exponential. `nodes` hold the log baseline hazard.

    If `open_ended`, the first and the last interval reach as far as the records do.
    """
    assert isinstance(outcome.family, Coxph) and outcome.family.cutpoints is not None
    cutpoints, (time, status, _, entry) = np.array(outcome.family.cutpoints), outcome.response.T
    if open_ended:
        cutpoints[[0, -1]] = 0, max(cutpoints[-1], time.max())
    try:
        pieces = cut(entry, time, status, cutpoints)
    except DataError as error:
        raise DataError(f"Outcome {outcome.name!r}: {error}") from None
    never = np.flatnonzero(time == entry)  # at risk; an empty piece keeps each of them among the rows
    record = np.append(pieces.row, never)
    exposure, event, interval = (
        np.pad(own, (0, len(never))) for own in (pieces.exposure, pieces.event, pieces.interval)
    )
    first, *others = outcome.keep(record).parts
    baseline = sparse.csr_array((np.ones(len(record)), nodes[interval], np.arange(len(record) + 1)), first.design.shape)
    parts = Part(first.factors, first.design + baseline, first.offset), *others
    whole = Outcome(outcome.name, Stepped(cutpoints=outcome.family.cutpoints), outcome.response, outcome.parts, ())
    response = records(exposure, event)
    return Piecewise(outcome.name, Exponential(), response, parts, (), whole, record, nodes[: len(cutpoints) - 1])
