"""R-INLA's `hyper=`, `prior=`, `param=`, `initial=` and `fixed=`, which speak of its internal parameters."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, Protocol

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.rinla_priors import ALIASES, RINLA_PRIORS
from jointinla.compiler.slots import Slot, precision
from jointinla.errors import Error, some, suggest
from jointinla.formula.latent import Copy
from jointinla.model.covariance_priors import Wishart
from jointinla.model.domains import CORRELATION, LOG_PRECISION, REAL, Internal
from jointinla.model.priors import Prior

_LARGEST_INITIAL = 500
_FIELDS = {  # NumPy's kinds, and the same in words
    "prior": ("U", "a name in quotes"),
    "param": ("iuf", "numbers"),
    "initial": ("iuf", f"a number from -{_LARGEST_INITIAL} to {_LARGEST_INITIAL}"),
    "fixed": ("b", "TRUE or FALSE"),
}
PRECISION = Slot(
    ("prec", "log precision"),
    LOG_PRECISION,
    "loggamma",
    (1, 5e-5),
    4,
    "Precision for {}",
    "Log precision for {}",
    reported=precision,
)
FACTOR = Slot(("beta", "b"), Internal(REAL), "normal", (1, 10), 1, "Beta for {}", "Beta_intern for {}", fixed=True)


class Place(Protocol):
    """Where settings were written: a term, or a list such as `control.family`."""

    def error(self, message: str, /) -> Error: ...


@dataclass(frozen=True, eq=False)
class Setting:
    """What a term says about one hyperparameter."""

    node: Place
    prior: str | None = None
    param: tuple[float, ...] | None = None
    initial: float | None = None
    fixed: bool | None = None

    @property
    def sets_prior(self) -> bool:
        return self.prior is not None or self.param is not None

    def start(self, slot: Slot) -> float:
        """The initial value, of our own parameter."""
        return float(slot.scale.value(np.array(slot.initial if self.initial is None else self.initial, float)))

    def held(self, slot: Slot) -> float | None:
        """The value of our own parameter, if it is fixed."""
        if not (slot.fixed if self.fixed is None else self.fixed):
            return None
        if not slot.scale.domain.holds(np.array(value := self.start(slot))):
            raise self.node.error(
                f"initial={self.initial:g} fixes {slot.keys[0]} at an end of its range. Move it nearer 0."
            )
        return value

    def prior_for(self, slot: Slot, extra_priors: Mapping[str, Callable[..., Prior]] | None = None) -> Prior:
        """Of our own parameter. `extra_priors` make one from as many numbers as the slot's default has."""
        makers = {name: partial(own.on, slot.scale) for name, own in RINLA_PRIORS.items()} | dict(extra_priors or {})
        name = _prior_name(self.prior or slot.prior, makers)
        if name.startswith(("expression:", "table:")):
            raise self.node.error(
                f"A prior given as {name.split(':')[0]}: is not supported. Use one of {some(makers, 99)}."
            )
        if name not in makers:
            raise self.node.error(f"Unknown prior {self.prior!r} for {slot.keys[0]}. {suggest(name, makers)}")
        given, count = self.param or (), _count(name, slot)
        if len(given) > count:
            raise self.node.error(f"param= has too many numbers for the prior {name!r}, which takes {count}.")
        numbers = _completed(given, slot.param if len(slot.param) == count else [math.nan] * count)
        if np.isnan(numbers).any():
            raise self.node.error(f"The prior {name!r} on {slot.keys[0]} needs param= with {count} number(s).")
        try:
            return makers[name](*numbers)
        except ArithmeticError, ValueError:
            raise self.node.error(f"param={numbers} is not valid for the prior {name!r}.") from None

    def sd_prior(self, model: str | None) -> Prior:
        return self.prior_for(replace(PRECISION, prior="wishart1d", param=(2, 1e-4)) if model == "iid1d" else PRECISION)

    def factor_prior(self) -> Prior:
        return self.prior_for(FACTOR)

    def wishart(self, size: int, model: str | None, whole: bool = True) -> Wishart:
        """Unless it must be set `whole`, numbers that are left out keep their defaults."""
        if self.prior is not None and self.prior.lower() not in (f"wishart{size}d", "wishartkd", "wishart"):
            raise self.node.error(f"A block of {size} takes prior='wishart{size}d'. Set other priors with priors=.")
        df = size * (size + 1) // 2 + 1 if size <= 5 and model != "iidkd" else max(30, size + 6)
        usual = [df, *[1.0] * size, *[0.0] * math.comb(size, 2)]
        param = self.param or usual
        param = param if whole else _completed(param, usual)
        if len(param) != len(usual) or not np.isfinite(param).all():
            raise self.node.error(
                f"A Wishart is set whole: on a block of {size} its param has {len(usual)} numbers "
                "(the degrees of freedom, the diagonal of R, then R12, R13, ..., R23, ...)."
            )
        scale, (i, j) = np.diag(param[1 : size + 1]), np.triu_indices(size, 1)
        scale[i, j] = scale[j, i] = param[size + 1 :]
        diagonal = np.diag(scale)
        if (
            param[0] <= size - 1
            or diagonal.min() <= 0
            or np.linalg.eigvalsh(scale / np.sqrt(np.outer(diagonal, diagonal)))[0] <= 0
        ):
            raise self.node.error(f"This Wishart needs over {size - 1} degrees of freedom and a positive definite R.")
        return Wishart(param[0], scale)


def read_block_settings(node: Place, arguments: Mapping[str, Any], size: int) -> list[Setting]:
    """One setting for each log precision, then for each correlation."""
    if size == 1:
        (setting,) = read_settings(node, arguments, [PRECISION])
        if setting.fixed and setting.sets_prior:
            raise node.error("This precision is fixed, so a prior has no effect. Remove one of the two.")
        return [setting]
    pairs = [""] if size == 2 else [f"{i}{j}" for i, j in combinations(range(1, size + 1), 2)]
    entry = replace(PRECISION, prior="none", param=())  # of a Wishart, which the first one states
    slots = [replace(entry, keys=(f"prec{j}", f"log precision{j}")) for j in range(1, size + 1)]
    slots += [replace(entry, keys=(f"cor{ij}", f"logit correlation{ij}"), scale=Internal(CORRELATION)) for ij in pairs]
    settings = read_settings(node, arguments, slots)
    if any(setting.sets_prior for setting in settings[1:]):
        raise node.error("A Wishart is set whole, on the first hyperparameter: param=c(...) or hyper=list(theta1=...).")
    return settings


def read_copy_setting(copy: Copy) -> Setting:
    """The setting of a copy's factor, with `fixed` and `initial` filled in."""
    (setting,) = read_settings(copy.node, copy.hyper, [FACTOR])
    if copy.scaled is None and copy.term is None:
        raise copy.node.error("Say whether this copy is scaled: scaled=True estimates a factor, False fixes it at 1.")
    fixed = setting.fixed is not False if copy.scaled is None else not copy.scaled
    if setting.fixed not in (None, fixed):
        raise copy.node.error("scaled= and fixed= contradict each other.")
    if fixed and setting.sets_prior:
        raise copy.node.error("This copy's factor is fixed, so a prior has no effect. Add scaled=True.")
    return replace(setting, fixed=fixed, initial=setting.initial or 1.0)


def read_settings(
    node: Place, arguments: Mapping[str, Any], slots: Sequence[Slot], plain_theta: bool = True
) -> list[Setting]:
    """A setting for each slot. Without `plain_theta`, R-INLA has further slots, and so ignores the key `theta`."""
    fields: list[dict[str, Any]] = [{} for _ in slots]

    def note(j: int, field: str, value: Any) -> None:
        if field not in _FIELDS:
            raise node.error(f"A hyperparameter has no setting {field!r}. {suggest(field, _FIELDS)}")
        if (value := _checked(node, field, value)) is not None and fields[j].setdefault(field, value) != value:
            raise node.error(f"{field} is set in two places for {slots[j].keys[0]}.")

    for field in ("prior", "initial", "fixed"):  # flat vectors, dealt out in order
        values = [] if arguments.get(field) is None else _array(node, field, arguments[field]).ravel().tolist()
        if len(values) > len(slots):
            raise node.error(f"{field}= has {len(values)} values, for {len(slots)} hyperparameter(s).")
        for j, value in enumerate(values):
            note(j, field, value)
    for key, inner in _mapping(node, arguments.get("hyper"), "hyper=").items():
        j = _position(node, key, slots, plain_theta)
        for field, value in _mapping(node, inner, f"hyper's {key}").items():
            note(j, field, value)
    if param := _checked(node, "param", arguments.get("param")):
        if not slots:
            raise node.error("param= is given, but there is no hyperparameter.")
        names = [
            _prior_name(own.get("prior", slot.prior), RINLA_PRIORS) for own, slot in zip(fields, slots, strict=True)
        ]
        for j, numbers in _dealt(param, list(map(_count, names, slots, strict=True))):
            note(j, "param", numbers)
    return [Setting(node, **own) for own in fields]


def _position(node: Place, key: str, slots: Sequence[Slot], plain_theta: bool) -> int:
    keys = {own.lower(): j for j, slot in enumerate(slots) for own in (*slot.keys, f"theta{j + 1}")}
    if key.lower() == "theta" and slots:
        if len(slots) == 1 and plain_theta:
            return 0
        names = " or ".join(repr(slot.keys[0]) for slot in slots[:3])
        raise node.error(f"R-INLA silently ignores the key 'theta' here. Write {names} to set it, or remove it.")
    if key.lower() not in keys:
        raise node.error(f"There is no hyperparameter {key!r} here. {suggest(key, keys)}")
    return keys[key.lower()]


def _prior_name(written: str, known: Mapping[str, Any]) -> str:
    """Case, dots, underscores and blanks do not count."""
    spellings = {re.sub("[._ ]", "", own): ALIASES.get(own, own) for own in (*known, *ALIASES)}
    return spellings.get(re.sub("[._ ]", "", written.lower()), written.strip().lower())


def _count(prior: str, slot: Slot) -> int:
    return len(RINLA_PRIORS[prior].param if prior in RINLA_PRIORS else slot.param)


def _dealt(param: Sequence[float], counts: Sequence[int]) -> Iterator[tuple[int, Sequence[float]]]:
    """The last prior that takes any numbers gets all that are left, and refuses too many."""
    last, start = max((j for j, count in enumerate(counts) if count), default=0), 0
    for j, count in enumerate([*counts[:last], len(param)]):
        yield j, param[start : (start := start + count)]


def _completed(given: Sequence[float], usual: Sequence[float]) -> list[float]:
    own = [*given, *usual[len(given) :]]
    return [usual[j] if j < len(usual) and math.isnan(number) else number for j, number in enumerate(own)]


def _mapping(node: Place, value: Any, what: str) -> Mapping[str, Any]:
    if value is None or (isinstance(value, list | tuple) and not value):
        return {}
    if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise node.error(f"{what} must be a list with names, as in hyper=list(prec=list(param=c(1, 0.01))).")
    return value


def _checked(node: Place, field: str, value: Any) -> Any:
    """None for what is absent, empty or NA."""
    items = [math.nan if own is None else own for own in _array(node, field, value).ravel().tolist()]
    if all(isinstance(own, float) and math.isnan(own) for own in items):
        return None
    array, (kinds, expected) = _array(node, field, items), _FIELDS[field]
    if field == "fixed" and items in ([0], [1]):
        return bool(items[0])
    if array.dtype.kind in kinds:
        if field == "param":
            return tuple(array.astype(float).tolist())
        if array.size == 1 and (field != "initial" or abs(array) <= _LARGEST_INITIAL):
            return array.item()
    raise node.error(f"{field} must be {expected}.")


def _array(node: Place, field: str, value: Any) -> Array:
    try:
        return np.asarray(value)
    except ValueError:
        raise node.error(f"{field} must be {_FIELDS[field][1]}.") from None
