"""Whether the data's layout can tell a model's variances apart at all."""

import numpy as np
from scipy import sparse

from jointinla.engines.gram import working_basis
from jointinla.errors import DataError, some
from jointinla.model.model import Model, multiplier

_DEPENDENT = 1e-9  # a singular value, among columns of length 1


def require_distinct_variances(model: Model) -> None:
    """Each adds a matrix to the rows' covariance. Those are dependent if their products with a random vector are."""
    rng, starts = np.random.default_rng(0), model.row_starts
    factors, vector = rng.uniform(0.5, 1.5, (len(model.scalars), 1)), rng.standard_normal(starts[-1])
    designs = [sum(multiplier(part.factors, factors)[0] * part.design for part in own.parts) for own in model.outcomes]
    design, products, rows = sparse.vstack(designs, format="csr") @ working_basis(model), {}, np.arange(starts[-1])
    for outcome, start, stop in zip(model.outcomes, starts, starts[1:], strict=False):
        if outcome.gaussian and (sigma := model.scalars[outcome.scalars[0]]).held is None:
            products[sigma.parameter.label] = vector * ((start <= rows) & (rows < stop))
    for block in model.effects:
        sums = (vector @ (own := design[:, block.nodes])).reshape(block.levels, block.size)
        pairs = np.hstack([np.diag_indices(block.size), np.triu_indices(block.size, 1)]).T
        for entry, pair in zip(block.parameters, pairs[block.free], strict=True):
            swapped = np.zeros_like(sums)
            swapped[:, pair] = sums[:, pair[::-1]]
            products[entry.label] = own @ swapped.ravel()
    if not products:
        return
    matrix = np.column_stack(list(products.values()))
    _, sizes, axes = np.linalg.svd(np.linalg.qr(matrix / np.linalg.norm(matrix, axis=0).clip(1e-300), mode="r"))
    if len(null := axes[np.sum(sizes > _DEPENDENT) :]):
        labels = [label for label, part in zip(products, abs(null).max(axis=0), strict=True) if part > 1e-6]
        raise DataError(
            f"The data say nothing of {some(labels, 10)} one by one, so the likelihood has no single maximum. That "
            "happens if a level has one row, or if an effect's column is constant within levels. Remove an effect, or "
            "use the default engine, whose priors then decide."
        )
