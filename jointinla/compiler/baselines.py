"""The penalised baseline of a hazard, as a field."""

import pandas as pd

from jointinla.compiler.fields.placed import PlacedField
from jointinla.compiler.fields.shape import Shape
from jointinla.compiler.observations import Observations
from jointinla.formula.latent import Axes, FieldTerm
from jointinla.formula.syntax import Call, unwrap
from jointinla.formula.terms import Terms
from jointinla.model.families.steps import Penalised


class Baseline(PlacedField):
    """A random walk that no formula names, with a replicate for each stratum."""

    def __init__(self, seen: Observations, start: int, auto: bool) -> None:
        assert isinstance(seen.family, Penalised) and seen.follow_up is not None
        node, ids, strata = unwrap(seen.written.node), pd.Index(seen.family.ids(auto)), seen.follow_up.hazard.strata
        node = node if isinstance(node, Call) else Call(node.span, "Surv", (node,), (None,), 0)
        self.name, self.index, self.where = seen.family.walk, "baseline", "baseline"
        self.term = FieldTerm(node, self.name, Axes(node, None, None), Terms(True, (), {}), False, None, {}, {})
        self.outcome, self.start, self.notes = seen.design.submodel.name, start, []
        self.replicates = pd.Index(strata) if strata else None
        self.shape = Shape(node, self.name, {}, ids, replicates=max(1, len(strata)), auto=auto)
        self.stop, self.ids = start + self.shape.size, (ids, None, self.replicates)
        self.parameters = [hyper.parameter(self.outcome, self.name, self.where) for hyper in self.shape.hyper]

    def is_personal(self, *_: object) -> bool:
        return False
