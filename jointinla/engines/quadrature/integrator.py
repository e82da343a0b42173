"""Run the quadrature kernel over some blocks, each with a rule at its own level."""

import copy
from typing import NamedTuple, Self

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd import lanes
from jointinla.engines import lattice
from jointinla.engines.field import Weighing
from jointinla.engines.likelihood import ORDERS
from jointinla.engines.predictors import Predictors
from jointinla.engines.quadrature import kernel, readings, rules
from jointinla.engines.quadrature.blocks import Blocks, Plan
from jointinla.engines.quadrature.charts import Placed, Plain
from jointinla.engines.quadrature.placement import NEWTON, VALUE
from jointinla.threads import in_parallel

_SECONDS_PER_EFFORT = 4e-11
_OVERHEAD = 10  # effort for a row at a point, beside its program
_NEWTON_STEPS = 3
_WORTH_A_THREAD = 1e-4  # seconds
_MOST_CHUNKS = 16
_LOOSE, _TIGHT = 0.03, 1e-7  # tolerances for a block's mode: when it only places a rule, and for Laplace's own answer


class Integrals(NamedTuple):
    weighing: Weighing
    placed: Placed
    factors: Array  # the three atoms of each term
    totals: Array  # log integrals: by chunk, or else for each chosen block
    slopes: Array  # in the terms, and then in the scalars
    readings: Array  # by slot and line


class Integrator:
    """A column of `theta` holds the model's theta, and then the shared nodes in the coordinates of `chart`."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks, self.field, self.model = blocks, blocks.field, blocks.field.model
        self.hyper, likelihood = len(self.model.hyperparameters), blocks.likelihood
        self.chart = Plain(self.model.initial(), len(blocks.shared))
        generic = self.initial() + 0.3 + 0.1 * np.cos(np.arange(len(self.initial())))
        self.rank, self._pivots = blocks.spans(self.model.scalar_values(generic[:, None]))
        self.plan = blocks.plan(self.rank, self._pivots)
        self._densities, self._start = likelihood.reordered(blocks.order), likelihood.working[blocks.order]
        self._effort = [np.bincount(blocks.of_row, _OVERHEAD + own, blocks.count) for own in likelihood.effort.T]
        self.top = np.array([rules.top_level(rank) for rank in range(self.rank.max() + 1)])[self.rank]
        self._variants = np.zeros(blocks.count, np.int64)
        self._set_levels(rules.LAPLACE)
        self.deck, self._variants = self._deal(generic)
        discrete = any(outcome.family.discrete for outcome in self.model.outcomes)
        self._set_levels(rules.first_levels(self.rank, discrete))

    def initial(self) -> Array:
        return self.chart.initial

    @property
    def points(self) -> Array:
        """How many each block's rule has."""
        return self._rules.length

    def at_levels(self, levels: Array | int, turn: int = 0) -> Self:
        """Each `turn` takes other variants of the rules."""
        other = copy.copy(self)
        other._variants = (self._variants + turn) % rules.VARIANTS
        other._set_levels(levels)
        return other

    def by_gauss_hermite(self, nodes: int) -> Self:
        """With that rule in place of the levels', and placed exactly, so that differences of gradients are smooth."""
        other = copy.copy(self)
        other._set_rules(rules.gauss_hermite(self.rank, nodes), _TIGHT)
        return other

    def alike(self) -> Self:
        """With the same variant of its rule for every block, so that equal blocks get equal answers."""
        other = copy.copy(self)
        other._variants = np.zeros_like(self._variants)
        return other.at_levels(self.levels)

    def probing(self, probes: Predictors) -> Plan:
        return self.blocks.plan(self.rank, self._pivots, probes)

    def warm_start(self, theta: Array) -> None:
        """Start each search for a block's mode from where it is at this one theta."""
        self._start = self.integrate(theta[:, None], reading=readings.MOMENTS).readings[0, :, 0].copy()

    def by_block(self, theta: Array, chosen: Array) -> Array:
        """The log integrals of the chosen blocks."""
        return self.integrate(theta, chosen=chosen).totals if len(chosen) else np.zeros((0, theta.shape[1]))

    def integrate(
        self,
        theta: Array,
        task: int = VALUE,
        *,
        chosen: Array | None = None,
        plan: Plan | None = None,
        reading: int = readings.NONE,
        noise: Array | None = None,
        omitted: Array | None = None,
    ) -> Integrals:
        """`noise` is what the reading `DRAWS` starts from. `omitted` is, by block, the place of a row to leave out."""
        (layout, terms, multipliers, _), points = plan or self.plan, theta.shape[1]
        weighing = self.field.weigh(theta[: self.hyper])
        placed = self.chart(theta[self.hyper :], weighing.weights)
        atoms = placed.nodes, np.ones(points), weighing.weights, *(own(weighing.values) for own in multipliers)
        factors = np.vstack(atoms)[terms]

        blocks = np.arange(self.blocks.count) if chosen is None else chosen
        spent = np.cumsum(self._costs[blocks])
        # The chunks do not depend on the threads, and so neither do the sums.
        count = int(np.clip(2 * (spent[-1] * lanes.WIDTH // (4 * _WORTH_A_THREAD)), 1, _MOST_CHUNKS))
        chunks = np.append(np.searchsorted(spent, spent[-1] * np.arange(count) / count), len(blocks))
        total = np.zeros(self.blocks.count, np.int64)
        total[blocks] = np.repeat(np.arange(count), np.diff(chunks)) if chosen is None else np.arange(len(blocks))
        omitted = np.full(self.blocks.count, -1) if omitted is None else omitted
        job = kernel.Job(task, reading, blocks, chunks, total, omitted, self._mode_tolerance, self._start)

        packed, lines, slots = lanes.pack(factors.prod(axis=0)), layout.first_line[-1], readings.SLOTS[reading]
        totals = lanes.allocate(len(packed), count if chosen is None else len(blocks))
        slopes = lanes.allocate(len(packed), count, (terms.shape[1] + len(weighing.values)) * (task != VALUE))
        read = lanes.allocate(len(packed), lines * slots) if noise is None else lanes.pack(noise.reshape(-1, points))
        totals[:] = slopes[:] = 0
        batches = kernel.Batches(packed, self.blocks.likelihood.shared(weighing.values), totals, slopes, read)
        width, height = int(layout.size.max()) + 1, int(layout.height.max())

        def run(share: slice) -> None:
            room = kernel.Room(
                lanes.allocate(kernel.SQUARES, width * width + 2),
                lanes.allocate(kernel.STRIPS, (width + height) * max(width, ORDERS)),
                lanes.allocate(self.points.max()),
                lanes.allocate(self.blocks.likelihood.registers),
                lanes.allocate(len(weighing.values)),
            )
            kernel.integrate(layout, self._densities, self._rules, job, batches, room, share.start, share.stop)

        in_parallel(run, len(packed) * count, int(spent[-1] * len(packed) * lanes.WIDTH / _WORTH_A_THREAD))
        totals, slopes, read = (lanes.unpack(own, points) for own in (totals, slopes.sum(axis=1), read))
        return Integrals(weighing, placed, factors, totals, slopes, read.reshape(lines, slots, points).swapaxes(0, 1))

    def _deal(self, generic: Array) -> tuple[Array, Array]:
        """Each block's deck and its variant. A deck is of blocks that respond alike to theta, whatever their ids."""
        change, chosen = np.zeros(self.blocks.count), np.flatnonzero(self.rank)
        change[chosen] = np.diff(self.by_block(np.column_stack([self.initial(), generic]), chosen))[:, 0]
        deck, place = np.divmod(np.argsort(np.lexsort([change, -self.rank])), rules.VARIANTS)
        return deck, lattice.bit_reversal(rules.VARIANTS)[place]

    def _set_levels(self, levels: Array | int) -> None:
        self.levels = np.minimum(levels, self.top)
        tolerance = _TIGHT if (self.levels == rules.LAPLACE).all() else _LOOSE
        self._set_rules(rules.tabulate(self.rank, self.levels, self._variants), tolerance)

    def _set_rules(self, own: rules.Rules, mode_tolerance: float) -> None:
        self._rules, self._mode_tolerance, layout = own, mode_tolerance, self.plan.layout
        effort = self._effort[VALUE] * self.points + _NEWTON_STEPS * self._effort[NEWTON] * (self.rank > 0)
        effort = effort + 2.0 * np.diff(layout.entries.start) + layout.size**2 * layout.height
        self._costs = _SECONDS_PER_EFFORT * effort
        self.cost = float(self._costs.sum()) + self.chart.cost
