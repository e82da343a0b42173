"""The rows of a call: which family observes each, and its predictor as a matrix on R-INLA's nodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.graphs import read_matrix
from jointinla.errors import ArgumentError, DataError
from jointinla.r.formulas import Formula
from jointinla.rinla.translation.families import require_taken
from jointinla.rinla.translation.fixed import read_terms
from jointinla.rinla.translation.hazard import expand
from jointinla.rinla.translation.latent import Latent
from jointinla.rinla.translation.names import PER_ROW
from jointinla.rinla.translation.responses import read_families, read_responses, row_count
from jointinla.rinla.translation.variables import Variables


class Stack:
    """The predictor is `matrix @ nodes + offset`. Its rows are the call's, or for "coxph" pieces of their `origin`."""

    def __init__(
        self,
        formula: Formula,
        arguments: Mapping[str, Any],
        control: Mapping[str, Mapping[str, Any]],
        scope: Mapping[str, Any],
    ) -> None:
        variables = Variables(arguments.get("data"), formula.scope, scope)
        self.families = read_families(arguments)
        responses = read_responses(formula.node.args[0], variables, len(self.families))
        self.given_rows = rows = row_count(next(iter(responses.values())))
        of_call = Variables(variables.data, scope)
        per_row = {name: of_call.per_row(name, arguments[name], rows) for name in PER_ROW if name in arguments}
        require_taken(self.families, per_row)
        self.has_a, self.origin, baseline = "A" in control["control.predictor"], np.arange(rows), None
        if any(family.name == "coxph" for family in self.families):
            if len(responses) > 1 or self.has_a:
                raise ArgumentError(
                    'The family "coxph" must be the only one, and takes no A. Beside other families, split its rows '
                    'into intervals and use "poisson", or write the model for ji.fit.'
                )
            ((name, response),) = responses.items()
            self.origin, responses[name], per_row["E"], baseline = expand(
                response, control["control.hazard"], variables
            )
        elif control["control.hazard"]:
            raise ArgumentError('control.hazard has no effect without family="coxph". Remove it.')
        a = read_matrix(control["control.predictor"]["A"], "control.predictor's A") if self.has_a else None
        if a is not None and a.shape[0] != rows:
            raise DataError(f"control.predictor's A has {a.shape[0]} rows, but the response has {rows}.")
        terms, width = read_terms(formula.node, variables), rows if a is None else a.shape[1]
        expansion = None if baseline is None else (self.origin, baseline)
        self.latent = latent = Latent(terms, variables, width, control["control.fixed"], expansion)
        self.matrix = latent.matrix if a is None else a @ latent.matrix
        self.offset: Array = latent.offset if a is None else a @ latent.offset
        if "offset" in per_row:
            self.offset = self.offset + np.nan_to_num(per_row["offset"])[self.origin]
        pairs = zip(self.families, responses.items(), strict=True)
        self.observed = {name: family.observe(response, per_row) for family, (name, response) in pairs}
