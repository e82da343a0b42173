"""The Laplace step with sites, on either solver."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from jointinla.engines import rowwise
from jointinla.engines.field import GaussianField
from jointinla.engines.laplace import Laplace
from jointinla.engines.posterior import Rowwise
from jointinla.engines.predictors import Predictors
from jointinla.engines.sites.newton import Newton
from jointinla.engines.sites.propagation import Propagation
from jointinla.engines.sites.system import NEWTON, Probes, Sites, Structure, System
from jointinla.model.arrays import Array
from jointinla.model.forms import Forms

Method = type[Newton] | type[Propagation]

_SOLVES = 6
_SECONDS_PER_ROW = 6e-8  # in each solve


class SiteLaplace(Laplace):
    """Until `settle`, each fit of the sites starts from those of the most probable theta so far."""

    tolerance = 1e-2

    def __init__(self, field: GaussianField, solver: str) -> None:
        self.structure = Structure(field)
        self.method: Method = Newton
        super().__init__(field, solver, self.structure.forms)
        self.cost = _SOLVES * (self.solver.cost + _SECONDS_PER_ROW * self.structure.rows)
        system = self.system(self.initial()[:, None])
        _, slope, curvature, _ = system.derivatives(NEWTON, np.zeros((self.structure.rows, 1)))[0]
        first = Sites(slope, np.abs(curvature))
        with np.errstate(all="ignore"):
            self._start, self._record = Newton(system, first).sites, -np.inf

    def by(self, method: Method) -> "SiteLaplace":
        other = copy.copy(self)
        other.method, other._record = method, -np.inf
        return other

    def settle(self, theta: Array) -> None:
        """Sites creep along a separated coefficient, so later fits must start from where they end."""
        self._record = np.inf
        if self.method is Propagation:
            with np.errstate(all="ignore"):
                self._start = Propagation(self.system(theta[:, None]), self._start, thorough=True).sites

    def system(self, theta: Array) -> System:
        return System(self.structure, self.solver, self._probes, theta)

    def fit_sites(self, system: System) -> Newton | Propagation:
        return self.method(system, self.start(system))

    def start(self, system: System) -> Sites:
        columns = len(system.weighing.log_constant)
        return Sites(*(np.repeat(part, columns, axis=1) for part in self._start))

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
