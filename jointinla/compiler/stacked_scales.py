"""The scales, bases and anchor of hand-stacked rows, read off the columns that reach each node."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.conditioning import Conditioning
from jointinla.model.families.base import Spread
from jointinla.model.model import Factors, Outcome, Part


class Seen:
    """An outcome, with the coefficients that it reaches under no factor. Its first part is the one without factors."""

    def __init__(self, outcome: Outcome, coefficients: int) -> None:
        self.outcome, self.direct = outcome, outcome.parts[0]
        design = self.direct.design
        self.own = np.unique(design.indices[design.indices < coefficients])
        self.columns: Array = design[:, self.own].toarray()
        self.conditioning = Conditioning(self.columns)
        self.response = outcome.working - self.direct.offset

    @cached_property
    def spread(self) -> Spread:
        least = self.outcome.family.least_sd
        sd = max(float(self.response.std()), least) or float(np.abs(self.response).max()) or 1.0
        return Spread(sd, max(self.conditioning.residual_sd(self.response, sd), least))


class Shared:
    """Outcomes that share coefficients, with their rows weighted to the residual spread of the first."""

    def __init__(self, members: Sequence[Seen]) -> None:
        self.members, self.unit = members, members[0].spread.residual_sd
        self.own = np.unique(np.concatenate([seen.own for seen in members]))
        self._stops = np.cumsum([len(seen.response) for seen in members])
        self.columns, self.conditioning = members[0].columns, members[0].conditioning
        if len(members) > 1:
            self.columns = np.zeros((self._stops[-1], len(self.own)))
            for seen, rows, weight in self._weighted():
                self.columns[rows, np.searchsorted(self.own, seen.own)] = weight * seen.columns
            self.conditioning = Conditioning(self.columns)

    def depth(self) -> int:
        """Of its longest chain of copies. What is copied has a shorter one."""
        return max(len(part.factors) for seen in self.members for part in seen.outcome.parts)

    def targets(self, anchor: dict[Factors, Array]) -> dict[Factors, Array]:
        """What is left for its own coefficients to take up, as a polynomial in the factors."""
        found: dict[Factors, Array] = {(): np.zeros(self._stops[-1])}
        for seen, rows, weight in self._weighted():
            found[()][rows] = weight * seen.response
            for part in seen.outcome.parts[1:]:
                for key, shift in anchor.items():
                    moved = part.design[:, : len(shift)] @ shift + (0 if key else part.offset)
                    if moved.any():
                        both = tuple(sorted(key + part.factors))
                        found.setdefault(both, np.zeros(self._stops[-1]))[rows] -= weight * moved
        return found

    def _weighted(self) -> Iterator[tuple[Seen, slice, float]]:
        for seen, stop in zip(self.members, self._stops, strict=True):
            yield seen, slice(stop - len(seen.response), stop), self.unit / seen.spread.residual_sd


class Scales:
    """Nodes take their scale from their owner: the first outcome to reach them, if possible under no factor."""

    def __init__(self, outcomes: Sequence[Outcome], coefficients: int) -> None:
        self.seen, self._size = [Seen(outcome, coefficients) for outcome in outcomes], coefficients
        self._parts = [(seen, seen.direct) for seen in self.seen]
        self._parts += [(seen, part) for seen in self.seen for part in seen.outcome.parts[1:]]
        groups: list[list[Seen]] = []
        for seen in self.seen:
            met = [group for group in groups if any(np.isin(seen.own, other.own).any() for other in group)]
            groups = [group for group in groups if group not in met] + [[*(own for g in met for own in g), seen]]
        self.shared = [Shared(group) for group in groups]

    def coefficients(self) -> tuple[Array, dict[Factors, Array], list[Seen | None]]:
        """The basis, the anchor and each one's owner."""
        owners: list[Seen | None] = [None] * self._size
        for seen in self.seen[::-1]:
            for j in seen.own:
                owners[j] = seen
        basis = np.eye(self._size)
        anchor: dict[Factors, Array] = {(): np.zeros(self._size)}
        for j in [j for j, owner in enumerate(owners) if owner is None]:
            owners[j], basis[j, j] = self.unit(slice(j, j + 1))
        for group in sorted(self.shared, key=Shared.depth):
            basis[np.ix_(group.own, group.own)] = group.conditioning.basis * group.unit
            for key, target in group.targets(anchor).items():
                anchor.setdefault(key, np.zeros(self._size))[group.own] = group.conditioning.regress(target)
        return basis, anchor, owners

    def unit(self, nodes: slice) -> tuple[Seen | None, float]:
        """The owner of some nodes, and the size at which they move its predictor by its residual spread."""
        for seen, part in self._parts:
            if len(weights := part.design.data[_within(part, nodes)]):
                return seen, seen.spread.residual_sd / _root_mean_square(weights)
        return None, 1.0

    def effects(self, nodes: slice, size: int) -> tuple[Array, Array, list[Seen | None]]:
        """For a block of effects: its basis, each effect's unit, and each effect's owner."""
        basis, units = np.eye(size), np.ones(size)
        owners: list[Seen | None] = [None] * size
        for seen, part in self._parts:
            if None not in owners:
                break
            columns = _by_effect(part, nodes, size)
            own = np.flatnonzero(columns.any(axis=0) & np.array([owner is None for owner in owners]))
            if len(own):
                conditioning = Conditioning(columns[:, own][columns[:, own].any(axis=1)])
                units[own] = seen.spread.residual_sd / conditioning.length
                mixed = conditioning.basis * seen.spread.residual_sd
                basis[np.ix_(own, own)] = np.diag(units[own]) if len(conditioning.aliased) else mixed
                for j in own:
                    owners[j] = seen
        return basis, units, owners

    def factor(self, position: int) -> tuple[Seen | None, float]:
        """The first outcome that a factor acts on, and the size at which what it copies has that outcome's spread."""
        uses = [(seen, part) for seen, part in self._parts if position in part.factors and part.design.nnz]
        if not uses:
            return None, 1.0
        target, copy = min(uses, key=lambda use: len(use[1].factors))
        copied = np.zeros(copy.design.shape[1], bool)
        copied[copy.design.indices] = True
        others = tuple(j for j in copy.factors if j != position)
        for source, part in self._parts:
            if part.factors == others and len(weights := part.design.data[copied[part.design.indices]]):
                ratio = _root_mean_square(copy.design.data) / _root_mean_square(weights)
                return target, target.spread.sd / source.spread.sd / ratio
        return target, 1.0


def _within(part: Part, nodes: slice) -> Array:
    return np.asarray((nodes.start <= part.design.indices) & (part.design.indices < nodes.stop))


def _by_effect(part: Part, nodes: slice, size: int) -> Array:
    """Each row's weight on each effect, whatever the level."""
    design, inside = part.design, _within(part, nodes)
    rows = np.repeat(np.arange(design.shape[0]), np.diff(design.indptr))[inside]
    cells = rows * size + (design.indices[inside] - nodes.start) % size
    return np.bincount(cells, design.data[inside], design.shape[0] * size).reshape(-1, size)


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
