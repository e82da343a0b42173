"""Symbolic expressions as programs for a small register machine, whose registers are vectors of lanes.

One compiled interpreter thus serves every family, a user's too, and decoding is shared among all the lanes.
"""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd import lanes
from jointinla.algebra.simd.compiled import inlined, kernel
from jointinla.algebra.simd.elementary import exp, log
from jointinla.algebra.simd.lanes import if_above, onward, pointer, spread, sqrt
from jointinla.algebra.symbols import OPERATIONS, Symbol, in_order

ITEMS = 8  # that each instruction can take in turn. They are independent, so the processor overlaps them.

_NAMES = *OPERATIONS, "load", "store", "add product", "take product"
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _CHOOSE, _EXP, _LOG, _SQRT, _LOAD, _STORE, _ADD_PRODUCT, _TAKE_PRODUCT = range(
    len(_NAMES)
)
_EFFORT = np.array([1, 1, 1, 4, 1, 9, 13, 6, 1, 1, 1, 1])  # against an addition

Instruction = tuple[int, int, int, int, int]  # the operation, the target register, and up to three operands


def write(
    stored: Mapping[int, Symbol],
    summed: Mapping[int, Symbol],
    held: Mapping[int, int],
    loaded: Mapping[int, int],
    first: int,
) -> list[Instruction]:
    """A program that puts each of `stored` in its place among the results, and adds each of `summed` to its register.

    By serial, `held` gives the registers of symbols that are there already, and `loaded` their places among the
    numbers. The program works in the registers from `first` on.
    """
    results = [*stored.values(), *summed.values()]
    steps = _steps(results, held.keys(), loaded.keys())
    last_use = {each.serial: node.serial for node, _, arguments in steps for each in arguments}
    last_use |= {result.serial: -1 for result in results}
    place, free, program = dict(held), [], []
    for node, operation, arguments in steps:
        operands = [loaded[node.serial]] if operation == _LOAD else [place[each.serial] for each in arguments]
        done = {each.serial for each in arguments if last_use[each.serial] == node.serial}
        free += [place[serial] for serial in sorted(done - held.keys())]
        place[node.serial] = free.pop() if free else (first := first + ITEMS) - ITEMS
        a, b, c = [*operands, 0, 0][:3]
        program.append((operation, place[node.serial], a, b, c))
    program += [(_STORE, target, place[result.serial], 0, 0) for target, result in stored.items()]
    return program + [(_ADD, target, target, place[result.serial], 0) for target, result in summed.items()]


def _steps(results: Sequence[Symbol], held: Set[int], loaded: Set[int]) -> list[tuple[Symbol, int, Sequence[Symbol]]]:
    """What must be worked out, in order, and how. A product that only one sum uses becomes part of that step."""
    uses, nodes = Counter(result.serial for result in results), []
    for node in reversed(in_order(results)):
        if node.serial in uses and node.serial not in held:
            nodes.append(node)
            uses.update(each.serial for each in node.arguments if node.serial not in loaded)
    products = {node.serial for node in nodes if node.operation == "multiply" and uses[node.serial] == 1} - loaded
    steps: list[tuple[Symbol, int, Sequence[Symbol]]] = []
    fused = set()
    for node in nodes:
        own, operation = node.arguments, _LOAD if node.serial in loaded else _NAMES.index(node.operation)
        if operation == _ADD and own[0].serial in products:
            own = own[::-1]
        if operation in (_ADD, _SUBTRACT) and own[1].serial in products:
            fused.add(own[1].serial)
            own, operation = (own[0], *own[1].arguments), _ADD_PRODUCT if operation == _ADD else _TAKE_PRODUCT
        if node.serial not in fused:
            steps.append((node, operation, () if operation == _LOAD else own))
    return steps[::-1]


def encode(program: Sequence[Instruction]) -> Array:
    return np.array(program, np.uint32).reshape(-1, 5)


def effort(code: Array) -> int:
    return int(_EFFORT[code[:, 0]].sum())


def registers_for(code: Array, first: int) -> int:
    return int(code[code[:, 0] != _STORE, 1].max(initial=first)) + ITEMS


@inlined
def run(
    code: Array,
    program: Any,
    items: int,
    common: int,
    registers: Any,
    numbers: Array,
    origin: int,
    results: Any,
    stride: int,
) -> None:
    """Run a program on some items, which have their numbers from `origin` on, and their results `stride` apart.

    `program` holds its first line, the one past its last, and how many numbers an item has.
    The registers before `common` are common to all items. A later one is followed by those of the other items.
    """
    for line in range(np.uint64(program[0]), np.uint64(program[1])):
        operation, t, i, j, k = code[line, 0], code[line, 1], code[line, 2], code[line, 3], code[line, 4]
        target, a, b, c = onward(registers, t), onward(registers, i), onward(registers, j), onward(registers, k)
        t, i, j, k = np.int64(t >= common), np.int64(i >= common), np.int64(j >= common), np.int64(k >= common)
        if operation == _ADD:
            for item in range(items):
                target[item * t] = a[item * i] + b[item * j]
        elif operation == _SUBTRACT:
            for item in range(items):
                target[item] = a[item * i] - b[item * j]
        elif operation == _MULTIPLY:
            for item in range(items):
                target[item] = a[item * i] * b[item * j]
        elif operation == _ADD_PRODUCT:
            for item in range(items):
                target[item] = a[item * i] + b[item * j] * c[item * k]
        elif operation == _TAKE_PRODUCT:
            for item in range(items):
                target[item] = a[item * i] - b[item * j] * c[item * k]
        elif operation == _DIVIDE:
            for item in range(items):
                target[item] = a[item * i] / b[item * j]
        elif operation == _CHOOSE:
            for item in range(items):
                target[item] = if_above(a[item * i], spread(0.0), b[item * j], c[item * k])
        elif operation == _EXP:
            for item in range(items):
                target[item] = exp(a[item * i])
        elif operation == _LOG:
            for item in range(items):
                target[item] = log(a[item * i])
        elif operation == _SQRT:
            for item in range(items):
                target[item] = sqrt(a[item * i])
        elif operation == _LOAD:
            for item in range(items):
                target[item] = spread(numbers[np.uint64(origin + item * program[2] + code[line, 2])])
        else:
            for item in range(items):
                results[item * stride + code[line, 1]] = a[item * i]


class Function:
    """Symbols as a compiled function of some variables, each of which takes a row of an array."""

    def __init__(self, variables: Sequence[Symbol], results: Sequence[Symbol]) -> None:
        constants = [node for node in in_order(results) if node.operation == "constant"]
        held = {variable.serial: j for j, variable in enumerate(variables)}
        loaded = {constant.serial: j for j, constant in enumerate(constants)}
        self._code = encode(write(dict(enumerate(results)), {}, held, loaded, len(held)))
        self._results, self._registers = len(results), registers_for(self._code, len(held))
        self._numbers = np.array([constant.value for constant in constants], float)

    def __call__(self, values: Array) -> Array:
        packed = lanes.pack(values)
        results = lanes.allocate(len(packed), self._results)
        _apply(self._code, self._numbers, packed, results, lanes.allocate(self._registers))
        return lanes.unpack(results, values.shape[1])


@kernel
def _apply(code: Array, numbers: Array, values: Array, results: Array, registers: Array) -> None:
    for batch in range(len(values)):
        own, given = pointer(registers), pointer(values[batch])
        for j in range(values.shape[1]):
            own[j] = given[j]
        run(code, (0, len(code), 0), 1, 0, own, numbers, 0, pointer(results[batch]), 0)
