"""A structured term, from its evaluated arguments to its nodes, its hyperparameters and its `Field`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.fields import ids as identify
from jointinla.compiler.fields.builders import Built
from jointinla.compiler.fields.catalogue import (
    AR1_MEAN,
    COMMON,
    CORRELATED,
    GROUPS,
    LATENT,
    Latent,
    correlated_slots,
    exchangeable_scale,
)
from jointinla.compiler.fields.given import Given
from jointinla.compiler.hyper import Place, Setting, read_block_settings, read_settings
from jointinla.compiler.priors import COEFFICIENT_WIDTH
from jointinla.compiler.slots import Slot
from jointinla.errors import suggest
from jointinla.formula.arguments import HYPER
from jointinla.model.domains import Domain
from jointinla.model.fields import Field
from jointinla.model.fields.intrinsic import Scaled
from jointinla.model.fields.margin import Margin
from jointinla.model.fields.mixing import PHI, PCMixing
from jointinla.model.fields.structures import BYM2, Correlated, Exchangeable
from jointinla.model.parameters import Parameter, Scalar
from jointinla.model.priors import Flat, Prior

_DIAGONAL = 1e-4  # R-INLA's, on a term with a constraint
_STARTS = {"rho": 0.5, "phi": 0.5, "group_rho": 0.5, "group_sd": 1.0}


@dataclass(frozen=True, eq=False)
class Hyper:
    name: str  # such as "sd", "sd[spatial]" or "group_rho"
    slot: Slot
    setting: Setting
    extra_priors: Mapping[str, Callable[..., Prior]]

    @property
    def domain(self) -> Domain:
        return PHI if self.name == "phi" else self.slot.scale.domain

    @property
    def held(self) -> float | None:
        return self.setting.held(self.slot)

    def prior(self) -> Prior:
        """R-INLA's, with what the term says about it. The entries of a Wishart have none of their own."""
        return Flat() if self.slot.prior == "none" else self.setting.prior_for(self.slot, self.extra_priors)

    def parameter(self, outcome: str, term: str, index: str) -> Parameter:
        name, bracket, part = self.name.partition("[")
        label, term = f"{name}({outcome}~{term}{bracket}{part}|{index})", term + bracket + part
        return (
            Parameter(label, "sd", outcome, term)
            if name == "sd"
            else Parameter(label, "field", outcome, term, self.domain)
        )


class Shape:
    """
    arguments: those of `f()` that shape the term, under R's names, with those that set priors.
    met: the distinct values of the index, in order. They are the nodes, unless an argument gives those.
    groups: the number of groups or their ids in order, if the term has `group=`.
    auto: scale intrinsic models, give skipped steps a node, add no `diagonal`, and leave no direction flat.

    It has `size` nodes in the model. R-INLA reports `reported()`, which has a row for each of `numbered` in each
    group and replicate. The first of those belong to `ids`; any others are parts, such as the spatial one of `bym`.
    """

    def __init__(
        self,
        place: Place,
        model: str,
        arguments: Mapping[str, Any],
        met: pd.Index,
        groups: int | pd.Index | None = None,
        replicates: int = 1,
        auto: bool = False,
    ) -> None:
        self.model, self.replicates, self._given = model, replicates, (given := Given(place, model, arguments, auto))
        self.latent = _correlated(given) if model in CORRELATED else _look_up(given, LATENT)
        given.allow((*self.latent.arguments, *COMMON))
        self.ids, self.structure, outputs = self.latent.build(given, met)
        self._outputs = sparse.eye_array(self.structure.size, format="csr") if outputs is None else outputs
        self.hyper = self._read_hyper()
        self.group_model: str | None = None
        self.group: Built | None = None
        if groups is not None:
            self._read_group(pd.RangeIndex(1, groups + 1) if isinstance(groups, int | np.integer) else groups)
        elif "control.group" in given.arguments:
            raise given.error("control.group= describes the groups, so it needs group=.")
        self.groups = len(self.group.ids) if self.group else 1
        self.size = self.structure.size * self.groups * replicates
        if self.size > identify.MOST_NODES:
            raise given.error(f"This term would have {self.size:,} nodes; the limit is {identify.MOST_NODES:,}.")
        extra, targets = given.extra_constraints(self._outputs.shape[0])
        self._sums = self.structure.sums()[: None if given.flag("constr", self.latent.constr) else 0]
        self.constraints = sparse.vstack([self._sums, extra @ self._outputs], format="csr")
        self.targets = np.pad(targets, (self._sums.shape[0], 0))

    @property
    def numbered(self) -> pd.Index:
        """R-INLA's column `ID`, for one group and replicate."""
        count = self._outputs.shape[0]
        return self.ids if count == len(self.ids) else pd.RangeIndex(1, count + 1)

    @property
    def cyclic(self) -> bool:
        return self._given.flag("cyclic")

    @property
    def scaled(self) -> bool:
        by_default = (
            self._given.auto and "scale.model" in self.latent.arguments and "Cmatrix" not in self.latent.arguments
        )
        return self._given.flag("scale.model", by_default or self.model == "bym2")

    def rows(self, index: Array, group: Array | int = 0, replicate: Array | int = 0) -> sparse.csr_array:
        """From the term's own nodes to its values at some positions, counted from 0. An index of -1 gives zero."""
        found = sparse.csr_array(sparse.diags_array((index >= 0) * 1.0) @ self._outputs[np.maximum(index, 0)])
        first = np.broadcast_to((replicate * self.groups + group) * self.structure.size, index.shape)
        columns = found.indices + np.repeat(first, np.diff(found.indptr))
        return sparse.csr_array((found.data, columns, found.indptr), (len(index), self.size))

    def reported(self) -> sparse.csr_array:
        return sparse.kron(sparse.eye_array(self.groups * self.replicates), self._outputs, "csr")

    @cached_property
    def spread(self) -> float:
        """The rough size of the term's values when its sd is 1."""
        if not isinstance(self.structure, Scaled) or self.model in ("iid", "iid1d", "besag") or self.scaled:
            return 1.0
        return math.sqrt(np.mean(self._outputs[: len(self.ids)] ** 2 @ self.structure.variances()))

    def scalar(self, hyper: Hyper, parameter: Parameter, prior: Prior, size: float) -> Scalar:
        """The search starts where the term's values have about this `size`."""
        start = size / self.spread if parameter.kind == "sd" else _STARTS.get(hyper.name, 0.0)
        return Scalar(parameter, prior, unit=start, held=hyper.held)

    def scalars(self, outcome: str, index: str, size: float) -> list[Scalar]:
        """One for each of `hyper`, with R-INLA's priors."""
        parameters = [hyper.parameter(outcome, self.model, index) for hyper in self.hyper]
        return [self.scalar(own, p, own.prior(), size) for own, p in zip(self.hyper, parameters, strict=True)]

    def field(self, start: int, first_scalar: int, size: float = 1.0) -> Field:
        """Its scalars follow each other from `first_scalar`. With `auto`, `size` scales the prior on a null space."""
        given, group = self._given, None
        scalars = list(range(first_scalar, first_scalar + len(self.hyper)))
        wide = COEFFICIENT_WIDTH if given.auto else None
        if self.group is not None:  # its sd is relative to the term's own
            own = [None, scalars.pop()] if self.hyper[-1].name == "group_rho" else [scalars.pop()]
            group = Margin(self.group.structure, own, vague=wide)
        vague = wide and wide * (1 if isinstance(self.structure, BYM2) else size)
        try:
            main = Margin(self.structure, scalars, self.constraints, self.targets, vague, self._rank_deficiency())
        except ValueError as error:
            raise given.error(f"This term cannot be built: {error}. See constr= and extraconstr=.") from None
        diagonal = given.amount("diagonal", _DIAGONAL * (self.constraints.shape[0] > 0 and not given.auto))
        return Field(start, main, group, self.replicates, diagonal)

    def _rank_deficiency(self) -> int | None:
        """R-INLA takes a matrix of the user's to have full rank, and each extra constraint to lower the rank."""
        if (stated := self._given.count("rankdef", 0)) is not None and stated >= self.structure.size:
            raise self._given.error(f"rankdef= must be below the number of nodes, {self.structure.size}.")
        if stated is not None or self._given.auto:
            return stated
        known = self.structure.null.shape[1] * ("Cmatrix" not in self._given.arguments)
        return int(max(known - self._sums.shape[0], 0) + self.constraints.shape[0])

    def _read_hyper(self) -> list[Hyper]:
        given, slots, extra = self._given, self.latent.slots, {}
        if isinstance(self.structure, BYM2) and isinstance(self.structure.spatial, Scaled):
            extra = {"pc": partial(PCMixing, spatial=self.structure.spatial)}
        settings = read_settings(given, given.arguments, [*slots.values(), *[AR1_MEAN] * (self.model == "ar1")])
        if len(settings) > len(slots) and settings.pop().held(AR1_MEAN) != 0:
            raise given.error('The mean of "ar1" stays fixed at 0. The intercept plays its part.')
        pairs = zip(slots.items(), settings, strict=True)
        return [Hyper(name, slot, setting, extra if name == "phi" else {}) for (name, slot), setting in pairs]

    def _read_group(self, met: pd.Index) -> None:
        outer, control = self._given, self._given.arguments.get("control.group") or {}
        if not isinstance(control, Mapping):
            raise outer.error('control.group= must be a list with names, such as list(model="ar1").')
        given = Given(outer, control.get("model", "exchangeable"), control, auto=True)  # R-INLA scales these too
        latent = _look_up(given, GROUPS)
        given.allow(("model", *latent.arguments, *HYPER))
        self.group_model, self.group = given.model, latent.build(given, met)
        ((name, slot),) = latent.slots.items()
        if isinstance(self.group.structure, Exchangeable):
            slot = replace(slot, scale=exchangeable_scale(self.group.structure.domain))
        (setting,) = read_settings(given, given.arguments, [slot])
        self.hyper.append(Hyper(name, slot, setting, {}))


def _look_up(given: Given, models: Mapping[str, Latent]) -> Latent:
    if not isinstance(given.model, str) or given.model not in models:
        raise given.error(f"Unknown model {given.model!r}. {suggest(given.model, models)}")
    return models[given.model]


def _correlated(given: Given) -> Latent:
    """Effects that R-INLA stores one after another, with `n` nodes in all."""
    free = given.model == "iidkd"
    size = given.read("order", lambda _: given.count("order", 2)) if free else int(given.model[3])
    if (count := given.read("n", lambda _: given.count("n"))) % size:
        raise given.error(f"n= must be {size} times the number of subjects, and {count} is not.")
    settings = read_block_settings(given, given.arguments, size)
    if free and any(setting.fixed for setting in settings):
        raise given.error(f'The hyperparameters of "iidkd" cannot be fixed. Use model="iid{size}d".')

    def build(given: Given, met: pd.Index) -> Built:
        prior = settings[0].wishart(size, given.model, whole=False)
        return Built(pd.RangeIndex(1, count + 1), Correlated(size, count // size, prior))

    return Latent(f"{given.model.upper()} model", build, correlated_slots(size), ("order",) * free)
