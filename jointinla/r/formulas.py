"""Formulas as values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jointinla.formula.parser import parse
from jointinla.formula.syntax import Call, Name, Node, is_call, names_in, summands, text, unwrap, written
from jointinla.r import values as v
from jointinla.r.calling import builtin
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.vectors import labels


@dataclass(frozen=True, eq=False)
class Formula:
    node: Call  # a call of `~`
    scope: Mapping[str, Any] = field(repr=False)  # where it was written

    def __str__(self) -> str:
        return text(self.node) if "#" in (source := written(self.node)) else " ".join(source.split())


def as_formula(source: Any, scope: Mapping[str, Any]) -> Formula:
    if isinstance(source, Formula):
        return source
    statements = parse(" ".join(v.texts(v.value(source))))
    if len(statements) != 1 or not is_call(node := unwrap(statements[0]), "~"):
        raise RError("a formula such as y ~ x is needed here")
    return Formula(node, scope)


def reformulate(termlabels: Any, response: Any = None, intercept: bool = True) -> str:
    terms = " + ".join(v.texts(termlabels))
    return f"{response or ''} ~ {terms}{'' if intercept else ' - 1'}"


@builtin("update", "update.formula")
def update(old: Any, new: Any) -> Formula:
    if not isinstance(old, Formula):
        raise Unsupported("update() takes a formula here")
    *left, right = as_formula(new, old.scope).node.args
    *old_left, old_right = old.node.args
    response = "".join(map(written, old_left))
    if left:
        response = _substitute(left[0], response if not is_call(left[0], "+", "-", "*", "/", "^") else f"({response})")
    terms: list[tuple[str, Node]] = []
    for sign, term in summands(right):
        if sign == "+" and _is_dot(term):
            terms += summands(old_right)
        else:
            terms.append((sign, parse(_substitute(term, f"({written(old_right)})"))[0]))
    return as_formula(f"{response} ~ {_sum(terms)}", old.scope)


def _is_dot(node: Node) -> bool:
    return isinstance(node, Name) and node.name == "."


def _substitute(node: Node, replacement: str) -> str:
    source, pieces, at = node.span.source, [], node.span.start
    for dot in filter(_is_dot, names_in(node)):
        pieces += [source[at : dot.span.start], replacement]
        at = dot.span.end
    return "".join(pieces) + source[at : node.span.end]


def _sum(terms: list[tuple[str, Node]]) -> str:
    """The terms as text, without those that a later one repeats or takes away."""
    kept: list[tuple[str, Node]] = []
    for sign, term in terms:
        signs = [earlier for earlier, other in kept if text(other) == text(term)]
        if sign == "-" and is_call(term, "f"):
            kept = [pair for pair in kept if text(pair[1]) != text(term)]
        elif signs[-1:] != [sign] or not is_call(term, "f"):
            kept.append((sign, term))
    return " ".join(f"{sign} {written(term)}" for sign, term in kept).removeprefix("+ ") or "1"


builtin("all.vars")(lambda expr: labels(list(dict.fromkeys(name.name for name in names_in(expr.node)))))
