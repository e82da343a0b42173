"""Sparse LDL' factorisation of matrices that share one pattern: CHOLMOD if it is installed, else QDLDL."""

from importlib.util import find_spec
from typing import NamedTuple, Protocol

import numpy as np
import qdldl
from scipy import sparse

from jointinla.algebra.arrays import Array


class Factor(NamedTuple):
    """`A[order][:, order] = L diag(pivots) L'`, with `lower` the part of L below its unit diagonal."""

    lower: sparse.csc_matrix
    pivots: Array
    order: Array


class Cholesky(Protocol):
    name: str

    def __init__(self, upper: sparse.csc_matrix) -> None:
        """Analyse the pattern, given the upper triangle of a positive definite matrix that has it."""

    def factorise(self, upper: sparse.csc_matrix) -> Factor | None:
        """None, or pivots that are not all positive, if the matrix is not positive definite."""


class Qdldl:
    name = "QDLDL"

    def __init__(self, upper: sparse.csc_matrix) -> None:
        self._solver = qdldl.Solver(upper, upper=True)

    def factorise(self, upper: sparse.csc_matrix) -> Factor | None:
        self._solver.update(upper, upper=True)
        return Factor(*self._solver.factors())


class Cholmod:
    name = "CHOLMOD"

    def __init__(self, upper: sparse.csc_matrix) -> None:
        from sksparse import cholmod

        self._indefinite = cholmod.CholmodNotPositiveDefiniteError
        self._factor = cholmod.analyze(upper.T.tocsc())

    def factorise(self, upper: sparse.csc_matrix) -> Factor | None:
        try:
            packed = self._factor.cholesky(upper.T.tocsc()).LD()
        except self._indefinite:
            return None
        diagonal = packed.indptr[:-1]
        below = np.ones(packed.nnz, bool)
        below[diagonal] = False
        starts = packed.indptr - np.arange(len(packed.indptr))
        lower = sparse.csc_matrix((packed.data[below], packed.indices[below], starts), packed.shape)
        return Factor(lower, packed.data[diagonal], self._factor.P())


def installed() -> type[Cholesky]:
    return Cholmod if find_spec("sksparse") else Qdldl
