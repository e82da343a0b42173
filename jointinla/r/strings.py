"""Text."""

from typing import Any

from jointinla.r import values as v
from jointinla.r.calling import builtin
from jointinla.r.values import Kind
from jointinla.r.vectors import as_character


def words(x: Any) -> list[str]:
    return ["NA" if word is None else word for word in v.texts(as_character(x))]


@builtin("paste")
def paste(*items: Any, sep: str = " ", collapse: str | None = None) -> Any:
    columns = [words(item) or [""] for item in items]
    size = max(map(v.length, items), default=0)
    pasted = [sep.join(column[at % len(column)] for column in columns) for at in range(size)]
    return v.make(v.objects(pasted), Kind.TEXT) if collapse is None else collapse.join(pasted)


builtin("paste0")(lambda *items, collapse=None: paste(*items, sep="", collapse=collapse))
builtin("file.path")(lambda *items: paste(*items, sep="/"))
