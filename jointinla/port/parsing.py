"""Parse a whole script, one statement at a time, so that a mistake costs only its own statement."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, UnexpectedInput, v_args

from jointinla.errors import FormulaError
from jointinla.formula import parser
from jointinla.formula.parser import Argument, make_call, span_of
from jointinla.formula.syntax import Call, Name, Node, Span, names_in

MOST_CHARACTERS = 1_000_000
APPLY = "()"  # the call of an expression, which is its first argument

_KEYWORDS = {word: word.upper() for word in ("function", "if", "else", "for", "in", "while", "repeat", "break", "next")}
_RETYPED = _KEYWORDS | {"{": "BLOCK", "\\": "FUNCTION"}
_PACKAGES = ("", "base", "stats", "utils", "splines", "Matrix", "INLA")


class Unparsed(NamedTuple):
    span: Span
    reason: str


class Script(NamedTuple):
    statements: list[Node | Unparsed]
    comments: list[Span]


def parse_script(source: str) -> Script:
    if len(source) > MOST_CHARACTERS:
        raise FormulaError(f"The script is longer than the limit of {MOST_CHARACTERS:,} characters.")
    parser.SOURCE.set(source)
    tokens = [token for token in _parser().lex(source, dont_ignore=True) if token.strip() or token.type == "_NEWLINE"]
    code = [_retyped(token) for token in tokens if not token.startswith("#")]
    comments = [span_of(token) for token in tokens if token.startswith("#")]
    return Script([_parse(statement) for statement in _statements(code)], comments)


@cache
def _parser() -> Lark:
    grammar = parser.grammar("r.lark") + parser.grammar("script.lark")
    return Lark(grammar, parser="lalr", lexer="basic", transformer=_ScriptBuilder())


def _retyped(token: Token) -> Token:
    return token.update(type=_RETYPED[token]) if token in _RETYPED else token


def _statements(tokens: list[Token]) -> Iterator[list[Token]]:
    """The tokens of each top-level statement. A line break counts where R's does: after a whole expression."""
    statement: list[Token] = []
    unclosed: list[str] = []
    complete = False
    for token, following in zip(tokens, _following(tokens), strict=True):
        if token.type == "_NEWLINE" and not (complete and following != "ELSE" and unclosed[-1:] in ([], ["BLOCK"])):
            continue
        if not unclosed and (token.type == "_NEWLINE" or token == ";"):
            yield from [statement] * bool(statement)
            statement, complete = [], False
            continue
        complete = token.type in (*parser.OPERAND_ENDS, "BREAK", "NEXT", "OTHER")
        if token.type in (*parser.OPENING, "BLOCK"):
            is_head = token == "(" and bool(statement) and statement[-1].type in ("FUNCTION", "IF", "FOR", "WHILE")
            unclosed.append("HEAD" if is_head else token.type)
        elif token.type in parser.CLOSING and unclosed:
            complete = unclosed.pop() != "HEAD"
        statement.append(token)
    yield from [statement] * bool(statement)


def _following(tokens: list[Token]) -> Iterable[str]:
    """For each token, the type of the next one that is no line break."""
    found = [""]
    for token in reversed(tokens):
        found.append(found[-1] if token.type == "_NEWLINE" else token.type)
    return reversed(found[:-1])


def _parse(tokens: list[Token]) -> Node | Unparsed:
    feeder = _parser().parse_interactive()
    try:
        for token in tokens:
            feeder.feed_token(token)
        statements: Any = feeder.feed_eof(tokens[-1])
        return statements[0]
    except UnexpectedInput as error:
        at = getattr(error, "token", tokens[-1])
        problem = "the script ends too early" if at.type == "$END" else f"unexpected {str(at)[:40]!r} on line {at.line}"
        return Unparsed(span_of(tokens[0], tokens[-1]), f"syntax error: {problem}")
    except FormulaError as error:
        return Unparsed(span_of(tokens[0], tokens[-1]), str(error).partition("\n")[0].rstrip("."))


@v_args(inline=True)
class _ScriptBuilder(parser.Builder):
    def name(self, token: Token) -> Node:
        if token in ("True", "False", "None"):
            return Name(span_of(token), str(token))
        package, _, name = token.rpartition("::")
        return Name(span_of(token), name) if package and package in _PACKAGES else super().name(token)

    def call(self, function: Node, opening: Token, *rest: Any) -> Node:
        span, empty = span_of(function, rest[-1]), (None, Name(span_of(opening), ""))
        arguments = [] if rest[:-1] == (None,) else [argument or empty for argument in rest[:-1]]
        if isinstance(function, Name) and re.fullmatch(r"[\w.]+", function.name) and function.name not in _KEYWORDS:
            return make_call(span, function.name, arguments)
        return make_call(span, APPLY, [(None, function), *arguments])

    def named_empty(self, key: Any, equals: Token) -> Argument:
        return self.named(key, equals, Name(span_of(equals), ""))

    def rightward_assignment(self, value: Node, arrow: Token, target: Node) -> Node:
        return make_call(span_of(value, target), "<-" if arrow == "->" else "<<-", [(None, target), (None, value)])

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        if operator == "%>%" and not any(name.name == "." for name in names_in(right)):
            return self.pipe(
                left, operator, Call(right.span, right.name, (), (), 1) if isinstance(right, Name) else right
            )
        return super().binary(left, operator, right)

    def pipe(self, value: Node, _: Token, call: Node) -> Node:
        if not isinstance(call, Call) or not re.fullmatch(r"[\w.]+", call.function) or call.function in _KEYWORDS:
            raise call.error("A pipe must lead into the call of a named function.")
        return make_call(span_of(value, call), call.function, [(None, value), *zip(call.names, call.args, strict=True)])

    def parameter(self, name: Node, _: Token | None = None, default: Node | None = None) -> Argument:
        if not isinstance(name, Name):
            raise name.error("This cannot be the name of a parameter.")
        return name.name, default or Name(name.span, "")

    def function(self, keyword: Token, *rest: Any) -> Node:
        """Its named arguments are its parameters with their defaults, and the last one is its body."""
        return make_call(span_of(keyword, rest[-1]), "function", [*rest[1:-2], (None, rest[-1])])

    def control(self, keyword: Token, *rest: Any) -> Node:
        parts = [(None, part) for part in rest if isinstance(part, Node)]
        return make_call(span_of(keyword, parts[-1][1] if parts else None), str(keyword), parts)

    def block(self, opening: Token, statements: list[Node], close: Token) -> Node:
        return make_call(span_of(opening, close), "{", [(None, statement) for statement in statements])
