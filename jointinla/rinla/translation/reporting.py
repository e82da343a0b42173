"""The rows of R-INLA's tables, as functions of the model's field and of its thetas."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from jointinla.algebra.arrays import Array, product, transpose
from jointinla.compiler.fields.catalogue import LATENT, correlated_slots
from jointinla.compiler.slots import Slot
from jointinla.model.fields.structures import Correlated
from jointinla.model.model import Model
from jointinla.model.priors import LOG_2PI
from jointinla.rinla.plan import Hyperparameter, Term
from jointinla.rinla.translation.assembly import Assembly
from jointinla.rinla.translation.copies import Copy
from jointinla.rinla.translation.independent import Independent
from jointinla.rinla.translation.names import MODELS
from jointinla.rinla.translation.structured import Structured

OfTheta = Callable[[Array], Array]

_UNNORMALISED = "rw1", "rw2", "besag", "bym", "bym2", "seasonal", "generic0", "generic"


def terms(assembly: Assembly, model: Model) -> dict[str, Term]:
    found = {}
    for name, term in assembly.stack.latent.terms.items():
        ids = np.tile(term.nodes.listed.to_numpy(), term.nodes.groups * term.nodes.replicates)
        rows = assembly.placement.of_term[name]
        found[name] = Term(MODELS[term.term.model], ids, rows, _covariance(assembly, model, name))
    return found


def hyperparameters(assembly: Assembly, model: Model) -> tuple[Hyperparameter, ...]:
    """Those of the families, and then those of the terms."""
    found: list[Hyperparameter] = []
    for j, family in enumerate(assembly.stack.families):
        suffix = f"[{j + 1}]" * (j > 0)
        slots = [replace(s, label=s.label + suffix, internal_label=s.internal_label + suffix) for s in family.slots]
        found += _of_scalars(model, assembly.first_scalar[j], slots, "")
    for name in assembly.stack.latent.terms:
        found += _of_term(assembly, model, name)
    return tuple(found)


def missing_constant(assembly: Assembly) -> float:
    """R-INLA leaves out the determinants of some structures, and half of the power of 2 pi in "bym"."""
    total = sum(family.missing_constant for family in assembly.stack.families)
    for term, field in zip(assembly.placement.fields.values(), assembly.compiled.model.fields, strict=True):
        if term.shape.model in _UNNORMALISED:
            total += field.log_structure() - (term.shape.model == "bym") * field.copies * field.main.rank * LOG_2PI / 4
    return total


def _of_term(assembly: Assembly, model: Model, name: str) -> list[Hyperparameter]:
    term, found = assembly.stack.latent.terms[name], []
    if isinstance(term, Copy):
        first = assembly.first_scalar.get(name)
        return [] if first is None else [*_of_scalars(model, first, [term.factor.slot], name)]
    if isinstance(term, Structured):
        found = [*_of_scalars(model, assembly.first_scalar[name], [own.slot for own in term.shape.hyper], name)]
    elif name in assembly.placement.blocks:
        position = [*assembly.placement.blocks].index(name)
        slots = [*(LATENT["iid"].slots if term.size == 1 else correlated_slots(term.size)).values()]
        values = _Remembered(lambda theta: model.effects[position].values(model.by_block(theta)[position][1]))
        found = [_row(slots[j], name, partial(values.row, k)) for k, j in enumerate(model.effects[position].free)]
    if term.term.model == "iidkd" and (covariance := _covariance(assembly, model, name)):
        size = term.term.count("order") or 0
        entries = _Remembered(lambda theta: _cholesky_entries(covariance(theta)))
        for k in range(min(size * (size + 1) // 2, len(found))):
            found[k] = Hyperparameter(*[f"Theta{k + 1} for {name}"] * 2, *[partial(entries.row, k)] * 2)  # type: ignore[arg-type]
    return found


def _of_scalars(model: Model, first: int, slots: list[Slot], name: str) -> Iterator[Hyperparameter]:
    def value(j: int, theta: Array) -> Array:
        return model.scalars[j].value(theta[model.free_scalars.index(j)])

    return (_row(slot, name, partial(value, j)) for j, slot in enumerate(slots, first) if j in model.free_scalars)


def _row(slot: Slot, name: str, own: OfTheta) -> Hyperparameter:
    reported = slot.reported or np.asarray
    labels = slot.label.format(name), slot.internal_label.format(name)
    return Hyperparameter(*labels, lambda theta: reported(own(theta)), lambda theta: slot.scale.of(own(theta)))


def _covariance(assembly: Assembly, model: Model, name: str) -> OfTheta | None:
    term = assembly.stack.latent.terms[name]

    def covariance(theta: Array) -> Array:
        if isinstance(term, Structured):
            structure, first = term.shape.structure, assembly.first_scalar[name]
            assert isinstance(structure, Correlated)
            root = structure.root(model.scalar_values(theta)[first : first + len(structure.typical)])
        else:
            block, own = model.by_block(theta)[[*assembly.placement.blocks].index(name)]
            root = block.root(own)
        return product(root, transpose(root))

    is_field = isinstance(term, Structured) and isinstance(term.shape.structure, Correlated)
    return covariance if is_field or (isinstance(term, Independent) and term.size > 1) else None


def _cholesky_entries(covariance: Array) -> Array:
    """Of the precision: the logs of the diagonal, and then the lower entries column by column."""
    lower = np.linalg.cholesky(np.linalg.inv(np.moveaxis(covariance, -1, 0)))
    column, row = np.triu_indices(len(covariance), 1)
    return np.vstack([np.log(np.einsum("bii->ib", lower)), lower[:, row, column].T])


class _Remembered:
    """A block's rows are asked for one by one, at the same thetas."""

    def __init__(self, function: OfTheta) -> None:
        self._function, self._last = function, (np.zeros(0), np.zeros(0))

    def row(self, position: int, theta: Array) -> Array:
        if (last := self._last)[0] is not theta:
            self._last = last = theta, self._function(theta)
        return np.array(last[1][position])
