"""The families of a call, and the rows that each observes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError, DataError
from jointinla.formula.syntax import Node, names_in
from jointinla.r import values as v
from jointinla.rinla.helpers import Surv
from jointinla.rinla.translation.families import Translated, read_family
from jointinla.rinla.translation.labels import label
from jointinla.rinla.translation.variables import Variables, at_rows, numbers, of_length, words


def read_families(arguments: Mapping[str, Any]) -> list[Translated]:
    names, controls = words("family", arguments.get("family", "gaussian")), arguments.get("control.family")
    if isinstance(controls, Mapping) and controls and all(isinstance(own, Mapping | list) for own in controls.values()):
        controls = list(controls.values()) if len(controls) == len(names) > 1 else controls
    if not isinstance(controls, list | tuple) or not controls:
        controls = [controls] if controls else [None] * len(names)
    if len(controls) != len(names) or not names:
        raise ArgumentError(
            f"control.family needs one list for each of the {len(names)} families, as in list(list(), list(link=...))."
        )
    return [read_family(name, control) for name, control in zip(names, controls, strict=True)]


def read_responses(node: Node, variables: Variables, count: int) -> dict[str, Array | Surv]:
    """One for each family, under the name that the model's outcome takes."""
    columns, names = _columns(v.value(variables(node)), count)
    if len(columns) != count:
        raise DataError(
            f"The response {label(node)} has {len(columns)} column(s), but family= names {count}. Give one column for "
            "each family, with NA in the other families' rows. A binomial takes its trials from Ntrials=."
        )
    stem = next((own.name for own in names_in(node)), "y")
    if not (names and all(names) and len({*names, "total"}) > count):
        names = [stem] if count == 1 else [f"{stem}{j}" for j in range(1, count + 1)]
    found = [
        own if isinstance(own, Surv) else numbers(f"The response {name}", own)
        for name, own in zip(names, columns, strict=True)
    ]
    seen = [~np.isnan(own.time if isinstance(own, Surv) else own) for own in found]
    for name, own in zip(names, seen, strict=True):
        of_length(f"The response {name}", own, len(seen[0]))
    if not len(seen[0]):
        raise DataError(f"The response {label(node)} has no rows.")
    if (twice := np.sum(seen, axis=0) > 1).any():
        raise DataError(
            f"Two families observe {at_rows(twice)}. Give each response its own rows, and NA in the others."
        )
    return dict(zip(names, found, strict=True))


def row_count(response: Array | Surv) -> int:
    return len(response.time if isinstance(response, Surv) else response)


def _columns(value: Any, count: int) -> tuple[Sequence[Any], Sequence[str] | None]:
    """Nested lists are the columns if there is one for each family, and otherwise a matrix's rows."""
    if v.is_nested(value) and len(value) != count and len({len(row) for row in value}) == 1:
        value = v.as_matrix(value)
    if v.is_matrix(value):
        return list(np.asarray(v.dense(value)).T), v.dimnames_of(value)[1]
    return (v.elements(value), v.names_of(value)) if v.is_list(value) else ([value], None)
