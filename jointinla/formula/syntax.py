"""The syntax tree. As in R, an operator is a call, and so is a pair of parentheses."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeGuard

from jointinla.errors import FormulaError

_CONTEXT = 60  # characters shown on each side of a mistake


class Span(NamedTuple):
    source: str
    start: int
    end: int

    def error(self, message: str) -> FormulaError:
        """An error that shows the line, with carets under this span."""
        before = re.split(r"[\r\n]", self.source[: self.start])[-1][-_CONTEXT:]
        after = re.split(r"[\r\n]", self.source[self.start :])[0][: 2 * _CONTEXT]
        carets = "^" * max(1, min(self.end - self.start, len(after)))
        line = (before + after).replace("\t", " ")
        return FormulaError(f"{message}\n    {line}\n    {' ' * len(before)}{carets}")


@dataclass(frozen=True, eq=False)
class Node:
    span: Span

    def error(self, message: str) -> FormulaError:
        return self.span.error(message)


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str  # empty for an argument that is left out, as in x[, 1]


@dataclass(frozen=True, eq=False)
class Literal(Node):
    value: float | str | bool | None


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: str
    args: tuple[Node, ...]
    names: tuple[str | None, ...]  # one for each argument
    depth: int  # of nesting; the length of a sum does not count

    @property
    def positional(self) -> list[Node]:
        return [arg for name, arg in zip(self.names, self.args, strict=True) if name is None]

    @property
    def named(self) -> dict[str, Node]:
        return {name: arg for name, arg in zip(self.names, self.args, strict=True) if name is not None}


def is_call(node: Node, *functions: str, arity: int | None = None) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function in functions and arity in (None, len(node.args))


def summands(node: Node) -> list[tuple[str, Node]]:
    """Flatten `a + b - c` into signs and operands, without recursion: sums can be very long."""
    found = []
    while is_call(node, "+", "-", arity=2):
        found.append((node.function, node.args[1]))
        node = node.args[0]
    return [("+", node), *reversed(found)]


def unwrap(node: Node) -> Node:
    while is_call(node, "("):
        node = node.args[0]
    return node


def walk(node: Node) -> Iterator[Node]:
    """An expression and all its parts, from left to right."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Call):
            pending += reversed(node.args)


def names_in(node: Node) -> Iterator[Name]:
    return (own for own in walk(node) if isinstance(own, Name))


def written(node: Node) -> str:
    """The expression as it stands in its source."""
    return node.span.source[node.span.start : node.span.end]


def text(node: Node) -> str:
    """The expression without spaces, as labels show it."""
    if isinstance(node, Name):
        return node.name
    if isinstance(node, Literal):
        return json.dumps(node.value, ensure_ascii=False) if isinstance(node.value, str) else written(node)
    assert isinstance(node, Call)
    if is_call(node, "+", "-", arity=2):
        return "".join(sign + _operand(operand) for sign, operand in summands(node))[1:]
    args = [(f"{name}=" if name else "") + _operand(arg) for name, arg in zip(node.names, node.args, strict=True)]
    if node.function == "(":
        return f"({args[0]})"
    if node.function in ("[", "[["):
        return f"{args[0]}{node.function}{','.join(args[1:])}{']' * len(node.function)}"
    if _is_plain(node.function):
        return f"{node.function}({','.join(args)})"
    if node.function == "<" and args[1].startswith("-"):  # not the assignment arrow
        return "< ".join(args)
    return node.function.join(args) if len(args) == 2 else node.function + args[0]


def _is_plain(name: str) -> bool:
    return re.fullmatch(r"[\w.]+", name) is not None


def _operand(node: Node) -> str:
    return f"`{node.name}`" if isinstance(node, Name) and node.name and not _is_plain(node.name) else text(node)
