"""A whole R script as a Python script."""

import re
from typing import NamedTuple

from jointinla.formula.syntax import Call, Node, is_call
from jointinla.port import code
from jointinla.port.functions import Translator
from jointinla.port.parsing import Unparsed, parse_script
from jointinla.port.scopes import Scope, is_global_assign, root, walk
from jointinla.port.statements import SHOW, Lines

_HEAD = '"""Ported from R. The functions of `r` keep R\'s meaning: indices count from 1, and `...` is an empty one."""'


class Remark(NamedTuple):
    line: int
    message: str


class Ported(NamedTuple):
    python: str
    refusals: list[Remark]  # each of these statements stops the script
    notes: list[Remark]


def port(source: str) -> Ported:
    """Translate the text of an R script."""
    source = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))
    statements, comments = parse_script(source)
    translator = Translator(source, comments, *_survey([node for node in statements if isinstance(node, Node)]))
    lines, end = list[str](), 0
    for statement in statements:
        lines += [""] * bool(re.search(r"\n\s*\n", source[end : statement.span.start]))
        lines += _translate(translator, statement)
        end = statement.span.end
    lines += translator.comments(len(source))
    head = [_HEAD, "", "from jointinla import r, rinla", ""]
    if translator.scope.is_seen:
        pairs = [f"{code.string(name)}: {code.string(python)}" for name, python in translator.names.changed().items()]
        head += ["# Formulas and inla() calls stay R text, and find their variables here."]
        head += [f"_scope = r.Scope({code.call('renamed=', *pairs, brackets='{}') * bool(pairs)})", ""]
    python = re.sub(r"\n{3,}", "\n\n", "\n".join(head + lines)).rstrip() + "\n"
    notes = [Remark(translator.line(node.span.start), note) for note, node in translator.notes.items()]
    return Ported(python, sorted(Remark(*refusal) for refusal in set(translator.refusals)), notes)


def _survey(statements: list[Node]) -> tuple[code.Names, Scope, frozenset[str]]:
    """The names of all variables, the global ones, and those that functions assign outside themselves."""
    scope, names, reassigned = Scope(), list[str | None](), set[str | None]()
    for statement in statements:
        scope.bind(statement)
        for node in walk(statement):
            if is_call(node, "<<-") or (isinstance(node, Call) and is_global_assign(node)):
                reassigned.add(root(node.args[0]))
            if is_call(node, "<-", "=", "<<-", "for", "assign") and node.args:
                names.append(root(node.args[0]))
            elif is_call(node, "function"):
                names += [name for name in node.named if name != "..."]
    for name in filter(None, reassigned):
        scope.values[name].append(None)
    return code.Names(list(filter(None, names))), scope, frozenset(filter(None, reassigned))


def _translate(translator: Translator, statement: Node | Unparsed) -> Lines:
    if isinstance(statement, Unparsed):
        return translator.comments(statement.span.start) + translator.refuse(*statement)
    try:
        lines = translator.statement(statement, SHOW)
        compile("\n".join(lines), "<script>", "exec")
    except (RecursionError, SyntaxError, MemoryError) as error:  # Python has tighter limits on nesting than R
        return translator.refuse(
            statement.span, f"Python cannot take this statement: {getattr(error, 'msg', 'too deep')}"
        )
    return lines
