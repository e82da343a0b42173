"""Subjects, or other units of rows, that are independent given theta and the nodes that they share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array, chunks, places_within
from jointinla.engines.field import GaussianField
from jointinla.engines.likelihood import Likelihood
from jointinla.engines.quadrature import rules
from jointinla.engines.quadrature.blocks import Blocks
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.engines.quadrature.placement import TASKS
from jointinla.model.fields.stiff import Stiff
from jointinla.model.model import Model
from jointinla.model.priors import LOG_2PI

_CELLS_AT_ONCE = 2**19


class Units:
    """`of_node` is each node's unit, or -1 if it is shared. `of_rows` has the unit of each row of each outcome.

    Nodes are in the user's units, with a column for each theta. Only the shared ones are read.
    """

    def __init__(self, model: Model, of_node: Array, of_rows: Sequence[Array]) -> None:
        # Blocks know no constraints.
        stiff = [own.main.rows.shape[0] and of_node[own.start] >= 0 for own in model.fields]
        fields = (Stiff.of(own) if held else own for own, held in zip(model.fields, stiff, strict=True))
        model = replace(model, fields=tuple(fields))
        self.model, self._of_node, self._of_rows = model, of_node, of_rows
        self.count = int(np.concatenate([of_node, *of_rows]).max(initial=-1)) + 1
        field, others = GaussianField(model), [of_node[:0]]
        others += [units for units, outcome in zip(of_rows, model.outcomes, strict=True) if not outcome.gaussian]
        blocks = Blocks(field, Likelihood(field, TASKS), np.flatnonzero(of_node < 0), group := np.concatenate(others))
        self._rough = Marginal(blocks)
        self._fine = self._rough.at_levels(rules.for_one_block(self._rough.rank, self._rough.levels))
        self._of_block = np.full(blocks.count, -1)
        self._of_block[blocks.of_row], self._of_block[blocks.of_node[:-1]] = group, of_node

    def draw(self, theta: Array, nodes: Array, rng: np.random.Generator) -> Array:
        """All nodes, with the units' own drawn given their rows. Units share their noise, so that equal ones tie."""
        own = self._of_node >= 0
        return self._fine.alike().draw(self.state(theta, nodes[~own]), rng, places_within(self._of_node[own]))

    def log_likelihood(self, theta: Array, nodes: Array) -> Array:
        """Of each unit's rows, with its own nodes integrated out by a rule that is fine enough for weighing thetas."""
        return self.log_likelihood_at(self.state(theta, nodes[self._of_node < 0]), np.arange(self.count), rough=True)

    def state(self, theta: Array, shared: Array) -> Array:
        """Theta, with the shared nodes below it in the engines' own units."""
        return np.vstack([theta, self._rough.field.to_working(theta, shared, self._rough.blocks.shared)])

    def log_posterior_at(self, state: Array) -> Array:
        return self._fine.log_density(state)

    def log_likelihood_at(self, state: Array, chosen: Array, rough: bool = False) -> Array:
        model, field, shared = self.model, self._rough.field, self._rough.blocks.shared
        place = np.full(self.count + 1, -1)  # the last stands for no unit
        place[chosen] = np.arange(len(chosen))

        def adding(units: Array) -> tuple[Array, sparse.csr_array]:
            """The items of the chosen units, and the matrix that adds them up."""
            kept = np.flatnonzero(place[units] >= 0)
            cells = place[units[kept]], np.arange(len(kept))
            return kept, sparse.csr_array((np.ones(len(kept)), cells), (len(chosen), len(kept)))

        blocks, of_blocks = adding(self._of_block)
        gaussian = []
        for outcome, units in zip(model.outcomes, self._of_rows, strict=True):
            if outcome.gaussian:
                rows, of_rows = adding(units)
                gaussian.append((outcome.keep(rows).on_nodes(shared), of_rows))
        levels = [adding(self._of_node[block.nodes][:: block.size])[1].sum(axis=1) for block in model.effects]
        owned = [(own, adding(self._of_node[own.nodes])[1]) for own in model.fields if self._of_node[own.start] >= 0]

        found, rule = np.empty((len(chosen), state.shape[1])), self._rough.alike() if rough else self._fine
        cells = len(blocks) + sum(own.shape[1] for _, own in gaussian)
        for batch in chunks(state.shape[1], cells, _CELLS_AT_ONCE, 64):
            own = state[:, batch]
            with np.errstate(all="ignore"):
                total, values = of_blocks @ rule.by_block(own, blocks), model.scalar_values(own)
                # A block's integral lacks its Gaussian rows' density at zero, and its prior's constant.
                nodes = field.to_user(own, own[self._rough.hyper :], shared)
                for outcome, of_rows in gaussian:
                    total += of_rows @ outcome.log_density(outcome.predictor(nodes, values), values)
                for (block, theta), count in zip(model.by_block(own), levels, strict=True):
                    total -= np.outer(count, block.log_volume(theta))
                for term, of_nodes in owned:  # its independent parts are alike, so each node has an even share
                    share = term.density(values, model.scalars).log_constant / (term.copies * term.main.size)
                    total += np.outer(of_nodes.sum(axis=1), share + LOG_2PI / 2)
            found[:, batch] = np.where(np.isnan(total), -np.inf, total)
        return found
