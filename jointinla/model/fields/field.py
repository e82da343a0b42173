"""A structured term of the latent field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Constraints, Forms
from jointinla.algebra.solvers.general import SparseSolver
from jointinla.model.effects import Density
from jointinla.model.fields.margin import Margin
from jointinla.model.parameters import Scalar
from jointinla.model.priors import LOG_2PI

_STEP = 1e-5  # in theta: the weights and the determinant are cheap, and are differenced


@dataclass(frozen=True, eq=False)
class Field:
    """From node `start`: `main`'s nodes run fastest, then the groups, then independent replicates.

    The precision is the Kronecker product of the margins', and `main`'s constraints hold in each group and replicate.
    `diagonal` is added to it, and is left out of its normalising constant, as in R-INLA.
    """

    start: int
    main: Margin
    group: Margin | None = None
    replicates: int = 1
    diagonal: float = 0.0

    @property
    def copies(self) -> int:
        """How many times `main` is repeated."""
        return self.replicates * (self.group.size if self.group else 1)

    @property
    def nodes(self) -> slice:
        return slice(self.start, self.start + self.copies * self.main.size)

    @property
    def scalars(self) -> list[int]:
        margins = [self.main, *([self.group] if self.group else [])]
        return list(dict.fromkeys(j for margin in margins for j in margin.scalars if j is not None))

    @property
    def proper(self) -> bool:
        return not (self.main.flat or (self.group and self.group.flat))

    def basis(self, inverse: bool = False) -> sparse.csr_array:
        """From the working nodes to the user's, or back."""
        own = self.main.structure.basis
        own = 2 * sparse.eye_array(self.main.size, format="csr") - own if inverse else own
        return sparse.csr_array(own) if self.copies == 1 else sparse.kron(sparse.eye_array(self.copies), own, "csr")

    def forms(self) -> Forms:
        """One for each pair of the margins' matrices. The last, for `diagonal`, pairs all that a user's node needs."""
        basis, repeats = self.basis(), sparse.eye_array(self.replicates)
        matrices = self.main.matrices
        if self.copies > 1:
            groups = [sparse.kron(repeats, own, "csr") for own in self._group_matrices]
            matrices = [sparse.kron(group, own, "coo") for group in groups for own in matrices]
        return Forms.of_matrices([*matrices, basis.T @ basis], self.start)

    def constraints(self) -> Constraints:
        """On this term's own nodes, as the user has them."""
        main = self.main
        rows = main.rows if self.copies == 1 else sparse.kron(sparse.eye_array(self.copies), main.rows, "csr")
        targets = sparse.csr_array(-np.tile(main.targets, self.copies)[:, None])
        pins = np.add.outer(main.size * np.arange(self.copies), main.structure.pins).ravel()
        return Constraints(sparse.hstack([rows, targets], format="csr"), pins if rows.shape[0] else pins[:0])

    def density(self, scalar_values: Array, scalars: Sequence[Scalar], with_prior: bool = True) -> Density:
        """Its gradient is with respect to the values of all the scalars."""

        def gradient(of_weights: Array) -> Array:
            found, free = np.zeros_like(scalar_values), [j for j in self.scalars if scalars[j].held is None]
            for j in free:
                step = _STEP * scalars[j].slope(scalar_values[j]) * np.eye(len(scalars))[:, [j]]
                ends = np.hstack([scalar_values + step, scalar_values - step])
                (up, down), (high, low) = (np.split(own, 2, axis=-1) for own in self._weigh(ends, with_prior))
                change = np.einsum("fb,fb->b", of_weights, up - down) + high - low
                found[j] = change / np.subtract(*np.split(ends[j], 2))
            return found

        return Density(*self._weigh(scalar_values, with_prior), gradient)

    def draw(self, scalar_values: Array, rng: np.random.Generator) -> Array:
        """From the prior, which must be `proper`: the user's nodes, for each column of values."""
        solver = self._solver()
        normals = rng.standard_normal((solver.noises, scalar_values.shape[1]))
        return np.asarray(self.basis() @ solver.draw(self._weigh(scalar_values)[0], normals))

    def mean_products(self, scalar_values: Array, rows: sparse.csr_array, first: Array, second: Array) -> Array:
        """Under the prior, which must be `proper`: of pairs of `rows`, which act on the user's nodes."""
        products = Forms.products(rows @ self.basis(), first, second)
        solver, weights = self._solver(products), np.pad(self._weigh(scalar_values)[0], ((0, len(first)), (0, 0)))
        return solver.integrate(weights, solver.prepare(products))[1]

    def anchored(self) -> Field:
        """With any part of `main`'s null space that its constraints leave free held at zero."""
        main = self.main
        rows, targets = sparse.vstack([main.rows, main.free.T]), np.pad(main.targets, (0, main.free.shape[1]))
        return replace(self, main=Margin(main.structure, main.scalars, rows, targets))

    def log_structure(self) -> float:
        """The part of the log normalising constant that depends on no parameter and is not a power of 2 pi."""
        own = np.array(self.main.structure.typical)[:, None]
        log_det = self.main.log_det_and_least(own)[0] - self.main.structure.log_det(own, self.main.rank)
        return float(log_det[0]) * self.copies / 2

    def _solver(self, *more: Forms) -> SparseSolver:
        basis, (rows, pins) = self.basis(), self.constraints()
        rows = sparse.hstack([rows[:, :-1] @ basis, rows[:, -1:]], format="csr")
        forms = Forms.join([replace(self, start=0).forms(), *more])
        return SparseSolver(forms, basis.shape[0], 0, Constraints(rows, pins))

    @cached_property
    def _group_matrices(self) -> list[sparse.csr_array]:
        """On the user's nodes."""
        if self.group is None:
            return [sparse.eye_array(1, format="csr")]
        back = 2 * sparse.eye_array(self.group.size) - self.group.structure.basis
        return [sparse.csr_array(back.T @ own @ back) for own in self.group.matrices]

    def _weigh(self, scalar_values: Array, with_prior: bool = False) -> tuple[Array, Array]:
        """The forms' weights, and the log constant."""
        main, own = self.main, self.main.own(scalar_values)
        weights, (log_det, least), rank = main.weights(own), main.log_det_and_least(own), main.rank
        log_prior = main.structure.log_prior(own) if with_prior else 0.0
        if self.group is not None:
            of_group = self.group.weights(own := self.group.own(scalar_values))
            weights = (of_group[:, None] * weights).reshape(-1, weights.shape[1])
            log_det = self.group.rank * log_det + rank * self.group.log_det_and_least(own)[0]
            rank, least = rank * self.group.rank, least * ([matrix.sum() for matrix in self._group_matrices] @ of_group)
        log_constant = self.replicates * (log_det + least - rank * LOG_2PI) / 2 + self.copies * main.log_volume
        return np.vstack([weights, np.full(weights.shape[1], self.diagonal)]), log_constant + log_prior
