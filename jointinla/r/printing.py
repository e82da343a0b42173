"""Values as R prints them."""

import json
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from jointinla.r import values as v
from jointinla.r.calling import builtin
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.numerals import numeral, numerals
from jointinla.r.statistics import quantile
from jointinla.r.strings import paste, words
from jointinla.r.tables import as_table
from jointinla.r.values import Kind

_WIDTH = 80
hidden: list[Any] = []  # the value that `invisible` has just passed on


def _cells(x: Any, digits: int, quote: bool = False, decimals: int = 0) -> list[str]:
    if v.is_factor(x) or v.kind_of(x) is Kind.TEXT:
        quote = quote and not v.is_factor(x)
        missing = "NA" if quote else "<NA>"
        return [missing if w is None else json.dumps(w, ensure_ascii=False) if quote else w for w in v.texts(x)]
    return words(x) if v.kind_of(x) is Kind.LOGICAL else numerals(v.cells(x), digits, decimals)


def _vector(x: Any, digits: int, quote: bool) -> list[str]:
    cells, names = _cells(x, digits, quote), v.names_of(x)
    if not cells:
        return [{Kind.LOGICAL: "logical", Kind.TEXT: "character"}.get(v.kind_of(x), "numeric") + "(0)"]
    width = max(map(len, [*cells, *(names or ())]))
    if names:
        step = max(1, _WIDTH // (width + 1))
        lines = [row[at : at + step] for at in range(0, len(cells), step) for row in (names, cells)]
        return [" ".join(cell.rjust(width) for cell in line) for line in lines]
    margin, pad = len(f"[{len(cells)}]"), str.ljust if v.kind_of(x) is Kind.TEXT or v.is_factor(x) else str.rjust
    step = max(1, (_WIDTH - margin) // (width + 1))
    return [
        " ".join([f"[{at + 1}]".rjust(margin), *(pad(cell, width) for cell in cells[at : at + step])])
        for at in range(0, len(cells), step)
    ]


def _table(x: Any, digits: int, quote: bool, row_names: bool) -> list[str]:
    """As many columns side by side as fit, and then the next ones."""
    rows, names = v.dimnames_of(x)
    if v.is_frame(x):
        columns = [_cells(column, digits) for column in v.elements(x)]
    else:
        columns = [_cells(v.make(flat, v.kind_of(x)), digits, quote) for flat in v.cells(x).reshape(x.shape[::-1])]
    rows = rows or [f"[{at + 1},]".rjust(len(f"[{x.shape[0]},]")) for at in range(x.shape[0])]
    margin = ["", *(name.ljust(max(map(len, rows))) if row_names else "" for name in rows)]
    margin[0] = " " * len(margin[-1])
    blocks, pad = [margin], str.ljust if v.kind_of(x) is Kind.TEXT else str.rjust
    for at, column in enumerate(columns):
        column = [names[at] if names else f"[,{at + 1}]", *column]
        width = max(map(len, column))
        if at and len(blocks[-1][0]) + 1 + width > _WIDTH:
            blocks.append(margin)
        blocks[-1] = [f"{line} {pad(cell, width)}" for line, cell in zip(blocks[-1], column, strict=True)]
    return [line for block in blocks for line in block]


def _lines(x: Any, digits: int, quote: bool, row_names: bool = True, path: str = "") -> list[str]:
    if x is None:
        return ["NULL"]
    if v.is_matrix(x) or (v.is_frame(x) and not any(map(v.is_matrix, v.elements(x)))):
        return _table(v.dense(x), digits, quote, row_names)
    if v.kind_of(x) is not Kind.LIST:
        levels = [f"Levels: {(' < ' if x.ordered else ' ').join(v.levels_of(x))}"] if v.is_factor(x) else []
        return _vector(x, digits, quote) + levels
    if not isinstance(x, list | dict):
        return [str(x)]
    lines = []
    for at, (name, item) in enumerate(zip(v.names_of(x) or [""] * len(x), v.elements(x), strict=True), 1):
        tag = path + (f"${name}" if name else f"[[{at}]]")
        lines += [tag, *_lines(item, digits, quote, path=tag), ""]
    return lines or ["list()"]


@builtin("print", script_only=True)
def print_(x: Any, digits: Any = 7, quote: bool = True, *, row_names: bool = True) -> Any:
    print("\n".join(line.rstrip() for line in _lines(as_table(x), v.count(digits, "digits"), quote, row_names)))
    return x


@builtin("invisible", script_only=True)
def invisible(x: Any = None) -> Any:
    hidden[:] = [x := v.simplest(x)]
    return x


def visible(x: Any) -> Any:
    """A variable's value, which an earlier call may have given invisibly."""
    hidden.clear()
    return x


def show(x: Any) -> None:
    """Print what a function gave at the top level, unless it gave it invisibly."""
    if not (hidden and hidden.pop() is x):
        print_(x)


def _pieces(items: Sequence[Any]) -> list[str]:
    flat = [part for x in items for part in (v.elements(x) if v.is_list(x) else [x])]
    if any(v.kind_of(x) is Kind.LIST for x in flat):
        raise RError("cat() takes vectors, and lists of them")
    return [
        piece
        for x in flat
        for piece in ([numeral(cell, 7) for cell in v.cells(x)] if v.kind_of(x) is Kind.NUMBER else words(x))
    ]


@builtin("cat", script_only=True)
def cat(*items: Any, sep: str = " ") -> None:
    print(sep.join(_pieces(items)), end="\n" * ("\n" in sep))


@builtin("format")
def format_(x: Any, *, digits: Any = 7, nsmall: Any = 0) -> Any:
    if v.kind_of(x) is not Kind.NUMBER or v.is_factor(x):
        raise Unsupported("format() takes numbers here")
    cells = _cells(x, v.count(digits, "digits"), decimals=v.count(nsmall, "nsmall"))
    return v.like(x, v.objects(cell.rjust(max(map(len, cells))) for cell in cells), Kind.TEXT)


@builtin("summary")
def summary(object_: Any) -> Any:
    if callable(own := getattr(type(object_), "summary", None)):
        return own(object_)
    if v.kind_of(object_) is not Kind.NUMBER or v.is_factor(object_) or v.is_matrix(object_):
        raise Unsupported("summary() takes the result of inla() or a vector of numbers here")
    flat = v.cells(object_)
    found = np.insert(quantile(flat, na_rm=True, names=False), 3, np.nanmean(flat))
    found = np.append(found, [np.isnan(flat).sum()] * bool(np.isnan(flat).any()))
    return v.make(found, Kind.NUMBER, ["Min.", "1st Qu.", "Median", "Mean", "3rd Qu.", "Max.", "NA's"][: len(found)])


def joined(items: Sequence[Any]) -> str:
    """The text of a message."""
    return "".join(paste(x, collapse="") for x in items)


builtin("message", script_only=True)(lambda *items: print(joined(items), file=sys.stderr))
builtin("writeLines", script_only=True)(lambda text: print("".join(f"{line}\n" for line in words(text)), end=""))
