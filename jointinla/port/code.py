"""Python source text. Whatever comes from the script goes through `string`, `comment` or `Names`."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Sequence

from jointinla.r.environments import RESERVED

WIDTH = 100


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for text in lines for line in text.split("\n")]


def call(function: str, *arguments: str, brackets: str = "()") -> str:
    joined = ", ".join(arguments)
    if len(function) + len(joined) > WIDTH or "\n" in joined:
        joined = "\n".join(["", *indent(f"{argument}," for argument in arguments), ""])
    return f"{function}{brackets[0]}{joined}{brackets[1]}"


def string(text: str) -> str:
    shown = repr(text)
    return f'"{shown[1:-1]}"' if '"' not in text and "'" not in text else shown


def r_text(text: str) -> str:
    """R code as a string that keeps its lines. They may be indented, so no string in it may span two."""
    lines = text.replace("\t", "  ").split("\n")
    is_plain = "\\" not in text and '"""' not in text and all(line.isprintable() for line in lines)
    if len(lines) == 1 or not is_plain or re.search(r"[\"'`].*\t", text):
        return string(text)
    return '"""' + "\n".join(lines) + " " * text.endswith('"') + '"""'


def comment(text: str) -> str:
    return "#" + "".join(char if char.isprintable() else " " for char in text).rstrip()


def is_identifier(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.normalize("NFKC", name) == name


class Names:
    """A Python name of its own for each R variable. Those that start with an underscore are left to us."""

    def __init__(self, names: Sequence[str]) -> None:
        self._python = {name: name for name in names if is_identifier(name) and name not in RESERVED and name[0] != "_"}
        self._taken = {*RESERVED, *self._python}
        for name in names:
            self.python(name)

    def python(self, name: str) -> str:
        if name not in self._python:
            new = "".join(char if f"a{char}".isidentifier() else "_" for char in unicodedata.normalize("NFKC", name))
            new = new if new[:1].isidentifier() and new[0] != "_" else f"X{new}"
            while new in self._taken or keyword.iskeyword(new):
                new += "_"
            self._python[name] = new
            self._taken.add(new)
        return self._python[name]

    def changed(self) -> dict[str, str]:
        return {name: python for name, python in self._python.items() if name != python}
