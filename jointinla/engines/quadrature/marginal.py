"""`log p(y, theta, coefficients)`, with the random effects integrated out by quadrature."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from jointinla.algebra.arrays import Array, chunks
from jointinla.algebra.simd import lanes
from jointinla.engines import lattice, rowwise
from jointinla.engines.batches import in_batches
from jointinla.engines.field import GaussianField
from jointinla.engines.likelihood import Likelihood
from jointinla.engines.posterior import Moments, Rowwise, even_normals
from jointinla.engines.predictors import Predictors
from jointinla.engines.quadrature import readings, rules
from jointinla.engines.quadrature.blocks import Blocks, Plan
from jointinla.engines.quadrature.charts import Whitened, free_axes
from jointinla.engines.quadrature.integrator import Integrator
from jointinla.engines.quadrature.placement import GRADIENT, TASKS, VALUE
from jointinla.model.parameters import Parameter
from jointinla.model.priors import LOG_2PI

MOST_NODES, MOST_SHARED = 24, 100

_CELLS_AT_ONCE = 2**20
_MOST_SHIFT, _MOST_WIDENING = 2.0, 2.5  # of a predictor's mean in sds and of its variance, when its row is left out


class Marginal(Integrator):
    """The shared nodes are drawn with theta. They are the coefficients, and any terms that link the subjects."""

    tolerance, width = 0.3, lanes.WIDTH

    @staticmethod
    def if_small(field: GaussianField) -> Marginal | None:
        """None if the blocks are too large for quadrature, or the coefficients too many to be drawn."""
        if (fixed := len(field.model.coefficients.parameters)) > MOST_SHARED or field.model.fields:
            return None
        blocks = Blocks(field, Likelihood(field, TASKS), np.arange(fixed))
        return Marginal(blocks) if blocks.size.max() <= MOST_NODES else None

    @staticmethod
    def sharing(field: GaussianField) -> Marginal | None:
        """With the fields and the smallest blocks of effects shared, if that leaves small blocks and few to draw.

        It must be `charted` before use.
        """
        model, likelihood = field.model, Likelihood(field, TASKS)
        every, terms = np.arange(model.nodes), sorted(model.effects, key=lambda block: block.levels * block.size)
        coefficients = slice(len(model.coefficients.parameters))
        for count in range(not model.fields, max(1, len(terms))):
            spans = [block.nodes for block in terms[:count]] + [own.nodes for own in model.fields]
            shared = np.unique(np.concatenate([every[span] for span in (coefficients, *spans)]))
            if len(shared) <= MOST_SHARED and (blocks := Blocks(field, likelihood, shared)).size.max() <= MOST_NODES:
                return Marginal(blocks)
        return None

    def plain_axes(self) -> Array:
        """Those along which there is a mode without a chart: they keep the constraints, and the shared terms' sds."""
        model, shared = self.model, self.blocks.shared
        of_fields = [j for own in model.fields for j in own.scalars]
        moving = [j not in of_fields for j in model.free_scalars]
        moving += [block.start not in shared for block in model.effects for _ in block.free]
        return linalg.block_diag(np.eye(self.hyper)[:, moving], free_axes(self.field, shared))

    def charted(self, theta: Array, shared: Array) -> Marginal:
        """In coordinates that suit this theta and these shared nodes, which are in the user's units."""
        nodes = self.blocks.shared
        state = np.append(theta, self.field.to_working(theta[:, None], shared[:, None], nodes))
        other = self.at_levels(self.levels)
        other.chart = Whitened(self.field, nodes, state, self.at_levels(self.levels + 2).gradient)
        return other.at_levels(other.levels)

    @property
    def parameters(self) -> list[Parameter]:
        known = [*self.model.hyperparameters, *self.model.coefficients.parameters]
        return known + [Parameter("a shared random effect", "fixed", "", "")] * (len(self.initial()) - len(known))

    def values(self, theta: Array) -> Array:
        return np.vstack([self.model.values(theta), self.shared_nodes(theta)])[: len(theta)]

    def drawn_coefficients(self, theta: Array) -> Array:
        return self.shared_nodes(theta)[: len(self.model.coefficients.parameters)]

    def log_density(self, theta: Array) -> Array:
        return in_batches(lambda own: self._step(own, VALUE), theta, 0, self.plan.terms.shape[1])[0]

    def gradient(self, theta: Array) -> tuple[Array, Array]:
        return in_batches(lambda own: self._step(own, GRADIENT), theta, len(theta), self.plan.terms.size)

    def coefficients(self, theta: Array) -> tuple[Array, Moments]:
        """No coefficient is left to be integrated out."""
        return self.log_density(theta), Moments(theta[:0], theta[:0])

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]:
        fixed = len(self.model.coefficients.parameters)
        return self.drawn_coefficients(theta), np.zeros((fixed, fixed, theta.shape[1]))

    def effects(self, theta: Array) -> Moments:
        plan, found = self._effects_plan, []
        for fine, batch in self._in_turns(theta):
            found.append(
                fine.integrate(theta[:, batch], plan=plan, reading=readings.MOMENTS).readings[:, plan.lines[1]]
            )
        moments = np.zeros((3, self.model.nodes, theta.shape[1]))
        moments[0, self.blocks.shared], moments[:, self._own] = self.shared_nodes(theta), np.concatenate(found, axis=-1)
        return Moments(*moments[:, len(self.model.coefficients.parameters) :])

    def draw(self, theta: Array, rng: np.random.Generator, streams: Array | None = None) -> Array:
        """`streams` has a number for each node that is not shared. Those with the same get the same noise."""
        plan, own, nodes = self._effects_plan, self._own, np.empty((self.model.nodes, theta.shape[1]))
        nodes[self.blocks.shared] = self.shared_nodes(theta)
        streams = np.arange(len(own)) if streams is None else streams
        normals = even_normals(rng, int(streams.max(initial=-1)) + 1, theta.shape[1])
        levels = (np.arange(theta.shape[1]) + rng.random((len(normals), 1))) / theta.shape[1]
        uniforms = rng.permuted(levels, axis=1)
        for fine, batch in self._in_turns(theta) if len(own) else ():
            noise = np.zeros((plan.layout.first_line[-1], readings.SLOTS[readings.DRAWS], theta[:, batch].shape[1]))
            noise[plan.lines[1], 0], noise[plan.lines[1], 1] = normals[streams, batch], uniforms[streams, batch]
            found = fine.integrate(theta[:, batch], plan=plan, reading=readings.DRAWS, noise=noise).readings
            nodes[own, batch] = found[1, plan.lines[1]]
        return nodes

    def rowwise(self, chosen: list[Array] | None = None) -> Callable[[Array], list[Rowwise]]:
        outcomes, places = rowwise.outcomes_of(self.model, chosen)
        gaussian = Predictors.of(self.field, [own for own in outcomes if own.gaussian], centred=True)
        plan, fine = self.probing(gaussian), self.at_levels(rules.for_one_block(self.rank, self.levels))
        lines, probes, of_row = plan.lines[0][places], plan.lines[1], self.blocks.of_row[places]
        blocks = np.union1d(of_row, np.searchsorted(plan.layout.first_line, probes, side="right") - 1)

        def at(theta: Array) -> list[Rowwise]:
            whole = fine.integrate(theta, chosen=blocks, plan=plan, reading=readings.ROWS)
            mean, variance, _, *scores = whole.readings[:, lines]
            own = rowwise.Others(mean, *scores)
            # Dividing a row out of its block's rule only works if the rule also covers the block without it.
            near = (abs(own.centre - mean) <= _MOST_SHIFT * np.sqrt(variance)) & (
                own.spread <= _MOST_WIDENING * variance
            )
            waiting = np.flatnonzero((near.mean(axis=1) < 0.9) & (self.rank[of_row] > 0))
            while len(waiting):
                again, first = np.unique(of_row[waiting], return_index=True)
                rows, waiting, omitted = waiting[first], np.delete(waiting, first), np.full(self.blocks.count, -1)
                omitted[again] = self.blocks.place[places[rows]]
                rest = fine.integrate(theta, chosen=again, plan=plan, reading=readings.MOMENTS, omitted=omitted)
                own.left_out[rows] = whole.totals[np.searchsorted(blocks, again)] - rest.totals
                own.centre[rows], own.spread[rows], _ = rest.readings[:, lines[rows]]
            return rowwise.assemble(outcomes, whole.weighing.values, whole.readings[:2, probes], own)

        return at

    def _in_turns(self, theta: Array) -> Iterator[tuple[Marginal, slice]]:
        """Each batch gets other variants of fine rules, so that together their points leave no gaps."""
        levels = rules.for_one_block(self.rank, self.levels)
        each = lanes.WIDTH * -(-theta.shape[1] // (lanes.WIDTH * rules.VARIANTS))
        for turn, start in zip(lattice.bit_reversal(rules.VARIANTS), range(0, theta.shape[1], each), strict=False):
            yield self.at_levels(levels, int(turn)), slice(start, start + each)

    @property
    def shared(self) -> Array:
        return self.blocks.shared

    def state(self, theta: Array, shared: Array) -> Array:
        """The columns that stand for the model's theta and these shared nodes, which are in the user's units."""
        nodes = self.field.to_working(theta, shared, self.shared)
        parts = chunks(theta.shape[1], len(nodes) ** 2, _CELLS_AT_ONCE)
        below = [self.chart.coordinates(nodes[:, own], self.field.weigh(theta[:, own]).weights) for own in parts]
        return np.vstack([theta, np.hstack(below)])

    def shared_nodes(self, theta: Array) -> Array:
        """In the user's units."""
        nodes = theta[self.hyper :]
        if isinstance(self.chart, Whitened):
            with np.errstate(all="ignore"):
                parts = [theta[:, own] for own in chunks(theta.shape[1], len(nodes) ** 2, _CELLS_AT_ONCE)]
                nodes = np.hstack([self.chart(own[self.hyper :], self.field.weigh(own).weights).nodes for own in parts])
        return self.field.to_user(theta, nodes, self.blocks.shared)

    @cached_property
    def _own(self) -> Array:
        return np.setdiff1d(np.arange(self.model.nodes), self.blocks.shared)

    @cached_property
    def _effects_plan(self) -> Plan:
        rows = self.field.basis[self._own]
        rows.resize(rows.shape[0], self.model.nodes + 1)
        return self.probing(Predictors({(): rows}, len(self.model.scalars)))

    @cached_property
    def _gather(self) -> sparse.csr_array:
        """Adds up, for each atom, the rows of the terms that it is in."""
        terms, parts = self.plan.terms.ravel(), self.blocks.likelihood.predictors.parts
        atoms = len(self.blocks.shared) + 1 + self.field.forms.count + len(parts)
        return sparse.csr_array((np.ones(len(terms)), (terms, np.arange(len(terms)))), (atoms, len(terms)))

    def _step(self, theta: Array, task: int) -> tuple[Array, Array]:
        (weighing, placed, (a, b, c), totals, slopes, _), fixed = self.integrate(theta, task), len(self.blocks.shared)
        log_density = totals.sum(axis=0) + weighing.log_constant + placed.log_jacobian - fixed * LOG_2PI / 2
        if task == VALUE:
            return log_density, theta[:0]
        of_terms, of_values = np.split(slopes, [len(a)])
        of_atoms = self._gather @ np.vstack([of_terms * b * c, of_terms * a * c, of_terms * a * b])
        of_weights, of_multipliers = np.split(of_atoms[fixed + 1 :], [len(weighing.weights)])
        of_values = of_values + self.plan.multipliers[0].pull_back(weighing.values, of_multipliers)
        of_coordinates, by_chart = placed.pull_back(of_atoms[:fixed])
        return log_density, np.vstack([weighing.gradient(of_weights + by_chart, of_values), of_coordinates])
