"""R-INLA's functions, and the calls that stay R text because they look names up in data when they run."""

from dataclasses import replace
from typing import TYPE_CHECKING

from jointinla import rinla
from jointinla.errors import FormulaError
from jointinla.formula.parser import parse
from jointinla.formula.syntax import Call, Literal, Name, Node, is_call, text, written
from jointinla.port import code
from jointinla.port.scopes import Refusal, walk
from jointinla.r.calling import FUNCTIONS, SCRIPT_ONLY
from jointinla.r.evaluation import SPECIAL_FORMS

if TYPE_CHECKING:
    from jointinla.port.expressions import Expressions

OTHER_DRAWS = "random numbers differ from R's, whatever the seed"
_READ_IN_DATA = ("E", "Ntrials", "offset", "scale", "weights", "strata", "lp.scale", "link.covariates")
_IN_FORMULAS = ("f", "offset")


def helper(name: str) -> str | None:
    """`inla.foo.bar` is `rinla.foo_bar`."""
    python = name.removeprefix("inla.").replace(".", "_")
    is_helper = name.startswith("inla.") and python in rinla.__all__ and python not in ("inla", "run")
    return python if is_helper else None


def translate(translator: Expressions, node: Call) -> str | None:
    name = node.function
    if name == "inla":
        return _fit(translator, node)
    if name in ("~", "with", "subset", "transform"):
        return code.call("r.run", _pasted(translator, node), translator.scope.seen())
    if name in ("as.formula", "formula", "reformulate"):
        if name != "reformulate" and len(node.args) != 1:
            raise Refusal(f"{name}() takes one argument here")
        source = translator.builtin(name, node) if name == "reformulate" else translator.expression(node.args[0])
        return code.call("r.as_formula", source, translator.scope.seen())
    return _helper_call(translator, node, python) if (python := helper(name)) else None


def _fit(translator: Expressions, node: Call) -> str:
    """The call's own text. An argument that only a script can evaluate is translated, and handed over by a name."""
    args, given = list(node.args), []
    for at, (name, arg) in enumerate(zip(node.names, node.args, strict=True)):
        if name not in _READ_IN_DATA and _obstacle(translator, arg):
            args[at] = Name(arg.span, f".argument{at + 1}")
            given.append(f'".argument{at + 1}": {translator.expression(arg)}')
    scope = translator.scope.seen() + (code.call(" | ", *given, brackets="{}") if given else "")
    return code.call("rinla.run", _pasted(translator, replace(node, args=tuple(args))), scope)


def _obstacle(translator: Expressions, node: Node) -> str | None:
    """What keeps an expression from being evaluated as text."""
    in_formula = {id(inner) for outer in walk(node, skip=("~",)) if is_call(outer, "~") for inner in walk(outer)}
    for inner in walk(node):
        if isinstance(inner, Name) and inner.name in ("...", "True", "False", "None"):
            return inner.name
        if not isinstance(inner, Call) or translator.scope.owner(name := inner.function) or helper(name):
            continue
        is_listed = (name in FUNCTIONS and name not in SCRIPT_ONLY) or name in SPECIAL_FORMS
        if not (is_listed or (name in _IN_FORMULAS and id(inner) in in_formula)):
            return f"{name}()" if name[0].isalpha() else name
    return None


def _pasted(translator: Expressions, node: Call) -> str:
    for part in [node] if node.function == "~" else node.args:
        if obstacle := _obstacle(translator, part):
            raise Refusal(
                f"{obstacle} cannot be translated inside {'a formula' if node.function == '~' else 'this call'}"
            )
    reason = "it would read differently"
    spans_lines = any(isinstance(inner, Literal) and "\n" in written(inner) for inner in walk(node))
    for source in [written(node)] * (not spans_lines) + [text(node)]:  # the first keeps the layout and the comments
        try:
            if [text(statement) for statement in parse(source)] == [text(node)]:
                return code.r_text(source)
        except FormulaError as error:
            reason = str(error).partition("\n")[0]
    raise Refusal(f"this cannot be pasted as text: {reason.rstrip('.')}")


def _helper_call(translator: Expressions, node: Call, python: str) -> str:
    if python.endswith(("_sample", "rmarginal")):
        translator.notes.setdefault(OTHER_DRAWS, node)
    before = translator.has_free_names
    if python == "posterior_sample_eval":
        _require_plain_terms(translator, node)
        translator.has_free_names = True
    try:
        arguments = translator.arguments(node.args, node.names)
    finally:
        translator.has_free_names = before
    return code.call(f"r.foreign(rinla.{python})", *arguments)


def _require_plain_terms(translator: Expressions, node: Call) -> None:
    """The terms of a sample reach its function as global names, which a local or a renamed variable would hide."""
    for function in filter(lambda arg: is_call(arg, "function"), node.args):
        for name in (inner.name for inner in walk(function) if isinstance(inner, Name)):
            owner = translator.scope.owner(name)
            if owner and (owner.parent or translator.names.python(name) != name.replace(".", "_")):
                raise Refusal(f"{name!r} may be a variable or a term of the samples; rename the variable")
