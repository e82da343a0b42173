"""A structure with its constraints, as a normalised density."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Constraints, Forms
from jointinla.algebra.solvers.general import SparseSolver
from jointinla.model.fields.structures import Structure
from jointinla.model.priors import LOG_2PI

_UNTOUCHED = 1e-9  # the cosine below which a constraint is orthogonal to a null vector


class Margin:
    """One side of a field: its own nodes, or its groups.

    scalars: the position in `Model.scalars` of each of the structure's parameters; None stands for an sd of 1.
    rows, targets: the constraints `rows @ x = targets`. It raises ValueError if the rows are not independent.
    vague: a normal prior's sd along any part of the null space that they leave free, which is otherwise flat.
    rankdef: R-INLA's, which only sets the power of the sd. By default it is the true deficiency.
    """

    def __init__(
        self,
        structure: Structure,
        scalars: Sequence[int | None],
        rows: sparse.sparray | None = None,
        targets: Array | None = None,
        vague: float | None = None,
        rankdef: int | None = None,
    ) -> None:
        self.structure, self.scalars, self.size = structure, tuple(scalars), structure.size
        self.rows = sparse.csr_array((0, self.size) if rows is None else rows, dtype=float)
        self.targets = np.zeros(self.rows.shape[0]) if targets is None else np.asarray(targets, float)
        lengths = np.sqrt((self.rows**2).sum(axis=1))
        self.rows, self.targets = sparse.diags_array(1 / lengths.clip(1e-300)) @ self.rows, self.targets / lengths
        if len(lengths) and not np.linalg.eigvalsh((self.rows @ self.rows.T).toarray())[0] > 1e-12:
            raise ValueError("its constraints are zero or repeat each other")
        self._keeps = not self.targets.any() and structure.keeps_log_det(sparse.diags_array(lengths) @ self.rows)
        self.free = _free_directions(structure, self.rows)
        free = self.free.shape[1]
        self._own_rank = self.size - len(lengths) - free
        self._power = self._own_rank if rankdef is None else self.size - rankdef
        self.flat = free if vague is None else 0  # dimensions in which the prior is improper
        self.rank = self.size - len(lengths) - self.flat
        self.matrices, self.log_vague = list(structure.matrices), 0.0
        if free and vague is not None:
            # The prior is on contrasts of the pins, which keeps it sparse.
            at_pins = self.free[structure.pins]
            at_pins = at_pins @ sparse.diags_array(1 / (vague * np.sqrt((at_pins**2).sum(axis=0))))
            contrasts = at_pins.T @ sparse.eye_array(self.size, format="csr")[structure.pins]
            self.matrices.append(contrasts.T @ contrasts)
            self.log_vague = 2 * _log_det(contrasts @ self.free) - _log_det(self.free.T @ self.free)

    def own(self, scalar_values: Array) -> Array:
        return np.array([np.ones(scalar_values.shape[1]) if j is None else scalar_values[j] for j in self.scalars])

    def weights(self, own: Array) -> Array:
        """Of `matrices`."""
        weights = self.structure.weights(own)
        return np.vstack([weights, np.ones((len(self.matrices) - len(weights), own.shape[1]))])

    def log_det_and_least(self, own: Array) -> tuple[Array, Array | float]:
        """Of the precision within the constraints, and of its quadratic form there."""
        if self._keeps:
            return self.structure.log_det(own, self._power) + self._calibration + self.log_vague, 0.0
        log_det, least = self._factorised(own)
        extra = self.structure.log_det(own, self._power) - self.structure.log_det(own, self._own_rank)
        return log_det + extra + self.log_vague, least

    @cached_property
    def log_volume(self) -> float:
        """The factor between the constraints' delta function and the measure of the space that they leave."""
        return _log_det(self.rows @ self.rows.T) / 2

    @cached_property
    def _calibration(self) -> float:
        typical = np.array(self.structure.typical)[:, None]
        return float((self._factorised(typical)[0] - self.structure.log_det(typical, self._power))[0])

    @cached_property
    def _solver(self) -> tuple[SparseSolver, Forms, float]:
        """With the free part of the null space held at zero too. Its last form is the mean's own."""
        rows = sparse.vstack([self.rows, self.free.T], format="csr")
        targets = np.pad(self.targets, (0, self.free.shape[1]))[:, None]
        constraints = sparse.hstack([rows @ self.structure.basis, sparse.csr_array(-targets)], format="csr")
        forms = Forms.of_matrices(self.structure.matrices)
        solver = SparseSolver(forms, self.size, 0, Constraints(constraints, self.structure.pins))
        return solver, forms, _log_det(rows @ rows.T) + rows.shape[0] * LOG_2PI

    def _factorised(self, own: Array) -> tuple[Array, Array | float]:
        (solver, forms, constant), weights = self._solver, self.structure.weights(own)
        probes = Forms.linear(sparse.eye_array(self.size * int(self.targets.any()), self.size, format="csr"), self.size)
        log_integral, mean = solver.integrate(weights, solver.prepare(probes))
        least: Array | float = 0.0
        if len(mean):
            least = np.einsum("eb,eb,eb,e->b", weights[forms.index], mean[forms.row], mean[forms.column], forms.value)
        return -2 * log_integral - constant - least, least


def _free_directions(structure: Structure, rows: sparse.csr_array) -> sparse.csr_array:
    """A basis of the part of the null space that meets the constraints."""
    null = structure.null @ sparse.diags_array(1 / np.sqrt((structure.null**2).sum(axis=0)))
    cosines = (rows @ null).toarray()
    touched = (np.abs(cosines) > _UNTOUCHED).any(axis=0)
    mixed = linalg.null_space(cosines[:, touched], rcond=_UNTOUCHED) if touched.any() else np.zeros((0, 0))
    null = sparse.csc_array(null)
    return sparse.hstack([null[:, ~touched], null[:, touched] @ sparse.csr_array(mixed)], format="csr")


def _log_det(matrix: sparse.sparray) -> float:
    return float(np.linalg.slogdet(matrix.toarray())[1])
