"""Which variables a script and each of its functions bind, read off their syntax."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from jointinla.formula.syntax import Call, Literal, Name, Node, is_call

ASSIGNMENTS = ("<-", "=", "<<-")


class Refusal(Exception):
    """The statement cannot be translated."""


def walk(node: Node, skip: Iterable[str] = ()) -> Iterator[Node]:
    """Every node, but for those inside the calls to `skip`."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Call) and node.function not in skip:
            pending += reversed(node.args)


def spelled(node: Node) -> str | None:
    """The name that is written, with or without quotes."""
    if isinstance(node, Literal) and isinstance(node.value, str):
        return node.value or None
    return node.name or None if isinstance(node, Name) else None


def root(target: Node) -> str | None:
    """The variable that an assignment changes: `d` in `d$a[i] <- 1`."""
    while isinstance(target, Call) and target.args:
        target = target.args[0]
    return spelled(target)


def is_global_assign(node: Node) -> bool:
    if not is_call(node, "assign") or node.names not in ((None, None, "envir"), ("x", "value", "envir")):
        return False
    place = node.args[2]
    is_global = is_call(place, "globalenv", arity=0) or (isinstance(place, Name) and place.name == ".GlobalEnv")
    return is_global and isinstance(node.args[0], Literal) and spelled(node.args[0]) is not None


@dataclass
class Scope:
    parent: Scope | None = None
    parameters: dict[str, Node] = field(default_factory=dict)
    values: dict[str, list[Node | None]] = field(default_factory=lambda: defaultdict(list))  # None if not known
    declarations: dict[str, str] = field(default_factory=dict)  # "global" or "nonlocal"
    is_seen: bool = False  # whether R text looks variables up in it
    calls: bool = False  # whether it has called a function of the script
    loops: int = 0

    def bind(self, body: Node) -> None:
        for node in walk(body, skip=("function", "local", "replicate", "~")):
            if is_call(node, "<-", "=") and (name := root(node.args[0])):
                self.values[name] += [] if isinstance(node.args[0], Call) else [node.args[1]]
            elif is_call(node, "for") and (name := spelled(node.args[0])):
                self.values[name].append(node.args[1] if is_call(node.args[1], ":") else None)

    def binds(self, name: str) -> bool:
        return name in self.values or name in self.parameters

    def chain(self) -> list[Scope]:
        return [self, *(self.parent.chain() if self.parent else [])]

    def owner(self, name: str) -> Scope | None:
        return next((scope for scope in self.chain() if scope.binds(name)), None)

    @property
    def variable(self) -> str:
        """The Python variable that holds the `r.Scope`."""
        return f"_scope{len(self.chain()) - 1 or ''}"

    def seen(self) -> str:
        for scope in self.chain():
            scope.is_seen = True
        return self.variable


def read_early(body: Node, assigned: set[str]) -> set[str]:
    """The names that `body` may read before it has assigned them. Those that it surely assigns join `assigned`."""
    if is_call(body, "{"):
        return set().union(*(read_early(statement, assigned) for statement in body.args))
    if is_call(body, "<-", "=") and (name := spelled(body.args[0])):
        early = read_early(body.args[1], assigned)
        assigned.add(name)
        return early
    if is_call(body, "for"):
        variable, values, inner = body.args
        return read_early(values, assigned) | read_early(inner, assigned | {spelled(variable) or ""})
    if is_call(body, "if", "while"):
        early, branches = read_early(body.args[0], assigned), [set(assigned) for _ in body.args[1:]]
        early = early.union(*map(read_early, body.args[1:], branches, strict=True))
        assigned |= set.intersection(*branches) if len(branches) == 2 else set()
        return early
    return {node.name for node in walk(body, skip=("~", "inla")) if isinstance(node, Name)} - assigned
