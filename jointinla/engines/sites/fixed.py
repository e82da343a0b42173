"""A model whose rows that are not Gaussian have given way to sites that do not change with theta."""

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms
from jointinla.engines.field import GaussianField, Weighing
from jointinla.engines.predictors import Predictors
from jointinla.engines.sites.system import Sites
from jointinla.model.model import Model


class SitedField(GaussianField):
    """The `sites` act on `rows`. They are summed once, after which no cost depends on the number of rows."""

    def __init__(self, model: Model, rows: Predictors, sites: Sites) -> None:
        super().__init__(model)
        self._sited, self._own_forms = rows, self.forms.count
        weighted = [sparse.diags_array(sites.precision[:, 0]) @ part for part in rows.parts]
        squares = [rows.parts[i].T @ weighted[j] for i, j in zip(*rows.pairs, strict=True)]
        linear = sparse.csr_array(np.array([sites.linear[:, 0] @ part for part in rows.parts]))
        of_squares = Forms.of_matrices([(own + own.T) / 2 for own in squares])
        self.forms = Forms.join([self.forms, Forms.linear(linear, model.nodes), of_squares])

    def weigh(self, theta: Array) -> Weighing:
        plain, rows = super().weigh(theta), self._sited
        linear, square = rows.weights(plain.values)

        def gradient(of_weights: Array, of_values: Array | float) -> Array:
            of_plain, of_linear, of_square = np.split(of_weights, [self._own_forms, self._own_forms + len(linear)])
            of_sites = rows.pull_back(plain.values, -2 * of_linear, of_square)
            return plain.gradient(of_plain, of_values + of_sites)

        return plain._replace(weights=np.vstack([plain.weights, -2 * linear, square]), gradient=gradient)
