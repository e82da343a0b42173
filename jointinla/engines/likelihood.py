"""The rows that are not Gaussian: their predictors, and their log densities with derivatives, compiled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd import lanes, tape
from jointinla.algebra.simd.compiled import kernel
from jointinla.algebra.simd.lanes import onward, pointer, spread
from jointinla.algebra.simd.matrices import fill
from jointinla.algebra.symbols import Symbol, derivative, symbol, variable
from jointinla.engines.field import GaussianField
from jointinla.engines.predictors import Predictors

ORDERS = 4  # of the derivatives in the predictor, from 0, that a row has room for
_PREDICTOR = "eta"
_MOST_KEPT = 64


class Task(NamedTuple):
    """What a program finds: the log density and its derivatives in the predictor, and maybe in the scalars."""

    order: int  # the highest
    in_scalars: int | None = None  # the order that is differentiated in the scalars too


class Densities(NamedTuple):
    """For kernels. Rows of one kind share a program for each task, and have their numbers one after another.

    The first registers add up the derivatives in the scalars. Then come the shared values, and the predictor.
    """

    code: Array
    programs: Array  # by kind and task
    kind: Array  # by row
    origin: Array  # by row: where its numbers begin
    numbers: Array
    scalars: int
    common: int  # registers


@kernel
def evaluate(densities: Densities, task: int, first: int, count: int, eta: Any, found: Any, registers: Any) -> Any:
    """For some rows, put each one's derivatives in `found`, and return the sum of their log densities."""
    code, programs, kinds, origin, numbers, scalars, common = densities
    fill(registers, scalars, 0.0)
    done = 0
    while done < count:
        row, items = np.uint64(first + done), 1
        while items < min(tape.ITEMS, count - done) and kinds[row + np.uint64(items)] == kinds[row]:
            items += 1
        for item in range(items):
            registers[common + item] = eta[done + item]
        kind, results = kinds[row], onward(found, done * ORDERS)
        program = programs[kind, task, 0], programs[kind, task, 1], programs[kind, task, 2]
        tape.run(code, program, items, common, registers, numbers, origin[row], results, ORDERS)
        done += items
    total = spread(0.0)
    for j in range(count):
        total += found[j * ORDERS]
    return total


@kernel
def share(densities: Densities, shared: Array, registers: Any) -> None:
    values = pointer(shared)
    for j in range(len(shared)):
        registers[densities.scalars + j] = values[j]


class _Programs:
    """What depends on the response alone is worked out once, and what depends on the scalars alone once per theta."""

    def __init__(self, densities: Sequence[Symbol], scalars: int, columns: int, tasks: Sequence[Task]) -> None:
        wanted = [[_wanted(density, scalars, task) for task in tasks] for density in densities]
        frontiers = [_frontier([node for pair in own for part in pair for node in part.values()]) for own in wanted]
        shared = list({node.serial: node for _, own in frontiers for node in own}.values())
        held = {node.serial: scalars + j for j, node in enumerate([*shared, variable(_PREDICTOR)])}
        self.common, first = scalars + len(shared), scalars + len(shared) + tape.ITEMS
        programs = [
            tape.write(stored, summed, held, {node.serial: j for j, node in enumerate(numbers)}, first)
            for by_task, (numbers, _) in zip(wanted, frontiers, strict=True)
            for stored, summed in by_task
        ]
        stops = np.cumsum([0, *map(len, programs)])
        self.code = tape.encode([line for program in programs for line in program])
        counts = np.repeat(np.array([len(numbers) for numbers, _ in frontiers], int), len(tasks))
        self.programs = np.column_stack([stops[:-1], stops[1:], counts]).reshape(len(densities), len(tasks), 3)
        self.effort = np.reshape(
            [tape.effort(tape.encode(program)) for program in programs], (len(densities), len(tasks))
        )
        self.registers = tape.registers_for(self.code, first)
        self.shared = tape.Function([variable(j) for j in range(scalars)], shared)
        self.numbers = [tape.Function(_responses(columns), own) for own, _ in frontiers]


_kept: dict[Any, _Programs] = {}


class Likelihood:
    def __init__(self, field: GaussianField, tasks: Sequence[Task]) -> None:
        model = field.model
        self.outcomes = outcomes = [outcome for outcome in model.outcomes if not outcome.gaussian]
        self.working = np.concatenate([np.zeros(0), *(outcome.working for outcome in outcomes)])
        self.predictors = Predictors.of(field, outcomes, centred=False)
        starts = np.cumsum([0, *(len(outcome.response) for outcome in outcomes)])
        kinds = []
        for outcome, start in zip(outcomes, starts, strict=False):
            columns = np.atleast_2d(outcome.response.T).astype(float)
            y = _responses(len(columns))
            arguments = y[0] if outcome.response.ndim == 1 else y, variable(_PREDICTOR), *map(variable, outcome.scalars)
            for where, log_density in outcome.family.cases(outcome.response):
                if where.any():
                    kinds.append((symbol(log_density(*arguments)), start + np.flatnonzero(where), columns[:, where]))
        widest = max((len(columns) for _, _, columns in kinds), default=1)
        key = tuple(density.serial for density, _, _ in kinds), len(model.scalars), widest, tuple(tasks)
        if len(_kept) > _MOST_KEPT:
            _kept.clear()
        programs = _kept.get(key) or _kept.setdefault(key, _Programs([own[0] for own in kinds], *key[1:]))
        kind, origin, numbers = np.zeros(starts[-1], np.uint32), np.zeros(starts[-1], np.int64), [np.zeros(0)]
        for j, (_, rows, columns) in enumerate(kinds):
            own = programs.numbers[j](np.resize(columns, (widest, len(rows))))
            kind[rows], origin[rows] = j, sum(map(len, numbers)) + len(own) * np.arange(len(rows))
            numbers.append(own.T.ravel())
        self.densities = Densities(
            programs.code, programs.programs, kind, origin, np.concatenate(numbers), len(model.scalars), programs.common
        )
        self.registers, self.effort, self._shared = programs.registers, programs.effort[kind], programs.shared

    def reordered(self, order: Array) -> Densities:
        """The densities for the rows in another order."""
        own = self.densities
        counts = own.programs[own.kind[order], 0, 2]
        origin = np.cumsum(counts) - counts
        places = np.arange(counts.sum()) + np.repeat(own.origin[order] - origin, counts)
        return own._replace(kind=own.kind[order], origin=origin, numbers=own.numbers[places])

    def shared(self, scalar_values: Array) -> Array:
        """The values that `share` puts in the registers, packed."""
        return lanes.pack(self._shared(scalar_values))

    def at(self, task: int, eta: Array, shared: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """By order and row, the derivatives in the predictor; and those in the scalars, weighted and summed."""
        (rows, points), packed = eta.shape, lanes.pack(eta)
        found = lanes.allocate(len(packed), rows * ORDERS)
        sums = lanes.allocate(len(packed), self.densities.scalars)
        factors = lanes.pack(np.ones((1, points)) if weights is None else weights)
        _by_row(self.densities, task, packed, shared, factors, found, sums, lanes.allocate(self.registers))
        return lanes.unpack(found, points).reshape(rows, ORDERS, points).swapaxes(0, 1), lanes.unpack(sums, points)


@kernel
def _by_row(
    densities: Densities, task: int, eta: Array, shared: Array, weights: Array, found: Array, sums: Array, room: Array
) -> None:
    registers = pointer(room)
    for batch in range(len(eta)):
        predictor, weight = pointer(eta[batch]), pointer(weights[batch])
        own, total = pointer(found[batch]), pointer(sums[batch])
        share(densities, shared[batch], registers)
        fill(total, sums.shape[1], 0.0)
        for row in range(eta.shape[1]):
            evaluate(densities, task, row, np.int64(1), onward(predictor, row), onward(own, row * ORDERS), registers)
            for j in range(sums.shape[1]):
                total[j] += registers[j] * weight[row % weights.shape[1]]


def _responses(columns: int) -> list[Symbol]:
    return [variable(("y", j)) for j in range(columns)]


def _wanted(density: Symbol, scalars: int, task: Task) -> tuple[dict[int, Symbol], dict[int, Symbol]]:
    by_order = [density]
    for _ in range(task.order):
        by_order.append(derivative(by_order[-1], _PREDICTOR))
    if task.in_scalars is None:
        return dict(enumerate(by_order)), {}
    own = [j for j in range(scalars) if j in density.variables]
    return dict(enumerate(by_order)), {j: derivative(by_order[task.in_scalars], j) for j in own}


def _frontier(results: Sequence[Symbol]) -> tuple[list[Symbol], list[Symbol]]:
    """The largest parts that depend on the response alone, and those that depend on neither it nor the predictor."""
    numbers, shared, seen, waiting = [], [], set(), list(results)
    while waiting:
        if (node := waiting.pop()).serial not in seen:
            seen.add(node.serial)
            if all(isinstance(name, int) for name in node.variables):
                shared.append(node)
            elif all(isinstance(name, tuple) for name in node.variables):
                numbers.append(node)
            else:
                waiting += node.arguments
    return numbers, shared
