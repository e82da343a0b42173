"""Reduce Gaussian rows to quadratic forms, once. After that, no cost depends on the number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms
from jointinla.model.model import Factors, Model, Part

_TRACE = 1e-100


@dataclass(frozen=True, eq=False)
class Gram:
    """The sum of squared residuals over sigma^2, for the Gaussian outcomes and the coefficients' prior."""

    forms: Forms
    powers: Array  # a form's weight is the product of the model's scalars raised to its row of powers


def working_basis(model: Model, inverse: bool = False) -> sparse.csr_array:
    """The matrix that takes the engines' well-scaled field to the user's, apart from the coefficients' anchor."""
    blocks = [(model.coefficients.basis, 0, 1), *((block.basis, block.start, block.levels) for block in model.effects)]
    values, columns, lengths = [], [], [np.zeros(1, int)]
    for basis, start, repeats in blocks:
        basis = np.linalg.inv(basis) if inverse else basis
        row, column = np.nonzero(basis)
        values.append(np.tile(basis[row, column], repeats))
        columns.append((start + len(basis) * np.arange(repeats)[:, None] + column).ravel())
        lengths.append(np.tile(np.count_nonzero(basis, axis=1), repeats))
    for field in model.fields:
        own = field.basis(inverse)
        values, columns = [*values, own.data], [*columns, field.start + own.indices]
        lengths.append(np.diff(own.indptr))
    arrays = np.concatenate(values), np.concatenate(columns), np.cumsum(np.concatenate(lengths))
    return sparse.csr_array(arrays, (model.nodes, model.nodes))


def reduce_rows(model: Model, basis: sparse.csr_array, with_prior: bool) -> Gram:
    groups = [(own.parts, own.working, own.scalars) for own in model.outcomes if own.gaussian]
    if with_prior or not groups:
        prior = model.coefficients.prior if with_prior else (Part((), sparse.csr_array((0, model.nodes)), np.zeros(0)),)
        groups.append((prior, np.zeros(len(prior[0].offset)), ()))
    forms, powers = [], []
    for parts, response, sigma in groups:
        factors, rows = residuals(model, basis, parts, response)
        pairs, squares = _squares(rows, model.nodes + 1, len(factors))
        forms.append(squares)
        for k, j in pairs:
            power = np.bincount(np.array(factors[k] + factors[j], int), minlength=len(model.scalars))
            power[list(sigma)] = -2
            powers.append(power)
    return Gram(Forms.join(forms), np.array(powers))


def residuals(
    model: Model, basis: sparse.csr_array, parts: Sequence[Part], response: Array
) -> tuple[list[Factors], sparse.csr_array]:
    """Side by side for each product of factors, the rows that turn the working field and a 1 into residuals."""
    constants: dict[Factors, Array] = {(): -response}
    anchor = np.zeros(model.nodes)
    for part in parts:
        constants[part.factors] = constants.get(part.factors, 0) + part.offset
        for factors, shift in model.coefficients.anchor.items():
            anchor[: len(shift)] = shift
            if (moved := part.design @ anchor).any():
                both = tuple(sorted(part.factors + factors))
                constants[both] = constants.get(both, 0) + moved
    designs = {part.factors: part.design @ basis for part in parts}
    rows, columns = len(response), []
    for factors, constant in constants.items():
        columns.append(designs[factors] if factors in designs else sparse.csr_array((rows, model.nodes)))
        columns.append(sparse.csr_array((constant, np.zeros(rows, int), np.arange(rows + 1)), (rows, 1)))
    return list(constants), sparse.hstack(columns, format="csr")


def _squares(rows: sparse.csr_array, width: int, parts: int) -> tuple[list[tuple[int, int]], Forms]:
    """Expand the square of a sum of parts into one form for each pair of parts that meet."""
    flipped = rows.T.tocsr()
    # A product that cancels exactly must stay in the pattern: the covariance of its two nodes may be asked for.
    gram = flipped @ rows + _TRACE * (abs(flipped) @ abs(rows))
    i, j = np.repeat(np.arange(gram.shape[0]), np.diff(gram.indptr)), gram.indices
    lower = i >= j
    i, j, value = i[lower], j[lower], gram.data[lower]
    (left, row), (right, column) = np.divmod(i, width), np.divmod(j, width)
    pair = left * parts + right
    met = np.flatnonzero(np.bincount(pair, minlength=1) + (np.arange(pair.max(initial=0) + 1) == 0))
    forms = Forms(len(met), np.searchsorted(met, pair), row, column, np.where(i == j, value, 2 * value))
    return [divmod(int(key), parts) for key in met], forms
