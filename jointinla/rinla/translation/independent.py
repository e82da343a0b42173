"""The models whose levels are independent: `iid`, `iid1d` to `iid5d`, and `iidkd`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.hyper import PRECISION, Setting, read_block_settings, read_settings
from jointinla.formula.arguments import HYPER
from jointinla.model.effects import sds_and_correlations
from jointinla.rinla.translation import maps
from jointinla.rinla.translation.terms import Nodes, Written, read_ids
from jointinla.rinla.translation.variables import flag, number

_SIZES = {"iid": 1, **{f"iid{size}d": size for size in range(1, 6)}, "iidkd": None}
_TAKEN = ("n", "values", "order", "replicate", "nrep", "constr", "diagonal", *HYPER)
_LARGEST_ORDER = 24


@dataclass(frozen=True, eq=False)
class Independent:
    """R-INLA has effect `j` of level `i` at `j * levels + i`. The model has them level by level."""

    term: Written
    nodes: Nodes
    model: str
    size: int
    settings: Sequence[Setting]

    @property
    def levels(self) -> int:
        """In each replicate."""
        return len(self.nodes.ids) // self.size

    @property
    def held_sd(self) -> float | None:
        return self.settings[0].held(PRECISION) if self.size == 1 else None

    def level_ids(self) -> Array:
        return self.nodes.repeated(self.nodes.ids[: self.levels])

    def design(self, start: int, width: int, kept: Array) -> sparse.csr_array:
        """From the model's nodes to R-INLA's. Only the `kept` levels have any."""
        shape = self.nodes.replicates, self.size, self.levels
        replicate, effect, level = np.unravel_index(np.arange(self.nodes.size), shape)
        level = level + replicate * self.levels
        return maps.picking(np.where(kept[level], start + (np.cumsum(kept) - 1)[level] * self.size + effect, -1), width)


def is_independent(term: Written) -> bool:
    """Effects that anything ties together are a field."""
    given = term.arguments
    tied = flag("constr", given.get("constr", False)) or number("diagonal", given.get("diagonal", 0))
    return term.model in _SIZES and not (
        tied or {"group", "ngroup", "control.group", "extraconstr", "rankdef"} & {*given}
    )


def read_independent(term: Written) -> Independent:
    term.allow(_TAKEN)
    model, size = term.model, _SIZES[term.model] or term.count("order")
    if size is None or size > _LARGEST_ORDER or (model == "iidkd" and size < 2):
        raise term.error(f'model="iidkd" needs an order= from 2 to {_LARGEST_ORDER}.')
    if term.count("order") not in (None, size):
        raise term.error(f"model={model!r} has the order {size}. Leave order= out.")
    if size > 1 and (term.count("n") or 1) % size:
        raise term.error(f"model={model!r} needs n=, which is {size} times the number of subjects.")
    nodes = Nodes.of(term, read_ids(term))
    if size == 1:
        return Independent(term, nodes, model, 1, read_settings(term, term.arguments, [PRECISION]))
    settings = read_block_settings(term, term.arguments, size)
    if model == "iidkd" and any(setting.fixed for setting in settings):
        model, settings = f"iid{size}d", _as_correlations(term, settings, size)
    return Independent(term, nodes, model, size, settings)


def _as_correlations(term: Written, settings: Sequence[Setting], size: int) -> list[Setting]:
    """The fixed Cholesky factor of an `iidkd`, as log precisions and correlations."""
    if not all(setting.fixed for setting in settings):
        raise term.error('The hyperparameters of "iidkd" can only be fixed all together.')
    theta = np.array([2.0 * (j < size) if own.initial is None else own.initial for j, own in enumerate(settings)])
    upper = np.diag(np.exp(theta[:size]))
    upper[np.triu_indices(size, 1)] = theta[size:]
    values = sds_and_correlations(np.linalg.inv(upper)[..., None])[:, 0]
    initial = [*-2 * np.log(values[:size]), *2 * np.arctanh(values[size:])]
    return [Setting(term, initial=float(own), fixed=True) for own in initial]
