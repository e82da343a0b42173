"""Text."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jointinla.r import values as v
from jointinla.r.calling import FUNCTIONS, builtin
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.indexing import take
from jointinla.r.numerals import not_finite
from jointinla.r.values import Kind
from jointinla.r.vectors import as_character, labels


def words(x: Any) -> list[str]:
    if v.kind_of(x) is Kind.LIST and (type(x).__str__ is not object.__str__ and not v.is_frame(x)):
        if not v.is_list(x):
            raise Unsupported(f"{v.describe(x)} cannot be pasted")
        return [str(x)]  # a condition
    return ["NA" if word is None else word for word in v.texts(as_character(x))]


@builtin("paste")
def paste(*items: Any, sep: str = " ", collapse: str | None = None) -> Any:
    columns = [words(item) or [""] for item in items]
    size = max(map(v.length, items), default=0)
    pasted = [sep.join(column[at % len(column)] for column in columns) for at in range(size)]
    return v.make(v.objects(pasted), Kind.TEXT) if collapse is None else collapse.join(pasted)


builtin("paste0")(lambda *items, collapse=None: paste(*items, sep="", collapse=collapse))
builtin("file.path")(lambda *items: paste(*items, sep="/"))


_FORMAT = re.compile(r"%(?P<flags>[-+ 0#]*)(?P<width>\d{0,3})(?P<precision>\.\d{1,3})?(?P<type>.?)", re.DOTALL)
_CLASSES = {"alpha": "A-Za-z", "digit": "0-9", "alnum": "A-Za-z0-9", "upper": "A-Z", "lower": "a-z", "space": r"\s"}


@builtin("sprintf")
def sprintf(fmt: Any, *items: Any) -> Any:
    sizes = [v.length(x) for x in (fmt, *items)]
    columns = [v.recycle(v.cells(x, Kind.LIST), max(sizes) * all(sizes)) for x in (fmt, *items)]
    return labels([_filled(template, row) for template, *row in zip(*columns, strict=True)])


def _filled(template: str, items: list[Any]) -> str:
    def field(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        if not match["type"] or match["type"] not in "sdifeEgG":
            raise Unsupported(f"sprintf() has no format {match[0]} here")
        if not items:
            raise RError("too few arguments")
        x = items.pop(0)
        if match["type"] == "s":
            return match[0] % words(x)[0]
        if not math.isfinite(number := v.numbers(x)[0]):
            return f"%{'-' * ('-' in match['flags'])}{match['width']}s" % not_finite(number)
        if match["type"] in "di" and not number.is_integer():
            raise RError(f"invalid format {match[0]}; use %f, %e or %g for numbers that are not whole")
        return match[0] % number

    return _FORMAT.sub(field, template)


def _pattern(pattern: str, fixed: bool, ignore_case: bool = False) -> re.Pattern[str]:
    if fixed:
        return re.compile(re.escape(pattern))
    pattern = re.sub(r"\[:(\w+):\]", lambda match: _CLASSES.get(match[1], match[0]), pattern)
    if re.search(r"\[:\w+:\]|\\[<>]", pattern):
        raise Unsupported(f"the pattern {pattern!r} has a class or an anchor that is not known here")
    try:
        return re.compile(pattern, re.DOTALL | re.IGNORECASE * bool(ignore_case))
    except re.error as error:
        raise Unsupported(f"the pattern {pattern!r} cannot be read: {error}") from None


def _each_word(change: Callable[[str], str], x: Any) -> Any:
    changed = v.objects(None if word is None else change(word) for word in v.texts(x))
    return v.like(x, changed, Kind.TEXT) if v.kind_of(x) is Kind.TEXT else v.make(changed, Kind.TEXT)


@builtin("grepl")
def grepl(pattern: str, x: Any, ignore_case: bool = False, *, fixed: bool = False) -> Any:
    search = _pattern(pattern, fixed, ignore_case).search
    return np.array([word is not None and search(word) is not None for word in v.texts(x)], bool)


@builtin("grep")
def grep(pattern: str, x: Any, ignore_case: bool = False, *, value: bool = False, fixed: bool = False) -> Any:
    at = np.flatnonzero(grepl(pattern, x, ignore_case, fixed=fixed))
    return take(_each_word(str, x), at) if value else at + 1.0


def _substitute(most: int, pattern: str, replacement: str, x: Any, *, fixed: bool = False) -> Any:
    def replaced(match: re.Match[str]) -> str:
        return re.sub(r"\\(.)", lambda mark: match[int(mark[1])] or "" if mark[1].isdigit() else mark[1], replacement)

    if (compiled := _pattern(pattern, fixed)).search("") and most != 1 and pattern not in ("^", "$"):
        raise Unsupported(f"the pattern {pattern!r} also matches nothing, where engines differ; use + for *")
    return _each_word(lambda word: compiled.sub((lambda _: replacement) if fixed else replaced, word, most), x)


@builtin("strsplit")
def strsplit(x: Any, split: str, fixed: bool = False) -> Any:
    pattern = _pattern(split, fixed)
    if None in v.texts(x) or pattern.groups or (split and pattern.search("")):
        raise Unsupported("strsplit() takes no NA here, and no pattern that has groups or matches nothing")
    pieces = [pattern.split(word) if split else list(word) for word in v.texts(x)]
    return v.make_list([labels(own[:-1] if own[-1:] == [""] else own) for own in pieces], v.names_of(x))


@builtin("substr")
def substr(x: Any, start: Any, stop: Any) -> Any:
    sizes = [v.recycle(np.maximum(v.numbers(end), 0).astype(int), v.length(x)) for end in (start, stop)]
    ends = zip(*(own[~pd.isna(v.texts(x))] for own in sizes), strict=True)
    return _each_word(lambda word: word[max((end := next(ends))[0], 1) - 1 : end[1]], x)


@builtin("nchar")
def nchar(x: Any) -> Any:
    missing = np.nan if v.kind_of(x) is Kind.TEXT else 2
    return v.like(x, np.array([missing if word is None else len(word) for word in v.texts(x)], float), Kind.NUMBER)


builtin("sub")(functools.partial(_substitute, 1))
builtin("gsub")(functools.partial(_substitute, 0))
builtin("toupper")(functools.partial(_each_word, str.upper))
builtin("tolower")(functools.partial(_each_word, str.lower))
builtin("trimws")(lambda x: _each_word(lambda word: word.strip(" \t\r\n"), x))
builtin("startsWith")(lambda x, prefix: FUNCTIONS["=="](substr(as_character(x), 1, nchar(prefix)), prefix))
