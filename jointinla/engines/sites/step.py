"""The Laplace step with sites, on either solver."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms
from jointinla.engines import rowwise
from jointinla.engines.batches import LARGE
from jointinla.engines.field import GaussianField
from jointinla.engines.laplace import Laplace
from jointinla.engines.posterior import Rowwise
from jointinla.engines.predictors import Predictors
from jointinla.engines.sites.newton import Newton
from jointinla.engines.sites.propagation import Propagation
from jointinla.engines.sites.system import NEWTON, Probes, Sites, Structure, System

Method = type[Newton] | type[Propagation]

_SOLVES = 6
_FEW = 32, 12  # the second for large models, whose posterior is narrow and whose arrays take much memory
_SECONDS_PER_ROW = 6e-8  # in each solve
_STEP, _REACH = 1.5, 3.0  # in posterior sds: over which the sites' trend is measured, and followed


class _Trend(NamedTuple):
    centre: Array
    whitener: Array
    slopes: Array  # of the sites' two terms, by row and whitened coordinate


class SiteLaplace(Laplace):
    """Until `settle`, each fit of the sites starts from those of the most probable theta so far."""

    tolerance = 1e-2

    def __init__(self, field: GaussianField, solver: str) -> None:
        self.structure = Structure(field)
        self.method: Method = Newton
        self._trend: _Trend | None = None
        super().__init__(field, solver, self.structure.forms)
        self.cost = _SOLVES * (self.solver.cost + _SECONDS_PER_ROW * self.structure.rows)
        self.few = _FEW[self.structure.forms.count > LARGE]  # thetas that stand for the posterior in one batch
        system = self.system(self.initial()[:, None])
        _, slope, curvature, _ = system.derivatives(NEWTON, np.zeros((self.structure.rows, 1)))[0]
        first = Sites(slope, np.abs(curvature))
        with np.errstate(all="ignore"):
            self._start, self._record = Newton(system, first).sites, -np.inf

    def by(self, method: Method) -> SiteLaplace:
        other = copy.copy(self)
        other.method, other._record = method, -np.inf
        return other

    def settle(self, theta: Array, root: Array) -> None:
        """Sites creep along a separated coefficient, so later fits must start from where they end.

        They also follow their trend around this theta, whose spread is `root`. That saves most thetas a sweep.
        """
        self._record = np.inf
        if self.method is Propagation:
            system = self.system(theta[:, None] + _STEP * np.hstack([root, -root, np.zeros((len(theta), 1))]))
            with np.errstate(all="ignore"):
                sites = np.array(Propagation(system, self.start(system), thorough=True).sites)
                up, down, centre = np.split(sites, [len(theta), 2 * len(theta)], axis=-1)
                slopes = np.nan_to_num(up - down) / (2 * _STEP)
            self._start, self._trend = Sites(*centre), _Trend(theta[:, None], np.linalg.inv(root), slopes)

    def system(self, theta: Array) -> System:
        return System(self.structure, self.solver, self._probes, theta)

    def fit_sites(self, system: System) -> Newton | Propagation:
        return self.method(system, self.start(system))

    def start(self, system: System) -> Sites:
        if self._trend is None:
            return Sites(*(np.repeat(part, system.theta.shape[1], axis=1) for part in self._start))
        centre, whitener, slopes = self._trend
        linear, precision = slopes @ np.clip(whitener @ (system.theta - centre), -_REACH, _REACH)
        # A site moves as a whole, and no further than leaves it some precision.
        share = 1 / np.maximum(1, -1.25 * precision / (self._start.precision + 1e-300))
        return Sites(self._start.linear + share * linear, self._start.precision + share * precision)

    def rowwise(self, chosen: list[Array] | None = None) -> Callable[[Array], list[Rowwise]]:
        outcomes, places = rowwise.outcomes_of(self.model, chosen)
        gaussian = Predictors.of(self.field, [own for own in outcomes if own.gaussian], centred=True)
        probes = self.solver.prepare(gaussian.moments)

        def at(theta: Array) -> list[Rowwise]:
            system = self.system(theta)
            # Only these sites leave a good approximation behind when one is taken out.
            fitted, values = Propagation(system, self.start(system)), system.weighing.values
            residuals = gaussian.combine(system.integrate(fitted.sites, probes)[1], values) if gaussian.rows else values
            return rowwise.assemble(outcomes, values, residuals, fitted.scores(places))

        return at

    def _weights(self, theta: Array) -> Array:
        system = self.system(theta)
        return system.weights(self.fit_sites(system).sites)

    @cached_property
    def _probes(self) -> Probes:
        own = self.structure.predictors
        forms = own.means, own.moments, Forms.join([self.field.forms, own.moments]), self.structure.nodes
        return Probes(*map(self.solver.prepare, forms))

    def _step(self, theta: Array, probes: Any) -> tuple[Array, Array]:
        system = self.system(theta)
        fitted = self.fit_sites(system)
        if probes is None:
            log_integral, of_weights, of_values = fitted.slopes()
            extra = system.weighing.gradient(of_weights, of_values)
        else:
            log_integral, extra = system.integrate(fitted.sites, probes)
        log_density = np.nan_to_num(log_integral + fitted.log_rest, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        if log_density[best := log_density.argmax()] > self._record:
            self._start, self._record = Sites(*(part[:, [best]] for part in fitted.sites)), log_density[best]
        return log_density, extra
