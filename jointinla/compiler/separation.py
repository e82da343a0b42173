"""Separation: a direction of the coefficients along which the likelihood rises for ever.

Along it each row's predictor stays put or moves toward the row's own end (see `Family.ends`), and some row moves.
By Stiemke's lemma there is none just when some positive weights balance the rows, each signed by its end.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jointinla.algebra.arrays import Array
from jointinla.compiler.conditioning import Conditioning

_NEWTON_STEPS = 20
_NULL = 1e-12  # an eigenvalue of the Gram matrix of some rows, where that of all the rows is the identity
_MOST_PRUNED = 20  # columns: each costs a linear program


class Separation(NamedTuple):
    rows: Array  # all those that can be predicted exactly
    columns: Array  # some that do it together


def find_separation(columns: Array, ends: Array, allowed: Array | None = None) -> Separation | None:
    """Using only the `allowed` columns, or all."""
    allowed = np.ones(columns.shape[1], bool) if allowed is None else allowed
    if not (rows := _separated(columns[:, allowed], ends)).any():
        return None
    # The direction leaves the other rows alone, so on them its columns are collinear.
    used = allowed.copy()
    if not rows.all():
        used[allowed] = Conditioning(columns[~rows][:, allowed]).involved()
    if used.sum() <= _MOST_PRUNED:
        for j in np.flatnonzero(used)[::-1]:
            used[j] = False
            used[j] = _separated(columns[:, used], ends).sum() < rows.sum()
    return Separation(rows, used)


def _separated(columns: Array, ends: Array) -> Array:
    if (at_end := ends != 0).any() and columns.any():
        conditioning = Conditioning(columns)
        basis = conditioning.orthonormal() / np.sqrt(len(ends))
        sizes, directions = np.linalg.eigh(basis[~at_end].T @ basis[~at_end])
        signed = (basis @ directions[:, sizes < _NULL] * ends[:, None])[at_end]
        if signed.size and not _balance(signed):
            # This basis keeps an indicator's exact zeros, where huge weights could balance on rounding error.
            return _unbalanced(columns @ np.delete(conditioning.basis, conditioning.aliased, axis=1), ends)
    return np.zeros(len(ends), bool)


def _balance(signed: Array) -> bool:
    """A quick proof that there is no separation. A Newton step of logistic regression gives weights that balance."""
    margin = np.zeros(len(signed))
    for _ in range(_NEWTON_STEPS):
        weight = expit(-margin)
        curvature = (signed.T * (weight * (1 - weight))) @ signed
        if np.linalg.eigvalsh(curvature)[0] < 1e3 * _NULL:
            break
        step = signed @ np.linalg.solve(curvature, weight @ signed)
        if np.max((1 - weight) * step) < 0.9:  # the weights are `weight * (1 - (1 - weight) * step)`
            return True
        margin += step
    return False


def _unbalanced(columns: Array, ends: Array) -> Array:
    """The rows that no balance gives any weight. A weight is a part up to 1, which is rewarded, and a rest."""
    from scipy.optimize import linprog  # slow to import, and seldom needed

    signed, separated = (columns * ends[:, None])[ends != 0], ends != 0
    counts = [len(signed), len(signed), len(ends) - len(signed)]  # the rows at no end take weights of either sign
    for method in ("highs-ipm", "highs-ds"):  # the first suits many rows, and the second rows that nearly tie
        result = linprog(
            np.repeat([-1.0, 0, 0], counts),
            A_eq=np.vstack([signed, signed, columns[ends == 0]]).T,
            b_eq=np.zeros(columns.shape[1]),
            bounds=np.repeat([[0, 1], [0, np.inf], [-np.inf, np.inf]], counts, axis=0),
            method=method,
            options={"presolve": False},
        )
        if result.success:
            separated[ends != 0] = result.x[: len(signed)] < 0.5
            return separated
    return np.zeros(len(ends), bool)  # only rounding error could decide, so no separation is claimed
