"""The evaluated arguments of a term or of its `control.group`, checked as they are read."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.fields.ids import MOST_NODES
from jointinla.compiler.graphs import read_matrix
from jointinla.compiler.hyper import Place
from jointinla.errors import ArgumentError, some
from jointinla.formula.arguments import is_flag, is_number


class Given:
    """Under R's names. `auto` picks the defaults that make units irrelevant, in place of R-INLA's."""

    def __init__(self, place: Place, model: str, arguments: Mapping[str, Any], auto: bool) -> None:
        self.error, self.model, self.auto = place.error, model, auto
        self.arguments = {str(name).replace("_", "."): own for name, own in arguments.items() if own is not None}

    def allow(self, allowed: Collection[str]) -> None:
        if others := [name for name in self.arguments if name not in allowed]:
            raise self.error(f"The model {self.model!r} takes no {others[0]}=. It takes {some(allowed, 30)}.")

    def flag(self, name: str, default: bool = False) -> bool:
        def valid(own: Any) -> bool:
            return is_flag(own) or (is_number(own) and own in (0, 1))

        return bool(self._get(name, default, valid, "TRUE or FALSE"))

    def count(self, name: str, least: int = 1) -> int | None:
        def valid(own: Any) -> bool:
            return is_number(own) and least <= own <= MOST_NODES and own == int(own)

        found = self._get(name, None, valid, f"a whole number from {least} to {MOST_NODES:,}")
        return None if found is None else int(found)

    def amount(self, name: str, default: float) -> float:
        return float(self._get(name, default, lambda own: is_number(own) and own >= 0, "a number from zero"))

    def read(self, name: str, reader: Callable[[Any], Any]) -> Any:
        """Of an argument that is needed."""
        if name not in self.arguments:
            raise self.error(f"The model {self.model!r} needs {name}=.")
        try:
            return reader(self.arguments[name])
        except ArgumentError as error:
            raise self.error(str(error)) from None

    def values(self) -> pd.Index | None:
        if (given := self.arguments.get("values")) is None:
            return None
        if pd.api.types.is_list_like(given, allow_sets=False) and getattr(given, "ndim", 1) == 1:
            ids = pd.Index(np.asarray(given) if hasattr(given, "dtype") else list(given), tupleize_cols=False)
            if all(map(pd.api.types.is_scalar, ids[:1])) and ids.is_unique and not ids.hasnans and np.inf not in ids:
                return ids
        raise self.error("values= must be a vector of ids, each given once and none missing.")

    def extra_constraints(self, size: int) -> tuple[sparse.csr_array, Array]:
        """The rows and the targets of `extraconstr=list(A=, e=)`."""
        if (given := self.arguments.get("extraconstr")) is None:
            return sparse.csr_array((0, size)), np.zeros(0)
        if not isinstance(given, Mapping) or set(given) != {"A", "e"}:
            raise self.error("extraconstr= must be list(A=matrix, e=vector), which holds A x at e.")
        rows, targets = self.read("extraconstr", _constraints)
        if rows.shape[1] != size or rows.shape[0] != np.prod(targets.shape):
            raise self.error(
                f"extraconstr's A needs a column for each of the {size} nodes, and a row for each number of e. It is "
                f"{rows.shape[0]} by {rows.shape[1]}, and e has {np.prod(targets.shape)}."
            )
        return rows, targets.toarray().ravel()

    def _get(self, name: str, default: Any, valid: Callable[[Any], bool], expected: str) -> Any:
        if name in self.arguments and not valid(self.arguments[name]):
            raise self.error(f"{name}= must be {expected}.")
        return self.arguments.get(name, default)


def _constraints(given: Mapping[str, Any]) -> list[sparse.csr_array]:
    """A vector is one row."""
    matrices = (own if sparse.issparse(own) else np.array(own, object, ndmin=2) for own in (given["A"], given["e"]))
    return [read_matrix(own, f"extraconstr's {key}") for own, key in zip(matrices, "Ae", strict=True)]
