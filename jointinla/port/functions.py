"""R functions as Python functions, with R's scoping and defaults."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jointinla.formula.syntax import Call, Literal, Name, Node, Span, is_call
from jointinla.port import code
from jointinla.port.expressions import JUMPS, STATEMENTS
from jointinla.port.scopes import ASSIGNMENTS, Refusal, Scope, read_early, spelled, walk
from jointinla.port.statements import RETURN, Lines, Statements
from jointinla.r.calling import spelling

_NEED_STATEMENTS = (*STATEMENTS, *JUMPS, *ASSIGNMENTS, "function", "local", "replicate", "if", "assign", "library")


class Translator(Statements):
    def __init__(
        self, source: str, comments: Sequence[Span], names: code.Names, scope: Scope, reassigned: frozenset[str]
    ) -> None:
        super().__init__(source, comments, names, scope)
        self._reassigned = reassigned  # with <<-, anywhere in the script

    def function(self, node: Call) -> str:
        if not any(is_call(inner, *_NEED_STATEMENTS) for part in node.args for inner in walk(part)):
            with self._inside(node) as scope:
                head, defaults = self._parameters_of(node)
                body = self.expression(node.args[-1])
            if not scope.is_seen and not defaults:
                return code.call("r.function", f"lambda{' ' * bool(head)}{', '.join(head)}: {body}")
        name = self.fresh("function")
        self.definitions = self.definitions + self.definition(name, node)
        return name

    def definition(self, variable: str, node: Call) -> Lines:
        outer, self.definitions = self.definitions, []
        try:
            with self._inside(node) as scope:
                head, defaults = self._parameters_of(node)
                start = self._inherited(node) + self.definitions + defaults
                body = self.statement(node.args[-1], RETURN)
        finally:
            self.definitions = outer
        lines = [f"{kind} {name}" for name, kind in scope.declarations.items()]
        lines += [f"{scope.variable} = r.Scope({self.scope.variable})"] * scope.is_seen
        return ["", "@r.function", code.call(f"def {variable}", *head) + ":", *code.indent(lines + start + body), ""]

    @contextmanager
    def _inside(self, node: Call) -> Iterator[Scope]:
        outer = self.scope, self.in_lambda
        self.scope, self.in_lambda = Scope(self.scope, node.named), False
        self.scope.bind(node.args[-1])
        try:
            yield self.scope
        finally:
            self.scope, self.in_lambda = outer

    def _parameters_of(self, node: Call) -> tuple[list[str], Lines]:
        """Python's parameters, and the lines that work out the defaults which are not constants."""
        head, defaults, pending = [], [], {name for name, value in node.named.items() if _is_computed(value)}
        if len({spelling(name) for name in node.named}) < len(node.named):
            raise Refusal("two parameters differ only in dots and underscores")
        for name, default in node.named.items():
            if name == "...":
                head.append("*dots")
                continue
            if spelling(variable := self.names.python(name)) not in (spelling(name), f"X{spelling(name)}"):
                raise Refusal(f"the parameter {name!r} needs a plainer name")
            if name in pending:
                self._require_settled(name, default, pending)
                defaults += [f"if {variable} is r.MISSING:", *code.indent([f"{variable} = {self.expression(default)}"])]
                head.append(f"{variable}=r.MISSING")
                pending.remove(name)
            elif isinstance(default, Name):
                head.append(f"{variable}=r.MISSING" if any("=" in earlier for earlier in head) else variable)
            else:
                head.append(f"{variable}={self.expression(default)}")
        return head, defaults

    def _require_settled(self, name: str, default: Node, pending: set[str]) -> None:
        """R works a default out when it is first used, and we do on entry. Both must see the same values."""
        for used in (inner.name for inner in walk(default) if isinstance(inner, Name)):
            if used in pending or used in self.scope.values or used in self._reassigned:
                raise Refusal(f"the default of {name!r} uses {used!r}, which may change before R works it out")

    def _inherited(self, node: Call) -> Lines:
        """Until a function assigns a variable, R reads the one outside."""
        assert self.scope.parent
        early = read_early(node.args[-1], set(node.named)) & self.scope.values.keys()
        names = sorted(name for name in early if self.scope.parent.owner(name))
        for name in self._reassigned.intersection(names):
            raise Refusal(f"{name!r} is read from outside, assigned here, and assigned with <<- elsewhere")
        return [f"{self.names.python(name)} = {self.scope.seen()}.inherited({code.string(name)})" for name in names]


def _is_computed(default: Node) -> bool:
    if is_call(default, "-", arity=1):
        return not isinstance(default.args[0], Literal)
    return isinstance(default, Call) or (isinstance(default, Name) and spelled(default) is not None)
