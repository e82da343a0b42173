"""Where R-INLA's nodes are in the model's field. Copies and solved nodes are functions of others, and take no room."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.stacked_build import Block
from jointinla.formula.values import level_name
from jointinla.model.model import Part
from jointinla.model.priors import Normal, Prior
from jointinla.rinla.plan import Rows
from jointinla.rinla.translation import maps
from jointinla.rinla.translation.copies import Copy
from jointinla.rinla.translation.fixed import INTERCEPT
from jointinla.rinla.translation.independent import Independent
from jointinla.rinla.translation.latent import Latent
from jointinla.rinla.translation.pseudo import Equations, dependencies
from jointinla.rinla.translation.structured import Structured

_FEW = 10  # up to this many nodes with a fixed precision are coefficients, as scripts use them


class Placement:
    """`of_term` gives each term's nodes as a map of the model's field, and `whole` gives all of R-INLA's nodes."""

    def __init__(self, latent: Latent, equations: Equations, first_factor: int) -> None:
        self._latent, self._equations = latent, equations
        self._factors = {factor.name: first_factor + j for j, factor in enumerate(latent.factors)}
        own = {name: term for name, term in latent.terms.items() if isinstance(term, Independent)}
        self._kept = {name: self._unsolved(name, term) for name, term in own.items()}
        self.coefficients: list[tuple[str, Prior]] = [
            ("Intercept" if name == INTERCEPT and not self._is_taken("Intercept") else name, prior)
            for name, _, prior in latent.columns
        ]
        self.starts: dict[str, int] = {}
        for name, term in own.items():
            if term.held_sd is not None and self._kept[name].sum() <= _FEW:
                self._add_coefficients(name, term, term.held_sd)
        self.width = len(self.coefficients)
        self.blocks = {name: self._add_block(name, term) for name, term in own.items() if name not in self.starts}
        self.fields = {name: term for name, term in latent.terms.items() if isinstance(term, Structured)}
        for name, field in self.fields.items():
            self.starts[name], self.width = self.width, self.width + field.shape.size
        self.of_term: dict[str, Rows] = {}
        for name in TopologicalSorter(dependencies(latent, equations)).static_order():
            self.of_term[name] = self._nodes(name)
        self.whole = self._stacked(self.of_term)

    def _unsolved(self, name: str, term: Independent) -> Array:
        """Which of its levels."""
        return ~np.isin(
            np.arange(term.nodes.size // term.size) + self._latent.slices[name].start, self._equations.nodes
        )

    def _is_taken(self, name: str) -> bool:
        return any(column.name == name for column in self._latent.columns)

    def _add_coefficients(self, name: str, term: Independent, sd: float) -> None:
        self.starts[name], ids = len(self.coefficients), term.level_ids()
        named = [name] if len(ids) == 1 and not self._is_taken(name) else [f"{name}[{own}]" for own in _shown(ids)]
        self.coefficients += [(own, Normal(0, sd)) for own, kept in zip(named, self._kept[name], strict=True) if kept]

    def _add_block(self, name: str, term: Independent) -> Block:
        levels = term.level_ids()[self._kept[name]]
        self.starts[name], self.width = self.width, self.width + len(levels) * term.size
        return Block(self.starts[name], name, levels, self._effect_names(name, term), term.model, term.settings)

    def _effect_names(self, name: str, term: Independent) -> list[str]:
        """Each effect is called after the first weight that it is reached with."""
        latent, names = self._latent, dict[int, str]()
        for other, found in latent.located.items():
            if latent.origin(other) == name and len(names) < term.size:
                reached = np.flatnonzero(np.bincount(found[found >= 0] // term.levels % term.size))
                names = dict.fromkeys(reached.tolist(), latent.terms[other].term.weight_name) | names
        return [names.get(j, f"component {j + 1}") for j in range(term.size)]

    def _nodes(self, name: str) -> Rows:
        term = self._latent.terms[name]
        if isinstance(term, Copy):
            source, held = self.of_term[term.source], term.factor.held
            if held is None:
                return maps.scaled(source, self._factors[term.factor.name])
            return source if held == 1 else tuple(Part(p.factors, p.design * held, p.offset * held) for p in source)
        if isinstance(term, Structured):
            return maps.plain(term.design(self.starts[name], self.width))
        free = maps.plain(term.design(self.starts[name], self.width, self._kept[name]))
        if self._kept[name].all():
            return free
        own, equations = self._latent.slices[name], self._equations
        rows = np.flatnonzero((own.start <= equations.nodes) & (equations.nodes < own.stop))
        solved = maps.through(equations.matrix[rows], self._stacked(self.of_term), equations.offset[rows])
        order = np.arange(term.nodes.size)
        order[equations.nodes[rows] - own.start] = len(order) + np.arange(len(rows))
        return maps.through(maps.picking(order, len(order) + len(rows)), maps.stacked([free, solved], self.width))

    def _stacked(self, known: Mapping[str, Rows]) -> Rows:
        """All of R-INLA's nodes, with zeros for the terms that are not yet known."""
        pieces = [maps.plain(maps.picking(np.arange(len(self._latent.columns)), self.width))]
        for name, term in self._latent.terms.items():
            pieces.append(known.get(name) or maps.plain(maps.picking(np.full(term.nodes.size, -1), self.width)))
        return maps.stacked(pieces, self.width)


def _shown(ids: Sequence[object] | Array) -> list[str]:
    return [",".join(map(level_name, own if isinstance(own, tuple) else [own])) for own in ids]
