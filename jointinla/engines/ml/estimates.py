"""From a likelihood's peak to estimates, standard errors and intervals."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice
from jointinla.engines.ml.searches import Peak
from jointinla.engines.posterior import Check, Diagnostics, Maximum, Moments, Points, Posterior
from jointinla.errors import some
from jointinla.threads import serial_blas

_Z = ndtri(0.975)
_NULL = 0.03  # in standard errors: a factor's column that is this near to zero is at zero
_OUT, _LEAST_DROP = 2.0, 0.05  # standard errors, and how far the log likelihood must fall there
_WIDEST = 20.0  # a standard error, in working units
_ASIDE = 0.1  # in working units
_AT_EDGE, _UNBOUNDED = 1e3, 0.1  # see `Maximum.elsewhere`
_STEP = 1e-4  # in standard errors
_DRAWS = 2048
_DIVERGING = (
    "The data do not bound {}: the likelihood keeps rising or stays level, and the estimate is only where the search "
    "stopped. Remove the term or choose a simpler family, or use the default engine, whose priors bound it."
)


class Estimates:
    """Standard errors are given any variance that is at zero, and any parameter that the data do not bound."""

    def __init__(self, peak: Peak, restricted: bool) -> None:
        self._peak, self._restricted, self._model = peak, restricted, peak.conditional.model
        self._fixed, self._hyper = len(self._model.coefficients.parameters), len(self._model.hyperparameters)
        self._point, self._root = peak.mode.theta.copy(), peak.mode.root.copy()
        self._aside: list[tuple[Array, float]] = []  # steps along what is held
        self._singular = self._snap()
        self._unbounded = self._release()
        self.regular = not self._aside

    def posterior(self) -> Posterior:
        peak, table = self._peak, self._table()
        lacking = np.isnan(table[:, 1]) & ~np.isin(np.arange(len(table)) - self._fixed, list(self._edges))
        labels = [own.label for own, chosen in zip(self._model.parameters, lacking, strict=True) if chosen]
        notes, unbounded = self._notes(), list(dict.fromkeys([*labels, *self._labels(self._unbounded)]))
        checks = (Check("parameters that the data do not bound", len(unbounded), 0),) * bool(unbounded) + peak.checks
        title = "Restricted maximum likelihood (REML)." if self._restricted else "Maximum likelihood."
        advice = _DIVERGING.format(some(unbounded, 10)) if unbounded else peak.advice
        diagnostics = Diagnostics(f"{title} {peak.method}".strip(), checks, advice, notes=notes)
        elsewhere = tuple((self._at(self._point + step), most) for step, most in self._aside)
        maximum = Maximum(peak.log_likelihood, self._restricted, peak.rule, table, self.spread, elsewhere)
        return replace(self._at(self._point, table[: self._fixed, :1]), diagnostics=diagnostics, maximum=maximum)

    def _at(self, point: Array, coefficients: Array | None = None) -> Posterior:
        one = Points(self._peak.target.theta(point[:, None]), np.ones(1))
        own = self._coefficients(one.theta).mean if coefficients is None else coefficients
        return Posterior(one, Moments(own, 0 * own), self._peak.conditional, one, Diagnostics(""))

    def _coefficients(self, theta: Array) -> Moments:
        if self._peak.coefficients is None:
            return self._peak.conditional.coefficients(theta)[1]
        return Moments(drawn := self._peak.coefficients(theta), 0 * drawn)

    @serial_blas
    def spread(self) -> Posterior:
        peak, z = self._peak, lattice.normals(len(self._root), _DRAWS // 2)
        theta = peak.target.around(self._point[:, None], self._root @ np.hstack([z, -z]))
        points = Points(theta, np.full(_DRAWS, 1 / _DRAWS))
        method = "Draws from the large-sample law of the maximum likelihood estimate."
        return Posterior(points, self._coefficients(theta), peak.conditional, points, Diagnostics(method))

    def _snap(self) -> list[Array]:
        """Hold at zero the factors' columns that are there. Return the rows of each factor that has any."""
        far, singular = np.abs(self._point) > _NULL * np.linalg.norm(self._root, axis=1), []
        for factor in self._peak.target.factors:
            null = factor.rows[np.bincount(factor.column, far[factor.rows])[factor.column] == 0]
            self._point[null] = self._root[null] = 0
            if len(null):
                singular.append(factor.rows)
                self._aside.append((_ASIDE * np.isin(np.arange(len(far)), null), _AT_EDGE))
        return singular

    def _release(self) -> Array:
        """Find the coordinates that the data do not bound, and hold as few of them as makes the others bounded."""
        first = found = self._level()
        while found.any():
            row = self._root[np.argmax(found * np.linalg.norm(self._root, axis=1))]
            along = self._root @ row / (row @ row)
            self._aside.append((along * _ASIDE, _UNBOUNDED))
            self._root = self._root - np.outer(along, row)
            self._root[np.linalg.norm(self._root, axis=1) < 1e-12] = 0
            found = self._level()
        return first

    def _level(self) -> Array:
        target, errors = self._peak.target, np.linalg.norm(self._root, axis=1)
        # A rare column's coefficient is small in working units, however far it has run.
        free = np.flatnonzero(errors > (np.arange(len(errors)) < self._hyper))
        found = errors > _WIDEST
        if len(free):
            steps = _OUT * self._root @ self._root[free].T / errors[free]
            heights = target.target.log_density(target.around(self._point[:, None], np.hstack([steps, -steps])))
            drops = self._peak.mode.log_density - target.added(self._point[:, None]) - heights.reshape(2, -1)
            for factor in target.factors:  # a step toward zero may end there
                drops[:, np.isin(free, factor.rows)] = drops[:, np.isin(free, factor.rows)].max(axis=0)
            found[free] |= drops.min(axis=0) < _LEAST_DROP
        return found

    def _labels(self, coordinates: Array) -> list[str]:
        return list(dict.fromkeys(self._peak.target.parameters[j].label for j in np.flatnonzero(coordinates)))

    def _table(self) -> Array:
        peak, model = self._peak, self._model
        aside = [step for step, most in self._aside if most == _UNBOUNDED]
        steps = np.column_stack([0 * self._point, _STEP * self._root, -_STEP * self._root, *aside])
        coefficients, variance, _ = self._coefficients(theta := peak.target.theta(self._point[:, None] + steps))
        values, size = np.vstack([coefficients, model.values(theta)]), len(self._root)
        estimate, up, down, elsewhere = np.split(values, [1, 1 + size, 1 + 2 * size], axis=1)
        error = np.sqrt(np.sum((up - down) ** 2, axis=1) / (2 * _STEP) ** 2 + np.pad(variance[:, 0], (0, self._hyper)))
        loose, estimate = (np.abs(elsewhere - estimate) > 3 * error[:, None]).any(axis=1), estimate[:, 0]
        table = np.column_stack([estimate, error, estimate - _Z * error, estimate + _Z * error])
        levels = [2] * len(model.free_scalars) + [block.levels for block in model.effects for _ in block.free]
        with np.errstate(all="ignore"):
            for row, parameter, count in zip(table[self._fixed :], model.hyperparameters, levels, strict=True):
                domain, signs = parameter.domain, np.array([-_Z, _Z])
                if parameter.kind == "sd":
                    row[2:] = _sd_limits(row[0], row[1], count)
                else:
                    row[2:] = domain.value(domain.coordinate(row[0]) + signs * row[1] / domain.slope(row[0]))
        for row, value in self._edges.items():
            table[self._fixed + row] = value, np.nan, np.nan, np.nan
        unbounded = self._labels(self._unbounded)
        table[loose | [own.label in unbounded for own in model.parameters], 1:] = np.nan
        return table

    @cached_property
    def _edges(self) -> dict[int, float]:
        """By row of theta, the sds that are zero, their correlations, and the correlations that are 1 or -1."""
        edges, blocks = (
            {},
            {rows[0]: block for block, rows in self._model.by_block(np.arange(self._hyper)) if len(rows)},
        )
        for factor in self._peak.target.factors:
            if any(rows is factor.rows for rows in self._singular):
                basis = blocks[factor.rows[0]].basis if factor.rows[0] in blocks else np.eye(1)
                root = basis @ factor.matrices(self._point[:, None])[0]
                covariance = root @ root.T
                sds = np.sqrt(np.diag(covariance))
                for row, i, j in zip(factor.rows, factor.row, factor.column, strict=True):
                    if not sds[i] * sds[j]:
                        edges[int(row)] = 0.0
                    elif i != j and abs(covariance[i, j]) > (1 - 1e-12) * sds[i] * sds[j]:
                        edges[int(row)] = float(np.sign(covariance[i, j]))
        return edges

    def _notes(self) -> tuple[str, ...]:
        notes, parameters = [], self._model.hyperparameters
        for rows in self._singular:
            sds = [parameters[j].label for j in rows if parameters[j].kind == "sd"]
            zero = [parameters[j].label for j in rows if j in self._edges and parameters[j].kind == "sd"]
            whole = [parameters[j].label for j in rows if self._edges.get(j)]
            if zero:
                notes.append(f"Estimated at zero, where no standard error exists: {some(zero, 10)}.")
            if whole:
                notes.append(f"Estimated at 1 or -1, where no standard error exists: {some(whole, 10)}.")
            if not zero and not whole:
                notes.append(
                    f"The covariance behind {some(sds, 10)} is singular: a sum of the effects has no variance."
                )
        return tuple(notes)


def _sd_limits(sd: float, error: float, levels: int) -> Array:
    """The levels' mean square, which is the variance plus that of their noise, is taken to be lognormal."""
    variance, error = sd * sd, 2 * sd * error
    total = max(variance, error * np.sqrt(levels / 2))
    return np.asarray(np.sqrt(np.maximum(variance + total * np.expm1(np.array([-_Z, _Z]) * error / total), 0)))
