"""Expressions as R prints them, which is how R-INLA names coefficients and terms."""

import json
import re

from jointinla.formula.syntax import Call, Literal, Name, Node, is_call, summands, text
from jointinla.r.numerals import numeral

_TIGHT = ("^", "/", ":", "$", "%%", "%/%")


def label(node: Node) -> str:
    if isinstance(node, Name):
        return node.name if re.fullmatch(r"([^\W\d_]|\.(?!\d))[\w.]*|", node.name) else f"`{node.name}`"
    if isinstance(node, Literal):
        return _literal(node)
    assert isinstance(node, Call)
    if is_call(node, "+", "-", arity=2):
        return " ".join(f"{sign} {label(operand)}" for sign, operand in summands(node))[2:]
    args = [(f"{name} = " if name else "") + label(arg) for name, arg in zip(node.names, node.args, strict=True)]
    if node.function in ("[", "[["):
        return f"{args[0]}{node.function}{', '.join(args[1:])}{']' * len(node.function)}"
    if node.function == "(" or re.fullmatch(r"[\w.]+", node.function):
        return f"{node.function.strip('(')}({', '.join(args)})"
    if len(args) == 1:
        return node.function + args[0]
    return (node.function if node.function in _TIGHT else f" {node.function} ").join(args)


def _literal(node: Literal) -> str:
    if isinstance(node.value, bool):
        return str(node.value).upper()
    if isinstance(node.value, str):
        return json.dumps(node.value, ensure_ascii=False)
    if node.value is None or not text(node)[-1].isdigit():  # NULL, NA, Inf and 2L
        return text(node)
    return numeral(node.value)
