"""Precision matrices that are weighted sums of fixed sparse ones, with weights that depend on a few parameters."""

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array, invert_lower, product, transpose
from jointinla.model.covariance_priors import CovariancePrior
from jointinla.model.domains import Domain


class Structure:
    """Methods take `values`, with a row for each parameter and a column for each of a batch.

    `matrices` act on working nodes `u`, where the user's are `basis @ u`. The basis has determinant 1, and is the
    identity plus a part whose square is zero. If the precision is singular, `null` spans its null space in the user's
    nodes, and holding the `pins` would make it proper.
    """

    typical: tuple[float, ...] = (1.0,)  # values of no special kind

    def __init__(self, *matrices: sparse.sparray) -> None:
        self.matrices, self.size = [sparse.csr_array(own) for own in matrices], matrices[0].shape[0]
        self.basis = sparse.eye_array(self.size, format="csr")
        self.null, self.pins = sparse.csc_array((self.size, 0)), np.zeros(0, int)

    def weights(self, values: Array) -> Array:
        raise NotImplementedError

    def log_det(self, values: Array, rank: int) -> Array:
        """Up to a constant, on a space of `rank` dimensions that the constraints and the null space leave."""
        raise NotImplementedError

    def keeps_log_det(self, constraints: sparse.csr_array) -> bool:
        """Whether `log_det` holds under these constraints. If not, it is found by factorising."""
        return not constraints.shape[0]

    def log_prior(self, values: Array) -> Array | float:
        """Any joint prior of the parameters, which multiplies their own."""
        return 0.0

    def sums(self) -> sparse.csr_array:
        """The rows that `constr=TRUE` holds at zero."""
        return sparse.csr_array(np.ones((1, self.size)))


class AR1(Structure):
    """The parameters are the marginal sd and the correlation of neighbours. A cyclic one is R-INLA's circulant."""

    typical = 1.0, 0.5

    def __init__(self, size: int, cyclic: bool = False) -> None:
        first = np.arange(size if cyclic else size - 1)
        steps = sparse.csr_array((np.ones(len(first)), (first, (first + 1) % size)), (size, size))
        inner = sparse.diags_array((steps + steps.T).sum(axis=1) - 1)
        super().__init__(sparse.eye_array(size), inner, steps + steps.T)
        self._cyclic = cyclic

    def weights(self, values: Array) -> Array:
        sd, rho = values
        return np.array([np.ones_like(rho), rho * rho, -rho]) / (sd * sd * (1 - rho) * (1 + rho))

    def log_det(self, values: Array, rank: int) -> Array:
        sd, rho = values
        innovation = np.log((1 - rho) * (1 + rho))
        ends = 2 * np.log1p(-(rho**self.size)) if self._cyclic else innovation
        return np.asarray(ends - self.size * (2 * np.log(sd) + innovation))


class Exchangeable(Structure):
    """The parameters are the marginal sd and the correlation of any two nodes, whose range is `domain`."""

    typical = 1.0, 0.5

    def __init__(self, size: int) -> None:
        super().__init__(sparse.eye_array(size), sparse.csr_array(np.ones((size, size))))
        self.domain = Domain(-1 / (size - 1), 1)

    def weights(self, values: Array) -> Array:
        sd, rho = values
        return np.array([np.ones_like(rho), -rho / (1 + (self.size - 1) * rho)]) / (sd * sd * (1 - rho))

    def log_det(self, values: Array, rank: int) -> Array:
        sd, rho = values
        return np.asarray(
            -2 * self.size * np.log(sd) - (self.size - 1) * np.log1p(-rho) - np.log1p((self.size - 1) * rho)
        )


class Correlated(Structure):
    """`effects` correlated effects for each of `levels` levels, stored effect by effect, as R-INLA has them.

    The parameters are the sds, then the correlations 12, 13, ..., 23, ... Their own priors must be flat.
    """

    def __init__(self, effects: int, levels: int, prior: CovariancePrior) -> None:
        self._effects, self._levels, self._prior = effects, levels, prior
        self._pairs = np.tril_indices(effects)
        cells = [sparse.coo_array(([1.0], ([i], [j])), (effects,) * 2) for i, j in zip(*self._pairs, strict=True)]
        super().__init__(*(sparse.kron((own + own.T).sign(), sparse.eye_array(levels), "csr") for own in cells))
        self.typical = (1.0,) * effects + (0.1,) * (len(cells) - effects)

    def root(self, values: Array) -> Array:
        """Lower triangular roots of the covariance; NaN where the correlations do not form a matrix."""
        matrix, (i, j) = np.tile(np.eye(self._effects), (values.shape[1], 1, 1)), np.triu_indices(self._effects, 1)
        matrix[:, i, j] = matrix[:, j, i] = np.nan_to_num(values[self._effects :].T)
        valid = np.linalg.eigvalsh(matrix)[:, :1, None] > 1e-12
        lower = np.where(valid, np.linalg.cholesky(np.where(valid, matrix, np.eye(self._effects))), np.nan)
        return np.asarray(np.moveaxis(lower, 0, -1) * values[: self._effects, None])

    def weights(self, values: Array) -> Array:
        inverse = invert_lower(self.root(values))
        return product(transpose(inverse), inverse)[self._pairs]

    def log_det(self, values: Array, rank: int) -> Array:
        return np.asarray(-2 * rank / self._effects * np.log(np.einsum("iib->ib", self.root(values))).sum(axis=0))

    def keeps_log_det(self, constraints: sparse.csr_array) -> bool:
        return not constraints.shape[0] or (
            constraints.shape[0] == self._effects and not (constraints - self.sums()).nnz
        )

    def log_prior(self, values: Array) -> Array:
        root, size = self.root(values), self._effects
        log_jacobian = size * np.log(2 ** (1 / size) * values[:size]).sum(axis=0)
        rest = self._prior.rest(root, lambda: invert_lower(root))[0]
        return np.asarray(rest - self._prior.det_power * self.log_det(values, size) + log_jacobian)

    def sums(self) -> sparse.csr_array:
        return sparse.kron(sparse.eye_array(self._effects), np.ones((1, self._levels)), "csr")


class _Mixed(Structure):
    """The total effect of each region, and then the spatial part `u` of each, which is what `constr=TRUE` holds."""

    def __init__(self, spatial: Structure) -> None:
        self.spatial, (own,) = spatial, spatial.matrices
        one, none = sparse.eye_array(spatial.size), sparse.csr_array((spatial.size,) * 2)
        pairs = (one, none, none), (none, one, none), (none, none, one), (none, none, own)
        super().__init__(*(sparse.block_array([[total, both], [both, part]]) for total, both, part in pairs))
        self.null = sparse.vstack([0 * spatial.null, spatial.null], format="csc")  # as far as `u` goes
        self.null.eliminate_zeros()
        self.pins = spatial.size + spatial.pins

    def keeps_log_det(self, constraints: sparse.csr_array) -> bool:
        return not constraints[:, : self.spatial.size].nnz

    def sums(self) -> sparse.csr_array:
        own = self.spatial.sums()
        return sparse.hstack([sparse.csr_array(own.shape), own], format="csr")


class BYM(_Mixed):
    """The total is `v + u`. The parameters are the sd of the independent `v`, and that of `u`."""

    typical = 1.0, 1.0

    def weights(self, values: Array) -> Array:
        independent, spatial = values**-2.0
        return np.array([independent, -independent, independent, spatial])

    def log_det(self, values: Array, rank: int) -> Array:
        return np.asarray(-2 * np.array([self.spatial.size, rank - self.spatial.size]) @ np.log(values))


class BYM2(_Mixed):
    """The total is `sd * (sqrt(1 - phi) v + sqrt(phi) u)`, with `u` scaled. The parameters are `sd` and `phi`."""

    typical = 1.0, 0.5

    def weights(self, values: Array) -> Array:
        sd, phi = values
        return np.array([1 / (sd * sd), -np.sqrt(phi) / sd, phi, 1 - phi]) / (1 - phi)

    def log_det(self, values: Array, rank: int) -> Array:
        sd, phi = values
        return np.asarray(-self.spatial.size * np.log(sd * sd * (1 - phi)))
