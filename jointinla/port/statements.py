"""R statements as Python statements."""

import bisect
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jointinla.formula.syntax import Call, Name, Node, Span, is_call, unwrap
from jointinla.port import code
from jointinla.port.expressions import STATEMENTS, Expressions, field_name
from jointinla.port.parsing import APPLY
from jointinla.port.scopes import ASSIGNMENTS, Refusal, Scope, is_global_assign, root, spelled
from jointinla.r.calling import FUNCTIONS

Lines = list[str]
_INVISIBLE = (
    "print", "cat", "message", "invisible", "set.seed", "stop", "stopifnot", "warning", "write.csv", "writeLines",
    "setwd", "inla.setOption", "inla.zmarginal",
)  # fmt: skip


class Use(NamedTuple):
    """What becomes of a statement's value: the lines for a Python expression, and whether a hidden value matters."""

    lines: Callable[[str], Lines]
    needs_value: bool = True


DISCARD = Use(lambda value: [value], needs_value=False)
SHOW = Use(lambda value: [code.call("r.show", value)], needs_value=False)
PRINT = Use(lambda value: [code.call("r.print", value)])
RETURN = Use(lambda value: [f"return {value}"])


class Statements(Expressions):
    def __init__(self, source: str, comments: Sequence[Span], names: code.Names, scope: Scope) -> None:
        super().__init__(names, scope)
        self.source, self.refusals = source, list[tuple[int, str]]()
        self.definitions: Lines = []  # of the functions that the current statement uses
        self._comments, self._made = list(reversed(comments)), 0
        self._breaks = [match.start() for match in re.finditer("\n", source)]

    def line(self, at: int) -> int:
        return bisect.bisect_left(self._breaks, at) + 1

    def fresh(self, stem: str) -> str:
        self._made += 1
        return f"_{stem}{self._made}"

    def comments(self, until: int) -> Lines:
        found = []
        while self._comments and (span := self._comments[-1]).start < until:
            found.append(code.comment(self.source[self._comments.pop().start + 1 : span.end]))
        return found

    def refuse(self, span: Span, reason: str) -> Lines:
        self.comments(span.end)
        self.refusals.append((line := self.line(span.start), reason))
        original = [code.comment(f" R: {text}") for text in self.source[span.start : span.end].split("\n")]
        return [*original, code.call("r.untranslated", str(line), code.string(reason))]

    def statement(self, node: Node, use: Use) -> Lines:
        """The statement with its comments, or else lines that stop the script."""
        before, outer, self.definitions = self.comments(node.span.start), self.definitions, []
        try:
            lines = self._lines(node, use)
            line_end = self.source.find("\n", node.span.end)
            inside = self.comments(len(self.source) if line_end < 0 else line_end)
            return (
                before + [note for note in inside if not any(note in line for line in lines)] + self.definitions + lines
            )
        except Refusal as refusal:
            return before + self.refuse(node.span, str(refusal))
        finally:
            self.definitions = outer

    def block(self, node: Node, use: Use) -> Lines:
        return _suite(self.statement(node, use))

    def _lines(self, node: Node, use: Use) -> Lines:
        if not isinstance(node, Call):
            value = self.expression(node)
            return (PRINT if use is SHOW else use).lines(
                f"r.visible({value})" if use is RETURN and self.scope.calls else value
            )
        if node.function == "(" and is_call(inner := unwrap(node), *ASSIGNMENTS, *STATEMENTS):
            return self._lines(inner, PRINT if use is SHOW else use)
        if is_global_assign(node):
            target = f"globals()[{code.string(self.target(spelled(node.args[0]) or ''))}]"
            return self._store(node.args[1], lambda value: [f"{target} = {value}"], use)
        if node.function in _FORMS and not (node.function[0].isalpha() and self.own_function(node.function)):
            return _FORMS[node.function](self, node, use)
        value = self.expression(node)
        if self.own_function(node.function) or node.function in (APPLY, "do.call", "local"):
            return use.lines(value)
        if node.function in _INVISIBLE and node.function != "invisible" and use is RETURN:
            return self._hidden(value, use)
        return (use if use is not SHOW else DISCARD if node.function in _INVISIBLE else PRINT).lines(value)

    def _hidden(self, value: str, use: Use) -> Lines:
        """The use of a value that R does not print."""
        return use.lines(f"r.invisible({value})" if use is RETURN else value) if use.needs_value else []

    def _store(self, value: Node, store: Callable[[str], Lines], use: Use) -> Lines:
        if not use.needs_value:
            return self._lines(value, Use(store))
        kept = self.fresh("value")
        return [*self._lines(value, Use(lambda made: [f"{kept} = {made}"])), *store(kept), *self._hidden(kept, use)]

    def assignment(self, node: Call, use: Use) -> Lines:
        target, value = node.args
        if (name := root(target)) is None:
            raise Refusal("this is not something that can be assigned to")
        variable = self.target(name)
        if node.function == "<<-" and self.scope.parent:
            self._reach_out(name, variable)
        if isinstance(target, Call):
            return self._store(value, lambda made: [f"{variable} = {self._replaced(target, made)}"], use)
        lines = self.definition(variable, value) if is_call(value, "function") else None
        return (lines or self._lines(value, Use(lambda made: [f"{variable} = {made}"]))) + self._hidden(variable, use)

    @abstractmethod
    def definition(self, variable: str, node: Call) -> Lines:
        """The lines that define a function."""

    def _reach_out(self, name: str, variable: str) -> None:
        assert self.scope.parent
        if self.scope.binds(name):
            raise Refusal(f"{name!r} is both a local variable and assigned with <<-")
        owner = self.scope.parent.owner(name)
        self.scope.declarations[variable] = "nonlocal" if owner and owner.parent else "global"

    def _replaced(self, target: Node, value: str) -> str:
        """The new value of the variable: `d$a[i] <- x` replaces `i` in `d$a`, and then `a` in `d`."""
        if not isinstance(target, Call):
            return value
        inner, setter = target.args[0], f"{target.function}<-"
        if target.function == "$":
            return self._replaced(
                inner, code.call("r.with_field", self.expression(inner), code.string(field_name(target)), value)
            )
        if self.scope.owner(setter):
            made = code.call(self.variable(setter), *self.arguments(target.args, target.names), f"value={value}")
            return self._replaced(inner, made)
        if setter not in FUNCTIONS:
            raise Refusal(f"{target.function}(...) <- is not among the replacements that can be translated")
        return self._replaced(inner, self.builtin(setter, replace(target, function=setter), f"value={value}"))

    def sequence(self, node: Call, use: Use) -> Lines:
        lines = [line for inner in node.args[:-1] for line in self.statement(inner, DISCARD)]
        return lines + (self.statement(node.args[-1], use) if node.args else use.lines("None"))

    def branch(self, node: Call, use: Use) -> Lines:
        lines = [f"if {self.condition(node.args[0])}:", *self.block(node.args[1], use)]
        return lines + _otherwise(self.statement(node.args[2], use) if node.args[2:] else self._hidden("None", use))

    def loop(self, node: Call, use: Use) -> Lines:
        head = "while True:"
        if node.function == "for":
            if not isinstance(node.args[0], Name):
                raise Refusal("a loop needs a variable")
            head = f"for {self.target(node.args[0].name)} in {code.call('r.each', self.expression(node.args[1]))}:"
        elif node.function == "while":
            head = f"while {self.condition(node.args[0])}:"
        self.scope.loops += 1
        body = self.block(node.args[-1], DISCARD)
        self.scope.loops -= 1
        return [head, *body, *self._hidden("None", use)]

    def jump(self, node: Call, use: Use) -> Lines:
        if not (self.scope.parent if node.function == "return" else self.scope.loops) or len(node.args) > 1:
            raise Refusal(f"this {node.function} has nothing to leave")
        if node.function != "return":
            return ["break" if node.function == "break" else "continue"]
        return self._lines(node.args[0], RETURN) if node.args else ["return None"]

    def switch(self, node: Call, use: Use) -> Lines:
        if not node.args or node.names[0] not in (None, "EXPR"):
            raise Refusal("switch() must start with the value to switch on")
        chosen, labels = self.fresh("case"), [code.string(name or "") for name in node.names[1:]]
        lines = [f"{chosen} = {code.call('r.switch', self.expression(node.args[0]), *labels)}"]
        cases: list[int] = []
        for at, arg in enumerate(node.args[1:], 1):
            cases.append(at)
            if not (isinstance(arg, Name) and not arg.name):  # an empty one falls through
                lines += [f"{'elif' if len(lines) > 1 else 'if'} {chosen} in {cases}:", *self.block(arg, use)]
                cases = []
        rest = self._hidden("None", use)
        return lines + (_otherwise(rest) if len(lines) > 1 else rest)

    def attempt(self, node: Call, use: Use) -> Lines:
        named = node.named
        bodies = [*node.positional, *filter(None, [named.pop("expr", None)])]
        allowed = {"silent"} if node.function == "try" else {"error", "warning", "finally"}
        if len(bodies) != 1 or named.keys() - allowed:
            raise Refusal(f"{node.function}() takes one expression here, and then only {', '.join(sorted(allowed))}")
        body, caught = self.block(bodies[0], use), self.fresh("condition")
        if "warning" in named:
            body = _suite(['with r.on_warning("error"):', *body])
        handlers = {kind: self.expression(named[kind]) for kind in ("warning", "error") if kind in named}
        if node.function == "try":
            handlers = {"error": "r.try_error"}
        lines = ["try:", *body]
        for kind, handler in handlers.items():
            self.scope.calls = True
            lines.append(f"except {'r.ERRORS' if kind == 'error' else 'r.RWarning'} as {caught}:")
            lines += _suite(use.lines(code.call(handler, f"r.caught({caught})")))
        if "finally" in named:
            lines += ["finally:", *self.block(named["finally"], DISCARD)]
        return lines if handlers or "finally" in named else ["if True:", *body]

    def wrapped(self, node: Call, use: Use) -> Lines:
        if len(node.args) != 1:
            raise Refusal(f"{node.function}() takes one argument here")
        if node.function == "suppressWarnings":
            return ['with r.on_warning("ignore"):', *self.block(node.args[0], use)]
        if node.function != "system.time":
            return self._lines(node.args[0], use)
        start = self.fresh("start")
        timed = self.statement(node.args[0], DISCARD)
        return [f"{start} = r.proc_time()", *timed, *use.lines(f"r.subtract(r.proc_time(), {start})")]

    def library(self, node: Call, use: Use) -> Lines:
        package = spelled(node.args[0]) if node.args else None
        if package is None or use.needs_value or "character.only" in node.names:
            raise Refusal(f"{node.function}() must be a statement of its own that names a package")
        if package not in ("INLA", "Matrix", "splines", "stats", "utils"):
            self.notes.setdefault(
                f"the package {package!r} is not loaded, so its functions are reported where used", node
            )
        return []

    def remove(self, node: Call, use: Use) -> Lines:
        names = [spelled(arg) or "" for arg in node.args]
        is_all = node.names == ("list",) and is_call(node.args[0], "ls") and not node.args[0].positional
        if self.scope.parent or not (is_all or (not any(node.names) and all(map(self.scope.binds, names)))):
            raise Refusal("rm() takes the script's variables, or list = ls(), and only outside functions")
        return [f"{self.scope.seen()}.clear()"] if is_all else [f"del {self.names.python(name)}" for name in names]


def _suite(lines: Lines) -> Lines:
    return code.indent(lines + ["pass"] * all(line.startswith("#") for line in lines))


def _otherwise(lines: Lines) -> Lines:
    is_chain = (
        bool(lines) and lines[0].startswith("if ") and all(re.match(r" |el(if |se:)|$", line) for line in lines[1:])
    )
    return [f"el{lines[0]}", *lines[1:]] if is_chain else ["else:", *_suite(lines)] if lines else []


_FORMS: dict[str, Callable[[Statements, Call, Use], Lines]] = {
    **dict.fromkeys(ASSIGNMENTS, Statements.assignment),
    "{": Statements.sequence,
    "if": Statements.branch,
    **dict.fromkeys(["for", "while", "repeat"], Statements.loop),
    **dict.fromkeys(["return", "break", "next"], Statements.jump),
    "switch": Statements.switch,
    **dict.fromkeys(["tryCatch", "try"], Statements.attempt),
    **dict.fromkeys(["suppressWarnings", "suppressPackageStartupMessages", "system.time"], Statements.wrapped),
    "suppressMessages": Statements.wrapped,
    **dict.fromkeys(["library", "require"], Statements.library),
    "rm": Statements.remove,
}
