"""R-INLA's latent field, as maps of ours: the predictors, then the terms, then the fixed effects."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.model.model import Factors, Part
from jointinla.rinla.plan import Plan, Rows


class Section(NamedTuple):
    tag: str
    rows: Rows

    @property
    def length(self) -> int:
        return len(self.rows[0].offset)


class Layout:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def predictors(self) -> list[Section]:
        """The response's comes first."""
        plan = self._plan
        if plan.before_a is None:
            return [Section("Predictor", plan.predictor())]
        return [Section("APredictor", plan.predictor()), Section("Predictor", plan.before_a())]

    @cached_property
    def sections(self) -> list[Section]:
        terms = [Section(name, term.rows) for name, term in self._plan.terms.items()]
        fixed = [Section(name, self.nodes([node])) for name, node in self._plan.fixed.items()]
        return [*self.predictors, *terms, *fixed]

    def nodes(self, chosen: list[int]) -> Rows:
        count = len(chosen)
        entries = np.ones(count), np.array(chosen, np.int64), np.arange(count + 1)
        return (Part((), sparse.csr_array(entries, (count, self._plan.compiled.model.nodes)), np.zeros(count)),)


def joined(sections: list[Section]) -> Rows:
    """One map, with the rows of each section in turn."""
    total, start = sum(section.length for section in sections), 0
    pieces: dict[Factors, list[tuple[Array, Part]]] = {}
    for section in sections:
        for part in section.rows:
            pieces.setdefault(part.factors, []).append((start + np.arange(section.length), part))
        start += section.length
    parts = []
    for factors, own in pieces.items():
        rows = np.concatenate([places for places, _ in own])
        spread = sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (total, len(rows)))
        design = spread @ sparse.vstack([part.design for _, part in own], format="csr")
        parts.append(Part(factors, design, spread @ np.concatenate([part.offset for _, part in own])))
    return tuple(parts)
