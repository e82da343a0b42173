"""Reading and writing tables."""

import csv
import functools
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointinla.r import values as v
from jointinla.r.calling import Named, builtin
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.frames import as_data_frame, data_frame, valid_name
from jointinla.r.numerals import read_numeral
from jointinla.r.tables import make_frame, unique_names
from jointinla.r.values import Kind
from jointinla.r.vectors import as_logical, factor, labels

_FLAGS = {"TRUE", "FALSE", "T", "F", "true", "false", "True", "False"}
_FIELD = re.compile(r"""("[^"]*"|'[^']*'|[^\s#]+)|#.*""")


def _read(
    file: Any = None,
    header: Any = None,
    sep: str = "",
    *,
    dec: str = ".",
    row_names: Any = None,
    col_names: Any = None,
    na_strings: Any = "NA",
    skip: Any = 0,
    check_names: bool = True,
    stringsAsFactors: bool = False,
    fileEncoding: str = "UTF-8",
    text: str | None = None,
) -> pd.DataFrame:
    if text is None:
        if "://" in file:
            raise Unsupported("only local files are read; download this one first")
        text = Path(file).expanduser().read_text(fileEncoding.removesuffix("-BOM")).removeprefix("\ufeff")
    rows = _fields(text.split("\n")[v.count(skip, "skip") :], sep)
    if not rows:
        raise RError("no lines available in input")
    width = max(map(len, rows))
    has_labels = len(rows[0]) == width - 1 and header is not False  # a short header leaves out the rows' names
    names = [name.strip() for name in rows.pop(0)] if header or has_labels else [f"V{at + 1}" for at in range(width)]
    if len(names) + has_labels != width or any(len(row) != width for row in rows):
        raise Unsupported(f"the lines of the file do not all have {width} fields")
    columns = list(np.array(rows, object).reshape(len(rows), width).T)
    index = pd.Index(columns.pop(0)) if has_labels else None
    names = names if col_names is None else list(v.texts(col_names))
    names = unique_names(map(valid_name, names)) if check_names else names
    if row_names is not None and not has_labels:
        at = names.index(row_names) if isinstance(row_names, str) else v.count(row_names, "row.names") - 1
        index, _ = pd.Index(columns.pop(at)), names.pop(at)
    columns = [_typed(column, set(v.texts(na_strings)), dec, stringsAsFactors) for column in columns]
    return make_frame(columns, names, index)


def _fields(lines: list[str], sep: str) -> list[list[str]]:
    if sep:
        rows = list(csv.reader((f"{line}\n" for line in lines), delimiter=sep))
    else:
        rows = [[f[1:-1] if f[0] in "\"'" else f for f in _FIELD.findall(line) if f] for line in lines]
    return [row for row in rows if row]


def _typed(column: Any, missing: set[str], dec: str, as_factor: bool) -> Any:
    """The column as logical values or numbers if all its fields are, and else as text."""
    at, distinct = pd.factorize(column)
    fields = ["" if field in missing else field.strip() for field in distinct]
    if set(fields) <= _FLAGS | {""}:
        return as_logical(v.make(v.objects(fields)[at], Kind.TEXT))
    numbers = [read_numeral(field.replace(dec, ".")) for field in fields]
    if None not in numbers:
        return np.array(numbers)[at]
    words = v.make(v.objects(None if field in missing else field for field in distinct)[at], Kind.TEXT)
    return factor(words) if as_factor else words


def _reader(default_sep: str, **defaults: Any) -> Any:
    """`read.table` with other defaults, whose parameters keep their places."""

    @functools.wraps(_read)
    def read(*args: Any, **named: Any) -> pd.DataFrame:
        file, header, sep = args
        return _read(file, True if header is None else header, sep or default_sep, **defaults | named)

    return read


builtin("read.table")(_read)
builtin("read.csv")(_reader(","))
builtin("read.csv2")(_reader(";", dec=","))
builtin("read.delim")(_reader("\t"))


@builtin("write.csv", script_only=True)
def write_csv(x: Any, file: str = "", *, quote: bool = True, na: str = "NA", row_names: bool = True) -> None:
    def fields(column: Any) -> list[str]:
        is_quoted = quote and (v.is_factor(column) or v.kind_of(column) is Kind.TEXT)
        words = v.texts(column)
        return [na if word is None else '"' + word.replace('"', '""') + '"' if is_quoted else word for word in words]

    table = as_data_frame(x) if v.is_matrix(x) or v.is_list(x) else data_frame(Named("x", x))
    if any(map(v.is_matrix, v.elements(table))):
        raise Unsupported("a data frame that holds a matrix cannot be written")
    rows, names = v.dimnames_of(table)
    columns = [("", labels(rows))] * bool(row_names) + list(zip(names or (), v.elements(table), strict=True))
    lines = zip(*(fields(name) + fields(column) for name, column in columns), strict=True)
    text = "".join(",".join(line) + "\n" for line in lines)
    if file:
        Path(file).expanduser().write_text(text, "utf-8")
    else:
        print(text, end="")


builtin("file.exists")(lambda file: np.array([Path(name).expanduser().exists() for name in v.texts(file)], bool))
builtin("setwd", script_only=True)(lambda dir: os.chdir(Path(dir).expanduser()))
builtin("getwd")(lambda: Path.cwd().as_posix())
