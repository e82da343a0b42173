"""R-INLA's `hyper=`, `prior=`, `param=`, `initial=` and `fixed=`, which speak of its internal parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from jointinla.errors import suggest
from jointinla.formula.latent import Copy
from jointinla.formula.syntax import Node
from jointinla.model.arrays import Array
from jointinla.model.covariance_priors import Wishart
from jointinla.model.priors import Exponential, Flat, LogNormal, Normal, PrecisionGamma, Prior

_LARGEST_INITIAL = 500
_FIELDS = {  # NumPy's kinds, and the same in words
    "prior": ("U", "a name in quotes"),
    "param": ("iuf", "numbers"),
    "initial": ("iuf", f"a number from -{_LARGEST_INITIAL} to {_LARGEST_INITIAL}"),
    "fixed": ("b", "TRUE or FALSE"),
}
_Table = Mapping[str, Callable[[float, float], Prior]]
_ON_LOG_PRECISION: _Table = {
    "loggamma": PrecisionGamma,
    "pc.prec": lambda limit, chance: Exponential(-math.log(chance) / limit),
    **dict.fromkeys(["normal", "gaussian"], lambda mean, precision: LogNormal(-mean / 2, 0.5 / math.sqrt(precision))),
    **dict.fromkeys(["logtnormal", "logtgaussian"], lambda mean, precision: Normal(mean, 1 / math.sqrt(precision))),
    "wishart1d": lambda df, scale: PrecisionGamma(df / 2, scale / 2),
}
_ON_FACTOR: _Table = {
    **dict.fromkeys(["normal", "gaussian"], lambda mean, precision: Normal(mean, 1 / math.sqrt(precision))),
    "flat": lambda mean, precision: Flat(),
}


@dataclass(frozen=True, eq=False)
class Setting:
    """What a term says about one hyperparameter."""

    node: Node
    prior: str | None = None
    param: tuple[float, ...] | None = None
    initial: float | None = None
    fixed: bool | None = None

    @property
    def sets_prior(self) -> bool:
        return self.prior is not None or self.param is not None

    def sd_prior(self, model: str | None) -> Prior:
        if model == "iid1d":
            return self._prior(_ON_LOG_PRECISION, "wishart1d", (2, 1e-4))
        return self._prior(_ON_LOG_PRECISION, "loggamma", (1, 5e-5))

    def factor_prior(self) -> Prior:
        return self._prior(_ON_FACTOR, "normal", (1, 10))

    def wishart(self, size: int, model: str | None) -> Wishart:
        if self.prior is not None and self.prior.lower() not in (f"wishart{size}d", "wishartkd", "wishart"):
            raise self.node.error(f"A block of {size} takes prior='wishart{size}d'. Set other priors with priors=.")
        if self.param is None:
            df = size * (size + 1) // 2 + 1 if size <= 5 and model != "iidkd" else max(30, size + 6)
            return Wishart(df, np.eye(size))
        if len(self.param) != (needed := 1 + size * (size + 1) // 2) or not np.isfinite(self.param).all():
            raise self.node.error(
                f"A Wishart is set whole: on a block of {size} its param has {needed} numbers "
                "(the degrees of freedom, the diagonal of R, then R12, R13, ..., R23, ...)."
            )
        scale, (i, j) = np.diag(self.param[1 : size + 1]), np.triu_indices(size, 1)
        scale[i, j] = scale[j, i] = self.param[size + 1 :]
        diagonal = np.diag(scale)
        if (
            self.param[0] <= size - 1
            or diagonal.min() <= 0
            or np.linalg.eigvalsh(scale / np.sqrt(np.outer(diagonal, diagonal)))[0] <= 0
        ):
            raise self.node.error(f"This Wishart needs over {size - 1} degrees of freedom and a positive definite R.")
        return Wishart(self.param[0], scale)

    def _prior(self, table: _Table, default: str, defaults: tuple[float, float]) -> Prior:
        name, given = (self.prior or default).lower().replace("_", "."), self.param or ()
        if name not in table:
            raise self.node.error(f"Unknown prior {self.prior!r} for this hyperparameter. {suggest(name, table)}")
        if len(given) > (0 if name == "flat" else 2):
            raise self.node.error(f"param= has too many numbers for the prior {name!r}.")
        numbers = [
            usual if math.isnan(own) else own
            for own, usual in zip((*given, *defaults[len(given) :]), defaults, strict=True)
        ]
        try:
            return table[name](*numbers)
        except (ArithmeticError, ValueError):
            raise self.node.error(f"param={numbers} is not valid for the prior {name!r}.") from None


def read_block_settings(node: Node, arguments: Mapping[str, Any], size: int) -> list[Setting]:
    """One setting for each log precision, then for each correlation."""
    if size == 1:
        (setting,) = _read(node, arguments, [("prec", "log precision")])
        if setting.fixed and setting.sets_prior:
            raise node.error("This precision is fixed, so a prior has no effect. Remove one of the two.")
        return [setting]
    precisions = [(f"prec{j}", f"log precision{j}") for j in range(1, size + 1)]
    pairs = [""] if size == 2 else [f"{i}{j}" for i, j in combinations(range(1, size + 1), 2)]
    settings = _read(node, arguments, precisions + [(f"cor{pair}", f"logit correlation{pair}") for pair in pairs])
    if any(setting.sets_prior for setting in settings[1:]):
        raise node.error("A Wishart is set whole, on the first hyperparameter: param=c(...) or hyper=list(theta1=...).")
    return settings


def read_copy_setting(copy: Copy) -> Setting:
    """The setting of a copy's factor, with `fixed` and `initial` filled in."""
    (setting,) = _read(copy.node, copy.hyper, [("beta", "b")])
    if copy.scaled is None and copy.term is None:
        raise copy.node.error("Say whether this copy is scaled: scaled=True estimates a factor, False fixes it at 1.")
    fixed = setting.fixed is not False if copy.scaled is None else not copy.scaled
    if setting.fixed not in (None, fixed):
        raise copy.node.error("scaled= and fixed= contradict each other.")
    if fixed and setting.sets_prior:
        raise copy.node.error("This copy's factor is fixed, so a prior has no effect. Add scaled=True.")
    return replace(setting, fixed=fixed, initial=setting.initial or 1.0)


def _read(node: Node, arguments: Mapping[str, Any], names: Sequence[tuple[str, str]]) -> list[Setting]:
    keys = {key: j for j, own in enumerate(names) for key in (*own, f"theta{j + 1}")}
    keys |= {"theta": 0} if len(names) == 1 else {}
    given = [(0, "param", arguments.get("param"))]
    for field in ("prior", "initial", "fixed"):  # flat vectors, dealt out in order
        values = _array(node, field, arguments.get(field)).ravel().tolist()
        if len(values) > len(names):
            raise node.error(f"{field}= has {len(values)} values, for {len(names)} hyperparameter(s).")
        given += [(j, field, value) for j, value in enumerate(values)]
    for key, inner in _mapping(node, arguments.get("hyper"), "hyper=").items():
        if key.lower() not in keys:
            raise node.error(f"This term has no hyperparameter {key!r}. {suggest(key, keys)}")
        given += [(keys[key.lower()], *pair) for pair in _mapping(node, inner, f"hyper's {key}").items()]
    fields: list[dict[str, Any]] = [{} for _ in names]
    for j, field, value in given:
        if field not in _FIELDS:
            raise node.error(f"A hyperparameter has no setting {field!r}. {suggest(field, _FIELDS)}")
        if value is not None:
            if field in fields[j]:
                raise node.error(f"{field} is set in two places for {names[j][0]}.")
            fields[j][field] = _checked(node, field, value)
    return [Setting(node, **own) for own in fields]


def _mapping(node: Node, value: Any, what: str) -> Mapping[str, Any]:
    if value is not None and not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise node.error(f"{what} must be a list with names, as in hyper=list(prec=list(param=c(1, 0.01))).")
    return value or {}


def _checked(node: Node, field: str, value: Any) -> Any:
    array, (kinds, expected) = _array(node, field, value), _FIELDS[field]
    if array.dtype.kind in kinds:
        if field == "param":
            return tuple(array.ravel().astype(float).tolist())
        if array.ndim == 0 and (field != "initial" or abs(array) <= _LARGEST_INITIAL):
            return array.item()
    raise node.error(f"{field} must be {expected}.")


def _array(node: Node, field: str, value: Any) -> Array:
    try:
        return np.asarray(value)
    except ValueError:
        raise node.error(f"{field} must be {_FIELDS[field][1]}.") from None
