"""The compiler's steps, in order."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from jointinla.compiler.coefficients import build_coefficients
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.copies import Links
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.design import Design
from jointinla.compiler.events import read_competing, require_no_later_visits
from jointinla.compiler.fields.priors import build_field
from jointinla.compiler.hyperparameters import build_effects, build_factor, build_family_scalars, state_linear_priors
from jointinla.compiler.layout import Layout
from jointinla.compiler.observations import Observations, observe
from jointinla.compiler.priors import Priors
from jointinla.compiler.rows import Rows
from jointinla.compiler.tables import Table, read_table, read_tables
from jointinla.compiler.transitions import Transitions
from jointinla.errors import ArgumentError, DataError, require_choice, suggest
from jointinla.formula.submodels import SubModel, read_submodels
from jointinla.formula.syntax import Name, names_in
from jointinla.model.families import FAMILIES, Family, Gaussian, Lognormal, SmoothHazard
from jointinla.model.families.survival import Survival
from jointinla.model.model import Model
from jointinla.model.piecewise import unsplit
from jointinla.threads import serial_blas


@serial_blas
def build(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    time: str | None = None,
    subject: str | None = None,
    per_subject: Any = None,
    competing: Sequence[str] | None = None,
    priors: Mapping[str, str] | None = None,
    default_priors: str = "auto",
    missing: str = "raise",
    env: Mapping[str, Any] | None = None,
) -> CompiledModel:
    """Compile a model without fitting it. The arguments are those of `fit`."""
    require_choice("missing", missing, ["raise", "drop"])
    if env is not None and not (isinstance(env, Mapping) and all(isinstance(name, str) for name in env)):
        raise ArgumentError("env= must be a dict from names to values or functions.")
    env = dict(env or {})
    given = read_tables(data, "data", env)
    shared = None if per_subject is None else read_table(per_subject, "per_subject", env)
    everything = [table for table in (*given.values(), shared) if table is not None]
    submodels = read_submodels(formula, env, lambda name: any(name in table for table in everything))
    tables, families = _assign_tables(given, shared, submodels), _families(family, submodels)
    if subject is None:
        subject = _sole_group(submodels, everything)
    dataset, links = (
        Dataset([*(own for own in tables.values() if own is not shared), *given.values()], shared, subject, time),
        Links(submodels),
    )

    order = links.order()
    designs: dict[str, Design] = {}
    observed: dict[str, Observations] = {}
    homes, drop = {submodels[name]: table for name, table in tables.items()}, missing == "drop"
    for name in order:
        transitions = Transitions(submodels[name], homes, dataset, env, drop)
        new_design = partial(Design, submodels[name], tables[name], links.of[name], designs, env, transitions)
        rows = replace(Rows.of(dataset, tables[name]), named=submodels[name].is_survival)
        if tables[name] is shared:
            rows = replace(rows, sources=tuple(given.values()))
        observed[name] = observe(submodels[name], families[name], rows, new_design, env, drop)
        designs[name] = observed[name].design
    observed = {name: observed[name] for name in submodels}
    causes = read_competing(competing, observed)
    require_no_later_visits(observed, dataset)

    own = {name: seen.family.labelled(name) for name, seen in observed.items()}
    of_families = [parameter for name in observed for parameter in own[name]]
    layout = Layout(observed, dataset, len(of_families), auto=default_priors != "rinla")
    positions = {name: tuple(map(of_families.index, own[name])) for name in observed}
    outcomes = tuple(layout.outcome(seen, positions[name]) for name, seen in observed.items())
    parts = {own.name: unsplit(own).parts for own in outcomes}
    scales = [uses[0][0].parameter for uses in layout.scales.values()]
    chooser = Priors(priors, default_priors, [*layout.coefficients, *of_families, *scales, *layout.of_terms])
    state_linear_priors(submodels, layout, chooser)
    coefficients = build_coefficients(observed, order, parts, layout, chooser)
    scalars = [scalar for name in observed for scalar in build_family_scalars(own[name], observed[name], chooser)]
    scalars += [build_factor(label, observed, layout, chooser) for label in layout.scales]
    effects = tuple(build_effects(block, observed, chooser) for block in layout.blocks)
    fields = []
    for placed in layout.fields.values():
        field, its_scalars = build_field(placed, observed[placed.outcome], len(scalars), chooser)
        fields.append(field)
        scalars += its_scalars
    model = Model(outcomes, coefficients, effects, tuple(scalars), tuple(fields))
    return CompiledModel(formula, model, observed, layout, dataset, chooser.chosen, given, causes)


def _assign_tables(
    given: Mapping[str | None, Table], shared: Table | None, submodels: Mapping[str, SubModel]
) -> dict[str, Table]:
    """A time to an event may be in `per_subject` alone."""
    for name in given:
        if name is not None and name not in submodels:
            raise DataError(f"data has a table {name!r}, but no sub-model has that name. {suggest(name, submodels)}")
    tables = {}
    for name, submodel in submodels.items():
        own, columns = given.get(name, given.get(None)), [node.name for node in names_in(submodel.response)]
        if shared is not None and any(column in shared for column in columns):
            if submodel.is_survival and (own is None or not any(column in own for column in columns)):
                own = shared
            elif own is not None and not any(column in own for column in columns):
                raise DataError(
                    f"Outcome {name!r}: its response is only in per_subject, and would count once for each visit. "
                    f"Give this sub-model its own table: data={{{name!r}: table, ...}}."
                )
        if own is None:
            raise DataError(f"data has no table for the sub-model {name!r}.")
        tables[name] = own
    return tables


def _sole_group(submodels: Mapping[str, SubModel], tables: list[Table]) -> str | None:
    columns = [column for submodel in submodels.values() for term in submodel.random for column in term.index.columns]
    if not columns:
        terms = [term for submodel in submodels.values() for term in submodel.fields]
        nodes = [term.axes.along if term.model == "iid" else term.axes.replicate for term in terms]
        columns = [node for node in nodes if isinstance(node, Name)]
    for column in columns:
        if not any(column.name in table for table in tables):
            if any(column.name in table.index.names for table in tables):
                raise column.error(f"{column.name!r} is in the table's index. Make it a column with reset_index().")
            known = [name for table in tables for name in table.names]
            raise column.error(f"Unknown column {column.name!r}. {suggest(column.name, known)}")
    names = {column.name for column in columns}
    return names.pop() if len(names) == 1 else None


def _families(family: Any, submodels: Mapping[str, SubModel]) -> dict[str, Family]:
    """One family for all goes to the responses that it suits, if there are both markers and times to an event."""
    usual: dict[str, Family] = {
        name: SmoothHazard() if own.is_survival else Gaussian() for name, own in submodels.items()
    }
    if isinstance(family, Mapping):
        for name in family:
            require_choice("sub-model in family=:", name, submodels)
        return usual | {name: _family(own) for name, own in family.items()}
    if (one := _family(family)) == Gaussian():
        return usual
    suits = [name for name, own in submodels.items() if own.is_survival == isinstance(one, Survival)]
    return usual | dict.fromkeys(suits if suits and not isinstance(one, Lognormal) else submodels, one)


def _family(given: Any) -> Family:
    if isinstance(given, Family):
        return given
    if isinstance(given, type) and issubclass(given, Family):
        raise ArgumentError(f"family= takes an object, not its class. Write {given.__name__}().")
    if isinstance(given, list | tuple):
        raise ArgumentError('Give several families by sub-model name, as in family={"y": "beta"}.')
    spellings = {name.replace("_", ""): own for name, own in FAMILIES.items()}
    if isinstance(given, str) and (found := spellings.get(re.sub(r"[-._ ]", "", given.lower()))):
        return found()
    raise ArgumentError(f"Unknown family {given!r}. {suggest(given, FAMILIES)}")
