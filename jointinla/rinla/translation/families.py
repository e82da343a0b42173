"""A family's name and its `control.family`, and the response that it then observes."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.hyper import Setting, read_settings
from jointinla.compiler.slots import Slot
from jointinla.errors import ArgumentError, DataError, some, suggest
from jointinla.model.complexity_priors import PCShape
from jointinla.model.families import Family, Gaussian, StudentT
from jointinla.model.families.survival import BETWEEN, records
from jointinla.model.families.weighted import Weighted, WeightedGaussian
from jointinla.model.links import LINKS
from jointinla.model.model import Part, with_pivot
from jointinla.rinla.helpers import Surv
from jointinla.rinla.translation.likelihoods import LIKELIHOODS, Entry
from jointinla.rinla.translation.names import USED, checked

_SETTINGS = "hyper", "initial", "fixed", "prior", "param"


@dataclass(frozen=True)
class _Control:
    """As the place of an error."""

    name: str

    def error(self, message: str) -> ArgumentError:
        return ArgumentError(f"control.family of {self.name!r}: {message}")


@dataclass(frozen=True, eq=False)
class Observed:
    """What an `Outcome` is made from."""

    family: Family
    rows: Array  # of the call's response: those that hold a value, and add to the likelihood
    response: Array
    offset: Array | None = None  # log E
    weight: Array | None = None  # multiplies each row's predictor

    def parts(self, predictor: Sequence[Part], scalars: Sequence[int]) -> tuple[Part, ...]:
        """From the predictor of `rows`, whose first part has no factors; `scalars` are the family's own."""
        first, *others = predictor
        parts = (first if self.offset is None else Part((), first.design, first.offset + self.offset), *others)
        if (weight := self.weight) is not None:
            parts = tuple(Part(p.factors, p.design.multiply(weight[:, None]).tocsr(), p.offset * weight) for p in parts)
        return with_pivot(parts, self.family, scalars)


@dataclass(frozen=True, eq=False)
class Translated:
    """`slots` and `settings` are in the order of the family's parameters. Labels lack the `[j]` of a later family."""

    name: str
    entry: Entry
    family: Family
    settings: list[Setting]

    @property
    def slots(self) -> tuple[Slot, ...]:
        return self.entry.slots

    @property
    def inverse_link(self) -> Callable[[Array], Array]:
        return LINKS[self.family.link].inverse

    @property
    def missing_constant(self) -> float:
        """What R-INLA's marginal likelihood lacks: its pc.alphaw has the rate in place of the rate's logarithm."""
        free = [
            own.prior_for(slot) for own, slot in zip(self.settings, self.slots, strict=True) if own.held(slot) is None
        ]
        return sum(math.log(prior.rate) - prior.rate for prior in free if isinstance(prior, PCShape))

    def observe(self, response: Array | Surv, per_row: Mapping[str, Array | None]) -> Observed:
        """The response, and any E, Ntrials and scale in `per_row`, have every row of the call, with NaN for NA."""
        rows, y = self._times(response) if isinstance(response, Surv) else self._values(response)
        family, takes, offset, weight = self.family, self.entry.takes, None, None
        given = None if takes is None else per_row.get(takes)
        extra = np.ones(len(rows)) if given is None else np.asarray(given, float)[rows]
        wrong = ~np.isfinite(extra) | (extra <= 0 if takes == "scale" else extra < 0)
        self._require(~wrong, rows, f"{takes} must be a finite number {'above' if takes == 'scale' else 'from'} 0")
        y = family.form(y, extra) if y.ndim == 1 else y
        support = "a whole number from 0 to Ntrials" if takes == "Ntrials" else family.support
        support = "between 0 and 1, or within beta.censor.value of them" if self.name == "beta" else support
        self._require(np.isfinite(family.values(y)), rows, "the response must be finite")
        self._require(family.inside(y), rows, f"the response must be {support}")
        if takes == "E" and given is not None:
            self._require((extra > 0) | (y == 0), rows, "E must be above 0 where the count is")
            rows, y, offset = rows[extra > 0], y[extra > 0], np.log(extra[extra > 0])
        elif takes == "scale" and (extra != 1).any():
            y = np.column_stack([y, extra])
            if isinstance(family, Gaussian):
                family, weight = WeightedGaussian(), np.sqrt(extra)
            else:
                family = Weighted(family=family, power=-0.5 if isinstance(family, StudentT) else 1)
        return Observed(family.adapted(y), rows, y, offset, weight)

    def _values(self, response: Array) -> tuple[Array, Array]:
        if self.entry.censored:
            raise DataError(f"The response of the family {self.name!r} must be inla.surv(time, event).")
        return (rows := np.flatnonzero(~np.isnan(response))), response[rows]

    def _times(self, response: Surv) -> tuple[Array, Array]:
        if not self.entry.censored:
            names = [name for name, entry in LIKELIHOODS.items() if entry.censored]
            raise DataError(
                f"The family {self.name!r} takes no inla.surv response. These do: {some([*names, 'coxph'])}."
            )
        rows = np.flatnonzero(~np.isnan(response.time))
        y = records(response.time, response.event, response.time2, response.truncation)[rows]
        self._require(y[:, 1] <= BETWEEN, rows, "event must be 0, 1, 2 or 3, as 4 is not supported")
        return rows, y

    def _require(self, holds: Array, rows: Array, rule: str) -> None:
        if not holds.all():
            raise DataError(
                f"For the family {self.name!r}, {rule}. See rows {some(rows[~holds] + 1)}, counted from 1. "
                "Correct them, or set their response to NA."
            )


def read_family(name: Any, control: Any = None) -> Translated:
    if not isinstance(name, str) or (own := re.sub("[._ ]", "", name.lower())) not in LIKELIHOODS:
        near = suggest(name, LIKELIHOODS)
        near = f"{near} " * near.startswith("Did")
        raise ArgumentError(f"The family {name!r} is not supported. {near}Those that are: {some(LIKELIHOODS, 99)}.")
    entry, place = LIKELIHOODS[own], _Control(own)
    names = "link", "control.link", "variant", *entry.options, *_SETTINGS
    given = checked(f"control.family of {own!r}", control, dict.fromkeys(names, USED))
    options = {"link": _link(place, given), "variant": _number(place, given, "variant")}
    if "variant" not in entry.options and options.pop("variant"):
        raise place.error("Only variant=0 is supported.")
    if "beta.censor.value" in given:
        options["censor"] = _number(place, given, "beta.censor.value")
    family = entry.family(**options)
    settings = read_settings(place, given, entry.slots, plain_theta=type(family) is not Gaussian)
    return Translated(own, entry, family, settings)


def require_taken(families: Sequence[Translated], per_row: Mapping[str, Array | None]) -> None:
    """Refuse an E, Ntrials or scale that says something, and that every family of the call would ignore."""
    for argument in ("E", "Ntrials", "scale"):
        values = per_row.get(argument)
        if values is None or any(own.entry.takes == argument and own.name != "coxph" for own in families):
            continue
        if (np.nan_to_num(values, nan=1) != 1).any():
            names = [name for name, entry in LIKELIHOODS.items() if entry.takes == argument and name != "coxph"]
            raise ArgumentError(
                f"{argument}= has no effect on the family {some(own.name for own in families)}. Remove it, or use one "
                f"of {some(names, 20)}."
            )


def _link(place: _Control, given: Mapping[str, Any]) -> str:
    inner = checked("control.link", given.get("control.link"), {"model": USED})
    written = [_one(own) for own in (given.get("link"), inner.get("model")) if own is not None]
    if not all(isinstance(own, str) for own in written):
        raise place.error("A link must be one name in quotes.")
    if len(links := {own.lower() for own in written} - {"default"}) > 1:
        raise place.error("link and control.link$model differ. Give one of them.")
    return links.pop() if links else ""


def _number(place: _Control, given: Mapping[str, Any], name: str) -> Any:
    if not isinstance(value := _one(given.get(name, 0)), Real):
        raise place.error(f"{name} must be one number.")
    return value


def _one(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
