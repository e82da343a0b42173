"""Linear combinations of the fixed effects, the terms' nodes and the predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.errors import ArgumentError, suggest
from jointinla.rinla.helpers import floats
from jointinla.rinla.plan import Rows
from jointinla.rinla.translation import maps
from jointinla.rinla.translation.stack import Stack
from jointinla.rinla.translation.variables import bounded


def read_lincombs(given: Any, stack: Stack, whole: Rows) -> tuple[pd.Index, Rows]:
    """`given` is what `make_lincombs` returns, or a list of such."""
    latent, sets = stack.latent, given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(own, Mapping) and all(isinstance(row, Mapping) for row in own.values()) for own in sets):
        raise ArgumentError("lincomb must come from inla.make.lincomb or inla.make.lincombs.")
    # The weights' columns are the nodes, then the formula's predictor, then that of the response.
    spans = {own.name: slice(j, j + 1) for j, own in enumerate(latent.columns)} | latent.slices
    middle, width = latent.size + len(latent.offset), latent.size + len(latent.offset) + len(stack.offset)
    spans["Predictor"] = slice(latent.size, middle) if stack.has_a else slice(middle, width)
    spans |= {"APredictor": slice(middle, width)} if stack.has_a else {}
    labels, rows, columns, values = list[str](), [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
    for label, combination in (pair for own in sets for pair in own.items()):
        for name, weights in combination.items():
            span = _span(label, name, spans)
            row = weights if sparse.issparse(weights) else np.nan_to_num(floats(name, weights), posinf=np.inf)
            row = sparse.coo_array(row.reshape(1, -1))
            if row.shape[1] > span.stop - span.start:
                raise ArgumentError(
                    f"The linear combination {label!r} has {row.shape[1]} weights for {name}, which has only "
                    f"{span.stop - span.start} node(s)."
                )
            rows.append(np.full(row.nnz, len(labels)))
            columns.append(span.start + row.col)
            values.append(bounded(f"A weight of {name}", row.data))
        labels.append(str(label))
    cells = np.concatenate(rows), np.concatenate(columns)
    matrix = sparse.csr_array((np.concatenate(values), cells), (len(labels), width))
    on_nodes = sparse.vstack([sparse.eye_array(latent.size), latent.matrix, stack.matrix], format="csr")
    offset = matrix @ np.concatenate([np.zeros(latent.size), latent.offset, stack.offset])
    if len(set(labels)) < len(labels):
        labels = [f"{label}{j}" for j, label in enumerate(labels, 1)]
    return pd.Index(labels), maps.through(matrix @ on_nodes, whole, offset)


def _span(label: str, name: str, spans: Mapping[str, slice]) -> slice:
    """Python's keywords have underscores for R's dots."""
    for own in [name] if name in spans else [own for own in spans if own.replace(".", "_") == name]:
        return spans[own]
    raise ArgumentError(
        f"The linear combination {label!r} uses {name!r}, which the model lacks. {suggest(name, spans)}"
    )
