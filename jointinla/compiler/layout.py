"""Where everything sits in the latent field, and the stacking of pieces into sparse matrices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.baselines import Baseline
from jointinla.compiler.copies import Scale, Target
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.design import Piece
from jointinla.compiler.fields.placed import PlacedField
from jointinla.compiler.groups import Group
from jointinla.compiler.observations import Observations
from jointinla.errors import FormulaError, some
from jointinla.formula.latent import RandomTerm
from jointinla.model.families.steps import Penalised
from jointinla.model.model import Factors, Outcome, Part
from jointinla.model.parameters import Parameter


@dataclass(frozen=True, eq=False)
class Effect:
    """One column of a random-effect term, for one outcome."""

    outcome: str
    term: RandomTerm
    column: int
    name: str

    @property
    def label(self) -> str:
        return f"{self.outcome}~{self.name}"


@dataclass(frozen=True, eq=False)
class Block:
    """Effects that are correlated with each other."""

    effects: tuple[Effect, ...]
    group: Group
    model: str | None
    start: int

    @property
    def stop(self) -> int:
        return self.start + len(self.group) * len(self.effects)

    def parameters(self) -> tuple[Parameter, ...]:
        return covariance_parameters([(effect.outcome, effect.name) for effect in self.effects], self.group.name)


def covariance_parameters(effects: Sequence[tuple[str, str]], group: str) -> tuple[Parameter, ...]:
    """The sds of some (outcome, term) effects, then their correlations 12, 13, ..., 23, ..."""
    sds = [Parameter(f"sd({y}~{a}|{group})", "sd", y, a) for y, a in effects]
    cors = [
        Parameter(f"cor({y}~{a},{z}~{b}|{group})", "cor", y if y == z else f"{y},{z}", f"{a},{b}")
        for (y, a), (z, b) in combinations(effects, 2)
    ]
    return (*sds, *cors)


Placer = Callable[[int, Piece], Array]  # for a block, the first node of each row's level; -1 leaves its effects out
FieldPlacer = Callable[[Piece], sparse.csr_array]  # a field's design, which may lack the last columns


class Layout:
    def __init__(self, observed: Mapping[str, Observations], dataset: Dataset, first_scale: int, auto: bool) -> None:
        self.coefficients: list[Parameter] = []
        self.fixed: dict[str, slice] = {}
        for name, outcome in observed.items():
            start = len(self.coefficients)
            self.coefficients += [Parameter(f"{name}~{t}", "fixed", name, t) for t in outcome.design.fixed.labels]
            self.fixed[name] = slice(start, len(self.coefficients))
        self.nodes = len(self.coefficients)

        self.blocks: list[Block] = []
        groups: dict[tuple[str, ...], Group] = {}
        self.places: dict[Target, list[tuple[int, int]]] = {}  # per column: its block, and its position there
        for effects, model in _blocks(observed):
            index = effects[0].term.index
            if index.key not in groups:
                groups[index.key] = Group(index, dataset)
            for position, effect in enumerate(effects):
                self.places.setdefault((effect.outcome, effect.term), []).append((len(self.blocks), position))
            self.blocks.append(Block(tuple(effects), groups[index.key], model, self.nodes))
            self.nodes = self.blocks[-1].stop

        self.fields: dict[Target | None, PlacedField] = {}
        every = [piece for outcome in observed.values() for piece in outcome.pieces]
        for name, outcome in observed.items():
            for term in outcome.design.submodel.fields:
                own = [piece for piece in every if piece.target == (name, term)]
                self.fields[name, term] = placed = PlacedField(outcome, term, own, self.nodes, auto)
                self.nodes = placed.stop
        self.baselines: dict[str, Baseline] = {}
        for name, outcome in observed.items():
            if isinstance(outcome.family, Penalised):
                self.baselines[name] = placed = Baseline(outcome, self.nodes, auto)
                self.fields[name, placed.term], self.nodes = placed, placed.stop
        groupings = {column for key in groups for column in key}
        self.personal = [own for own in self.fields.values() if own.is_personal(dataset.subject, groupings)]

        self.scales: dict[str, list[tuple[Scale, Piece]]] = {}  # by label: the pieces that it scales
        for piece in every:
            for scale in piece.scales:
                self.scales.setdefault(scale.parameter.label, []).append((scale, piece))
        self._scale_positions = {label: first_scale + j for j, label in enumerate(self.scales)}
        self.of_terms = [parameter for block in self.blocks for parameter in block.parameters()]
        self.of_terms += [parameter for placed in self.fields.values() for parameter in placed.parameters]
        _require_unique(self.coefficients + self.of_terms)

    def baseline_nodes(self, outcome: str) -> Array:
        return np.arange(own.start, own.stop) if (own := self.baselines.get(outcome)) else np.zeros(0, int)

    def outcome(self, seen: Observations, scalars: tuple[int, ...]) -> Outcome:
        return seen.outcome(self.stack, scalars, self.baseline_nodes(seen.design.submodel.name))

    def varies(self, piece: Piece) -> bool:
        """Whether it is a random effect, which an average over the population integrates out."""
        return self.fields[piece.target] in self.personal if piece.sites else piece.index is not None

    def factors(self, piece: Piece) -> Factors:
        return tuple(sorted(self._scale_positions[scale.parameter.label] for scale in piece.scales))

    def group_of(self, piece: Piece) -> Group | None:
        if piece.target is None or piece.index is None or piece.sites:
            return None
        return self.blocks[self.places[piece.target][0][0]].group

    def stack(
        self, pieces: Sequence[Piece], place: Placer | None = None, size: int = 0, in_field: FieldPlacer | None = None
    ) -> tuple[Part, ...]:
        """Add up the pieces, with one part for each product of factors. The placers put them on `size` other nodes."""
        rows = len(pieces[0].rows)
        by_factors: dict[Factors, list[Piece]] = {}
        for piece in pieces:
            by_factors.setdefault(self.factors(piece), []).append(piece)
        parts = []
        for factors, own in by_factors.items():
            offset = sum((piece.values[:, 0] for piece in own if piece.target is None), np.zeros(rows))
            latent = [piece for piece in own if piece.target is not None and not piece.sites]
            nodes = np.hstack([np.zeros((rows, 0), int), *(self._nodes(own, place or self._place) for own in latent)])
            values = np.hstack([np.zeros((rows, 0)), *(piece.values for piece in latent)]) * (nodes >= 0)
            arrays = values.ravel(), np.maximum(nodes, 0).ravel(), np.arange(rows + 1) * values.shape[1]
            design = sparse.csr_array(arrays, (rows, size or self.nodes))
            design.sum_duplicates()
            for piece in filter(lambda piece: piece.sites, own):
                more = (in_field or self.fields[piece.target].design)(piece)
                more.resize(design.shape)
                more.sum_duplicates()
                design = design + more
            design.eliminate_zeros()
            parts.append(Part(factors, design, offset))
        return tuple(parts)

    def _nodes(self, piece: Piece, place: Placer) -> Array:
        assert piece.target is not None
        if piece.index is None:
            own = self.fixed[piece.target[0]]
            return np.broadcast_to(np.arange(own.start, own.stop), piece.values.shape)
        places = self.places[piece.target]
        if len(places) != piece.values.shape[1]:
            raise piece.index.columns[0].error(
                f"The copied term has {len(places)} effect(s), and this copy gives {piece.values.shape[1]} column(s). "
                "Give one for each, as in f(id, ~ 1 + t, copy=...)."
            )
        first = {block: place(block, piece) for block in dict(places)}
        return np.column_stack([first[block] + position * (first[block] >= 0) for block, position in places])

    def _place(self, number: int, piece: Piece) -> Array:
        assert piece.index is not None
        block = self.blocks[number]
        return block.start + block.group.codes(piece.rows, piece.index) * len(block.effects)


def _blocks(observed: Mapping[str, Observations]) -> Iterator[tuple[list[Effect], str | None]]:
    joined: dict[object, list[Effect]] = {}
    for name, outcome in observed.items():
        for term in outcome.design.submodel.random:
            labels = outcome.design.random[term].labels
            joined.setdefault(term.block or term, []).extend(Effect(name, term, *pair) for pair in enumerate(labels))
    for effects in joined.values():
        first, terms = effects[0].term, list(dict.fromkeys(effect.term for effect in effects))
        model = next((term.model for term in terms if term.model), None)
        for term in terms:
            if term.index.key != first.index.key or term.model not in (None, model):
                raise term.node.error(f"The terms of block {term.block!r} must have the same group and model.")
            if term.size not in (None, len(effects)):
                raise term.node.error(
                    f"model={term.model!r} is for a block of {term.size:g}, but this block has {len(effects)}: "
                    f"{some([effect.label for effect in effects], 12)}. Leave model= out, or change the effects."
                )
        yield from [([effect], model) for effect in effects] if model == "iid" else [(effects, model)]


def _require_unique(parameters: Sequence[Parameter]) -> None:
    seen = set()
    for parameter in parameters:
        if parameter.label in seen:
            raise FormulaError(
                f"{parameter.label} would be in the model twice. Remove one; note that f(id, ~ t) has an intercept, "
                "and f(id, t) or f(id, ~ 0 + t) has none."
            )
        seen.add(parameter.label)
