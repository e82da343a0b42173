"""R's algebra of model terms: what `+`, `-`, `*`, `:`, `/`, `^` and `%in%` mean outside a call."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from jointinla.formula.syntax import Call, Literal, Name, Node, is_call, summands, text, unwrap

MOST_TERMS, MOST_SPECIALS = 5_000, 200

Term = frozenset[str]  # the labels of its variables


@dataclass(frozen=True, eq=False)
class Terms:
    """The right side of a formula, expanded."""

    intercept: bool
    terms: tuple[tuple[str, ...], ...]  # by degree, then as written; variables in order of first appearance
    variables: dict[str, Node]
    specials: tuple[Call, ...] = ()  # f(), offset() and (... | group)


def expand(
    node: Node, label: Callable[[Node], str] = text, constant: str = "Intercept", dot: Sequence[str] | None = None
) -> Terms:
    """`label` names the variables and `constant` the intercept. A dot stands for the columns in `dot`."""
    algebra = _Algebra(label, constant, dot)
    terms = sorted(algebra.expand(node, top=True), key=len)
    order = {label: position for position, label in enumerate(algebra.variables)}
    ordered = tuple(tuple(sorted(term, key=order.__getitem__)) for term in terms)
    return Terms(algebra.intercept, ordered, algebra.variables, tuple(algebra.specials))


class _Algebra:
    def __init__(self, label: Callable[[Node], str], constant: str, dot: Sequence[str] | None) -> None:
        self._label, self._constant, self._dot = label, constant, dot
        self.intercept = True
        self.variables: dict[str, Node] = {}
        self.specials: list[Call] = []

    def expand(self, node: Node, top: bool = False) -> list[Term]:
        """`top` holds as long as only additions and parentheses lie above the node."""
        node = unwrap(node)
        if is_call(node, "+", "-"):
            return self._sum(summands(node) if len(node.args) == 2 else [(node.function, node.args[0])], top)
        if isinstance(node, Literal):
            return self._sum([("+", node)], top)
        if is_call(node, "f", "offset", "|", "||"):
            if not top:
                raise node.error("Random effects, copies and offsets must be terms of their own, added with +.")
            self.specials.append(node)
            if len(self.specials) > MOST_SPECIALS:
                raise node.error(f"A sub-model can have at most {MOST_SPECIALS} random effects, copies and offsets.")
            return []
        if is_call(node, "*", ":", "/", "%in%"):
            return self._cross(node, self.expand(node.args[0]), self.expand(node.args[1]))
        if is_call(node, "^"):
            return self._power(node)
        if self._dot is not None and isinstance(node, Name) and node.name == ".":
            return [self._variable(Name(node.span, name)) for name in self._dot]
        return [self._variable(node)]

    def _sum(self, operands: list[tuple[str, Node]], top: bool) -> list[Term]:
        terms: dict[Term, None] = {}
        for sign, operand in operands:
            if isinstance(constant := unwrap(operand), Literal):
                if not top or isinstance(constant.value, str) or constant.value not in (0, 1):
                    raise operand.error("A constant in a formula must be 0 or 1, added or removed. Put sums in I().")
                self.intercept = (constant.value == 1) == (sign == "+")
            elif sign == "+":
                terms |= dict.fromkeys(self.expand(operand, top))
                _check_count(operand, len(terms))
            else:
                removed = [term for term in self.expand(operand) if term in terms]
                if not removed:
                    raise operand.error("This is not among the terms before it, so - removes nothing. Put sums in I().")
                for term in removed:
                    del terms[term]
        return list(terms)

    def _cross(self, node: Call, left: list[Term], right: list[Term]) -> list[Term]:
        if node.function == "/":
            outer = Term().union(*left)
            return _unique([*left, *(term | outer for term in right)])
        if node.function == "%in%":
            outer = Term().union(*right)
            return _unique(term | outer for term in left)
        _check_count(node, len(left) * len(right))
        products = [a | b for a in left for b in right]
        return _unique(products if node.function == ":" else [*left, *right, *products])

    def _power(self, node: Call) -> list[Term]:
        base, degree = self.expand(node.args[0]), unwrap(node.args[1])
        if not (isinstance(degree, Literal) and isinstance(degree.value, float) and degree.value in range(1, 100)):
            raise degree.error(f"Outside I(), ^ crosses terms and needs a whole number. Write I({text(node)}).")
        terms = base
        for _ in range(int(degree.value) - 1):
            grown: dict[Term, None] = {}
            _check_count(node, len(base) * len(terms) // 100)  # bounds the work, also if most products coincide
            for a in base:
                grown |= dict.fromkeys(a | b for b in terms)
                _check_count(node, len(grown))
            if len(grown) == len(terms):
                break
            terms = list(grown)
        return terms

    def _variable(self, node: Node) -> Term:
        label = self._label(node)
        if label == ".":
            raise node.error("The dot for 'all other columns' is not supported. List the columns.")
        if label in (self._constant, "1"):
            raise node.error(f"{label!r} names the constant term. Rename this column.")
        if isinstance(self.variables.setdefault(label, node), Name) != isinstance(node, Name):
            raise node.error(f"A column and an expression are both written {label}. Rename the column.")
        return frozenset([label])


def _unique(terms: Iterable[Term]) -> list[Term]:
    return list(dict.fromkeys(terms))


def _check_count(node: Node, count: int) -> None:
    if count > MOST_TERMS:
        raise node.error(f"This expands to more than {MOST_TERMS:,} terms.")
