"""Read `f(...)` and `(... | group)` as random-effect terms, fields and copies."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from jointinla.errors import suggest
from jointinla.formula.arguments import HYPER, Arguments, is_flag, is_number, is_range, is_text
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.syntax import Call, Literal, Name, Node, is_call, text, unwrap
from jointinla.formula.terms import Terms, expand

_OF_EFFECTS = ("model", "block", "name", "order", "constr", *HYPER)
_OF_COPIES = ("copy", "scaled", "what", "lag", "by", "same.as", "name", "range", "group", "replicate", *HYPER)
_OF_LINEAR = ("model", "mean.linear", "prec.linear")
_OF_STRUCTURES = """values graph Cmatrix Z rankdef cyclic scale.model season.length constr extraconstr diagonal
    adjust.for.con.comp control.group""".split()  # noqa: SIM905
_OF_FIELDS = ("model", "name", "group", "replicate", *_OF_STRUCTURES, *HYPER)
_KNOWN = (*_OF_EFFECTS, *_OF_COPIES, *_OF_LINEAR, *_OF_FIELDS)
_FIELDS = ("rw1", "rw2", "ar1", "seasonal", "besag", "bym", "bym2", "generic0", "generic", "z")
_COPIED = ("value", "slope", "area", "random")
_FACTORS = ("factor", "as.factor", "as_factor", "C")
_GROUPINGS = (*_FACTORS, "/", ":", "interaction")
_MODELS = ("iid", "iid1d", "iid2d", "iid3d", "iid4d", "iid5d", "iidkd", "linear", *_FIELDS)


@dataclass(frozen=True, eq=False)
class Index:
    """The columns whose combinations are a term's levels."""

    columns: tuple[Name, ...]

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def __str__(self) -> str:
        return ":".join(self.key)


NO_INDEX = Index(())


@dataclass(frozen=True, eq=False)
class RandomTerm:
    node: Call
    index: Index
    columns: Terms
    weighted: bool = False  # its one column was given as R-INLA's weight, and so must be a number
    model: str | None = None
    size: int | None = None  # what `model` says that the block's size is
    block: str | None = None
    name: str | None = None
    hyper: dict[str, Any] | None = None  # the arguments that set priors, evaluated


class Axes(NamedTuple):
    """The expressions that pick a row's node of a field."""

    along: Node
    group: Node | None
    replicate: Node | None


@dataclass(frozen=True, eq=False)
class FieldTerm:
    """A smooth or spatial term, or effects that a constraint or a group ties together."""

    node: Call
    model: str
    axes: Axes
    columns: Terms  # one: the constant, or the weight
    weighted: bool
    name: str | None
    hyper: dict[str, Any]
    arguments: dict[str, Any]  # those that shape it, evaluated


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """A fixed term that may bring its prior."""

    variable: Node
    mean: float | None
    precision: float | None


@dataclass(frozen=True, eq=False)
class Copy:
    node: Call
    source: str
    term: RandomTerm | None  # the index and columns, if the source is a term and not a sub-model
    scaled: bool | str | None
    what: str
    lag: float
    by: Node | None
    name: str | None
    same_as: str | None
    hyper: dict[str, Any]
    axes: Axes | None = None  # with `term`, for a source that is a field
    within: tuple[float, float] | None = None  # the range of its factor


def read_latent(node: Call, evaluate: Evaluator) -> list[RandomTerm | FieldTerm | LinearTerm | Copy]:
    if node.function != "f":
        model = "iid" if node.function == "||" else None
        return [RandomTerm(node, index, _columns(node.args[0]), model=model) for index in _indices(node.args[1])]
    arguments = Arguments(node, evaluate, _KNOWN)
    if len(node.positional) > 2:
        raise node.positional[2].error("f() takes a group, then a slope or a formula. Name its other arguments.")
    if "copy" in arguments.nodes:
        return [_copy(node, arguments)]
    arguments.allow((*_OF_EFFECTS, *_OF_LINEAR, *_OF_FIELDS), "without copy=")
    if not node.positional:
        raise node.error("f() needs a grouping column, as in f(id), or copy=.")
    (columns, weighted), (model, size) = _effects(node), _model(arguments)
    if model == "linear":
        return [_linear(node, arguments)]
    tied = arguments.get("constr", is_flag, "TRUE or FALSE") or set(arguments.nodes) & set(_OF_FIELDS) - {*_OF_EFFECTS}
    if model in _FIELDS or tied or _is_binned(node.positional[0]):
        return [_field(node, arguments, model or "iid", size)]
    arguments.allow(_OF_EFFECTS, "for random effects")
    options = arguments.text("block"), arguments.text("name"), arguments.hyper()
    return [RandomTerm(node, index, columns, weighted, model, size, *options) for index in _indices(node.positional[0])]


def _linear(node: Call, arguments: Arguments) -> LinearTerm:
    arguments.allow(_OF_LINEAR, 'with model="linear"')
    if len(node.positional) > 1:
        raise node.positional[1].error('model="linear" takes no weight. Write the product: I(x * w).')
    precision = arguments.get("prec.linear", lambda value: is_number(value) and value >= 0, "a number from zero")
    return LinearTerm(unwrap(node.positional[0]), arguments.get("mean.linear", is_number, "a number"), precision)


def _field(node: Call, arguments: Arguments, model: str, size: int | None) -> FieldTerm:
    columns, weighted = _effects(node)
    if size not in (None, 1) or model == "iidkd" or (model not in _FIELDS and "block" in arguments.nodes):
        raise node.error(
            "A block of correlated effects takes no constraint, group=, replicate= or the like here. Give each effect "
            "a term of its own, write f(id:other) for replicates, or use ji.rinla."
        )
    arguments.allow(_OF_FIELDS, f"with model={model!r}")
    if columns.intercept + len(columns.terms) > 1:
        raise node.positional[1].error("This term takes one weight, not several effects. Write a term for each.")
    options = arguments.text("name"), arguments.hyper(), arguments.values(_OF_STRUCTURES)
    return FieldTerm(node, model, _axes(node, arguments), columns, weighted, *options)


def _axes(node: Call, arguments: Arguments) -> Axes:
    if is_call(index := unwrap(node.positional[0]), ":", "/", "interaction"):
        raise index.error("This term takes one index. Write I(a / b) for a ratio, or replicate= for a term by level.")
    return Axes(index, arguments.column("group"), arguments.column("replicate"))


def _is_binned(node: Node) -> bool:
    return is_call(unwrap(node), "inla.group", "inla_group")


def _model(arguments: Arguments) -> tuple[str | None, int | None]:
    model, order = arguments.text("model"), arguments.get("order", is_number, "a number")
    if order is not None and model != "iidkd":
        raise arguments.nodes["order"].error('order= belongs to model="iidkd".')
    if model is None or model in ("iid", "iidkd", "linear", *_FIELDS):
        return model, order
    if match := re.fullmatch(r"iid([1-9][0-9]{0,5})d", model):
        return model, int(match[1])
    raise arguments.nodes["model"].error(f"Unknown model {model!r}. {suggest(model, _MODELS)}")


def _copy(node: Call, arguments: Arguments) -> Copy:
    arguments.allow(_OF_COPIES, "in a copy")
    source, term, axes = arguments.text("copy"), None, None
    if source is None:
        raise node.error("copy= must name a sub-model or a term.")
    scaled = arguments.get("scaled", lambda value: is_flag(value) or is_text(value), "TRUE, FALSE or a name")
    what = arguments.text("what") or "value"
    if what not in _COPIED:
        raise arguments.nodes["what"].error(f"Unknown what={what!r}. {suggest(what, _COPIED)}")
    if node.positional:
        written = unwrap(node.positional[0])
        # An expression can only be the index of a field, which has no use for columns of ids.
        index, *nested = _indices(written) if isinstance(written, Name) or is_call(written, *_GROUPINGS) else [NO_INDEX]
        if nested or "what" in arguments.nodes:
            raise node.error("A copy of a term takes one index, and no what=.")
        term, axes = RandomTerm(node, index, *_effects(node)), Axes(written, *map(arguments.column, Axes._fields[1:]))
    else:
        arguments.allow(set(_OF_COPIES) - set(Axes._fields), "in a copy without an index")
    lag = float(arguments.get("lag", is_number, "one number") or 0)
    ends = arguments.get("range", is_range, "a number and a greater one, which may be Inf")
    return Copy(
        node,
        source,
        term,
        bool(scaled) if is_flag(scaled) else scaled,
        what,
        lag,
        arguments.column("by"),
        arguments.text("name"),
        arguments.text("same.as"),
        arguments.hyper(),
        axes,
        None if ends is None else (float(ends[0]), float(ends[1])),
    )


def _effects(node: Call) -> tuple[Terms, bool]:
    """The columns of `f(id)`, `f(id, ~ formula)` or `f(id, weight)`, and whether it is the last of these."""
    given = unwrap(node.positional[1]) if len(node.positional) > 1 else None
    if given is None or (isinstance(given, Literal) and given.value == 1):
        return Terms(True, (), {}), False
    if is_call(given, "~", arity=2):
        raise given.error("The formula in f() has no left side: f(id, ~ 1 + t).")
    if is_call(given, "~"):
        return _columns(given.args[0]), False
    if is_call(given, "+") and isinstance(given.args[0], Literal):
        raise given.error(f"Write ~ {text(given)} for several effects, or I({text(given)}) for one slope.")
    if isinstance(given, Literal) or text(given) in ("Intercept", "1"):
        raise given.error("After its group, f() takes a slope's column or a formula such as ~ 1 + t.")
    return Terms(False, ((text(given),),), {text(given): given}), True


def _columns(node: Node) -> Terms:
    terms = expand(node)
    if terms.specials:
        raise terms.specials[0].error("This cannot be inside a random-effect term. Write (... | group) in brackets.")
    if not terms.intercept and not terms.terms:
        raise node.error("This random-effect term has no effects.")
    return terms


def _indices(node: Node) -> list[Index]:
    """`a:b` is one grouping; `a/b` is two, `a` and `a:b`."""
    node = unwrap(node)
    if isinstance(node, Name):
        return [Index((node,))]
    if is_call(node, *_FACTORS, arity=1):
        return _indices(node.args[0])
    if is_call(node, "/"):
        outer = _indices(node.args[0])
        return outer + [Index(outer[-1].columns + inner.columns) for inner in _indices(node.args[1])]
    if is_call(node, ":", "interaction") and node.args and not node.named:
        return [Index(tuple(column for arg in node.args for column in _indices(arg)[-1].columns))]
    raise node.error("A group must be a column, columns joined by ':', or columns nested by '/'.")
