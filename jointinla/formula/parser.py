"""Parse R-style text with the grammar in `r.lark`."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken, v_args
from lark.lark import PostLex

from jointinla.errors import FormulaError
from jointinla.formula.syntax import Call, Literal, Name, Node, Span, is_call

MOST_CHARACTERS = 50_000
MOST_NESTING = 100

_CONSTANTS: dict[str, Any] = {"TRUE": True, "True": True, "FALSE": False, "False": False, "NULL": None, "None": None}
_CONSTANTS |= {"NA": math.nan, "NaN": math.nan, "Inf": math.inf}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"} | {mark: mark for mark in "\\\"'`"}
OPENING, CLOSING = ("OPEN", "OPEN_SQUARE", "OPEN_CURLY"), ("CLOSE", "CLOSE_SQUARE", "CLOSE_CURLY")
OPERAND_ENDS = ("NAME", "QUOTED_NAME", "NUMBER", "STRING", *CLOSING)
SOURCE: ContextVar[str] = ContextVar("source")  # the parser is shared, and its callbacks see only tokens

Argument = tuple[str | None, Node]


def parse(source: str) -> list[Node]:
    """The statements of `source`."""
    if len(source) > MOST_CHARACTERS:
        raise FormulaError(f"The text has {len(source):,} characters; the limit is {MOST_CHARACTERS:,}.")
    SOURCE.set(source)
    try:
        statements: Any = _parser().parse(source)
    except UnexpectedInput as error:
        raise explain(error, source) from None
    return statements


@cache
def _parser() -> Lark:
    return Lark(grammar("r.lark"), parser="lalr", lexer="basic", postlex=_JoinLines(), transformer=Builder())


def grammar(name: str) -> str:
    return files("jointinla.grammar").joinpath(name).read_text(encoding="utf-8")


def explain(error: UnexpectedInput, source: str) -> FormulaError:
    if isinstance(error, UnexpectedToken) and error.token.type != "$END":
        return span_of(error.token).error(f"Syntax error: unexpected {str(error.token)!r}.")
    if not isinstance(error, UnexpectedCharacters):
        end = len(source.rstrip())
        return Span(source, end, end).error("Syntax error: the text ends too early. A term is missing.")
    at = error.pos_in_stream or 0
    message = f"unexpected {error.char!r}."
    if error.char in "\"'`%":
        message = f"this {error.char} is never closed."
    elif not error.char.isascii():
        message += " Retype it as a plain quote or operator, or put a column's name in `backticks`."
    return Span(source, at, at + 1).error(f"Syntax error: {message}")


class _JoinLines(PostLex):
    """A line goes on if it ends inside brackets or after an operator."""

    def process(self, stream: Iterable[Token]) -> Iterator[Token]:
        unclosed: list[Token] = []
        complete = False
        for token in stream:
            if token.type in OPENING:
                unclosed.append(token)
                _check_depth(len(unclosed), token)
            elif token.type in CLOSING and unclosed:
                unclosed.pop()
            if token.type != "_NEWLINE" or (complete and not unclosed):
                complete = token.type in OPERAND_ENDS
                yield token
        if unclosed:
            raise span_of(unclosed[-1]).error(f"Syntax error: this {unclosed[-1]} is never closed.")


def span_of(first: Token | Node, last: Token | Node | None = None) -> Span:
    last = first if last is None else last
    start = first.span.start if isinstance(first, Node) else first.start_pos
    end = last.span.end if isinstance(last, Node) else last.end_pos
    return Span(SOURCE.get(), start or 0, end or 0)


def _check_depth(depth: int, where: Token | Span) -> None:
    if depth > MOST_NESTING:
        span = where if isinstance(where, Span) else span_of(where)
        raise span.error(f"This expression is nested more than {MOST_NESTING} deep.")


def make_call(span: Span, function: str, arguments: Sequence[Argument]) -> Call:
    names, args = tuple(name for name, _ in arguments), tuple(arg for _, arg in arguments)
    depths = [arg.depth if isinstance(arg, Call) else 0 for arg in args]
    if function in ("+", "-") and len(args) == 2 and is_call(args[0], "+", "-", arity=2):
        depths[0] -= 1
    _check_depth(depth := 1 + max(depths, default=0), span)
    seen = set()
    for name, arg in arguments:
        if name in seen:
            raise arg.error(f"The argument {name!r} is given twice.")
        seen |= {name} - {None}
    return Call(span, function, args, names, depth)


@v_args(inline=True)
class Builder(Transformer[Token, Any]):
    def start(self, *statements: Node) -> list[Node]:
        return list(statements)

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        return make_call(
            span_of(left, right), "^" if operator == "**" else str(operator), [(None, left), (None, right)]
        )

    def unary(self, operator: Token, operand: Node) -> Node:
        return make_call(span_of(operator, operand), str(operator), [(None, operand)])

    def call(self, function: Node, _: Token, arguments: list[Argument], close: Token) -> Node:
        if not isinstance(function, Name) or not re.fullmatch(r"[\w.:]*\w", function.name):
            raise function.error("Syntax error: this is not the name of a function.")
        return make_call(span_of(function, close), function.name.rpartition("::")[2], arguments)

    def index(self, target: Node, opening: Token, *rest: Any) -> Node:
        span, empty = span_of(target, rest[-1]), (None, Name(span_of(opening), ""))
        arguments = [argument or empty for argument in rest[:-1]]
        inner = arguments[0][1]
        if len(arguments) == 1 and is_call(inner, "c") and span.source.startswith("[[", opening.start_pos):
            return make_call(span, "[[", [(None, target), *zip(inner.names, inner.args, strict=True)])
        return make_call(span, "[", [(None, target), *arguments])

    def subscript(self, argument: Argument | None = None) -> Argument | None:
        return argument

    def parentheses(self, opening: Token, inner: Node, close: Token) -> Node:
        return make_call(span_of(opening, close), "(", [(None, inner)])

    def vector(self, opening: Token, arguments: list[Argument], close: Token) -> Node:
        return make_call(span_of(opening, close), "c", arguments)

    def mapping(self, opening: Token, *rest: Any) -> Node:
        return make_call(span_of(opening, rest[-1]), "list", rest[:-1])

    def arguments(self, *arguments: Argument) -> list[Argument]:
        return list(arguments)

    def unnamed(self, value: Node) -> Argument:
        return None, value

    def named(self, key: Name | Literal, _: Token, value: Node) -> Argument:
        return key.name if isinstance(key, Name) else str(key.value), value

    def name(self, token: Token) -> Node:
        if token in _CONSTANTS:
            return Literal(span_of(token), _CONSTANTS[token])
        return Name(span_of(token), token.strip("`"))

    def number(self, token: Token) -> Node:
        digits = token.removesuffix("L")
        if digits[:2].lower() == "0x":
            return Literal(span_of(token), float.fromhex(digits) if len(digits) < 250 else math.inf)
        return Literal(span_of(token), float(digits))

    def string(self, token: Token) -> Node:
        def unescape(match: re.Match[str]) -> str:
            if len(match[1]) > 1:
                return chr(int(match[1][1:], 16))
            if match[1] not in _ESCAPES:
                raise span_of(token).error(f"Syntax error: unknown escape {match[0]}. For a backslash, write two.")
            return _ESCAPES[match[1]]

        return Literal(span_of(token), re.sub(r"(?s)\\(u[0-9a-fA-F]{4}|.)", unescape, token[1:-1]))
