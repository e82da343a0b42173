"""Copies of a term, and the factors that scale them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from jointinla.compiler.hyper import FACTOR, Setting, read_settings
from jointinla.compiler.slots import Slot
from jointinla.errors import suggest
from jointinla.formula.arguments import HYPER
from jointinla.model.domains import REAL, Domain, Internal
from jointinla.r import values as v
from jointinla.rinla.translation.terms import Nodes, Written, read_ids
from jointinla.rinla.translation.variables import flag, number, word

_TAKEN = (
    "copy",
    "of",
    "same.as",
    "range",
    "precision",
    "n",
    "values",
    "group",
    "ngroup",
    "replicate",
    "nrep",
    "constr",
)
_EXACT = 1e4  # a copy whose noise has at least this precision is meant to have none


@dataclass(frozen=True, eq=False)
class Factor:
    name: str  # of the copy that brings it
    slot: Slot
    setting: Setting

    @property
    def held(self) -> float | None:
        return self.setting.held(self.slot)


@dataclass(frozen=True, eq=False)
class Copy:
    term: Written
    nodes: Nodes
    source: str
    factor: Factor


def read_copy(term: Written, nodes: Mapping[str, Nodes], copies: Mapping[str, Copy]) -> Copy:
    """`nodes` are those of every term that comes before it in R-INLA's order."""
    term.allow((*_TAKEN, *HYPER))
    given = term.arguments
    if (source := word("copy", given.get("copy", given.get("of", "")))) not in nodes:
        raise term.error(f"There is no term {source!r} to copy, or it is a later copy. {suggest(source, nodes)}")
    if flag("constr", given.get("constr", False)):
        raise term.error(f"A copy cannot have a constraint. Put it on {source}.")
    if number("precision", given.get("precision", _EXACT)) < _EXACT:
        raise term.error(f"A copy is exact here, so precision= must be {_EXACT:g} or more. Add an iid term for noise.")
    own = nodes[source]
    for argument, inherited in (("n", len(own.listed)), ("ngroup", own.groups), ("nrep", own.replicates)):
        if term.count(argument) not in (None, inherited):
            raise term.error(f"A copy has the {argument} of its source, which is {inherited}. Leave {argument}= out.")
    if "values" in given and read_ids(term).tolist() != own.ids.tolist():
        raise term.error("A copy has the values of its source. Leave values= out.")
    factor = _factor(term)
    if "same.as" in given:
        if (other := word("same.as", given["same.as"])) not in copies:
            raise term.error(f"same.as= must name another copy. {suggest(other, copies)}")
        factor = _shared(term, factor, copies[other].factor)
    return Copy(term, own, source, factor)


def _factor(term: Written) -> Factor:
    slot = replace(FACTOR, scale=Internal(domain := _range(term)))
    (setting,) = read_settings(term, term.arguments, [slot])
    if domain == REAL and not setting.initial:  # to R-INLA, 0 means that none is given
        setting = replace(setting, initial=None)
    return Factor(term.name, slot, setting)


def _shared(term: Written, own: Factor, other: Factor) -> Factor:
    """Scripts repeat a factor's settings on every copy that shares it. Different ones would be lost."""
    differs = own.setting.sets_prior and own.setting.prior_for(own.slot) != other.setting.prior_for(other.slot)
    differs |= own.setting.fixed is False and other.held is not None
    if differs or own.slot.scale.domain not in (REAL, other.slot.scale.domain):
        raise term.error(f"With same.as=, the factor is that of {other.name}. Set fixed, its prior and range there.")
    return other


def _range(term: Written) -> Domain:
    ends = v.numbers(v.value(term.arguments.get("range", np.zeros(2))))
    if len(ends) != 2 or not (ends[0] == ends[1] or -math.inf < ends[0] < ends[1] or np.isinf(ends).all()):
        raise term.error("range= must be a finite number and a higher one, which may be Inf.")
    return REAL if ends[0] == ends[1] or np.isinf(ends).all() else Domain(float(ends[0]), float(ends[1]))
