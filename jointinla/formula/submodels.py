"""Read a formula as sub-models: `[name:] response ~ terms`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from jointinla.errors import FormulaError
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.latent import Copy, FieldTerm, LinearTerm, RandomTerm, read_latent
from jointinla.formula.parser import parse
from jointinla.formula.syntax import Call, Name, Node, is_call, names_in, text, unwrap
from jointinla.formula.terms import Terms, expand


@dataclass(frozen=True, eq=False)
class SubModel:
    """The responses of one `c(...)` are sub-models that share their terms, as the same objects."""

    name: str
    response: Node
    fixed: Terms
    offsets: tuple[Node, ...]
    random: tuple[RandomTerm, ...]
    copies: tuple[Copy, ...]
    fields: tuple[FieldTerm, ...]
    linear: tuple[LinearTerm, ...]  # also among `fixed`

    @property
    def is_survival(self) -> bool:
        return is_call(unwrap(self.response), "Surv")

    @property
    def strata(self) -> list[Node]:
        return [node for node in self.fixed.variables.values() if is_call(node, "strata")]


@lru_cache(maxsize=16)
def statements(formula: str) -> tuple[Node, ...]:
    """Many fits of one formula parse it once."""
    return tuple(parse(formula))


def read_submodels(formula: str, env: Mapping[str, Any], is_column: Callable[[str], bool]) -> dict[str, SubModel]:
    if not isinstance(formula, str):
        raise FormulaError(f"The formula must be a string such as 'y ~ t + f(id)', not {type(formula).__name__}.")
    submodels: dict[str, SubModel] = {}
    for statement in statements(formula):
        for submodel in _read_statement(statement, Evaluator(env), is_column):
            if submodels.setdefault(submodel.name, submodel) is not submodel:
                raise submodel.response.error(
                    f"Two sub-models are named {submodel.name!r}. Name one: 'other: y ~ t', or c(other=y, ...)."
                )
    if not submodels:
        raise FormulaError("The formula is empty. Write 'response ~ terms'.")
    return submodels


def _read_statement(statement: Node, evaluate: Evaluator, is_column: Callable[[str], bool]) -> Iterator[SubModel]:
    if not is_call(statement, "~", arity=2):
        raise statement.error(
            "A sub-model is written 'response ~ terms'. To continue a line, end it with the operator."
        )
    left, right = statement.args
    if is_call(left, "~"):
        raise statement.error("This has more than one ~. Separate sub-models with ';' or a line break.")
    if is_call(right, "|", "||"):
        raise right.error("Put a random-effect term in brackets: y ~ t + (1 + t | id).")
    fixed = expand(right)
    # As with any other term, one that is written twice counts once.
    offsets = tuple({text(call): _offset(call) for call in fixed.specials if call.function == "offset"}.values())
    latent = [term for call in fixed.specials if call.function != "offset" for term in read_latent(call, evaluate)]
    random = tuple(term for term in latent if isinstance(term, RandomTerm))
    copies = tuple(term for term in latent if isinstance(term, Copy))
    fields = tuple(term for term in latent if isinstance(term, FieldTerm))
    linear = tuple(term for term in latent if isinstance(term, LinearTerm))
    for term in linear:
        fixed = _with_variable(fixed, term.variable)
    for name, response in _responses(left):
        label = text(unwrap(response))
        for terms in (fixed, *(term.columns for term in random), *(term.columns for term in fields)):
            if any(label in term for term in terms.terms):
                raise terms.variables[label].error("The response cannot also be one of its own terms.")
        names = [node.name for node in names_in(response)]
        if not names:
            raise response.error("A response must use a column of the data.")
        name = name or next(filter(is_column, names), names[0])
        yield _with_checked_strata(SubModel(name, response, fixed, offsets, random, copies, fields, linear))


def _with_checked_strata(submodel: SubModel) -> SubModel:
    for j, node in enumerate(submodel.strata):
        if not submodel.is_survival:
            raise node.error("strata() splits a baseline hazard, so it needs a Surv() response. Write factor().")
        if j or (text(node),) not in submodel.fixed.terms:
            raise node.error("A hazard takes one strata(), as a term of its own. Combine several into one column.")
    return submodel


def _with_variable(terms: Terms, node: Node) -> Terms:
    if (label := text(node),) in terms.terms:
        raise node.error("This is already one of the fixed terms. Remove one of the two.")
    return replace(terms, terms=(*terms.terms, (label,)), variables={label: node} | terms.variables)


def _offset(call: Call) -> Node:
    if call.names != (None,):
        raise call.error("offset() takes one expression.")
    return call.args[0]


def _responses(left: Node) -> list[tuple[str | None, Node]]:
    name, response = _split_name(left)
    if is_call(response, ":"):
        raise left.error("A sub-model's name is one word without quotes, as in 'marker: log(y) ~ t'.")
    if not is_call(response, "c"):
        return [(name, response)]
    if name is not None or not response.args:
        raise left.error("c() holds the responses, and each is named inside it: c(a=x, b=y).")
    return list(zip(response.names, response.args, strict=True))


def _split_name(node: Node, depth: int = 0) -> tuple[str | None, Node]:
    """R's `:` binds tightly, so `name: a/b` arrives as `(name:a)/b`. Take the name off the leftmost branch."""
    if is_call(node, ":") and isinstance(node.args[0], Name):
        return node.args[0].name, node.args[1]
    if isinstance(node, Call) and node.args and node.args[0].span.start == node.span.start and depth < 200:
        name, first = _split_name(node.args[0], depth + 1)
        return name, replace(node, span=node.span._replace(start=first.span.start), args=(first, *node.args[1:]))
    return None, node
