"""`log p(y, theta, coefficients)`, with the random effects integrated out by quadrature."""

import copy
from functools import cached_property

import numpy as np
from scipy import sparse

from jointinla.engines import lattice
from jointinla.engines.batches import in_batches
from jointinla.engines.field import GaussianField, Monomials
from jointinla.engines.likelihood import ORDERS, Likelihood
from jointinla.engines.posterior import Moments
from jointinla.engines.quadrature import kernel, rules
from jointinla.engines.quadrature.blocks import Blocks, Layout
from jointinla.engines.simd import lanes
from jointinla.model.arrays import Array
from jointinla.model.priors import LOG_2PI
from jointinla.threads import in_parallel

MOST_NODES, MOST_COEFFICIENTS = 24, 100

_SECONDS_PER_EFFORT = 4e-11
_OVERHEAD = 10  # effort for a row at a point, beside its program
_NEWTON_STEPS = 3
_WORTH_A_THREAD = 1e-4  # seconds
_MOST_CHUNKS = 16
_LOOSE, _TIGHT = 0.03, 1e-7  # tolerances for a block's mode: when it only places a rule, and for Laplace's own answer


class Marginal:
    """A column of `theta` holds the model's theta, and then the working coefficients.

    Each block has a rule of its own, at `levels`.
    """

    tolerance, width = 0.3, lanes.WIDTH

    def __init__(self, field: GaussianField, likelihood: Likelihood, blocks: Blocks) -> None:
        self.field, self.model, self.blocks, self._likelihood = field, field.model, blocks, likelihood
        self.parameters = [*self.model.hyperparameters, *self.model.coefficients.parameters]
        self._hyper = len(self.model.hyperparameters)
        self._multipliers = Monomials.of(likelihood.factors, len(self.model.scalars))
        generic = self.initial() + 0.3 + 0.1 * np.cos(np.arange(len(self.parameters)))
        multipliers = self._multipliers(self.model.scalar_values(generic[:, None]))[:, 0]
        self.rank, self._pivots = blocks.spans(multipliers)
        self._layout, self._terms = blocks.lay_out(self.rank, self._pivots)
        self._densities = likelihood.reordered(blocks.order)
        self._start = likelihood.working[blocks.order]
        effort = np.cumsum(
            np.vstack([np.zeros(len(kernel.TASKS)), _OVERHEAD + likelihood.effort[blocks.order]]), axis=0
        )
        self._effort = np.diff(effort[self._layout.first_row], axis=0)  # by block and task
        self.top = np.array([rules.top_level(rank) for rank in range(self.rank.max() + 1)])[self.rank]
        self._variants = np.zeros(blocks.count, np.int64)
        self._set_levels(np.full(blocks.count, rules.LAPLACE))
        self.deck, self._variants = self._deal(generic)
        discrete = any(outcome.family.discrete for outcome in self.model.outcomes)
        self._set_levels(np.full(blocks.count, rules.SKEWED if discrete else rules.NEARLY_NORMAL))

    @staticmethod
    def if_small(field: GaussianField) -> "Marginal | None":
        """None if the blocks are too large for quadrature, or the coefficients too many to be drawn."""
        if len(field.model.coefficients.parameters) > MOST_COEFFICIENTS:
            return None
        likelihood = Likelihood(field.model, field.basis, kernel.TASKS)
        blocks = Blocks(field, likelihood)
        return Marginal(field, likelihood, blocks) if blocks.size.max() <= MOST_NODES else None

    @property
    def points(self) -> Array:
        """How many each block's rule has."""
        return self._rules.length

    def at_levels(self, levels: Array) -> "Marginal":
        other = copy.copy(self)
        other._set_levels(levels)
        return other

    def warm_start(self, theta: Array) -> None:
        """Start each search for a block's mode from where it is at this one theta."""
        self._start = self._moments(self._layout, self._terms, theta[:, None]).mean[:, 0].copy()

    def initial(self) -> Array:
        return np.append(self.model.initial(), np.zeros(self.blocks.fixed))

    def values(self, theta: Array) -> Array:
        return np.vstack([self.model.values(theta), self.drawn_coefficients(theta)])

    def drawn_coefficients(self, theta: Array) -> Array:
        return np.asarray(self.model.coefficients.basis @ theta[self._hyper :] + self.model.anchor(theta))

    def log_density(self, theta: Array) -> Array:
        return in_batches(lambda own: self._step(own, kernel.VALUE), theta, 0, self._terms.shape[1])[0]

    def gradient(self, theta: Array) -> tuple[Array, Array]:
        return in_batches(lambda own: self._step(own, kernel.GRADIENT), theta, len(theta), self._terms.size)

    def coefficients(self, theta: Array) -> tuple[Array, Moments]:
        """No coefficient is left to be integrated out."""
        return self.log_density(theta), Moments(theta[:0], theta[:0])

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]:
        return self.drawn_coefficients(theta), np.zeros((self.blocks.fixed, self.blocks.fixed, theta.shape[1]))

    def effects(self, theta: Array) -> Moments:
        found = self._moments(*self.blocks.lay_out(self.rank, self._pivots, effects=True), theta)
        return Moments(*(np.asarray(own)[self.blocks.effect_places] for own in found))

    def by_block(self, theta: Array, chosen: Array) -> Array:
        """The log integrals of the chosen blocks."""
        if not len(chosen):
            return np.zeros((0, theta.shape[1]))
        weighing = self.field.weigh(theta[: self._hyper])
        terms = self._atoms(theta, weighing.weights, weighing.values)[self._terms].prod(axis=0)
        return self._integrate(self._layout, kernel.VALUE, terms, weighing.values, chosen)[0]

    def _deal(self, generic: Array) -> tuple[Array, Array]:
        """Each block's deck and its variant. A deck is of blocks that respond alike to theta, whatever their ids."""
        before, after = self.by_block(np.column_stack([self.initial(), generic]), np.arange(self.blocks.count)).T
        deck, place = np.divmod(np.argsort(np.lexsort([after - before, -self.rank])), rules.VARIANTS)
        return deck, lattice.bit_reversal(rules.VARIANTS)[place]

    def _set_levels(self, levels: Array) -> None:
        self.levels = levels = np.minimum(levels, self.top)
        self._rules = rules.tabulate(self.rank, levels, self._variants)
        newton = _NEWTON_STEPS * self._effort[:, kernel.NEWTON] * (self.rank > 0)
        effort = self._effort[:, kernel.VALUE] * self._rules.length + newton
        entries = np.diff(self._layout.entries.start).astype(float)
        self.costs = _SECONDS_PER_EFFORT * (effort + 2 * entries + self.blocks.size**2 * self._layout.height)
        self.cost = float(self.costs.sum())

    def _atoms(self, theta: Array, weights: Array, values: Array) -> Array:
        return np.vstack([theta[self._hyper :], np.ones(theta.shape[1]), weights, self._multipliers(values)])

    @cached_property
    def _gather(self) -> sparse.csr_array:
        """Adds up, for each atom, the rows of the terms that it is in."""
        count = self._terms.size
        return sparse.csr_array((np.ones(count), (self._terms.ravel(), np.arange(count))), (self.blocks.atoms, count))

    def _step(self, theta: Array, task: int) -> tuple[Array, Array]:
        weighing, fixed = self.field.weigh(theta[: self._hyper]), self.blocks.fixed
        a, b, c = self._atoms(theta, weighing.weights, weighing.values)[self._terms]
        totals, slopes, _ = self._integrate(self._layout, task, a * b * c, weighing.values)
        log_density = totals.sum(axis=0) + weighing.log_constant - fixed * LOG_2PI / 2
        if task == kernel.VALUE:
            return log_density, theta[:0]
        of_terms, of_values = np.split(slopes, [len(a)])
        of_atoms = self._gather @ np.vstack([of_terms * b * c, of_terms * a * c, of_terms * a * b])
        of_weights, of_multipliers = np.split(of_atoms[fixed + 1 :], [len(weighing.weights)])
        of_values = of_values + self._multipliers.pull_back(weighing.values, of_multipliers)
        return log_density, np.vstack([weighing.gradient(of_weights, of_values), of_atoms[:fixed]])

    def _moments(self, layout: Layout, terms: Array, theta: Array) -> Moments:
        weighing = self.field.weigh(theta[: self._hyper])
        products = self._atoms(theta, weighing.weights, weighing.values)[terms].prod(axis=0)
        found = self._integrate(layout, kernel.VALUE, products, weighing.values, probed=True)[2]
        return Moments(found[0::3], found[1::3], found[2::3])

    def _integrate(
        self, layout: Layout, task: int, terms: Array, values: Array, chosen: Array | None = None, probed: bool = False
    ) -> tuple[Array, Array, Array]:
        """The log integrals, by chunk or else for each chosen block; their gradient; and the probes' moments."""
        blocks = np.arange(self.blocks.count) if chosen is None else chosen
        spent = np.cumsum(self.costs[blocks])
        # The chunks do not depend on the threads, and so neither do the sums.
        count = int(np.clip(2 * (spent[-1] * lanes.WIDTH // (4 * _WORTH_A_THREAD)), 1, _MOST_CHUNKS))
        chunks = np.append(np.searchsorted(spent, spent[-1] * np.arange(count) / count), len(blocks))
        total = np.zeros(self.blocks.count, np.int64)
        total[blocks] = np.repeat(np.arange(count), np.diff(chunks)) if chosen is None else np.arange(len(blocks))
        tolerance = _TIGHT if (self.levels == rules.LAPLACE).all() else _LOOSE
        job = kernel.Job(task, blocks, chunks, total, tolerance, self._start)

        packed, shared, points = lanes.pack(terms), self._likelihood.shared(values), terms.shape[1]
        totals = lanes.allocate(len(packed), count if chosen is None else len(blocks))
        slopes = lanes.allocate(len(packed), count, (len(terms) + len(values)) * (task == kernel.GRADIENT))
        moments = lanes.allocate(len(packed), 3 * layout.first_probe[-1] * probed)
        totals[:] = slopes[:] = 0
        batches = kernel.Batches(packed, shared, totals, slopes, moments)
        width, height = int(layout.size.max()) + 1, int(layout.height.max())

        def run(share: slice) -> None:
            room = kernel.Room(
                lanes.allocate(kernel.SQUARES, width * width + 2),
                lanes.allocate(kernel.STRIPS, (width + height) * max(width, ORDERS)),
                lanes.allocate(self._rules.length.max()),
                lanes.allocate(self._likelihood.registers),
                lanes.allocate(len(values)),
            )
            kernel.integrate(layout, self._densities, self._rules, job, batches, room, share.start, share.stop)

        in_parallel(run, len(packed) * count, int(spent[-1] * packed[:, 0].size / _WORTH_A_THREAD))
        return lanes.unpack(totals, points), lanes.unpack(slopes.sum(axis=1), points), lanes.unpack(moments, points)
